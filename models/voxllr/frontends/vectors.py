"""Stages that make or transform fixed-length vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxllr.arrays import Floats, check_shape, unit_rows
from voxllr.maths.gmm import split_statistics
from voxllr.maths.subspace import Subspace
from voxllr.model import Stage


@dataclass(frozen=True, eq=False)
class MeanAndDeviation(Stage):
    """From `Moments` to each feature's mean, followed by the logarithm of its deviation."""

    def __call__(self, moments: Floats) -> Floats:
        mean, square = (moments[1:].astype(np.float64) / moments[0]).reshape(2, -1)
        return np.concatenate([mean, np.log(np.maximum(square - mean**2, 1e-6)) / 2], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Join(Stage):
    """Its inputs, flattened and end to end. `rows` selects among the rows of matrices first."""

    rows: tuple[int, ...] | None = None
    unit: bool = False  # whether each input is scaled to unit length

    def __call__(self, *inputs: Floats) -> Floats:
        parts = [(part[list(self.rows)] if self.rows and part.ndim > 1 else part).ravel() for part in inputs]
        return np.concatenate([unit_rows(part) for part in parts] if self.unit else parts)


@dataclass(frozen=True, eq=False)
class Direction(Stage):
    """The sum of a matrix's rows, scaled to unit length."""

    def __call__(self, rows: Floats) -> Floats:
        return unit_rows(rows.sum(axis=0))


@dataclass(frozen=True, eq=False)
class Projection(Stage):
    """(x - mean) @ matrix, for a vector or for frames: PCA, LDA, HLDA or WCCN."""

    mean: Floats  # (D,)
    matrix: Floats  # (D, R)
    unit: bool = False  # whether length normalisation follows

    def validate(self) -> None:
        check_shape("matrix", self.matrix, len(self.mean), None)

    @cached_property
    def _matrix(self) -> Floats:
        return self.matrix.astype(np.float32)

    def __call__(self, values: Floats) -> Floats:
        projected = (values - self.mean).astype(np.float32) @ self._matrix
        return unit_rows(projected) if self.unit else projected


@dataclass(frozen=True, eq=False)
class FrameProjection(Projection):
    pooling = "concatenate"


@dataclass(frozen=True, eq=False)
class RankNormalise(Stage):
    """Each value's rank among background values, from -0.5 to 0.5."""

    quantiles: Floats  # (Q, D)

    def __call__(self, vector: Floats) -> Floats:
        return (vector > self.quantiles).mean(axis=0, dtype=np.float32) - 0.5


@dataclass(frozen=True, eq=False)
class IVector(Stage):
    """From statistics to the posterior mean of w."""

    subspace: Subspace
    residual: Floats | None = None  # (C, F) re-estimated deviations, relative to the UBM's

    def validate(self) -> None:
        if self.residual is not None:
            check_shape("residual", self.residual, *self.subspace.loadings.shape[:2])

    @property
    def costly(self) -> bool:
        return True

    def __call__(self, statistics: Floats) -> Floats:
        return self.batch([statistics])[0]

    def batch(self, *columns: Sequence[Floats]) -> Sequence[Floats]:
        counts, sums = split_statistics(np.stack(columns[0]), self.subspace.loadings.shape[1])
        return list(self.subspace.estimate(counts, sums if self.residual is None else sums / self.residual))
