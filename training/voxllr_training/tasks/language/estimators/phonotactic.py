"""Tokenisers, and the vocabularies of n-grams that SVMs read."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from scipy.sparse import csr_array

from voxllr.arrays import Floats, Ints
from voxllr.errors import InputError
from voxllr.formats.tables import read_bytes
from voxllr.frontends.phones.lattice import BASE, orders_of
from voxllr.frontends.phones.tokenisers import ClusterTokeniser, CtcTokeniser, HybridTokeniser
from voxllr.pipeline.flow import PROBE
from voxllr.pipeline.graph import Node
from voxllr.runtime.sessions import ASSETS
from voxllr.tasks.language.classifiers import LinearClassifier
from voxllr.tasks.language.ngrams import NgramVector
from voxllr_training.data.sets import Batch
from voxllr_training.errors import TooLittleDataError
from voxllr_training.estimators.job import Job, regroup
from voxllr_training.estimators.ubm import fit_gmm

Order = Literal[1, 2, 3, 4]


def fit_hybrid(job: Job, *, order: Order = 4, model: Path = ASSETS / "phones.onnx") -> HybridTokeniser:
    return HybridTokeniser(order=order, graph=read_bytes(model), runtime=job.runtime)


def fit_ctc(job: Job, *, model: Path, blank: NonNegativeInt = 0, order: Order = 4) -> CtcTokeniser:
    """The ONNX file is copied into the bundle."""
    tokeniser = CtcTokeniser(order=order, graph=read_bytes(model), runtime=job.runtime, blank=blank)
    try:
        tokeniser(PROBE)
    except Exception as error:  # onnxruntime's errors share no base class
        raise InputError(
            f"{model} is not a CTC model from samples or 80 log-mel bands to logits: {error}",
            code="invalid_ctc_model",
            model=str(model),
            reason=str(error),
        ) from error
    return tokeniser


def fit_clusters(job: Job, *, tokens: PositiveInt = 96, order: Order = 3, most: PositiveInt = 1500) -> ClusterTokeniser:
    frames = np.vstack(job.data.thinned(most).windows(job.input).values)
    return ClusterTokeniser(order=order, gmm=fit_gmm(frames, min(tokens, BASE - 1), 6, job.rng)[0])


def _count(places: dict[str, int], batches: Iterator[Batch]) -> Any:
    total = csr_array((len(places), BASE**4))
    for batch in regroup(batches, 1000):
        rows = np.repeat(
            [places[recording.clip.language] for recording in batch.recordings],
            [len(counts) for counts in batch.values],
        )
        codes, counts = np.concatenate(batch.values).T
        total += csr_array((counts, (rows, codes.astype(np.int64))), total.shape)
    return total


def language_counts(job: Job) -> tuple[tuple[str, ...], Ints, Any]:
    """The languages, the (V,) rising codes that occur, and their sparse (L, V) total counts."""
    languages = job.data.names("language")
    total = job.data.accumulate(_count, {name: place for place, name in enumerate(languages)}, job.input)
    codes, columns = np.unique(total.indices, return_inverse=True)
    return languages, codes, csr_array((total.data, columns, total.indptr), (len(languages), len(codes)))


def _vocabulary(codes: Ints, totals: Floats, chosen: Ints, power: float, weighted: bool) -> NgramVector:
    """Weighting by 1 / sqrt(frequency) makes the kernel a likelihood ratio; its cap keeps rare n-grams quiet."""
    orders, chosen = orders_of(codes), np.sort(chosen)
    shares = (totals + totals[chosen].mean()) / np.bincount(orders, totals)[orders]
    return NgramVector(codes[chosen], (shares[chosen] ** (-0.5 * weighted)).astype(np.float32), power)


def fit_ngrams(
    job: Job, *, order: Order = 3, most: PositiveInt = 12_000, power: PositiveFloat = 1.0, weighted: bool = True
) -> NgramVector:
    """The `most` frequent n-grams up to `order`."""
    _, codes, counts = language_counts(job)
    totals, allowed = counts.sum(axis=0), np.flatnonzero(orders_of(codes) <= order)
    if not (orders_of(codes) == order).any():
        raise TooLittleDataError(f"the tokeniser gave no n-grams of order {order}", code="no_ngrams", order=order)
    return _vocabulary(codes, totals, allowed[np.argsort(-totals[allowed])[:most]], power, weighted)


def fit_grown_ngrams(job: Job, *, seeds: PositiveInt = 2000, most: PositiveInt = 6000) -> Node:
    """One round of filter-wrapper selection (mitll-lre2011 3.2.2). The inputs are counts, a vocabulary and its SVM.

    The wrapper takes the longest n-grams with the highest and lowest SVM weights. Of their extensions by one
    phone at either end, the filter keeps those that depend most on the language.
    """
    old, weights = job.model(1, NgramVector), job.model(2, LinearClassifier).weights
    order = int(orders_of(old.codes).max())
    longest = np.flatnonzero(orders_of(old.codes) == order)
    best = old.codes[longest[np.argsort(-(weights[:, longest] ** 2).sum(axis=0))[:seeds]]]
    _, codes, counts = language_counts(job)
    grown = np.flatnonzero(
        (orders_of(codes) == order + 1) & (np.isin(codes // BASE, best) | np.isin(codes % BASE**order, best))
    )
    if not len(grown):
        raise TooLittleDataError(
            f"the tokeniser gave no n-grams of order {order + 1}", code="no_ngrams", order=order + 1
        )
    totals, sizes = counts.sum(axis=0), counts.sum(axis=1) + 1e-9
    dependence = (sizes.sum() / sizes) @ counts[:, grown].power(2) / totals[grown] - totals[grown]  # chi-squared
    kept = grown[np.argsort(-dependence * totals[grown] / (totals[grown] + 5))[:most]]
    return Node(
        _vocabulary(
            codes,
            totals,
            np.append(np.flatnonzero(np.isin(codes, old.codes)), kept),
            old.power,
            bool(np.ptp(old.scales)),
        ),
        (job.input,),
    )
