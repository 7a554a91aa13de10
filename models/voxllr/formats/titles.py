"""Telling a title from a row of data that has a fault.

A line is data if any cell holds what its column should, or nearly so: an id that is known or that other rows have, a
mistyped label, or a score that is not a finite number. So is a line whose ids are spelled like those of other rows.
"""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from voxllr.formats.cells import LABELS
from voxllr.formats.columns import CHECKS, IDS, Known, Layout, role_of, with_roles
from voxllr.formats.tables import column_key

_NO_SCORE = re.compile(
    r"[-+\u2212]?(inf(inity)?|\u221e|nan(\(.*\))?|1\.#.*)|<?n/?a>?|none|null|#.*[!?a]", re.IGNORECASE
)
_LABEL_WORDS = [word for word in LABELS if len(word) > 3]
_NEAR = 0.75  # the share of letters that a mistyped label has right


def _shape(cell: str) -> str:
    return re.sub(r"[^\W_]", "x", cell)


def _nearly(role: str, cell: str) -> bool:
    if role == "score":
        return bool(_NO_SCORE.fullmatch(cell))
    return role == "label" and bool(get_close_matches(column_key(cell), _LABEL_WORDS, 1, _NEAR))


class Likeness:
    """What the rows of one list look like."""

    def __init__(self, layout: Layout, rows: Iterable[Sequence[str]], known: Known) -> None:
        """`rows` are well formed."""
        self._layout, self._known = layout, known
        self._ids = {cell for cells in rows for role, cell in with_roles(layout, cells, known) if role in IDS}
        self._shapes = set(map(_shape, self._ids))

    def _ids_in(self, cells: Sequence[str]) -> list[str]:
        return [cell for role, cell in with_roles(self._layout, cells, self._known) if role in IDS]

    def _familiar(self, cell: str) -> bool:
        return cell in self._ids or self._known(cell)

    def has_ids(self, cells: Sequence[str]) -> bool:
        """Whether a line has the ids of a whole row, which no title has however it is split."""
        ids = self._ids_in(cells)
        return len(ids) > 1 and all(map(self._familiar, ids))

    def is_data(self, cells: Sequence[str]) -> bool:
        ids = self._ids_in(cells)
        values = [(role, cell) for role, cell in with_roles(self._layout, cells, self._known) if role in CHECKS]
        if any(map(self._familiar, ids)) or any(CHECKS[role](cell) for role, cell in values):
            return True
        if len(cells) > len(self._layout) or any(role_of(cell) == role for role, cell in values):
            return False  # a sentence, or a header whose names for the ids are unknown
        alike = len(ids) > 1 and all(_shape(cell) in self._shapes and re.search(r"\d", cell) for cell in ids)
        return alike or any(_nearly(role, cell) for role, cell in values)
