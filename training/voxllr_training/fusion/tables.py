"""Tables with a header and one row for each id: quality measures, and language scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from voxllr.arrays import Floats
from voxllr.formats.cells import number
from voxllr.formats.columns import role_of
from voxllr.formats.names import normalize_id
from voxllr.formats.tables import Row, Table, column_key, open_headed

_ID_HEADERS = {"id", "utt", "uttid", "utterance", "utteranceid", "recordingid", "fileid", "filename", "name"}


def is_id_header(cell: str) -> bool:
    return column_key(cell) in _ID_HEADERS or role_of(cell) == "test"


@dataclass(frozen=True, eq=False)
class HeadedTable:
    table: Table
    header: list[str]
    header_line: int
    rows: list[Row]  # each has a cell for each column of `header`

    @classmethod
    def read(cls, path: Path) -> HeadedTable:
        """Read `path`, whose header has an id column. Comments and repeated headers are skipped."""
        table, (header_line, header), rows = open_headed(
            path,
            lambda cells: len(cells) > 1 and any(map(is_id_header, [cell for cell in cells if cell][:3])),
            "an id column (id or segmentid), followed by the names of the other columns",
        )
        header = [normalize_id(cell) for cell in header[header[0] == "#" :]]
        header[0] = header[0].removeprefix("#").strip()
        if repeated := next((name for name in header if name and header.count(name) > 1), None):
            raise table.error(
                header_line, f"two columns are named {repeated}", code="duplicate_column", column=repeated
            )
        data_rows = []
        for line, cells in rows:
            if cells == header or (cells[0].startswith("#") and (len(cells) != len(header) or cells[0] == "#")):
                continue
            if table.separator != " ":  # `Table` drops trailing empty cells
                cells += [""] * (len(header) - len(cells))
            if len(cells) != len(header):
                problem = f"expected {len(header)} cells as in the header, but found {len(cells)}"
                raise table.error(line, problem, code="wrong_cell_count", columns=header, cell_count=len(cells))
            data_rows.append((line, cells))
        if not data_rows:
            raise table.error(header_line, "no row follows the header", code="empty_list")
        return cls(table, header, header_line, data_rows)

    @property
    def id_index(self) -> int:
        return next(index for index, cell in enumerate(self.header) if is_id_header(cell))

    def get_value_columns(self, id_indices: Sequence[int]) -> list[str]:
        """Return the names of the columns other than `id_indices`, empty ones and unnamed ones (a pandas index)."""
        names = (name for index, name in enumerate(self.header) if name and index not in id_indices)
        return [name for name in names if any(self.get_cells(name))]

    def get_cells(self, column: str) -> list[str]:
        if column not in self.header:
            raise self.table.error(
                self.header_line, f"no column is named {column}", code="missing_column", column=column
            )
        index = self.header.index(column)
        return [cells[index] for _, cells in self.rows]

    def parse_numbers(self, column: str) -> Floats:
        """Return the finite number in each row of `column`."""
        cells = self.get_cells(column)
        values = list(map(number, cells))
        if None in values:
            row_index = values.index(None)
            problem = f"{column} must be a finite number, not {cells[row_index]!r}"
            line = self.rows[row_index][0]
            raise self.table.error(line, problem, code="invalid_number", column=column, value=cells[row_index])
        return np.array(values)

    def index_rows(self) -> dict[str, int]:
        """Return the row index of each normalized id. An id may recur only with the same values."""
        id_index = self.id_index
        value_indices = [self.header.index(name) for name in self.get_value_columns([id_index])]
        row_indices: dict[str, int] = {}
        for row_index, (line, cells) in enumerate(self.rows):
            if not (identifier := normalize_id(cells[id_index])):
                raise self.table.error(line, "an id is missing", code="missing_id")
            first_cells = self.rows[row_indices.setdefault(identifier, row_index)][1]
            if first_cells is not cells and any(first_cells[index] != cells[index] for index in value_indices):
                problem = f"{identifier} is given twice, with different values"
                raise self.table.error(line, problem, code="duplicate_id", id=identifier)
        return row_indices
