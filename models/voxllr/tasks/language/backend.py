"""The language task of a bundle: calibration and fusion of one window's scores.

Within a tier, fusion is equation 1 of but-lre2009:

    l = carry * previous + sum over terms of d^p (a s[columns] + s W + c) + b

for a system's scores s and duration d. W holds the Gaussian back-end, which is linear because its classes
share one covariance; c is the paper's ancillary term.

Front-ends know different languages. The first tier covers them all. A later one, of systems that know fewer,
only shares out again the likelihood that its own languages hold, so no other language gains or loses.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from voxllr.arrays import Floats, Ints, check_shape, log_softmax, log_sum_exp
from voxllr.frontends.quality import SECONDS
from voxllr.model import Model

Columns = Mapping[str, Floats]  # (N, ...) values of N windows, by stage


@dataclass(frozen=True, eq=False)
class Duration(Model):
    """Seconds of speech or expected phones, clipped to the range that calibration saw."""

    input: str
    low: float
    typical: float
    high: float

    def __call__(self, values: Columns) -> Floats:
        """(N, 1), about 1."""
        return values[self.input].clip(self.low, self.high) / self.typical


@dataclass(frozen=True, eq=False)
class Term(Model):
    input: str
    duration: Duration
    power: float
    scale: float
    columns: Ints  # (L,) where the tier's languages lie among the system's scores; -1 if nowhere
    ancillary: Floats  # (L,)
    gaussian: Floats | None = None  # (K, L)

    def __call__(self, values: Columns) -> Floats:
        scores = values[self.input].astype(np.float64)
        scores = scores - scores.mean(axis=1, keepdims=True)
        mapped = self.scale * np.where(self.columns < 0, 0, scores[:, self.columns]) + self.ancillary
        return self.duration(values) ** self.power * (
            mapped if self.gaussian is None else mapped + scores @ self.gaussian
        )


@dataclass(frozen=True, eq=False)
class Tier(Model):
    languages: tuple[str, ...]
    terms: tuple[Term, ...]
    offsets: Floats  # (L,)
    carry: float = 1.0

    def validate(self) -> None:
        check_shape("offsets", self.offsets, len(self.languages))
        for term in self.terms:
            check_shape(f"columns of {term.input}", term.columns, len(self.languages))

    def __call__(self, previous: Floats, values: Columns) -> Floats:
        """(N, L) log-likelihoods with the same total as the `previous` ones."""
        fused = sum((term(values) for term in self.terms), self.carry * previous + self.offsets)
        return log_softmax(fused) + log_sum_exp(previous)[:, None]


@dataclass(frozen=True, eq=False)
class OutOfSetGaussian(Model):
    """The open-set Gaussian back-end of but-lre2009 section 4.1, on one system's centred scores.

    Languages share a covariance, which `whitener` removes. The out-of-set class lies at the mean of their
    means, and its covariance adds the variance `between` them.
    """

    input: str
    centre: Floats  # (K,)
    whitener: Floats  # (K, R), which also diagonalises the covariance between languages
    means: Floats  # (L, R)
    between: Floats  # (R,)

    def __call__(self, values: Columns) -> Floats:
        """(N,) log-likelihood ratio of the out-of-set class to the mean language."""
        scores = values[self.input]
        points = (scores - scores.mean(axis=1, keepdims=True) - self.centre) @ self.whitener
        inside = log_sum_exp(points @ self.means.T - (self.means**2).sum(axis=1) / 2) - np.log(len(self.means))
        return (points**2 @ (self.between / (1 + self.between)) - np.log1p(self.between).sum()) / 2 - inside


@dataclass(frozen=True, eq=False)
class Outsiders(Model):
    """Evidence from a classifier that was also trained on languages which the bundle does not name."""

    input: str
    columns: Ints  # of those languages

    def __call__(self, values: Columns) -> Floats:
        scores = values[self.input]
        if not 0 < len(self.columns) < scores.shape[1]:
            return np.zeros(len(scores))
        return scores[:, self.columns].max(axis=1) - np.delete(scores, self.columns, axis=1).max(axis=1)


@dataclass(frozen=True, eq=False)
class OpenSet(Model):
    """The log-likelihood of an unknown language, relative to the mean of the named ones."""

    duration: Duration
    detectors: tuple[OutOfSetGaussian | Outsiders, ...]
    weights: Floats  # (4 + detectors,)

    def features(self, named: Floats, values: Columns) -> Floats:
        posteriors = log_softmax(named)
        best, length = posteriors.max(axis=1), np.log(self.duration(values)[:, 0])
        doubt = np.log(1.003 - np.exp(best))
        found = (np.arcsinh(detector(values) / 4) for detector in self.detectors)
        return np.stack([np.ones_like(best), doubt, length, doubt * length, *found], axis=1)

    def __call__(self, named: Floats, values: Columns) -> Floats:
        return self.features(named, values) @ self.weights


@dataclass(frozen=True, eq=False)
class LanguageBackend(Model):
    """A language that the first tier lacks starts as a mixture of its `parents`, by weight."""

    priors: dict[str, float]  # of every language, used when the caller names none
    systems: dict[str, str]  # the stage behind each name
    tiers: tuple[Tier, ...]
    open_set: OpenSet
    parents: dict[str, dict[str, float]] = field(default_factory=dict)

    def validate(self) -> None:
        if set(self.priors) != {*self.tiers[0].languages, *self.parents} or min(self.priors.values()) <= 0:
            raise ValueError("every language needs a positive prior, and a place in the first tier or parents")

    @cached_property
    def languages(self) -> tuple[str, ...]:
        return tuple(self.priors)

    @cached_property
    def places(self) -> dict[str, int]:
        return {language: index for index, language in enumerate(self.priors)}

    @property
    def inputs(self) -> tuple[str, ...]:
        terms = [term for tier in self.tiers for term in tier.terms]
        used = [part.input for term in terms for part in (term, term.duration)]
        return tuple(
            sorted({SECONDS, *self.systems.values(), *used, *(found.input for found in self.open_set.detectors)})
        )

    def named(self, values: Columns) -> Floats:
        """(N, L) log-likelihoods of N windows, each with a mean likelihood of 1."""
        state = np.zeros((len(values[SECONDS]), len(self.priors)))
        for tier in self.tiers:
            places = [self.places[language] for language in tier.languages]
            state[:, places] = tier(state[:, places], values)
            for language, parents in self.parents.items() if tier is self.tiers[0] else ():
                weights = np.log(list(parents.values()))
                state[:, self.places[language]] = log_sum_exp(
                    state[:, [self.places[name] for name in parents]] + weights
                )
        return log_softmax(state) + np.log(len(self.priors))

    def windows(self, values: Columns) -> Floats:
        """(N, L + 1), with an unknown language last."""
        named = self.named(values)
        return np.column_stack([named, self.open_set(named, values)])
