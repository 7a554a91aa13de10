"""One linear SVM for each enrolment, against a background set.

With the squared hinge loss, and the offset as one more feature, the dual problem is

    minimise a' (Y K Y + I / 2C) a / 2 - sum(a)  over a >= 0

which is non-negative least squares. Serving therefore needs no SVM library.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from voxllr.arrays import Floats, unit_rows
from voxllr.pipeline.graph import Values
from voxllr.tasks.speaker.scorers.scorer import OneInput, Rows


def _extend(vectors: Floats) -> Floats:
    return np.pad(unit_rows(vectors.astype(np.float32)), ((0, 0), (0, 1)), constant_values=1)


@dataclass(frozen=True, eq=False)
class EnrolmentSvm(OneInput):
    background: Floats  # (N, D)
    cost: float = 10.0

    @cached_property
    def _negatives(self) -> Floats:
        return -_extend(self.background)

    @cached_property
    def _gram(self) -> Floats:
        return (self._negatives @ self._negatives.T).astype(np.float64)

    def _train(self, positives: Floats) -> Floats:
        from scipy.optimize import nnls  # slow to import

        cross = self._negatives @ positives.T
        gram = np.block([[self._gram, cross], [cross.T, positives @ positives.T]])
        root = scipy.linalg.cholesky(gram + np.eye(len(gram)) / (2 * self.cost), check_finite=False)
        duals = nnls(root, scipy.linalg.solve_triangular(root, np.ones(len(root)), trans="T"))[0].astype(np.float32)
        return duals[: len(cross)] @ self._negatives + duals[len(cross) :] @ positives

    def enrol(self, enrolments: Sequence[Sequence[Values]]) -> Rows:
        return [np.stack([self._train(_extend(self.stack(recordings))) for recordings in enrolments])]

    def prepare(self, tests: Sequence[Values]) -> Rows:
        return [_extend(self.stack(tests))]
