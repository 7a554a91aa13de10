"""Two-covariance PLDA.

After the transform u = (x - mean) A, a speaker is y ~ N(0, diag(b)) and a recording is u ~ N(y, I). Given n
enrolment recordings with mean e, a test vector of the same speaker is

    N(g e, diag(1 + g / n)),    g = n b / (n b + 1)

and of another speaker N(0, diag(1 + b)). The log ratio is linear in [u, u^2, 1], so a whole score matrix is
one product, whatever the mix of recording counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxllr.arrays import Floats, check_shape
from voxllr.pipeline.graph import Values
from voxllr.tasks.speaker.scorers.scorer import OneInput, Rows


@dataclass(frozen=True, eq=False)
class Plda(OneInput):
    mean: Floats  # (D,)
    transform: Floats  # (D, D)
    between: Floats  # (D,)

    def validate(self) -> None:
        check_shape("transform", self.transform, len(self.mean), len(self.mean))
        check_shape("between", self.between, len(self.mean))
        if self.between.min() < 0:
            raise ValueError("between-speaker variances cannot be negative")

    @cached_property
    def _transform(self) -> Floats:
        return self.transform.astype(np.float32)

    def _latent(self, vectors: Floats) -> Floats:
        return ((vectors - self.mean).astype(np.float32) @ self._transform).astype(np.float64)

    def enrol(self, enrolments: Sequence[Sequence[Values]]) -> Rows:
        # Most terms depend only on the number of recordings.
        counts, kinds = np.unique([len(recordings) for recordings in enrolments], return_inverse=True)
        gain = counts[:, None] * self.between / (counts[:, None] * self.between + 1)
        same, other = 1 + gain / counts[:, None], 1 + self.between
        centre = gain[kinds] * self._latent(self.means(enrolments))
        linear = centre / same[kinds]
        constant = (np.log(other / same).sum(axis=1)[kinds] - np.einsum("ed,ed->e", centre, linear)) / 2
        return [np.hstack([linear, ((1 / other - 1 / same) / 2)[kinds], constant[:, None]], dtype=np.float32)]

    def prepare(self, tests: Sequence[Values]) -> Rows:
        latent = self._latent(self.stack(tests))
        return [np.hstack([latent, latent**2, np.ones((len(tests), 1))], dtype=np.float32)]
