"""Language models from statistics: MAP means, their nuisance subspace, and MMI training."""

from collections.abc import Iterator

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from voxllr.arrays import Floats, log_softmax
from voxllr.frontends.adaptive import Compensation
from voxllr.frontends.frames import Statistics
from voxllr.maths.gmm import map_offsets
from voxllr.maths.subspace import Subspace
from voxllr.pipeline.graph import Node
from voxllr.tasks.language.supervectors import StatisticsClassifier, gaussian_weights
from voxllr_training.data.sets import Batch, Data
from voxllr_training.estimators.classes import ClassReader, class_totals
from voxllr_training.estimators.job import Job, Sums, regroup
from voxllr_training.estimators.subspace import compact, fit_subspace, shard_sweep

_VARIANCE_LIMITS = 0.3, 3.0  # relative to the UBM's


def _places(data: Data) -> dict[str, int]:
    return {name: place for place, name in enumerate(data.names("language"))}


def _map_means(
    data: Data, reference: str, shape: tuple[int, ...], relevance: float, nuisance: Subspace | None = None
) -> Floats:
    """(L, C, F)"""
    return map_offsets(
        *class_totals(data, reference, ClassReader(shape[1], "language", _places(data)), shape[0], nuisance), relevance
    )


def fit_nuisance(
    job: Job, *, rank: PositiveInt = 40, passes: NonNegativeInt = 3, relevance: PositiveFloat = 100.0
) -> Node:
    """The variation within languages, removed from frames. The inputs are the frames and their UBM.

    With no `passes` the subspace is that of PCA, as in NAP.
    """
    ubm, statistics = job.model(1, Statistics).ubm, job.inputs[1]
    components, size = ubm.means.shape
    reader = ClassReader(
        size, "language", _places(job.data), _map_means(job.data, statistics, ubm.means.shape, relevance)
    )
    subspace, history = fit_subspace(
        shard_sweep(job.data, statistics, reader, components), ubm.weights, size, rank, passes, job.rng
    )
    job.report("objective a frame", history)
    return Node(Compensation(ubm, compact(subspace)), (job.input,))


def fit_map_languages(job: Job, *, relevance: PositiveFloat = 100.0, by_channel: bool = False) -> Node:
    """Linear scoring of MAP-adapted means (but-lre2009 section 6.1). A `nuisance` stage as second input adds
    channel compensation. `by_channel` makes a model for each language and channel type.
    """
    ubm, languages = job.model(0, Statistics).ubm, job.data.names("language")
    nuisance = job.model(1, Compensation).nuisance if job.inputs[1:] else None
    parts = list(job.data.by_channel_type().values()) if by_channel else [job.data]
    means = np.concatenate([_map_means(part, job.input, ubm.means.shape, relevance, nuisance) for part in parts])
    owners = np.array([languages.index(name) for part in parts for name in part.names("language")])
    # Models of unequal length would give the language with least data the wildest scores.
    means /= np.sqrt(np.einsum("kcf,c->k", means**2, ubm.weights) + 1e-9)[:, None, None]
    weights = np.pad(means, ((0, 0), (0, 0), (1, 0))).astype(np.float16)
    return Node(StatisticsClassifier(languages, weights, owners, nuisance), (job.input,))


def mmi_statistics(weights: Floats, statistics: Floats, labels: list[int], scale: float) -> Sums:
    """Numerator and denominator (L, C, 1 + 2F) statistics, the log posterior of the labels, and their number."""
    flat = statistics.reshape(len(statistics), -1)
    scores = flat @ weights.reshape(len(weights), -1).T * (scale / statistics[:, :, 0].sum(axis=1, keepdims=True))
    posteriors, truth = log_softmax(scores), np.eye(len(weights), dtype=np.float32)[labels]
    numerator, denominator = (
        (shares.T @ flat).reshape(weights.shape) for shares in (truth, np.exp(posteriors.clip(-30)))
    )
    return Sums((numerator, denominator, float((truth * posteriors).sum()), len(labels)))


def _accumulate(shared: tuple[Floats, dict[str, int], float], batches: Iterator[Batch]) -> Sums:
    weights, places, scale = shared
    parts = (
        mmi_statistics(weights, batch.stack(), [places[r.clip.language] for r in batch.recordings], scale)
        for batch in regroup(batches, 256)
    )
    return sum(parts, Sums((0, 0, 0, 0)))


def smoothed_gaussians(
    statistics: Floats, count: Floats | float, means: Floats | float, variances: Floats | float
) -> tuple[Floats, Floats]:
    """Means and variances of (..., C, 1 + 2F) statistics, plus `count` frames from the given Gaussians."""
    first, second = np.split(statistics[..., 1:], 2, axis=-1)
    total = statistics[..., :1] + count
    moved = (first + count * means) / total
    return moved, ((second + count * (variances + means**2)) / total - moved**2).clip(*_VARIANCE_LIMITS)


def extended_baum_welch(
    numerator: Floats, denominator: Floats, means: Floats, variances: Floats, relevance: float
) -> tuple[Floats, Floats]:
    """One MMI update. Twice the denominator's count holds each Gaussian back, as is usual."""
    return smoothed_gaussians(numerator - denominator, 2 * denominator[..., :1] + relevance, means, variances)


def fit_mmi(
    job: Job, *, passes: NonNegativeInt = 6, relevance: PositiveFloat = 300.0, scale: PositiveFloat = 2.0
) -> StatisticsClassifier:
    """MAP-adapted mixtures, then MMI on means and variances, all from statistics of `order` 2.

    `scale` turns a score a frame into a log-likelihood; a low one keeps posteriors soft.
    """
    stage, places = job.model(0, Statistics), _places(job.data)
    if stage.order != 2:
        raise ValueError("MMI needs a UBM with order = 2")
    components, size = stage.ubm.means.shape
    weights = np.zeros((len(places), components, 1 + 2 * size), np.float32)
    means, variances = smoothed_gaussians(
        job.data.accumulate(_accumulate, (weights, places, scale), job.input)[0], relevance, 0.0, 1.0
    )
    history = []
    for _ in range(passes):
        shared = gaussian_weights(means, variances), places, scale
        numerator, denominator, objective, count = job.data.accumulate(_accumulate, shared, job.input)
        means, variances = extended_baum_welch(numerator, denominator, means, variances, relevance)
        history.append(objective / count)
    job.report("log posterior of the language", history)
    return StatisticsClassifier(
        tuple(places), gaussian_weights(means, variances).astype(np.float16), np.arange(len(places))
    )
