"""Quality measures and side information from a table with a row for each recording, or for each trial.

A column of words becomes an indicator for each category. A column of a table of recordings gives two measures: the
mean of a trial's two sides, and their absolute difference.
"""

import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from voxllr.arrays import Floats, Ints
from voxllr.errors import InputError
from voxllr.formats.cells import number, side_of
from voxllr.formats.columns import role_of
from voxllr.formats.names import normalize_id
from voxllr.formats.tables import column_key
from voxllr.formats.trials import Mention, TrialList
from voxllr_training.fusion.tables import HeadedTable
from voxllr_training.tasks.speaker.matching import align_scores, get_trial_ids

MAX_CATEGORIES = 12

type QualityColumns = Mapping[str, tuple[str, ...] | None]  # each column's categories, or None if it is numeric


def _normalize_categories(table: HeadedTable, column: str) -> list[str]:
    """Return the cells of `column` without differences of case, character width or a final period."""
    cells = (unicodedata.normalize("NFKC", normalize_id(cell)) for cell in table.get_cells(column))
    return [cell.casefold().removesuffix(".") for cell in cells]


def _infer_categories(table: HeadedTable, column: str) -> tuple[str, ...] | None:
    """Return the categories of `column`, or None if any of its cells is a number."""
    categories = tuple(sorted(set(_normalize_categories(table, column))))
    if any(number(category) is not None for category in categories):
        return None
    if len(categories) > MAX_CATEGORIES:
        raise table.table.error(
            table.header_line,
            f"the column {column} has {len(categories):,} categories, more than the limit of {MAX_CATEGORIES}",
            code="too_many_categories",
            column=column,
            limit=MAX_CATEGORIES,
        )
    return categories


def _parse_column(table: HeadedTable, column: str, categories: tuple[str, ...] | None) -> dict[str, Floats]:
    if categories is None:
        return {column: table.parse_numbers(column)}
    cells = _normalize_categories(table, column)
    for (line, _), cell in zip(table.rows, cells, strict=True):
        if not cell or cell not in categories:
            problem = f"{column} must be one of {', '.join(filter(None, categories))}, not {cell!r}"
            raise table.table.error(line, problem, code="unknown_category", column=column, value=cell)
    indicated = categories[:1] if len(categories) == 2 else categories
    return {f"{column}={category}": (np.array(cells) == category).astype(float) for category in indicated}


def _match_recordings(table: HeadedTable, trials: TrialList) -> list[Ints]:
    """Return the (N,) row indices of the enrollment and the test side of `trials`."""
    row_indices = table.index_rows()
    sides = []
    for mentions, indices in zip((trials.enrolments, trials.tests), trials.pairs, strict=True):
        rows = np.array([row_indices.get(normalize_id(mention.id), -1) for mention in mentions])[indices]
        if rows.min() < 0:
            name, identifier = table.table.name, mentions[indices[rows.argmin()]].id
            raise InputError(
                f"{name} has no row for {identifier}", code="missing_quality", file_name=name, id=identifier
            )
        sides.append(rows)
    return sides


def _match_trials(table: HeadedTable, id_indices: Sequence[int], trials: TrialList) -> Ints:
    """Return the (N,) row indices of `trials`. `id_indices` are the enrollment, test and optional side columns."""
    enrollments: dict[Mention, int] = {}
    tests: dict[Mention, int] = {}
    first_rows: dict[tuple[str, ...], int] = {}
    pairs, row_indices = [], []
    for row_index, (_, cells) in enumerate(table.rows):
        enroll, test, side, *_ = *(cells[index] for index in id_indices), ""
        enrollment_index = enrollments.setdefault(Mention(enroll, "", 0), len(enrollments))
        pairs.append((enrollment_index, tests.setdefault(Mention(test, side_of(side) or "", 0), len(tests))))
        row_indices.append(first_rows.setdefault(tuple(cells), row_index))
    name, labels = table.table.name, np.full(len(pairs), -1)
    rows = TrialList(name, list(enrollments), list(tests), np.transpose(pairs), labels, np.array(row_indices, float))
    matched = align_scores(rows, trials, partial=True)
    if np.isnan(matched).any():
        enroll, test = get_trial_ids(trials, int(np.isnan(matched).argmax()))
        message = f"{name} has no row for the trial {enroll} {test}"
        raise InputError(message, code="missing_quality", file_name=name, enroll=enroll, test=test)
    return matched.astype(int)


def read_quality(
    path: Path, trials: TrialList, columns: QualityColumns | None = None
) -> tuple[dict[str, Floats], QualityColumns]:
    """Return the (N,) measures of `trials` by name, and their `columns`: by default all but ids and labels."""
    table = HeadedTable.read(path)
    roles = ["label" if column_key(cell) == "speaker" else role_of(cell) for cell in table.header]
    is_per_trial = "enroll" in roles and "test" in roles
    id_indices = [table.id_index]
    if is_per_trial:
        id_indices = [roles.index(role) for role in ("enroll", "test")]
        side_columns = (index for index, role in enumerate(roles) if role == "side")
        id_indices += [index for index in side_columns if all(side_of(cells[index]) for _, cells in table.rows)]
    if columns is None:
        names = [name for name in table.get_value_columns(id_indices) if role_of(name) not in ("label", "enroll")]
        if not names:
            raise table.table.error(table.header_line, "no column holds a quality measure", code="missing_column")
        columns = {name: _infer_categories(table, name) for name in names}
    values: dict[str, Floats] = {}
    for column, categories in columns.items():
        values |= _parse_column(table, column, categories)
    if is_per_trial:
        rows = _match_trials(table, id_indices, trials)
        return {name: column_values[rows] for name, column_values in values.items()}, columns
    enrollment_rows, test_rows = _match_recordings(table, trials)
    measures = {}
    for name, column_values in values.items():
        measures[f"mean {name}"] = (column_values[enrollment_rows] + column_values[test_rows]) / 2
        measures[f"difference {name}"] = np.abs(column_values[enrollment_rows] - column_values[test_rows])
    return measures, columns
