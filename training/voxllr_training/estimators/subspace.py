"""Estimating a `Subspace`: a start by PCA, then EM with minimum-divergence steps.

The M-step solves T_c (sum_n n_c E[w w']) = sum_n f_c E[w]' for each Gaussian. The minimum-divergence step
then rescales T so that the posteriors of w have unit second moment, as their prior does.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.linalg
from pydantic import NonNegativeInt, PositiveInt
from scipy.linalg import lapack

from voxllr.arrays import Floats
from voxllr.frontends.frames import Statistics
from voxllr.frontends.vectors import IVector
from voxllr.maths.gmm import map_offsets, split_statistics
from voxllr.maths.subspace import Subspace, pack, unpack
from voxllr_training.data.sets import Batch, Data
from voxllr_training.errors import TooLittleDataError
from voxllr_training.estimators.job import Job, Sums, regroup

Blocks = Iterable[tuple[Floats, Floats]]  # (N, C) counts and (N, C, F) first moments
Step = Callable[[Any, Blocks], Sums]
_BLOCK_VALUES = 16 << 20  # bounds the memory of a block
_RELEVANCE = 4.0


class Sweep(Protocol):
    """Runs a step over all the statistics, wherever they are, and adds up the results."""

    def __call__(self, step: Step, model: Any) -> Sums: ...


@dataclass(frozen=True, eq=False)
class Reader:
    """Turns a batch of statistics into counts and first moments."""

    size: int

    def __call__(self, batch: Batch) -> tuple[Floats, Floats]:
        return split_statistics(batch.stack(), self.size)


def _over_batches(shared: tuple[Step, Any, Reader, int], batches: Iterator[Batch]) -> Sums:
    step, model, reader, rows = shared
    return step(model, map(reader, regroup(batches, rows)))


def shard_sweep(data: Data, reference: str, reader: Reader, components: int) -> Sweep:
    rows = min(512, _BLOCK_VALUES // (components * reader.size))
    return lambda step, model: data.accumulate(_over_batches, (step, model, reader, rows), reference)


def memory_sweep(counts: Floats, sums: Floats) -> Sweep:
    return lambda step, model: step(
        model, ((counts[at : at + 256], sums[at : at + 256]) for at in range(0, len(counts), 256))
    )


def _power_step(shared: tuple[Floats, Floats], blocks: Blocks) -> Sums:
    basis, roots = shared
    product, count = np.zeros(basis.shape), 0
    for counts, sums in blocks:
        vectors = (map_offsets(counts, sums, _RELEVANCE) * roots[:, None]).reshape(len(sums), -1)
        product += vectors.T @ (vectors @ basis)
        count += len(sums)
    return Sums((product, count))


def principal_subspace(sweep: Sweep, weights: Floats, size: int, rank: int, rng: np.random.Generator) -> Subspace:
    """The leading directions of the MAP-adapted means, each Gaussian counting by its weight."""
    roots = np.sqrt(weights, dtype=np.float32)
    product = rng.standard_normal((len(weights) * size, rank), np.float32)
    for _ in range(2):
        basis = scipy.linalg.qr(product.astype(np.float32), mode="economic", check_finite=False)[0]
        product, count = sweep(_power_step, (basis, roots))
    if count <= rank or rank > len(product):
        raise TooLittleDataError(
            f"a subspace of rank {rank} needs more than {rank} examples; there are {count}",
            code="too_few_examples",
            limit=rank + 1,
            value=int(count),
        )
    # Nystrom's approximation of the covariance's square root.
    values, vectors = np.linalg.eigh(basis.T @ product)
    root = product @ (vectors / np.sqrt(count * values.clip(1e-6 * values.max())))[:, ::-1]
    return Subspace((root.reshape(len(weights), size, rank) / roots[:, None, None]).astype(np.float32))


class Expectations(NamedTuple):
    """Sums over recordings, in the order in which `expect` gives them."""

    weighted: Floats  # (C, R (R + 1) / 2) n_c E[w w'], packed
    cross: Floats  # (C F, R) f E[w]'
    second: Floats  # E[w w'], packed
    recordings: int
    gain: float  # in log-likelihood, over the UBM
    counts: Floats  # (C,)


def expect(subspace: Subspace, blocks: Blocks) -> Sums:
    components, rank = len(subspace.loadings), subspace.rank
    weighted, cross = np.zeros((components, rank * (rank + 1) // 2)), np.zeros(subspace.matrix.shape)
    totals = Sums((0, 0, 0, np.zeros(components)))
    for counts, sums in blocks:
        flat = np.ascontiguousarray(sums, np.float32).reshape(len(sums), -1)
        linear, means = subspace.project(flat), np.empty((len(flat), rank), np.float32)
        seconds, gain = np.empty((len(flat), weighted.shape[1]), np.float32), 0.0
        for row, factor in enumerate(subspace.factorise(counts)):
            means[row] = mean = lapack.spotrs(factor, linear[row], lower=True)[0]
            gain += float(mean @ linear[row] / 2 - np.log(factor.diagonal()).sum())
            covariance = lapack.spotri(factor, lower=True, overwrite_c=True)[0]
            seconds[row] = pack(scipy.linalg.blas.ssyr(1.0, mean, a=covariance, lower=True, overwrite_a=True))
        for at in range(0, components, 256):
            weighted[at : at + 256] += np.ascontiguousarray(counts.T[at : at + 256], np.float32) @ seconds
        cross += flat.T @ means
        totals += (seconds.sum(axis=0, dtype=np.float64), len(flat), gain, counts.sum(axis=0, dtype=np.float64))
    return Sums((weighted, cross, *totals))


def maximise(statistics: Expectations, rank: int) -> tuple[Subspace, Floats]:
    """The new subspace, and the (C, F) sums of squares that it explains."""
    weighted, cross = statistics.weighted, statistics.cross.reshape(len(statistics.weighted), -1, rank)
    loadings = np.empty(cross.shape, np.float32)
    for component, (packed, target) in enumerate(zip(weighted, cross, strict=True)):
        moment = unpack(packed.astype(np.float32), rank)
        moment[np.diag_indices(rank)] += 1e-3 + 1e-6 * moment.diagonal().max()  # for Gaussians that saw no data
        loadings[component] = lapack.sposv(moment, target.T, lower=True, overwrite_a=True)[1].T
    rescale = np.linalg.cholesky(unpack((statistics.second / statistics.recordings).astype(np.float32), rank))
    return Subspace((loadings.reshape(-1, rank) @ rescale).reshape(cross.shape)), np.einsum(
        "cfr,cfr->cf", loadings, cross
    )


def fit_subspace(
    sweep: Sweep, weights: Floats, size: int, rank: int, passes: int, rng: np.random.Generator
) -> tuple[Subspace, list[float]]:
    """A subspace, and the log-likelihood gain a frame before each pass."""
    subspace, history = principal_subspace(sweep, weights, size, rank, rng), []
    for _ in range(passes):
        statistics = Expectations(*sweep(expect, subspace))
        history.append(float(statistics.gain / statistics.counts.sum()))
        subspace = maximise(statistics, rank)[0]
    return subspace, history


def compact(subspace: Subspace) -> Subspace:
    """Half precision halves a bundle and moves no score by more than noise."""
    return Subspace(subspace.loadings.astype(np.float16))


@dataclass(frozen=True, eq=False)
class _Rescaled(Reader):
    residual: Floats

    def __call__(self, batch: Batch) -> tuple[Floats, Floats]:
        counts, sums = super().__call__(batch)
        return counts, sums / self.residual


def _squares(size: int, batches: Iterator[Batch]) -> Floats:
    return np.sum([batch.stack()[:, :, 1 + size :].sum(axis=0, dtype=np.float64) for batch in batches], axis=0)


def fit_ivector(
    job: Job,
    *,
    rank: PositiveInt = 200,
    passes: NonNegativeInt = 4,
    covariances: bool = False,
    most: PositiveInt = 10**9,
) -> IVector:
    """Total variability on at most `most` recordings. With no `passes` it is the PCA subspace.

    `covariances` also re-estimates the residual variances, which needs statistics of `order` 2.
    """
    stage, data = job.model(0, Statistics), job.data.thinned(most)
    (components, size), weights = stage.ubm.means.shape, stage.ubm.weights
    rank = job.at_most("rank", rank, len(data.recordings) // 2)
    sweep = shard_sweep(data, job.input, Reader(size), components)
    subspace, history = fit_subspace(sweep, weights, size, rank, 0 if covariances else passes, job.rng)
    residual = None
    if covariances:
        if stage.order != 2:
            raise ValueError("covariance updates need a UBM with order = 2")
        squares, residual = (data.accumulate(_squares, size, job.input), np.ones((components, size), np.float32))
        for _ in range(passes):
            sweep = shard_sweep(data, job.input, _Rescaled(size, residual), components)
            statistics = Expectations(*sweep(expect, subspace))
            counts = statistics.counts[:, None]
            history.append(
                (statistics.gain - (squares / residual**2 / 2 + counts * np.log(residual)).sum()) / counts.sum()
            )
            subspace, explained = maximise(statistics, rank)
            change = np.sqrt(((squares / residual**2 - explained + 1) / (counts + 1)).clip(0.1), dtype=np.float32)
            subspace, residual = Subspace(subspace.loadings / change[..., None]), residual * change
    job.report("objective a frame", history)
    return IVector(compact(subspace), residual)
