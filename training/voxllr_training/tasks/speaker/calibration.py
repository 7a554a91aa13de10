"""Calibration and fusion of speaker scores, with side information."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from voxllr.arrays import Bools, Floats
from voxllr.maths.metrics import Detection, DetectionFigures
from voxllr.pipeline.graph import Values
from voxllr.tasks.speaker.backend import raw_scores
from voxllr.tasks.speaker.calibration import MEASURES, STRANGENESS, Calibration, side_terms
from voxllr.tasks.speaker.scorers.scorer import Scorer
from voxllr.tasks.speaker.sides import describe_sides
from voxllr_training.errors import TooLittleDataError
from voxllr_training.estimators.logistic import fit_binary, fit_bounded
from voxllr_training.tasks.speaker.trials import NO_TARGETS, Trials

SIDE = "length", "length-gap", "both-narrow", "one-narrow", "noise", "noise-gap", "several", "several*one-narrow"
# Side information that takes a `Traits` stage: of the sound, and of a mismatch between the sides.
_SOUND = (
    *("damage", "both-damaged", "novelty", "strength", "channel-gap"),
    *("damage*damage", "both-damaged*strength", "both-damaged*channel-gap", "both-damaged*both-narrow"),
)
_TRAITS = *_SOUND, "channel-gap*channel-gap", "one-narrow*channel-gap", "one-narrow*damage"
_DOUBTS = "one", "length", "both-narrow", *_SOUND  # the terms of trust
FEWEST_SPEAKERS = 10  # with two sessions each
MOST_TRIALS = 150_000
_CHANNELS = "one", "both-narrow", "one-narrow"
_USUAL = 0.95  # the share of calibration recordings whose damage, or novelty, counts as familiar


def all_terms(side: Sequence[str], language: str | None, traits: str | None) -> tuple[str, ...]:
    """The side information of a back-end, which may have stages that tell the `language` and the `traits`."""
    return (*side, *(["other-language"] if language else ()), *(_TRAITS if traits else ()))


def check_trials(trials: Trials) -> int:
    """The number of speakers with target trials, if it is enough to calibrate."""
    if not (count := len(np.unique(trials.speakers[0][trials.targets]))):
        raise TooLittleDataError(NO_TARGETS, code="no_target_trials")
    if count < FEWEST_SPEAKERS:
        raise TooLittleDataError(
            f"calibration needs {FEWEST_SPEAKERS} speakers with recordings from two sessions each; there are {count}",
            code="too_few_calibration_speakers",
            minimum=FEWEST_SPEAKERS,
            value=count,
        )
    return count


@dataclass(frozen=True, eq=False)
class ScoredTrials:
    trials: Trials
    scores: Floats  # (systems, N)
    sides: Floats  # a row for each of the trials' clips

    @classmethod
    def of(
        cls,
        trials: Trials,
        systems: Mapping[str, Scorer],
        recordings: Sequence[Values],
        language: str | None,
        traits: str | None = None,
    ) -> ScoredTrials:
        enrolments = trials.enrolments(recordings)
        scores = raw_scores(systems, enrolments, recordings, trials.pairs)
        return cls(trials, scores, describe_sides(enrolments, language, traits))

    def only(self, chosen: Bools) -> ScoredTrials:
        return ScoredTrials(self.trials.only(chosen), self.scores[:, chosen], self.sides)

    def columns(self, calibration: Calibration) -> tuple[Floats, Floats]:
        clipped = calibration.clip(self.sides)
        return clipped[:, self.trials.pairs[0]], clipped[:, self.trials.pairs[1]]

    def llrs(self, calibration: Calibration) -> Floats:
        return calibration.llrs(self.scores, *self.columns(calibration))

    def fit(self, features: Floats, start: Floats | None = None, penalty: float = 1e-5) -> Floats:
        return fit_binary(features, self.trials.targets, self.trials.weights, start, penalty)


def _blank(scored: ScoredTrials, terms: Sequence[str]) -> Calibration:
    """Limits from the recordings. A sample of n pairs cannot support a likelihood ratio much beyond n."""
    used = scored.sides[np.unique(scored.trials.pairs), :MEASURES]
    targets, nontargets = scored.trials.session_pairs()
    limits = np.quantile(used, [0.005, 0.9995], axis=0).astype(np.float32)
    bounds = -float(np.log1p(targets)), float(np.log1p(nontargets))
    return Calibration(tuple(terms), np.zeros((len(scored.scores) + 1, len(terms))), limits, bounds)


def _by_side(scored: ScoredTrials, score: Floats, terms: Floats, start: Floats, penalty: float) -> Floats:
    """(2, K) coefficients of one score's scale and offset."""
    return scored.fit(np.vstack([score * terms, terms]), start.ravel(), penalty).reshape(2, -1)


def _joint(scored: ScoredTrials, side: Sequence[str], penalty: float) -> Calibration:
    """Four logistic regressions in turn, each starting from the last.

    1. A weight for each system, which gives one fused score.
    2. A scale and an offset of that score, both linear in the side information.
    3. The systems' weights again, with that scale held fixed.
    4. The scale and the offset again, together with the lowest LLR and with trust.

    Some speakers sound like strangers in another session, however long they talk. A lowest LLR limits what those
    trials cost, so they do not shrink every other score. Trust does the same for audio on which scores mislead.
    """
    blank = _blank(scored, ("one", *side))
    doubts = _DOUBTS if "channel-gap" in side else ()
    terms, doubted = np.split(side_terms([*blank.terms, *doubts], *scored.columns(blank)), [len(blank.terms)])
    centre = scored.scores[:, ~scored.trials.targets].mean(axis=1)
    scores = np.vstack([scored.scores - centre[:, None], terms[0]])
    fusion, plain = scored.fit(scores), np.outer([1, 0], np.eye(len(terms))[0])
    shape = _by_side(scored, fusion @ scores, terms, plain, penalty)
    again = scored.fit(np.vstack([scores * (shape[0] @ terms), shape[1] @ terms]), np.append(fusion, 1), penalty)
    features, start = np.vstack([again[:-1] @ scores * terms, terms]), np.append(shape[0], again[-1] * shape[1])
    found, trust, floor = fit_bounded(
        features, doubted, scored.trials.targets, scored.trials.weights, start, 0.3 * penalty, blank.bounds
    )
    weights = np.outer(again[:-1], found[: len(terms)])
    weights[-1] += found[len(terms) :] - centre @ weights[:-1]
    fitted = replace(blank, weights=weights, bounds=(floor, blank.bounds[1]))
    if not doubts:
        return fitted
    damage, novelty = np.quantile(scored.sides[np.unique(scored.trials.pairs), STRANGENESS], _USUAL, axis=0).tolist()
    return replace(fitted, trust=dict(zip(doubts, trust.tolist(), strict=True)), usual=(damage, novelty))


def _staged(scored: ScoredTrials, side: Sequence[str], penalty: float) -> Calibration:
    """but-sre2008 section 6: calibrate each system by channel, then by language, then fuse."""
    channels = [name for name in _CHANNELS if name == "one" or name in side]
    languages = ["one", *(name for name in side if name not in _CHANNELS)]
    blank = _blank(scored, [f"{channel}*{language}" for channel in channels for language in languages])
    by_channel, by_language = (side_terms(names, *scored.columns(blank)) for names in (channels, languages))
    calibrated, scales, offsets = [], [], []
    for score in scored.scores:
        plain = scored.fit(np.stack([score, by_channel[0]]))
        first = _by_side(scored, score, by_channel, np.outer(plain, np.eye(len(channels))[0]), penalty)
        score = first[0] @ by_channel * score + first[1] @ by_channel
        second = _by_side(scored, score, by_language, np.outer([1, 0], np.eye(len(languages))[0]), penalty)
        calibrated.append(second[0] @ by_language * score + second[1] @ by_language)
        scales.append(np.outer(first[0], second[0]).ravel())
        offsets.append((np.outer(first[1], second[0]) + np.outer(np.eye(len(channels))[0], second[1])).ravel())
    fusion = scored.fit(np.stack([*calibrated, by_channel[0]]))
    constant = fusion[:-1] @ np.array(offsets) + fusion[-1] * np.eye(len(blank.terms))[0]
    return replace(blank, weights=np.vstack([fusion[:-1, None] * np.array(scales), constant]))


def fit_calibration(
    scored: ScoredTrials, side: Sequence[str], method: Literal["joint", "staged"] = "joint", penalty: float = 0.05
) -> Calibration:
    """The fewer the speakers, the less the side information may change."""
    speakers = len(np.unique(scored.trials.speakers))
    return (_joint if method == "joint" else _staged)(scored, side, penalty / speakers)


def jackknifed(scored: ScoredTrials, side: Sequence[str], method: Literal["joint", "staged"]) -> DetectionFigures:
    llrs, targets = [], []
    for fitting, testing in scored.trials.jackknife():
        held = scored.only(testing)
        llrs.append(held.llrs(fit_calibration(scored.only(fitting), side, method)))
        targets.append(held.trials.targets)
    return Detection(np.concatenate(llrs), np.concatenate(targets)).summary(4)
