"""Speaker trials, scored without the passages that their two sides share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from voxllr.arrays import Bools, Floats, Ints
from voxllr.errors import InputError
from voxllr.runtime.parallel import Executor
from voxllr.segmentation.windows import MIN_SPEECH_SECONDS
from voxllr.tasks.speaker.conversion import convert_sides, find_required_extractor
from voxllr.tasks.speaker.engine import SpeakerEngine
from voxllr.tasks.speaker.mismatch import withhold_mismatched_llrs
from voxllr.tasks.speaker.passages.cuts import Cut, plan_cuts
from voxllr.tasks.speaker.passages.fingerprint import outside
from voxllr.tasks.speaker.results import SpeakerStatus
from voxllr.tasks.speaker.takes import Side, Take, merged
from voxllr.tasks.speaker.voiceprint import Voiceprint

STATUSES: tuple[SpeakerStatus, ...] = get_args(SpeakerStatus)
_PART_ALLOWANCE = 2.0  # by which a part of one person's speech may give a lower LLR than the whole


@dataclass(frozen=True, eq=False)
class Comparison:
    llrs: Floats  # (N,) 0 where the status is not `ok`
    statuses: Ints  # (N,) indices of STATUSES
    trimmed: Bools  # (N,) the trials whose sides share a passage
    voiceprints: tuple[Sequence[Voiceprint], Sequence[Voiceprint]]  # what was left of the enrolments and the tests
    pairs: Ints  # (2, N) indices of those
    likeliest: Ints | None = None  # (N,) which of its test's parties each trial favours, if any test has several

    def status(self, trial: int) -> SpeakerStatus:
        return STATUSES[self.statuses[trial]]

    def likeliest_of(self, test: Side, trial: int) -> Take:
        return test[0 if self.likeliest is None else self.likeliest[trial]]

    def sides(self, trial: int) -> tuple[Voiceprint, Voiceprint]:
        return self.voiceprints[0][self.pairs[0, trial]], self.voiceprints[1][self.pairs[1, trial]]


def _extract(engine: SpeakerEngine, item: tuple[Take, Bools]) -> Voiceprint:
    take, steps = item
    assert take.read
    party = take.read()
    return engine.voiceprint_of(replace(party, spans=outside(party.spans, steps)), take.check_voices)


def _make_remainders(engine: SpeakerEngine, losses: Iterable[tuple[Take, Bools | None]], executor: Executor) -> None:
    """Extract each take once for each of its cuts, unless it has no audio or would have too little speech left."""
    wanted = {}
    for take, steps in losses:
        if steps is None or take.fingerprint is None or (key := steps.tobytes()) in take.remainders:
            continue
        if (left := take.voiceprint.speech_seconds * take.fingerprint.share_outside(steps)) < MIN_SPEECH_SECONDS:
            take.remainders[key] = Voiceprint.speechless(take.voiceprint.extractor, round(left, 2))
        elif take.read:
            wanted[take, key] = take, steps
    for (take, key), made in zip(wanted, list(executor.map(_extract, engine, wanted.values())), strict=True):
        take.remainders[key] = made


def _remainder(side: Side, cut: Cut) -> tuple[Voiceprint, bool]:
    """What a cut leaves of a side, and whether that still holds the passage for want of audio."""
    parts = [
        take.voiceprint if steps is None else take.remainders.get(steps.tobytes())
        for take, steps in zip(side, cut.steps, strict=True)
    ]
    left = Voiceprint.merge(part or take.voiceprint for take, part in zip(side, parts, strict=True))
    return replace(left, status="shared_audio") if left.status == "insufficient_speech" else left, None in parts


def _hold_back(
    engine: SpeakerEngine, llrs: Floats, enrolments: Sequence[Voiceprint], tests: Sequence[Side], pairs: Ints
) -> None:
    """Lower the `llrs` of tests that may hold several people to what each of those parts supports.

    Two calls that share only their agent would otherwise match whenever diarization misses the callers. A test
    that has lost a passage lies past the `tests` in `pairs`, and is left as it is.
    """
    doubtful = [index for index, side in enumerate(tests) if side[0].suspects]
    trials = np.flatnonzero(np.isin(pairs[1], doubtful) & (llrs > 0)) if doubtful else np.zeros(0, int)
    for index in np.unique(pairs[1, trials]).tolist():
        own, parts = trials[pairs[1, trials] == index], tests[index][0].suspects
        known, grid = [enrolments[at] for at in pairs[0, own].tolist()], np.indices((len(own), len(parts)))
        weakest = engine.score_pairs(known, parts, grid.reshape(2, -1)).reshape(len(own), -1).min(axis=1)
        llrs[own] = np.minimum(llrs[own], (weakest + _PART_ALLOWANCE).clip(0))


def _compare_with_any(
    engine: SpeakerEngine, enrolments: Sequence[Side], tests: Sequence[Side], pairs: Ints, executor: Executor | None
) -> Comparison:
    """Each party that can be scored is as likely to be the speaker, so a trial's likelihood ratio is their mean."""
    if any(take.party is None for side in tests if len(side) > 1 for take in side):
        raise InputError("the test side of a trial is one recording", code="multiple_test_recordings")
    sizes = np.array([len(side) for side in tests])
    counts = sizes[pairs[1]]
    starts, trial_of = counts.cumsum() - counts, np.repeat(np.arange(len(counts)), counts)
    parties = (sizes.cumsum() - sizes)[pairs[1]][trial_of] + np.arange(len(trial_of)) - starts[trial_of]
    each = [[take] for side in tests for take in side]
    found = compare(engine, enrolments, each, np.stack([pairs[0][trial_of], parties]), executor)
    scored = found.statuses == STATUSES.index("ok")
    best = np.lexsort((-found.llrs, ~scored, trial_of))[starts]
    totals, number = (np.add.reduceat(column, starts) for column in (np.exp(found.llrs) * scored, 1.0 * scored))
    llrs = np.log(np.divide(totals, number, out=np.ones(len(number)), where=number > 0))
    trimmed = np.logical_or.reduceat(found.trimmed, starts)
    # A party that is a copy of the enrollment may be the speaker, so the other parties cannot rule the speaker out.
    copy_mask = found.statuses == STATUSES.index("shared_audio")
    undecided_mask = np.logical_or.reduceat(copy_mask, starts) & (llrs < 0)
    best = np.where(undecided_mask, np.lexsort((~copy_mask, trial_of))[starts], best)
    llrs[undecided_mask] = 0
    return Comparison(llrs, found.statuses[best], trimmed, found.voiceprints, found.pairs[:, best], best - starts)


def _compare_by_extractor(
    engine: SpeakerEngine, enrolments: Sequence[Side], tests: Sequence[Side], pairs: Ints, executor: Executor | None
) -> Comparison:
    """Score each trial with the model that its side without audio requires, or else with that of `engine`."""
    required = [[find_required_extractor(side) for side in sides] for sides in (enrolments, tests)]
    extractors = [None, *sorted({name for names in required for name in names if name})]
    enrolled_indices, tested_indices = (
        np.array(list(map(extractors.index, names)), np.int16)[indices]
        for names, indices in zip(required, pairs, strict=True)
    )
    extractor_indices = np.maximum(enrolled_indices, tested_indices)
    count = pairs.shape[1]
    result = Comparison(np.zeros(count), np.zeros(count, np.int8), np.zeros(count, bool), ([], []), pairs.copy())
    voiceprints: tuple[list[Voiceprint], list[Voiceprint]] = [], []
    for extractor_index in np.unique(extractor_indices).tolist():
        extractor = extractors[extractor_index] or engine.extractor
        trials = np.flatnonzero(extractor_indices == extractor_index)
        used = [np.unique(indices, return_inverse=True) for indices in pairs[:, trials]]
        enrolled, tested = (
            convert_sides(engine, [sides[index] for index in indices], extractor, executor)
            for sides, (indices, _) in zip((enrolments, tests), used, strict=True)
        )
        own_pairs = np.array([inverse for _, inverse in used], np.int32)
        found = compare(engine.get_engine(extractor), enrolled, tested, own_pairs, executor)
        result.llrs[trials] = found.llrs
        result.statuses[trials] = found.statuses
        result.trimmed[trials] = found.trimmed
        for axis, collected in enumerate(voiceprints):
            result.pairs[axis, trials] = found.pairs[axis] + len(collected)
            collected.extend(found.voiceprints[axis])
    return replace(result, voiceprints=voiceprints)


def compare(
    engine: SpeakerEngine,
    enrolments: Sequence[Side],
    tests: Sequence[Side],
    pairs: Ints,
    executor: Executor | None = None,
) -> Comparison:
    """Score the trials that (2, N) `pairs` index.

    A shared passage is set aside on each side that has its audio. The status is `shared_audio` if a side has too
    little speech besides the passage, or if neither side has its audio. A test side of several takes stands for
    any one of those parties. A voiceprint of another extractor is scored with the model that made it.
    """
    if any(len(side) > 1 for side in tests):
        return _compare_with_any(engine, enrolments, tests, pairs, executor)
    both = enrolments, tests
    if any(take.voiceprint.extractor != engine.extractor for sides in both for side in sides for take in side):
        return _compare_by_extractor(engine, enrolments, tests, pairs, executor)
    enrolled, tested = ([[take.fingerprint for take in side] for side in sides] for sides in both)
    plans = plan_cuts(enrolled, tested, pairs)
    losses = (
        loss
        for sides, cuts in zip(both, plans, strict=True)
        for cut in cuts
        for loss in zip(sides[cut.side], cut.steps, strict=True)
    )
    _make_remainders(engine, losses, executor or Executor())
    voiceprints = list(map(merged, enrolments)), list(map(merged, tests))
    chosen, uncut = pairs.copy(), np.zeros(pairs.shape, bool)
    for axis, cuts in enumerate(plans):
        for cut in cuts:
            left, uncut[axis, cut.trials] = _remainder(both[axis][cut.side], cut)
            chosen[axis, cut.trials] = len(voiceprints[axis])
            voiceprints[axis].append(left)
    first, second = (
        np.array([STATUSES.index(item.status) for item in side], np.int8)[at]
        for side, at in zip(voiceprints, chosen, strict=True)
    )
    statuses = np.where(first == STATUSES.index("ok"), second, first)
    statuses[stuck := uncut.all(axis=0)] = STATUSES.index("shared_audio")
    llrs = engine.score_pairs(*voiceprints, chosen)
    llrs[stuck] = 0
    _hold_back(engine, llrs, voiceprints[0], tests, chosen)
    withhold_mismatched_llrs(llrs, enrolments, tests, pairs)
    return Comparison(llrs, statuses, (chosen != pairs).any(axis=0), voiceprints, chosen)
