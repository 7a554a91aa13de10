"""Trial lists, enrolment maps and score files in the Kaldi, VoxCeleb and NIST layouts."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from voxllr.arrays import Floats, Ints
from voxllr.errors import InputError, LimitError
from voxllr.excerpt import Excerpt
from voxllr.formats.cells import LABELS, label_of, number, party_of, side_of, whole
from voxllr.formats.columns import MORE, Known, Layout, repeats_header, shortest, with_roles
from voxllr.formats.layouts import LONGEST_ID, open_list
from voxllr.formats.names import normalize_id
from voxllr.formats.tables import Row, Table, locate_errors
from voxllr.runtime.progress import checkpoint
from voxllr.segments import format_ranges, parse_ranges

MOST_ENROLLED = 2_000_000  # recordings in an enrolment map
_CHUNK = 1 << 20
TRIAL_LAYOUTS: tuple[Layout, ...] = (
    ("enroll", "test", "label"),  # Kaldi
    ("label", "enroll", "test"),  # VoxCeleb
    ("enroll", "test", "side", "label"),  # NIST since 2016
    ("enroll", "gender", "test", "label"),  # SRE 2008
)
SCORE_LAYOUTS: tuple[Layout, ...] = (
    ("enroll", "test", "score", "label"),
    ("score", "enroll", "test"),
    ("enroll", "test", "side", "score"),
)
_ENROLMENTS: tuple[Layout, ...] = (
    ("enroll", "test", "side"),
    ("enroll", "gender", MORE),  # SRE 2008
    ("enroll", MORE),  # Kaldi's spk2utt
)


@dataclass(frozen=True, slots=True)
class Mention:
    """An id as it was written, with its `side`, `party` and `segments` columns and the first line that has it."""

    id: str
    side: str
    line: int
    party: str = ""  # a positive whole number, "any", or empty
    segments: str = ""  # time ranges, never a path

    def apply_segments(self, excerpt: Excerpt) -> Excerpt:
        """Return `excerpt` with this row's segments, if it has any, in place of its own."""
        return replace(excerpt, segments=self.segments, segment_label=None) if self.segments else excerpt


@dataclass(frozen=True, eq=False)
class TrialList:
    name: str
    enrolments: list[Mention]
    tests: list[Mention]
    pairs: Ints  # (2, N) indices into the two
    labels: Ints  # (N,) 1 for a target, 0 for a non-target, -1 if not given
    scores: Floats  # (N,) from a score file, or empty

    def __len__(self) -> int:
        return self.pairs.shape[1]


def _nothing_known(_: str) -> bool:
    return False


def _too_many(name: str, most: float) -> LimitError:
    return LimitError(
        f"{name} has more than the limit of {most:,} trials; split it",
        code="too_many_trials",
        file_name=name,
        limit=most,
    )


def _id(table: Table, line: int, cell: str) -> str:
    if not normalize_id(cell):
        raise table.error(line, "an id is missing", code="missing_id")
    if len(cell) > LONGEST_ID:
        raise LimitError(
            f"{table.name}, line {line}: an id is longer than the limit of {LONGEST_ID:,} characters",
            code="id_too_long",
            file_name=table.name,
            line=line,
            limit=LONGEST_ID,
        )
    if "\n" in cell:
        raise table.error(
            line, 'a quote (") is not closed on its line, so an id runs over several', code="unclosed_quote"
        )
    return cell


def _party(table: Table, line: int, cell: str) -> str:
    if (party := cell and party_of(cell)) is None:
        raise table.error(
            line,
            f"the party must be a positive whole number, `any` or empty, not {cell!r}",
            code="invalid_party",
            value=cell,
        )
    return party


def _parse_segments(table: Table, line: int, cell: str) -> str:
    if not cell:
        return ""
    with locate_errors(table.name, line):
        return format_ranges(parse_ranges(cell))


def _validate_columns(layout: Layout, name: str) -> None:
    if "enroll_segments" in layout:
        raise InputError(
            f"{name} has a column enroll_segments; mark known recordings in an enrolment map's `segments` column",
            code="unsupported_column",
            file_name=name,
            column="enroll_segments",
        )


def _test(table: Table, line: int, test: str, side: str, party: str, segments: str) -> Mention:
    if (chosen := side and side_of(side)) is None:
        raise table.error(line, f"the side must be A or B, not {side!r}", code="invalid_side", value=side)
    ranges = _parse_segments(table, line, segments)
    return Mention(_id(table, line, test), chosen, line, _party(table, line, party), ranges)


def _collect(table: Table, layout: Layout, rows: Iterator[Row], known: Known, most: float) -> TrialList:
    _validate_columns(layout, table.name)
    enroll_at, test_at = layout.index("enroll"), layout.index("test")
    side_at, party_at, segments_at, label_at, score_at = (
        layout.index(role) if role in layout else -1 for role in ("side", "party", "segments", "label", "score")
    )
    least, width = shortest(layout), len(layout)
    enrolments: dict[str, int] = {}
    tests: dict[str | tuple[str, ...], int] = {}  # by their cells as written
    places: dict[tuple[str, ...], int] = {}  # by what those cells mean
    first_enrolments: list[Mention] = []
    first_tests: list[Mention] = []
    pairs, labels, scores = array("i"), array("b"), array("d")
    for count, (line, cells) in enumerate(rows):
        if not count & 0x7FFF:
            checkpoint()
        if count >= most:
            raise _too_many(table.name, most)
        if not least <= (size := len(cells)) <= width:
            raise table.error(
                line,
                f"expected `{' '.join(role or '...' for role in layout)}`, but found {size} cells",
                code="wrong_cell_count",
                columns=layout,
                cell_count=size,
            )
        enroll, test = cells[enroll_at], cells[test_at]
        side = cells[side_at] if 0 <= side_at < size else ""
        party = cells[party_at] if 0 <= party_at < size else ""
        segments = cells[segments_at] if 0 <= segments_at < size else ""
        key = (test, side, party, segments) if side or party or segments else test
        if enroll not in enrolments or key not in tests:
            if count and repeats_header(layout, cells, known):
                continue
            if enroll not in enrolments:
                enrolments[enroll] = len(enrolments)
                first_enrolments.append(Mention(_id(table, line, enroll), "", line))
            if key not in tests:
                mention = _test(table, line, test, side, party, segments)
                tests[key] = places.setdefault((test, mention.side, mention.party, mention.segments), len(places))
                if tests[key] == len(first_tests):
                    first_tests.append(mention)
        pairs.append(enrolments[enroll])
        pairs.append(tests[key])
        if not 0 <= label_at < size or not (cell := cells[label_at]):
            labels.append(-1)
        elif (label := LABELS.get(cell.lower())) is None and (label := label_of(cell)) is None:
            raise table.error(
                line,
                f"the label must be target or nontarget (or 1 or 0), not {cell!r}",
                code="invalid_label",
                value=cell,
            )
        else:
            labels.append(label)
        if score_at >= 0:
            if (score := number(cells[score_at])) is None:
                raise table.error(
                    line,
                    f"the score must be a finite number, not {cells[score_at]!r}",
                    code="invalid_score",
                    value=cells[score_at],
                )
            scores.append(score)
    if not labels:
        raise InputError(f"{table.name} holds no trials", code="empty_list", file_name=table.name)
    indices = np.ascontiguousarray(np.frombuffer(pairs, np.int32).reshape(-1, 2).T)
    return TrialList(
        table.name, first_enrolments, first_tests, indices, np.frombuffer(labels, np.int8), np.array(scores)
    )


def _count_id_lines(content: bytes) -> int:
    """About how many lines start with an id, so that a list far past the limit is refused without parsing it."""
    text, count = np.frombuffer(content, np.uint8), 0
    for first in range(0, len(text), _CHUNK):
        piece = text[first : first + _CHUNK + 1]
        count += int(np.count_nonzero((piece[:-1] == ord("\n")) & (piece[1:] > ord(",")) & (piece[1:] != ord(";"))))
    return count


def read_trials(content: bytes, name: str, known: Known = _nothing_known, most: float = math.inf) -> TrialList:
    """`known` helps to tell layouts, titles and headers apart."""
    if len(content) > most and _count_id_lines(content) > most + 100:
        raise _too_many(name, most)
    return _collect(*open_list(content, name, TRIAL_LAYOUTS, known), known, most)


def read_scores(content: bytes, name: str, known: Known = _nothing_known) -> TrialList:
    table, layout, rows = open_list(content, name, SCORE_LAYOUTS, known)
    if "score" not in layout:
        raise InputError(
            f"{name} has no column named score or LLR", code="missing_column", file_name=name, column="score"
        )
    return _collect(table, layout, rows, known, math.inf)


def read_enrolments(content: bytes, name: str, known: Known) -> dict[str, list[Mention]]:
    """Each model's recordings, by the `normalize_id` spelling of its id."""
    table, layout, rows = open_list(content, name, _ENROLMENTS, known)
    _validate_columns(layout, name)
    models: dict[str, list[Mention]] = defaultdict(list)
    count = 0
    for line, cells in rows:
        checkpoint()
        if repeats_header(layout, cells, known) and not known(cells[layout.index("test")]):
            continue
        named = dict(pairs := with_roles(layout, cells, known))
        if not (named.get("enroll") and named.get("test")) or (layout[-1] != MORE and len(cells) > len(layout)):
            raise table.error(
                line,
                "expected a model and its recordings",
                code="wrong_cell_count",
                columns=layout,
                cell_count=len(cells),
            )
        if "gender" in named and layout[-1] == MORE and named["gender"].lower() not in ("m", "f"):
            raise table.error(
                line,
                f"the gender must be m or f, as in the other rows, not {named['gender']!r}",
                code="invalid_gender",
                value=named["gender"],
            )
        recordings = [cell for role, cell in pairs if role == "test"]
        if (count := count + len(recordings)) > MOST_ENROLLED:
            raise LimitError(
                f"{name} names more than the limit of {MOST_ENROLLED:,} recordings; split it",
                code="enrollment_map_too_large",
                file_name=name,
                limit=MOST_ENROLLED,
            )
        side, party = whole(named.get("side", "")), _party(table, line, named.get("party", ""))
        segments = _parse_segments(table, line, named.get("segments", ""))
        models[normalize_id(_id(table, line, named["enroll"]))] += [
            Mention(_id(table, line, cell), side, line, party, segments) for cell in recordings
        ]
    if not models:
        raise InputError(f"{name} holds no enrolments", code="empty_list", file_name=name)
    return dict(models)
