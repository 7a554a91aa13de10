"""Detection and calibration metrics. Scores are natural-log likelihood ratios; rates are fractions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypedDict, cast

import numpy as np

from voxllr.arrays import Bools, Floats, Ints, log_sum_exp
from voxllr.errors import InputError

# Operating points as effective target priors: Cmiss Ptarget / (Cmiss Ptarget + Cfa (1 - Ptarget)).
SRE08 = (0.1 / 1.09,)
SRE21 = (0.01, 0.05)


class DetectionFigures(TypedDict):
    eer: float
    cllr: float
    min_cllr: float
    min_dcf_sre08: float
    actual_dcf_sre08: float
    min_dcf_sre21: float
    actual_dcf_sre21: float
    targets: int
    nontargets: int


class LanguageFigures(TypedDict):
    cavg: float
    cllr: float
    windows: int


@dataclass(frozen=True, eq=False)
class Detection:
    """Scored trials. `weights` say how often each counts."""

    scores: Floats  # (N,)
    targets: Bools  # (N,)
    weights: Floats | None = None

    def __post_init__(self) -> None:
        if not (self._counts.sum(axis=1) > 0).all():
            raise InputError("metrics need both target and non-target trials", code="missing_trial_class")
        if np.isnan(self.scores).any():
            raise InputError("a score is NaN", code="invalid_score", value="nan")

    @cached_property
    def _counts(self) -> Floats:
        return np.stack([self.targets, ~self.targets]) * (1.0 if self.weights is None else self.weights)

    @cached_property
    def _shares(self) -> Floats:
        """(2, N) each trial's share of the targets and of the non-targets."""
        return self._counts / self._counts.sum(axis=1, keepdims=True)

    @cached_property
    def _levels(self) -> tuple[Floats, Floats]:
        """The distinct scores in rising order, and the (2, M) shares at each."""
        order = self.scores.argsort()
        ordered = self.scores[order]
        starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
        shares = np.add.reduceat(self._shares[:, order], starts, axis=1)
        used = shares.any(axis=0)
        return ordered[starts][used], shares[:, used]

    @cached_property
    def _bins(self) -> Floats:
        """(2, B) shares in the bins of the best monotonic calibration (pool adjacent violators)."""
        from scipy.optimize import isotonic_regression  # slow to import

        shares = self._levels[1]
        totals = shares.sum(axis=0)
        return np.add.reduceat(shares, isotonic_regression(shares[0] / totals, weights=totals).blocks[:-1], axis=1)

    @staticmethod
    def _rates(shares: Floats) -> tuple[Floats, Floats]:
        below = np.pad(np.cumsum(shares, axis=1), ((0, 0), (1, 0)))
        return below[0].clip(0, 1), (1 - below[1]).clip(0, 1)

    @cached_property
    def curve(self) -> tuple[Floats, Floats]:
        """Miss and false-alarm rates at every threshold."""
        return self._rates(self._levels[1])

    @cached_property
    def hull(self) -> tuple[Floats, Floats]:
        """The same at the corners of the convex hull."""
        return self._rates(self._bins)

    @property
    def eer(self) -> float:
        """Where the convex hull crosses the diagonal."""
        miss, false_alarm = self.hull
        return float(np.interp(0, miss - false_alarm, miss))

    @property
    def cllr(self) -> float:
        """In bits."""
        costs = np.logaddexp(0, np.where(self.targets, -self.scores, self.scores))
        return float(self._shares.sum(axis=0) @ costs / (2 * np.log(2)))

    @property
    def min_cllr(self) -> float:
        shares = self._bins
        return max(0.0, float(-(shares * np.log2(np.maximum(shares / shares.sum(axis=0), 1e-300))).sum() / 2))

    def min_dcf(self, prior: float) -> float:
        """Normalised by the cost of deciding from the prior alone."""
        miss, false_alarm = self.hull
        return float((prior * miss + (1 - prior) * false_alarm).min() / min(prior, 1 - prior))

    def actual_dcf(self, prior: float) -> float:
        """The same at the Bayes threshold."""
        at = np.searchsorted(self._levels[0], np.log((1 - prior) / prior))
        miss, false_alarm = self.curve
        return float((prior * miss[at] + (1 - prior) * false_alarm[at]) / min(prior, 1 - prior))

    def summary(self, digits: int | None = None) -> DetectionFigures:
        figures = {"eer": self.eer, "cllr": self.cllr, "min_cllr": self.min_cllr}
        for name, priors in (("sre08", SRE08), ("sre21", SRE21)):
            for kind, cost in (("min", self.min_dcf), ("actual", self.actual_dcf)):
                figures[f"{kind}_dcf_{name}"] = float(np.mean([cost(prior) for prior in priors]))
        figures |= {"targets": int(self.targets.sum()), "nontargets": int((~self.targets).sum())}
        return cast(DetectionFigures, {key: round(value, digits or 15) for key, value in figures.items()})

    def discrimination(self) -> dict[str, Any]:
        """The figures that depend only on the order of the scores, and so hold for scores that are not LLRs."""
        return {key: value for key, value in self.summary().items() if not key.startswith(("cllr", "actual"))}


def detection_llrs(log_likelihoods: Floats, priors: Floats | None = None) -> Floats:
    """Each of (..., L) classes against the prior-weighted mean likelihood of the rest."""
    count = log_likelihoods.shape[-1]
    log_priors = np.zeros(count) if priors is None else np.log(priors)

    def rest(terms: Floats) -> Floats:
        # Subtracting a term from the total loses precision only for the largest, so that is summed afresh.
        top = np.arange(count) == terms.argmax(axis=-1)[..., None]
        total = log_sum_exp(terms)[..., None]
        others = total + np.log1p(-np.exp(np.where(top, -np.inf, terms - total)))
        return np.where(top, log_sum_exp(np.where(top, -np.inf, terms))[..., None], others)

    return log_likelihoods - rest(log_likelihoods + log_priors) + rest(log_priors)


def cavg(log_likelihoods: Floats, labels: Ints, out_of_set: float = 0.0, weights: Floats | None = None) -> float:
    """NIST's average detection cost of (N, L) log-likelihoods, over the languages that occur in `labels`.

    With an `out_of_set` prior (0.2 in the open-set task), the last column and label are the out-of-set class.
    """
    weights = np.ones(len(labels)) if weights is None else weights
    present = np.unique(labels[weights > 0])
    count = len(present) - bool(out_of_set)
    if count < 2 or (out_of_set and present[-1] != log_likelihoods.shape[1] - 1):
        raise InputError("Cavg needs two languages, and out-of-set speech for the open set", code="too_few_languages")
    priors = np.full(len(present), (0.5 - out_of_set) / (count - 1))
    priors[count:] = out_of_set
    accepted = detection_llrs(log_likelihoods[:, present], priors)[:, :count] >= 0
    members = (labels[:, None] == present) * weights[:, None]
    rates = (members / members.sum(axis=0)).T @ accepted  # spoken by target
    hits = np.diag(rates)
    return float(np.mean(0.5 * (1 - hits) + priors @ rates - priors[:count] * hits))


def multiclass_cllr(log_likelihoods: Floats, labels: Ints) -> float:
    """The cross-entropy in bits under a flat prior over the languages that occur."""
    present, index, counts = np.unique(labels, return_inverse=True, return_counts=True)
    costs = log_sum_exp(log_likelihoods[:, present]) - log_likelihoods[np.arange(len(labels)), labels]
    return float((costs / counts[index]).sum() / len(present) / np.log(2))


def worst_pair_costs(log_likelihoods: Floats, labels: Ints) -> tuple[float, float]:
    """Minimum and actual cost, averaged over the L pairs of highest minimum cost (mitll-lre2011 section 1)."""
    present = np.unique(labels)
    members = {language: log_likelihoods[labels == language] for language in present}
    costs = []
    for place, first in enumerate(present):
        for second in present[place + 1 :]:
            ours, theirs = (np.sort(members[side][:, first] - members[side][:, second]) for side in (first, second))
            thresholds = np.append(0, ours)
            errors = (
                np.searchsorted(ours, thresholds) / len(ours) + 1 - np.searchsorted(theirs, thresholds) / len(theirs)
            )
            costs.append((errors.min() / 2, errors[0] / 2))
    least, actual = np.mean(sorted(costs)[-len(present) :], axis=0)
    return float(least), float(actual)
