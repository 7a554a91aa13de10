"""A low-rank model of how a recording's GMM means depart from the UBM's.

    M = m + T w,    w ~ N(0, I)

With standardised statistics (counts n_c, first moments f_c), the posterior of w is Gaussian with

    precision  P = I + sum_c n_c T_c' T_c        mean  P^-1 sum_c T_c' f_c

This is the i-vector extractor, and each of JFA's subspaces. The T_c' T_c are kept as packed triangles, so
the precisions of a batch are one matrix product.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from voxllr.arrays import Floats, check_shape
from voxllr.model import Model


def pack(symmetric: Floats) -> Floats:
    """The R (R + 1) / 2 values of the lower triangle, by columns."""
    return lapack.strttp(symmetric, uplo="L")[0]


def unpack(packed: Floats, rank: int) -> Floats:
    """An (R, R) matrix with `packed` in its lower triangle and zeros above."""
    return lapack.stpttr(rank, packed, uplo="L")[0]


def solve_factored(factor: Floats, linear: Floats) -> Floats:
    """P^-1 `linear`, given the lower Cholesky factor of P."""
    return lapack.spotrs(factor, linear, lower=True)[0]


@dataclass(frozen=True, eq=False)
class Subspace(Model):
    loadings: Floats  # (C, F, R), in units of the UBM's deviations

    def validate(self) -> None:
        check_shape("loadings", self.loadings, None, None, None)

    @property
    def rank(self) -> int:
        return self.loadings.shape[2]

    @cached_property
    def matrix(self) -> Floats:
        """(C F, R)"""
        return self.loadings.astype(np.float32, copy=False).reshape(-1, self.rank)

    @cached_property
    def _grams(self) -> Floats:
        grams = np.empty((len(self.loadings), self.rank * (self.rank + 1) // 2), np.float32)
        for gram, block in zip(grams, self.matrix.reshape(self.loadings.shape), strict=True):
            gram[:] = pack((block.T @ block).T)
        return grams

    def factorise(self, counts: Floats) -> Iterator[Floats]:
        """The lower Cholesky factor of the posterior precision, for each row of (N, C) counts."""
        for packed in counts.astype(np.float32, copy=False) @ self._grams:
            precision = unpack(packed, self.rank)
            precision[np.diag_indices(self.rank)] += 1
            yield lapack.spotrf(precision, lower=True, overwrite_a=True, clean=False)[0]

    def project(self, sums: Floats) -> Floats:
        """(N, R) products T' f of (N, C, F) first moments."""
        return sums.reshape(len(sums), -1).astype(np.float32, copy=False) @ self.matrix

    def solve(self, factors: Iterator[Floats] | Sequence[Floats], sums: Floats) -> Floats:
        pairs = zip(factors, self.project(sums), strict=True)
        return np.stack([solve_factored(factor, linear) for factor, linear in pairs])

    def estimate(self, counts: Floats, sums: Floats) -> Floats:
        """(N, R) posterior means, given (N, C) counts and (N, C, F) first moments."""
        return self.solve(self.factorise(counts), sums)

    def offsets(self, factors: Floats) -> Floats:
        """(N, C, F) mean offsets T w."""
        return (factors @ self.matrix.T).reshape(len(factors), *self.loadings.shape[:2])

    def remove(self, counts: Floats, sums: Floats) -> Floats:
        """First moments less the part that this subspace explains."""
        return sums - counts[..., None] * self.offsets(self.estimate(counts, sums))
