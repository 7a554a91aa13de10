"""Training and applying a language fusion on tables with a row for each segment and a column for each language."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from voxllr.arrays import Floats
from voxllr.errors import CodedWarning, InputError
from voxllr.formats.cells import number
from voxllr.formats.output_ids import validate_output_ids
from voxllr.runtime.files import replacing
from voxllr_training.fusion import file_checks
from voxllr_training.fusion.file_checks import OutputFormat
from voxllr_training.fusion.language import LanguageFusion
from voxllr_training.fusion.language_keys import read_language_key
from voxllr_training.fusion.language_training import train_language_fusion
from voxllr_training.fusion.tables import HeadedTable


@dataclass(frozen=True, eq=False)
class _ScoreTable:
    name: str
    columns: Sequence[str]
    row_indices: dict[str, int]  # by segment id
    scores: Floats  # (N, K)

    @classmethod
    def read(cls, path: Path, columns: Sequence[str] | None = None) -> _ScoreTable:
        """Read `columns` of `path`, by default all that have a number, in alphabetical order."""
        table = HeadedTable.read(path)
        if columns is None:
            names = sorted(table.get_value_columns([table.id_index]))
            columns = [name for name in names if any(number(cell) is not None for cell in table.get_cells(name))]
        if len(columns) < 2:
            problem = "expected a column of scores for each of two or more languages"
            raise table.table.error(table.header_line, problem, code="invalid_score_columns", columns=columns)
        scores = np.array([table.parse_numbers(column) for column in columns]).T
        return cls(str(path), columns, table.index_rows(), scores)


def _align_tables(
    tables: Sequence[_ScoreTable], segments: Sequence[str], partial: bool
) -> tuple[list[str], list[Floats], list[str]]:
    """Return those of `segments` that every table has, each table's scores for them, and warnings."""
    rows = np.array([[table.row_indices.get(segment, -1) for segment in segments] for table in tables])
    if rows.min() < 0 and not partial:
        table_index, segment_index = np.argwhere(rows < 0)[0].tolist()
        name, segment = tables[table_index].name, segments[segment_index]
        message = f"{name} has no scores for the segment {segment}; --partial leaves such segments out"
        raise InputError(message, code="missing_score", file_name=name, id=segment)
    complete_mask = (rows >= 0).all(axis=0)
    warnings = file_checks.check_complete_rows(complete_mask)
    matrices = [table.scores[indices[complete_mask]] for table, indices in zip(tables, rows, strict=True)]
    return list(compress(segments, complete_mask)), matrices, warnings


def train_on_language_files(
    paths: Sequence[Path], key_file: Path, penalty: float | None, partial: bool
) -> tuple[LanguageFusion, list[str]]:
    """Return a model of the systems in `paths` for the languages of `key_file`, and warnings."""
    file_checks.validate_distinct_files(paths)
    tables = [_ScoreTable.read(path) for path in paths]
    key = read_language_key(key_file, tables[0].row_indices)
    segments, matrices, warnings = _align_tables(tables, sorted(key), partial)
    model = train_language_fusion(
        matrices,
        [key[segment].language for segment in segments],
        [table.columns for table in tables],
        speakers=[key[segment].speaker or segment for segment in segments],
        penalty=penalty,
        system_names=[table.name for table in tables],
    )
    if unlabelled := sorted({column for table in tables for column in table.columns} - set(model.languages)):
        message = f"{key_file} has no segments of {', '.join(unlabelled)}, so the model does not score these languages"
        warnings.append(CodedWarning(message, code="languages_not_in_key", languages=unlabelled))
    return model, warnings + model.warnings


def _format_results(
    segments: Sequence[str], languages: Sequence[str], log_likelihoods: Floats, output_format: OutputFormat
) -> str:
    rows = list(zip(segments, log_likelihoods.round(6).tolist(), strict=True))
    if output_format == "json":
        results = [{"id": segment, "log_likelihoods": dict(zip(languages, row, strict=True))} for segment, row in rows]
        return json.dumps({"results": results}) + "\n"
    validate_output_ids([*segments, *languages], output_format)
    if output_format == "nist":
        lines = [["segmentid", *languages], *([segment, *(f"{value:.6f}" for value in row)] for segment, row in rows)]
        return "".join("\t".join(cells) + "\n" for cells in lines)
    for segment, row in rows:
        if min(row) == max(row):
            message = f"no language is more likely than another for {segment}, which kaldi cannot express; use nist"
            raise InputError(message, code="no_best_language", id=segment)
    return "".join(f"{segment} {languages[row.index(max(row))]}\n" for segment, row in rows)


def apply_to_language_files(
    model: LanguageFusion, paths: Sequence[Path], partial: bool, output_format: OutputFormat | None, output_path: Path
) -> tuple[int, list[str]]:
    """Write the log-likelihoods of the segments of `paths`. Return their number, and warnings."""
    file_checks.validate_system_files(paths, [system.name for system in model.systems])
    tables = [_ScoreTable.read(path, system.columns) for path, system in zip(paths, model.systems, strict=True)]
    all_segments = list(dict.fromkeys(segment for table in tables for segment in table.row_indices))
    segments, matrices, warnings = _align_tables(tables, all_segments, partial)
    text = _format_results(segments, model.languages, model.apply(matrices), output_format or "nist")
    with replacing(output_path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")
    return len(segments), warnings + file_checks.build_range_warnings(model.compute_reliability(matrices))
