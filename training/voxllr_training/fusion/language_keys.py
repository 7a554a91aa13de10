"""The language of each segment: Kaldi's utt2lang, or a table with a header such as NIST's keys."""

from collections.abc import Container
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from voxllr.errors import InputError
from voxllr.formats.names import normalize_id
from voxllr.formats.tables import SEPARATORS, Table, column_key, decode, read_bytes
from voxllr_training.fusion.tables import HeadedTable, is_id_header

_LANGUAGE_HEADERS = {"language", "languagecode", "languageid", "lang", "label"}
_SPEAKER_HEADERS = {"speaker", "speakerid", "subjectid", "spk"}
_OPENING_ROW_COUNT = 50


@dataclass(frozen=True)
class LanguageLabel:
    language: str
    speaker: str | None


def _find_column(header: list[str], keys: Container[str]) -> int | None:
    return next((index for index, cell in enumerate(header) if column_key(cell) in keys), None)


def _is_header(cells: list[str]) -> bool:
    return any(map(is_id_header, cells)) and _find_column(cells, _LANGUAGE_HEADERS) is not None


def read_language_key(path: Path, scored_ids: Container[str]) -> dict[str, LanguageLabel]:
    """Return the label of each normalized id. Without a header, rows are `segment language [speaker]`.

    The separator of such rows is the one under which most of the first cells are `scored_ids`.
    """
    text = decode(read_bytes(path), str(path))
    tables = [Table(text, separator, str(path), quoted=False) for separator in SEPARATORS]
    openings = {table: [cells for _, cells in islice(table, _OPENING_ROW_COUNT) if len(cells) > 1] for table in tables}
    if any(_is_header(cells) for opening in openings.values() for cells in opening):
        headed = HeadedTable.read(path)
        table, value_columns = headed.table, headed.get_value_columns([])
        filled_header = [name if name in value_columns else "" for name in headed.header]
        indices = (
            headed.id_index,
            *(_find_column(filled_header, keys) for keys in (_LANGUAGE_HEADERS, _SPEAKER_HEADERS)),
        )
        rows = [(line, [cells[index] for index in indices if index is not None]) for line, cells in headed.rows]
    else:
        merits = {
            table: (sum(normalize_id(cells[0]) in scored_ids for cells in opening), len(opening))
            for table, opening in openings.items()
        }
        table = Table(text, max(merits, key=merits.__getitem__).separator, str(path))
        rows = [(line, cells) for line, cells in table if not cells[0].startswith("#") or cells[0] in scored_ids]
    if not rows:
        raise InputError(f"{path} is empty", code="empty_list", file_name=str(path))
    labels: dict[str, LanguageLabel] = {}
    for line, cells in rows:
        if len(cells) not in (2, 3) or len(cells) != len(rows[0][1]) or not all(map(normalize_id, cells)):
            problem = f"expected `segment language`, with a speaker in every row or in none, but found {cells}"
            raise table.error(line, problem, code="wrong_cell_count", cell_count=len(cells))
        segment, language, *speaker = map(normalize_id, cells)
        label = LanguageLabel(language, speaker[0] if speaker else None)
        if labels.setdefault(segment, label) != label:
            raise table.error(line, f"{segment} is given twice, with different values", code="duplicate_id", id=segment)
    return labels
