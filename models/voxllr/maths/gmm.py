"""Diagonal-covariance Gaussian mixtures and their Baum-Welch statistics.

    p(x) = sum_c w_c N(x; m_c, diag(v_c))

Statistics are one (C, 1 + F) or (C, 1 + 2F) array: the counts, then first and second moments of
z = (x - m_c) / sqrt(v_c). They add across windows, and in these units the mixture is standard normal, so the
models built on them need no copy of it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxllr.arrays import Floats, check_shape, log_sum_exp
from voxllr.model import Model

_BLOCK = 256  # frames whose posteriors are held at a time, so that they stay in the cache
_NEGLIGIBLE = -30.0  # smaller log posteriors would give denormal numbers, which are slow


@dataclass(frozen=True, eq=False)
class Gmm(Model):
    weights: Floats  # (C,)
    means: Floats  # (C, F)
    variances: Floats  # (C, F)

    def validate(self) -> None:
        check_shape("means", self.means, len(self.weights), None)
        check_shape("variances", self.variances, *self.means.shape)
        if self.weights.min() <= 0 or self.variances.min() <= 0:
            raise ValueError("the weights and variances of a mixture must be positive")

    @cached_property
    def natural(self) -> Floats:
        """(1 + 2F, C) weights that map [1, x, x^2] to log(w_c N(x; m_c, v_c))."""
        means, variances = self.means.astype(np.float64), self.variances.astype(np.float64)
        constant = np.log(self.weights) - (np.log(2 * np.pi * variances) + means**2 / variances).sum(axis=1) / 2
        return np.vstack([constant, (means / variances).T, -0.5 / variances.T]).astype(np.float32)

    @cached_property
    def deviations(self) -> Floats:
        return np.sqrt(self.variances)

    def joint(self, frames: Floats) -> Floats:
        """(T, C) log(w_c N(x; m_c, v_c))."""
        return expand(frames) @ self.natural

    def log_likelihoods(self, frames: Floats) -> Floats:
        """(T,)"""
        return log_sum_exp(self.joint(frames))

    def posteriors(self, frames: Floats) -> Floats:
        """(T, C)"""
        scaled, totals, _ = _exponentiate(self.joint(frames))
        return scaled / totals

    def moments(self, frames: Floats, order: int = 2) -> tuple[Floats, float]:
        """(C, 1 + order F) posterior-weighted sums of [1, x, x^2], and the frames' log-likelihood."""
        width = 1 + order * self.means.shape[1]
        sums, log_likelihood = np.zeros((width, len(self.weights))), 0.0
        for first in range(0, len(frames), _BLOCK):
            terms = expand(frames[first : first + _BLOCK])
            scaled, totals, peaks = _exponentiate(terms @ self.natural)
            sums += (terms[:, :width] / totals).T @ scaled
            log_likelihood += float((np.log(totals) + peaks).sum(dtype=np.float64))
        return np.ascontiguousarray(sums.T), log_likelihood

    def statistics(self, frames: Floats, order: int = 1) -> Floats:
        """(C, 1 + order F) standardised statistics."""
        sums, size = self.moments(frames, order)[0], self.means.shape[1]
        counts, first, second = sums[:, :1], sums[:, 1 : 1 + size], sums[:, 1 + size :]
        parts = [counts, (first - counts * self.means) / self.deviations]
        if order == 2:
            parts.append((second - 2 * first * self.means + counts * self.means**2) / self.variances)
        return np.hstack(parts, dtype=np.float32)


def expand(frames: Floats) -> Floats:
    """(T, 1 + 2F) rows [1, x, x^2]."""
    count, size = frames.shape
    terms = np.empty((count, 1 + 2 * size), np.float32)
    terms[:, 0], terms[:, 1 : 1 + size] = 1, frames
    np.square(terms[:, 1 : 1 + size], out=terms[:, 1 + size :])
    return terms


def _exponentiate(joint: Floats) -> tuple[Floats, Floats, Floats]:
    """exp(joint - peak) in place, with each row's (T, 1) total and peak."""
    peaks = joint[np.arange(len(joint)), joint.argmax(axis=1), None]  # faster than `max`
    joint -= peaks
    np.exp(joint.clip(_NEGLIGIBLE, 0, out=joint), out=joint)
    return joint, (joint @ np.ones(joint.shape[1], np.float32))[:, None], peaks


def split_statistics(statistics: Floats, size: int) -> tuple[Floats, Floats]:
    """(..., C) counts and (..., C, F) first moments, of statistics over `size` features."""
    return statistics[..., 0], statistics[..., 1 : 1 + size]


def map_offsets(counts: Floats, sums: Floats, relevance: float) -> Floats:
    """Relevance-MAP estimate of the (..., C, F) mean of a standardised moment, from a prior of zero."""
    return sums / (counts[..., None] + relevance)
