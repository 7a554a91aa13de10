"""Figures for scored speaker trials."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from voxllr.arrays import Bools, Floats, Ints
from voxllr.errors import CodedWarning
from voxllr.maths.metrics import Detection
from voxllr_training.estimators.logistic import fit_binary
from voxllr_training.tasks.speaker.bootstrap import FEWEST_SPEAKERS, interval, resample

FEWEST_TRIALS = 10  # of each kind, for a condition to be reported


def calibrate_alone(scores: Floats, targets: Bools) -> Floats:
    """LLRs from the best scale and offset on these very trials."""
    features = np.stack([scores - scores.mean(), np.ones(len(scores))])
    return fit_binary(features, targets, prior=0.5) @ features


def reportable(targets: Bools) -> bool:
    return bool(np.bincount(targets, minlength=2).min() >= FEWEST_TRIALS)


@dataclass(frozen=True, eq=False)
class SpeakerScores:
    scores: Floats  # (N,) natural-log LLRs if `calibrated`; in any case higher for the same speaker
    targets: Bools  # (N,)
    speakers: Ints  # (2, N)
    design: Mapping[str, Any]  # the pairing rule, and what is known of the recordings
    systems: dict[str, Floats] = field(default_factory=dict)  # raw scores
    conditions: dict[str, Bools] = field(default_factory=dict)
    calibrated: bool = True

    @cached_property
    def detection(self) -> Detection:
        return Detection(self.scores, self.targets)

    @cached_property
    def target_speakers(self) -> int:
        return len(np.unique(self.speakers[0, self.targets]))

    @cached_property
    def draws(self) -> dict[str, Floats]:
        """The resampled values of those figures whose spread the data can show."""
        if self.target_speakers < FEWEST_SPEAKERS:
            return {}
        found = resample(self.scores, self.targets, self.speakers)
        return {name: draws for name, draws in found.items() if (self.calibrated if name == "cllr" else self._errs)}

    @property
    def _errs(self) -> bool:
        return bool(self.scores[self.targets].min() <= self.scores[~self.targets].max())

    def intervals(self) -> dict[str, list[float]]:
        return {name: interval(draws) for name, draws in self.draws.items()}

    def figures(self) -> Mapping[str, Any]:
        return self.detection.summary() if self.calibrated else self.detection.discrimination()

    def misleading(self) -> dict[str, float] | None:
        """The share of each kind of trial whose LLR supports the wrong hypothesis."""
        same, different = self.scores[self.targets], self.scores[~self.targets]
        rates = {"targets": float((same < 0).mean()), "nontargets": float((different > 0).mean())}
        return rates if self.calibrated else None

    def warnings(self) -> Iterator[str]:
        if self.target_speakers < FEWEST_SPEAKERS:
            yield CodedWarning(
                f"the same-speaker trials come from only {self.target_speakers} of the speakers, so the figures say "
                f"little of anyone else; no interval is given for fewer than {FEWEST_SPEAKERS}",
                code="few_target_speakers",
                speaker_count=self.target_speakers,
                minimum=FEWEST_SPEAKERS,
            )
        elif not self._errs:
            yield CodedWarning(
                "a threshold separates all the trials, so they are too few or too easy to give the EER an interval",
                code="separable_trials",
            )
        if self.calibrated and self.detection.cllr >= 1:
            yield CodedWarning(
                "Cllr is 1 or more: on this data the likelihood ratios are no better than saying nothing",
                code="uninformative_llrs",
                cllr=float(self.detection.cllr),
            )

    def summary(self) -> dict[str, Any]:
        speakers = {"speakers": len(np.unique(self.speakers)), "target_speakers": self.target_speakers}
        return {
            "design": {**speakers, **self.design},
            "fusion": self.figures(),
            "misleading": self.misleading(),
            "systems": {
                name: Detection(calibrate_alone(raw, self.targets), self.targets).summary()
                for name, raw in self.systems.items()
            },
            "conditions": {
                name: Detection(self.scores[chosen], self.targets[chosen]).summary()
                for name, chosen in self.conditions.items()
                if not chosen.all() and reportable(self.targets[chosen])
            },
            "intervals": self.intervals(),
        }
