"""How to read a list: which character separates its cells, and which column holds what.

One rule serves trial lists, score files and enrolment maps. A header row settles both questions. Without one, each
separator is tried with each layout on the opening rows. The reading that finds the most known ids wins, and among
equals the one that leaves the most rows well formed. If two readings are both perfect and differ, a header is needed.

An opening row is a title, and is skipped, only if it is malformed or above the header, and looks nothing like data.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import dropwhile, islice, takewhile
from typing import NamedTuple

from voxllr.errors import InputError
from voxllr.formats.columns import CHECKS, IDS, MORE, Known, Layout, header, role_of, shortest, with_roles
from voxllr.formats.tables import SEPARATORS, Row, Table, decode
from voxllr.formats.titles import Likeness

LONGEST_ID = 4096  # characters
_SAMPLE = 200  # opening rows
_SAMPLE_SIZE = 200_000  # characters, after which no more opening rows are needed
_WIDEST = 1000  # cells of an opening row that are looked at
_TITLES = 5  # rows within which titles and the header must lie


class _Verdict(NamedTuple):
    """On one row, under one layout."""

    known_ids: int
    well_formed: bool
    perfect: bool  # well formed, with no unknown id
    valued: bool  # well formed, with a label, a score or the like


def _judge(layout: Layout, cells: Sequence[str], known: Known) -> _Verdict:
    pairs = with_roles(layout, cells[:_WIDEST], known)[:_WIDEST]
    ids = [known(cell) for role, cell in pairs if role in IDS]
    checks = [CHECKS[role](cell) for role, cell in pairs if role in CHECKS]
    formed = all(checks) and shortest(layout) <= len(cells) and (len(cells) <= len(layout) or layout[-1] == MORE)
    return _Verdict(sum(ids), formed, formed and all(ids), formed and bool(checks))


def _merit(verdicts: Sequence[_Verdict]) -> tuple[int, int]:
    """Rows above the first known id may be titles, so their form does not count."""
    counted = list(dropwhile(lambda verdict: not verdict.known_ids, verdicts)) or verdicts
    return sum(verdict.known_ids for verdict in counted), sum(verdict.well_formed for verdict in counted)


def _past_faults(table: Table) -> Iterator[Row]:
    """From a faulty quote on, rows are read without quotes. Reading the whole list reports the fault."""
    last = 0
    with suppress(InputError):
        for last, cells in table:
            yield last, cells
        return
    yield from dropwhile(lambda row: row[0] <= last, replace(table, quoted=False))


@dataclass(frozen=True, eq=False)
class _Opening:
    """The first rows of a list, under each separator."""

    text: str
    name: str
    layouts: Sequence[Layout]
    known: Known

    @cached_property
    def rows(self) -> dict[Table, list[Row]]:
        found: dict[Table, list[Row]] = {Table(self.text, separator, self.name): [] for separator in SEPARATORS}
        for table, rows in found.items():
            size = 0
            for line, cells in islice(_past_faults(table), _SAMPLE):
                rows.append((line, [cell[: LONGEST_ID + 1] for cell in cells[:_WIDEST]]))
                if (size := size + sum(map(len, cells))) > _SAMPLE_SIZE and len(rows) > _TITLES:
                    break
        return found

    def is_data(self, cells: Sequence[str]) -> bool:
        """Files may be called enroll.wav, test.wav or #1.wav."""
        return any(_judge(layout, cells, self.known).perfect for layout in self.layouts)

    def uncommented(self, rows: Iterable[Row]) -> Iterator[Row]:
        return (row for row in rows if not row[1][0].startswith("#") or self.is_data(row[1]))

    def headed(self) -> tuple[Table, Layout, int] | None:
        """The reading that a header gives, and the header's line."""
        for table, rows in self.rows.items():
            plain = list(self.uncommented(rows))
            for line, cells in takewhile(lambda row: not self.is_data(row[1]), rows):
                if sum(at < line for at, _ in plain) >= _TITLES:
                    break
                below = [cells for at, cells in plain if at > line]
                if cells[0] == "#" and table.separator == " " and not (below and len(below[0]) == len(cells)):
                    cells = cells[1:] if all(map(role_of, cells[1:])) else []  # NumPy's header, or a comment
                if layout := header(cells, below):
                    return table, layout, line
        return None

    def best(self) -> tuple[Table, Layout]:
        """The reading of a list without a header."""
        readings = {
            (table, layout): [_judge(layout, cells, self.known) for _, cells in self.uncommented(rows)]
            for table, rows in self.rows.items()
            for layout in self.layouts
        }
        merits = {key: _merit(verdicts) for key, verdicts in readings.items()}
        (table, layout), (other_table, rival) = sorted(readings, key=merits.__getitem__, reverse=True)[:2]
        if (first := next(self.uncommented(self.rows[table]), None)) is None:
            return table, layout
        perfect = all(verdict.perfect for key in ((table, layout), (other_table, rival)) for verdict in readings[key])
        if perfect and with_roles(layout, first[1], self.known) != with_roles(rival, first[1], self.known):
            raise InputError(
                f"{self.name} could be `{' '.join(layout)}` or `{' '.join(rival)}`; add a header row",
                code="ambiguous_layout",
                file_name=self.name,
                layouts=[" ".join(layout), " ".join(rival)],
            )
        return table, layout

    def likeness(self, table: Table, layout: Layout, after: int) -> Likeness:
        rows = (cells for line, cells in self.uncommented(self.rows[table]) if line > after)
        return Likeness(layout, (cells for cells in rows if _judge(layout, cells, self.known).well_formed), self.known)

    def has_ids(self, line: int, likeness: Likeness) -> bool:
        """Whether a line is a row under any separator."""
        return any(likeness.has_ids(cells) for rows in self.rows.values() for at, cells in rows if at == line)


def open_list(
    content: bytes, name: str, layouts: Sequence[Layout], known: Known
) -> tuple[Table, Layout, Iterator[Row]]:
    """The table, its layout and its rows of data, without titles, the header and comments."""
    opening = _Opening(decode(content, name), name, layouts, lambda cell: len(cell) <= LONGEST_ID and known(cell))
    table, layout, skipped = opening.headed() or (*opening.best(), 0)
    likeness, rows = opening.likeness(table, layout, skipped), list(opening.uncommented(opening.rows[table]))

    def is_row(cells: Sequence[str]) -> bool:
        return likeness.has_ids(cells) or _judge(layout, cells, opening.known).valued

    if skipped:
        for line, cells in takewhile(lambda row: row[0] < skipped, rows):
            if is_row(cells) or opening.has_ids(line, likeness):
                raise table.error(
                    line,
                    "a row lies above the header; move it, or start it with # if it is a title",
                    code="row_above_header",
                )
    else:
        for line, cells in rows[:-1][:_TITLES]:
            formed = _judge(layout, cells, opening.known).well_formed
            if formed or likeness.is_data(cells) or opening.has_ids(line, likeness):
                break
            skipped = line
        if next(opening.uncommented(table), None) is None:
            raise InputError(f"{name} is empty", code="empty_list", file_name=name)
    table = replace(table, is_row=is_row)
    return table, layout, opening.uncommented(dropwhile(lambda row: row[0] <= skipped, table))
