"""Vectorized reading of score files and keys with millions of rows.

`voxllr.formats` determines the layout from the first rows, and Polars parses the columns. That covers lists as
programs write them: UTF-8, one separator between cells, and no quotes, comments or empty cells. The row-by-row reader
takes every other list, and reports every error.
"""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from voxllr.arrays import Ints
from voxllr.formats.cells import label_of, side_of
from voxllr.formats.columns import Known, Layout
from voxllr.formats.layouts import LONGEST_ID, open_list
from voxllr.formats.names import normalize_id
from voxllr.formats.trials import SCORE_LAYOUTS, TRIAL_LAYOUTS, Mention, TrialList, read_scores, read_trials

MIN_VECTORIZED_BYTES = 1 << 20
_HEAD_BYTES = 1 << 18
_PLAIN_ID = re.compile(rf"[^\s\0\ufeff]{{1,{LONGEST_ID}}}")
_ROLES = "enroll", "test", "side", "label", "score"


def _read_columns(content: bytes, name: str, layouts: Sequence[Layout], known: Known) -> pl.DataFrame | None:
    """Return the columns of `content`, named by role, with each row's `line`; or None for an irregular list."""
    head = content[: content.rfind(b"\n", 0, _HEAD_BYTES) + 1]
    if not head or b"\0" in head or b'"' in content or b"#" in content:
        return None
    table, layout, rows = open_list(head, name, layouts, known)
    first_line, first_cells = next(rows, (1, []))
    roles = layout[: len(first_cells)]
    if "party" in roles or not {"enroll", "test"} <= set(roles) or len(first_cells) > len(layout):
        return None
    if any(roles.count(role) > 1 for role in _ROLES):
        return None
    schema = {
        role if role in _ROLES else f"ignored_{index}": (
            pl.Float64() if role == "score" else pl.Categorical(pl.Categories.random())
        )
        for index, role in enumerate(roles)
    }
    try:
        frame = pl.read_csv(
            content,
            has_header=False,
            separator=table.separator,
            quote_char=None,
            skip_lines=first_line - 1,
            schema=schema,
        )
    except pl.exceptions.PolarsError:
        return None
    while len(frame) and not any(cell is not None for cell in frame.row(-1)):  # trailing blank lines
        frame = frame.head(-1)
    if not len(frame) or any(frame.null_count().row(0)) or frame["test"][0] != first_cells[roles.index("test")]:
        return None
    return frame.with_row_index("line", first_line)


def _factorize(frame: pl.DataFrame, *roles: str) -> tuple[pl.DataFrame, Ints]:
    """Return the first row of `frame` for each distinct value of the columns `roles`, and (N,) indices into those."""
    codes = frame[roles[0]].to_physical()
    for role in roles[1:]:
        column = frame[role].to_physical()
        codes = codes.cast(pl.Int64) * (int(column.to_numpy().max()) + 1) + column
    first_rows = codes.arg_unique()
    distinct_codes = codes.gather(first_rows).to_numpy()
    indices = np.zeros(distinct_codes.max() + 1, np.int32)
    indices[distinct_codes] = np.arange(len(distinct_codes))
    return frame[first_rows], indices[codes.to_numpy()]


def _build_list(frame: pl.DataFrame, name: str) -> TrialList | None:
    """Return the trials of `frame`, or None if a cell is invalid or needs cleaning."""
    if "side" in frame.columns and any(side_of(side) != side for side in frame["side"].unique()):
        return None
    enrollment_rows, enrollment_indices = _factorize(frame, "enroll")
    test_rows, test_indices = _factorize(frame, *(role for role in ("test", "side") if role in frame.columns))
    enrollments = [Mention(row["enroll"], "", row["line"]) for row in enrollment_rows.iter_rows(named=True)]
    tests = [Mention(row["test"], row.get("side", ""), row["line"]) for row in test_rows.iter_rows(named=True)]
    if not all(_PLAIN_ID.fullmatch(mention.id) and normalize_id(mention.id) for mention in (*enrollments, *tests)):
        return None
    labels = np.full(len(frame), -1, np.int8)
    if "label" in frame.columns:
        label_rows, label_indices = _factorize(frame, "label")
        distinct_labels = [label_of(cell) for cell in label_rows["label"]]
        if None in distinct_labels:
            return None
        labels = np.array(distinct_labels, np.int8)[label_indices]
    scores = frame["score"].to_numpy() if "score" in frame.columns else np.zeros(0)
    if not np.isfinite(scores).all():
        return None
    return TrialList(name, enrollments, tests, np.stack([enrollment_indices, test_indices]), labels, scores)


def _read_regular_list(
    content: bytes, name: str, layouts: Sequence[Layout], known: Known, required_role: str
) -> TrialList | None:
    """Return the trials of a large, regular list. A repeated header fails to parse in the column `required_role`."""
    if len(content) < MIN_VECTORIZED_BYTES:
        return None
    frame = _read_columns(content, name, layouts, known)
    return None if frame is None or required_role not in frame.columns else _build_list(frame, name)


def read_score_list(content: bytes, name: str) -> TrialList:
    """Return the same as `read_scores(content, name)`."""
    return _read_regular_list(content, name, SCORE_LAYOUTS, lambda _: False, "score") or read_scores(content, name)


def read_trial_list(content: bytes, name: str, known: Known) -> TrialList:
    """Return the same as `read_trials(content, name, known)`."""
    return _read_regular_list(content, name, TRIAL_LAYOUTS, known, "label") or read_trials(content, name, known)
