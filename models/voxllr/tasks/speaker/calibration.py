"""From raw scores to a log-likelihood ratio, with side information (but-sre2008 section 6).

    llr = trust * bound( sum_k phi_k(enrolment, test) * (sum_s W[s, k] * score_s + W[S, k]) )
    trust = sigmoid( sum_j v_j phi_j(enrolment, test) )

The phi are the named `TERMS`; `a*b` is the product of two. Side information is clipped to the range that
calibration saw, and the result is bounded by the amount of evidence in the calibration trials. Trust takes the
result toward 0 on audio where scores have misled, and all the way for audio far outside that range.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from voxllr.arrays import Floats, check_shape
from voxllr.model import Model


class SideInformation(NamedTuple):
    """What is known of one side of each trial. Without a `Traits` stage, what it would give is zero."""

    length: Floats  # log(seconds of speech / 5)
    narrow: Floats  # 1 for telephone bandwidth, 0 for wideband
    noise: Floats  # (35 dB - signal-to-noise ratio) / 10
    several: Floats  # log(number of recordings)
    damage: Floats  # these three are described in `Traits`
    novelty: Floats
    strength: Floats
    language: Floats  # an index, or 0 throughout
    beyond: Floats  # how far damage or novelty exceeded the calibrated range
    channel: Floats  # (C, N) directions

    @classmethod
    def of(cls, columns: Floats) -> SideInformation:
        return cls._make([*columns[:SCALARS], columns[SCALARS:]])


SCALARS = SideInformation._fields.index("channel")
MEASURES = SideInformation._fields.index("language")  # the fields that have a calibrated range
STRANGENESS = slice(SideInformation._fields.index("damage"), SideInformation._fields.index("strength"))
_BEYOND = SideInformation._fields.index("beyond")
_FADE = 4.0  # trust falls by a factor of e for each 1 / _FADE beyond the range
_FAMILIAR = 0.5  # the least trust in audio that is called familiar

TERMS: dict[str, Callable[[SideInformation, SideInformation], Floats]] = {
    "one": lambda a, b: np.ones_like(a.length),
    "length": lambda a, b: (a.length + b.length) / 2,
    "length-gap": lambda a, b: np.abs(a.length - b.length) / 2,
    "both-narrow": lambda a, b: a.narrow * b.narrow,
    "one-narrow": lambda a, b: a.narrow + b.narrow - 2 * a.narrow * b.narrow,
    "noise": lambda a, b: (a.noise + b.noise) / 2,
    "noise-gap": lambda a, b: np.abs(a.noise - b.noise) / 2,
    "several": lambda a, b: a.several + b.several,
    "damage": lambda a, b: (a.damage + b.damage) / 2,
    "both-damaged": lambda a, b: np.minimum(a.damage, b.damage),
    "novelty": lambda a, b: (a.novelty + b.novelty) / 2,
    "strength": lambda a, b: (a.strength + b.strength) / 2,
    "channel-gap": lambda a, b: np.linalg.norm(a.channel - b.channel, axis=0),
    "shared-damage": lambda a, b: TERMS["both-damaged"](a, b).clip(0),
    "channel-match": lambda a, b: (1 - TERMS["channel-gap"](a, b)).clip(0),
    "other-language": lambda a, b: (a.language != b.language).astype(np.float32),
}


def side_terms(names: Sequence[str], enrolled: Floats, tested: Floats) -> Floats:
    """(K, N) terms of N trials, from each side's columns."""
    sides, factors = (SideInformation.of(enrolled), SideInformation.of(tested)), [name.split("*") for name in names]
    found = {part: TERMS[part](*sides) for part in {part for parts in factors for part in parts}}
    return np.array([reduce(np.multiply, [found[part] for part in parts]) for parts in factors])


def check_terms(names: Sequence[str]) -> None:
    if unknown := {part for name in names for part in name.split("*")} - set(TERMS):
        raise ValueError(f"unknown side information {min(unknown)}; choose from {', '.join(TERMS)}")


@dataclass(frozen=True, eq=False)
class Calibration(Model):
    terms: tuple[str, ...]
    weights: Floats  # (systems + 1, K)
    limits: Floats  # (2, M) the lowest and highest of the first M fields of `SideInformation`
    bounds: tuple[float, float]  # of the LLR
    trust: dict[str, float] | None = None  # the v, by term
    usual: tuple[float, float] | None = None  # the damage and the novelty that few calibration recordings passed

    def validate(self) -> None:
        check_shape("weights", self.weights, None, len(self.terms))
        check_shape("limits", self.limits, 2, MEASURES if self.trust else None)
        check_terms([*self.terms, *(self.trust or ())])

    def clip(self, sides: Floats) -> Floats:
        """Columns within the calibrated range, from a row for each side."""
        columns, count = np.array(sides.T, np.float32, order="C"), self.limits.shape[1]
        columns[:count] = sides[:, :count].clip(*self.limits).T
        columns[_BEYOND] = (sides.T[STRANGENESS] - columns[STRANGENESS]).max(axis=0, initial=0)
        return columns

    def unbounded(self, raw_scores: Floats, enrolled: Floats, tested: Floats) -> Floats:
        """(N,) from (systems, N) raw scores and each side's clipped columns."""
        weights = self.weights.astype(np.float32)
        by_term = weights[:-1].T @ raw_scores.astype(np.float32, copy=False) + weights[-1][:, None]
        return np.einsum("kn,kn->n", side_terms(self.terms, enrolled, tested), by_term).astype(np.float64)

    def bound(self, llrs: Floats) -> Floats:
        """Saturate smoothly, so that trials keep their order."""
        ratios = np.exp(llrs.clip(-300, 300))
        return np.log((ratios + np.exp(self.bounds[0])) / (1 + ratios * np.exp(-self.bounds[1])))

    def trusted(self, enrolled: Floats, tested: Floats) -> Floats:
        """(N,) shares of the LLR to keep."""
        if not self.trust:
            return np.ones(enrolled.shape[1])
        logits = np.array(list(self.trust.values())) @ side_terms(list(self.trust), enrolled, tested)
        return np.exp(-np.logaddexp(0, -logits) - _FADE * np.maximum(enrolled[_BEYOND], tested[_BEYOND]))

    def llrs(self, raw_scores: Floats, enrolled: Floats, tested: Floats) -> Floats:
        return self.trusted(enrolled, tested) * self.bound(self.unbounded(raw_scores, enrolled, tested))

    def familiar(self, side: Floats) -> bool | None:
        """Whether a side's row is usual, and two such recordings of 5 s would keep half their LLR."""
        if not self.usual:
            return None
        columns = self.clip(side[None])
        SideInformation.of(columns).length[:] = 0
        return bool((side[STRANGENESS] <= self.usual).all() and self.trusted(columns, columns)[0] >= _FAMILIAR)
