"""Within- and between-class scatter of vectors, and the projections that follow from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
import scipy.linalg
from pydantic import Field, PositiveInt

from voxllr.arrays import Floats, Ints
from voxllr.frontends.vectors import FrameProjection, Projection
from voxllr_training.data.sets import Batch, label_of
from voxllr_training.errors import TooLittleDataError
from voxllr_training.estimators.job import Job, Sums, regroup

Share = Annotated[float, Field(ge=0, le=1)]


def class_sums(vectors: Floats, labels: Ints, classes: int) -> Sums:
    vectors = vectors.astype(np.float64)
    sums = np.zeros((classes, vectors.shape[1]))
    np.add.at(sums, labels, vectors)
    return Sums((np.bincount(labels, minlength=classes), sums, vectors.T @ vectors))


@dataclass(frozen=True, eq=False)
class Scatter:
    counts: Floats  # (S,) none of them zero
    means: Floats  # (S, D)
    squares: Floats  # (D, D) sum of x x'

    @classmethod
    def from_sums(cls, sums: Sums) -> Scatter:
        counts, totals, squares = sums
        if np.count_nonzero(counts) < 2 or counts.max() < 2:
            raise TooLittleDataError("two classes are needed, and two examples of one", code="too_few_classes")
        return cls(counts[counts > 0], totals[counts > 0] / counts[counts > 0, None], squares)

    @classmethod
    def of(cls, vectors: Floats, labels: Ints) -> Scatter:
        return cls.from_sums(class_sums(vectors, labels, labels.max() + 1))

    @cached_property
    def mean(self) -> Floats:
        """Of the classes, each counting once."""
        return self.means.mean(axis=0)

    @cached_property
    def within(self) -> Floats:
        return (self.squares - (self.means.T * self.counts) @ self.means) / (self.counts.sum() - len(self.counts))

    @cached_property
    def between(self) -> Floats:
        return (self.means - self.mean).T @ (self.means - self.mean) / len(self.means)


def shrink(covariance: Floats, share: float) -> Floats:
    """Move toward a multiple of the identity, always enough to be invertible."""
    share = max(share, 1e-6)
    return (1 - share) * covariance + share * np.eye(len(covariance)) * (covariance.trace() / len(covariance) + 1e-12)


def diagonalise(between: Floats, within: Floats) -> tuple[Floats, Floats]:
    """Falling (D,) variances and the (D, D) transform under which `within` is the identity."""
    values, vectors = scipy.linalg.eigh((between + between.T) / 2, (within + within.T) / 2)
    vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(vectors))])
    return values[::-1].clip(0), vectors[:, ::-1]


def stored(matrix: Floats) -> Floats:
    """A large matrix in half precision, if its values fit; that moves no score by more than noise."""
    small = matrix.size < 1 << 18 or not 1e-2 < np.abs(matrix).max() < 6e4
    return matrix.astype(np.float32 if small else np.float16)


def _accumulate(shared: tuple[str, Sequence[str]], batches: Iterator[Batch]) -> Sums:
    kind, names = shared
    places = {name: place for place, name in enumerate(names)}
    total = Sums((np.zeros(len(names)), 0, 0))
    for batch in regroup(batches, 2000):
        total += class_sums(batch.stack(), np.array([places[label_of(r, kind)] for r in batch.recordings]), len(names))
    return total


def measure(job: Job, kind: str) -> tuple[tuple[str, ...], Scatter]:
    """The speakers or languages that have speech, and their scatter."""
    names = job.data.names(kind)
    sums = job.data.accumulate(_accumulate, (kind, names), job.input)
    return tuple(name for name, count in zip(names, sums[0], strict=True) if count), Scatter.from_sums(sums)


def estimate_lda(scatter: Scatter, size: int | None, shrinkage: float, unit: bool) -> Projection:
    """Return the projection that `fit_lda` describes, from the `scatter` of the classes."""
    within = shrink((1 - shrinkage) * scatter.within + shrinkage * np.diag(scatter.within.diagonal()), 0)
    matrix = diagonalise(scatter.between, within)[1][:, :size]
    return Projection(scatter.mean.astype(np.float32), stored(matrix), unit)


def fit_lda(
    job: Job,
    *,
    label: Literal["speaker", "language"] = "speaker",
    size: PositiveInt | None = None,
    shrinkage: Share = 0.0,
    unit: bool = False,
) -> Projection:
    """Whiten the variation within classes, and keep the `size` directions that best part them. Without a
    `size` this is WCCN. `shrinkage` pulls the correlations within classes toward zero.
    """
    return estimate_lda(measure(job, label)[1], size, shrinkage, unit)


def _frame_sums(_: None, batches: Iterator[Batch]) -> Sums:
    frames = (np.concatenate(batch.values)[::3] for batch in batches)
    return sum((class_sums(part, np.zeros(len(part), int), 1) for part in frames), Sums((0, 0, 0)))


def fit_frame_pca(job: Job, *, size: PositiveInt = 48, most: PositiveInt = 2000) -> FrameProjection:
    """The leading principal components of standardised frames, scaled to unit variance."""
    count, total, squares = job.data.thinned(most).accumulate(_frame_sums, None, job.input)
    mean = total[0] / count
    covariance = squares / count - np.outer(mean, mean)
    values, matrix = diagonalise(covariance, shrink(np.diag(covariance.diagonal()), 0))
    return FrameProjection(mean.astype(np.float32), (matrix / np.sqrt(values + 1e-9))[:, :size].astype(np.float32))
