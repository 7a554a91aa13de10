"""Matching the rows of two trial lists by their ids, in any order."""

from collections.abc import Sequence

import numpy as np

from voxllr.arrays import Floats, Ints
from voxllr.errors import InputError
from voxllr.formats.names import normalize_id
from voxllr.formats.trials import TrialList


def get_trial_ids(trials: TrialList, row_index: int) -> tuple[str, str]:
    """Return the normalized enrollment and test ids of row `row_index`."""
    enrollment_index, test_index = trials.pairs[:, row_index]
    return normalize_id(trials.enrolments[enrollment_index].id), normalize_id(trials.tests[test_index].id)


def _encode_trials(lists: Sequence[TrialList]) -> list[Ints]:
    """Return an integer for each row of each of `lists`, equal for equal trials.

    A side, a party or segments distinguish trials only if every list has that column.
    """
    has_sides = all(any(mention.side for mention in trials.tests) for trials in lists)
    has_parties = all(any(mention.party for mention in trials.tests) for trials in lists)
    has_segments = all(any(mention.segments for mention in trials.tests) for trials in lists)
    enrollment_indices: dict[str, int] = {}
    test_indices: dict[tuple[str, ...], int] = {}
    codes = []
    for trials in lists:
        enrollment_ids = (normalize_id(mention.id) for mention in trials.enrolments)
        test_ids = (
            (normalize_id(m.id), m.side.lower() * has_sides, m.party * has_parties, m.segments * has_segments)
            for m in trials.tests
        )
        enrollments = np.array([enrollment_indices.setdefault(ids, len(enrollment_indices)) for ids in enrollment_ids])
        tests = np.array([test_indices.setdefault(ids, len(test_indices)) for ids in test_ids])
        codes.append((enrollments << 32)[trials.pairs[0]] | tests[trials.pairs[1]])
    return codes


def _validate_unique_values(source: TrialList, values: Floats, codes: Ints, noun: str) -> None:
    """Raise if rows of `source` with equal `codes` have different finite `values`."""
    sorted_codes = np.sort(codes)
    repeated_codes = sorted_codes[1:][sorted_codes[1:] == sorted_codes[:-1]]
    if not len(repeated_codes):
        return
    rows = np.flatnonzero(np.isin(codes, repeated_codes) & np.isfinite(values))
    rows = rows[codes[rows].argsort()]
    conflict_mask = (np.diff(codes[rows]) == 0) & (np.diff(values[rows]) != 0)
    if conflict_mask.any():
        enroll, test = get_trial_ids(source, int(rows[conflict_mask.argmax()]))
        raise InputError(
            f"{source.name} gives two {noun}s for the trial {enroll} {test}",
            code="conflicting_labels" if noun == "label" else "duplicate_score",
            file_name=source.name,
            enroll=enroll,
            test=test,
        )


def validate_unique_labels(key: TrialList) -> None:
    """Raise if `key` labels one trial both target and non-target."""
    _validate_unique_values(key, key.labels.astype(np.float32), _encode_trials([key])[0], "label")


def _look_up_scores(source: TrialList, trials: TrialList) -> Floats:
    source_codes, codes = _encode_trials([source, trials])
    _validate_unique_values(source, source.scores, source_codes, "score")
    finite_mask = np.isfinite(source.scores)
    if finite_mask.all() and np.array_equal(source_codes, codes):
        return source.scores
    aligned = np.full(len(codes), np.nan)
    if finite_mask.any():
        source_codes = source_codes[finite_mask]
        source_order, order = source_codes.argsort(), codes.argsort()
        source_codes, codes = source_codes[source_order], codes[order]
        positions = np.searchsorted(source_codes, codes).clip(max=len(source_codes) - 1)
        scores = source.scores[finite_mask][source_order[positions]]
        aligned[order] = np.where(source_codes[positions] == codes, scores, np.nan)
    return aligned


def align_scores(source: TrialList, trials: TrialList, partial: bool) -> Floats:
    """Return the (N,) scores of `source` in the order of `trials`. A missing score raises, or is NaN if `partial`."""
    scores = _look_up_scores(source, trials)
    missing_rows = np.flatnonzero(np.isnan(scores))
    if len(missing_rows) and not partial:
        enroll, test = get_trial_ids(trials, int(missing_rows[0]))
        side = trials.tests[trials.pairs[1, missing_rows[0]]].side
        trial = f"{enroll} {test} {side}".strip()
        others = f" (nor for {len(missing_rows) - 1:,} more)" if len(missing_rows) > 1 else ""
        raise InputError(
            f"{source.name} has no score for the trial {trial}{others}; --partial leaves such trials out",
            code="missing_score",
            file_name=source.name,
            enroll=enroll,
            test=test,
            missing_count=len(missing_rows),
        )
    return scores
