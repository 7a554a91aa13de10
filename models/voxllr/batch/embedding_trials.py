"""Scoring a trial list on precomputed embeddings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np

from voxllr.arrays import Bools, Floats, Ints
from voxllr.batch.failures import Failure
from voxllr.batch.results import TrialResults
from voxllr.errors import CodedWarning, InputError
from voxllr.excerpt import channel_number
from voxllr.formats.embeddings import EmbeddingTable
from voxllr.formats.names import normalize_id
from voxllr.formats.tables import locate_error, locate_errors, read_bytes
from voxllr.formats.trials import Mention, read_enrolments, read_trials
from voxllr.tasks.speaker.comparison import STATUSES
from voxllr.tasks.speaker.embedding_backend import MAX_TRUSTED_DISTANCE, EmbeddingBackend

Rows = tuple[int, ...]  # of an `EmbeddingTable`

_MAX_SHIFTED_FRACTION = 0.25  # of embeddings beyond the reference distance, where 0.01 is expected
_MAX_MEAN_EXCESS = 0.5  # nats, over the trials
_SIDE_SUFFIX = re.compile(r"(.+):([abAB12])")


@dataclass(frozen=True, eq=False)
class ScoredEmbeddings(TrialResults[Rows]):
    raw_scores: dict[str, Floats]  # (N,) for each system; NaN where the status is not `ok`
    distances: dict[str, float]  # by id, for the embeddings of the list; see `EmbeddingScores`
    mean_excess: float  # over the trials; see `EmbeddingScores`

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        warnings = []
        shifted_count = sum(distance > 1 for distance in self.distances.values())
        if shifted_count > max(1, _MAX_SHIFTED_FRACTION * len(self.distances)):
            message = (
                f"{shifted_count:,} of {len(self.distances):,} embeddings are unlike those that the bundle was "
                "calibrated on, so the LLRs may mislead; check the extractor, or train on data of this domain"
            )
            warnings.append(CodedWarning(message, code="embedding_domain_mismatch", count=shifted_count))
        if self.mean_excess > _MAX_MEAN_EXCESS:
            message = (
                f"positive LLRs are lowered toward 0 by about {self.mean_excess:.1f}, because arbitrary pairs of the "
                "embeddings score too high. They share a channel that calibration did not see, or are of very few "
                "speakers; calibrate on this domain, or in the second case give --independent-trials"
            )
            warnings.append(CodedWarning(message, code="embeddings_too_similar", excess=self.mean_excess))
        if outliers := [name for name, distance in self.distances.items() if distance > MAX_TRUSTED_DISTANCE]:
            message = f"LLRs are shrunk toward 0 for {len(outliers):,} outlying embeddings, such as {outliers[0]}"
            warnings.append(CodedWarning(message, code="embedding_outliers", count=len(outliers), id=outliers[0]))
        return tuple(warnings)


def _list_candidate_ids(name: str, side: str = "") -> list[str]:
    """Return the ids that the embedding of `name` on `side` may have. One without a suffix is of side A."""
    if not side:
        suffixed = _SIDE_SUFFIX.fullmatch(name)
        return [name, *_list_candidate_ids(suffixed[1], suffixed[2])] if suffixed else [name]
    channel = channel_number(side)
    letter = chr(ord("A") + channel - 1)
    ids = [f"{name}{separator}{suffix}" for separator in ":-_" for suffix in (letter, letter.lower())]
    return [*ids, name] if channel == 1 else ids


def _find_rows(table: EmbeddingTable, mentions: Sequence[Mention], file_name: str) -> Rows | Failure:
    """Return the distinct rows of `mentions`, or a failure if one of them has no embedding."""
    rows = []
    for mention in mentions:
        with locate_errors(file_name, mention.line):
            if mention.segments:
                raise InputError(
                    "an embedding has no audio, so `segments` cannot be used",
                    code="unsupported_column",
                    column="segments",
                )
            if mention.party:
                raise InputError("an embedding has no parties; remove the `party` column", code="party_not_allowed")
            matches = map(table.find_row, _list_candidate_ids(mention.id, mention.side))
            row = next((row for row in matches if row is not None), None)
        if row is None:
            side = f" on side {mention.side}" if mention.side else ""
            error = InputError(f"there is no embedding {mention.id!r}{side}", code="embedding_not_found", id=mention.id)
            return Failure.of(locate_error(error, file_name, mention.line), file_name)
        rows.append(row)
    return tuple(dict.fromkeys(rows))


def _exclude_test_rows(enrollments: list[Rows], tests: Ints, pairs: Ints) -> tuple[list[Rows], Ints, Bools]:
    """Where an enrollment holds its trial's test embedding, substitute one without it.

    Return the extended `enrollments`, the new `pairs`, and a mask of the trials in which no embedding would remain.
    """
    row_count = 1 + max(int(tests.max()), *map(max, enrollments))
    member_keys = [index * row_count + row for index, rows in enumerate(enrollments) for row in rows]
    shared_mask = np.isin(pairs[0].astype(np.int64) * row_count + tests[pairs[1]], member_keys)
    enrollments, pairs = list(enrollments), pairs.copy()
    for trial in np.flatnonzero(shared_mask):
        test_row = tests[pairs[1, trial]]
        if remaining_rows := tuple(row for row in enrollments[pairs[0, trial]] if row != test_row):
            pairs[0, trial] = len(enrollments)
            enrollments.append(remaining_rows)
            shared_mask[trial] = False
    return enrollments, pairs, shared_mask


def score_embedding_trials(
    backend: EmbeddingBackend,
    table: EmbeddingTable,
    trials: str | PathLike[str],
    enrollments: str | PathLike[str] | None = None,
    *,
    independent_trials: bool = False,
) -> ScoredEmbeddings:
    """Score the list at `trials`, whose ids are those of `table` or the models of the map at `enrollments`."""
    models: dict[str, list[Mention]] = {}

    def is_known(name: str) -> bool:
        return normalize_id(name) in models or any(map(table.match_rows, _list_candidate_ids(name)))

    if enrollments:
        models = read_enrolments(read_bytes(Path(enrollments)), str(enrollments), is_known)
    trial_list = read_trials(read_bytes(Path(trials)), str(trials), is_known)
    enrolled = [
        _find_rows(table, models[model], str(enrollments))
        if (model := normalize_id(mention.id)) in models
        else _find_rows(table, [mention], str(trials))
        for mention in trial_list.enrolments
    ]
    tested = [_find_rows(table, [mention], str(trials)) for mention in trial_list.tests]

    # A failed side is scored as row 0, and its trials are masked below.
    enrollment_rows = [(0,) if isinstance(item, Failure) else item for item in enrolled]
    test_rows = [0 if isinstance(item, Failure) else item[0] for item in tested]
    enrollment_rows, pairs, shared_mask = _exclude_test_rows(enrollment_rows, np.array(test_rows), trial_list.pairs)
    llrs, raw_scores, distances, excesses = backend.score_pairs(
        table.vectors, enrollment_rows, test_rows, pairs, independent_trials=independent_trials
    )

    used_rows = sorted({row for item in (*enrolled, *tested) if not isinstance(item, Failure) for row in item})
    scored = ScoredEmbeddings(
        trial_list,
        enrolled,
        tested,
        llrs,
        np.where(shared_mask, STATUSES.index("shared_audio"), STATUSES.index("ok")),
        dict(zip(backend.systems, raw_scores, strict=True)),
        {table.ids[row]: float(distances[row]) for row in used_rows},
        round(float(excesses.mean()), 3),
    )
    unscored_mask = shared_mask | ~scored.usable
    llrs[unscored_mask] = 0
    raw_scores[:, unscored_mask] = np.nan
    return scored
