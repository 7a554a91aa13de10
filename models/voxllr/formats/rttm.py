"""Turns in NIST's RTTM layout."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from voxllr.errors import InputError
from voxllr.excerpt import channel_number
from voxllr.formats.cells import number, whole
from voxllr.formats.names import normalize_id
from voxllr.formats.tables import locate_errors

ALL_CHANNELS = 0  # the channel of a row that has 0 or <NA>
_NONE = "<NA>"
_IGNORED_TYPES = "SPKR-INFO", "NO_RT_METADATA", "NON-SPEECH"
_TYPES = "SPEAKER", "NOSCORE", "SEGMENT", "LEXEME", "NON-LEX", "FILLER", "EDIT", "SU", "IP", "CB", "A/P"


class Turn(NamedTuple):
    """One row. Rows of a type other than SPEAKER only determine which times are scored."""

    start: float
    end: float
    speaker: str
    channel: int = 1
    row_type: str = "SPEAKER"


def _split_cells(text: str) -> list[str]:
    """Split a row. A speaker's name may hold spaces. Between tabs, a cell may be empty, as pandas writes `<NA>`."""
    if 8 <= len(cells := text.strip(" ").split("\t")) <= 10 and all(cells[:4]):
        return [normalize_id(cell.strip().strip('"')) for cell in cells]
    cells = normalize_id(text).split()
    return [*cells[:7], " ".join(cells[7:-2])] if len(cells) > 10 and cells[-2:] == [_NONE] * 2 else cells


def _parse_times(start_cell: str, duration_cell: str, row_type: str) -> tuple[float, float]:
    """Return the start and the end. RTTM marks an estimated time with `*`."""
    start = number(start_cell.removesuffix("*"))
    is_point_event = row_type in ("IP", "CB") and duration_cell in ("", _NONE)
    duration = 0.0 if is_point_event else number(duration_cell.removesuffix("*"))
    if start is None or duration is None or min(start, duration) < 0:
        raise InputError(
            f"START and DURATION must be seconds, not {start_cell!r} and {duration_cell!r}",
            code="invalid_rttm_time",
            start=start_cell,
            duration=duration_cell,
        )
    return start, start + duration


def _parse_turn(cells: list[str]) -> Turn:
    row_type = cells[0].upper()
    # A number after a SPEAKER row's duration means that a space in the file's id has shifted the cells.
    if len(cells) < 8 or row_type not in _TYPES or (row_type == "SPEAKER" and number(cells[5]) is not None):
        raise InputError(
            "expected SPEAKER FILE CHANNEL START DURATION <NA> <NA> NAME, with no space in FILE",
            code="invalid_rttm_row",
        )
    start, end = _parse_times(cells[3], cells[4], row_type)
    if row_type == "SPEAKER" and cells[7] in ("", _NONE):
        raise InputError("the eighth cell must name the speaker", code="missing_id")
    channel = ALL_CHANNELS if whole(cells[2]) in ("0", _NONE) else channel_number(cells[2])
    return Turn(start, end, cells[7], channel, row_type)


def parse_rttm(files: Iterable[tuple[str, str]], source_name: str) -> dict[str, list[Turn]]:
    """Return the rows of each recording that has a SPEAKER row. `files` holds the name and the text of each file."""
    recordings: dict[str, list[Turn]] = defaultdict(list)
    for file, content in files:
        for line, text in enumerate(content.splitlines(), 1):
            cells = _split_cells(text)
            if not cells or cells[0].startswith((";", "#")) or cells[0].upper() in _IGNORED_TYPES:
                continue
            with locate_errors(file, line):
                turn = _parse_turn(cells)
                turns = recordings[cells[1]]
                if turns and (turn.channel == ALL_CHANNELS) != (turns[0].channel == ALL_CHANNELS):
                    raise InputError(
                        f"{cells[1]} has rows with channel 0 or <NA>, and rows with another; number channels from 1",
                        code="mixed_rttm_channels",
                        id=cells[1],
                    )
            turns.append(turn)
    found = {name: turns for name, turns in recordings.items() if any(turn.row_type == "SPEAKER" for turn in turns)}
    if not found:
        raise InputError(f"{source_name} holds no turns", code="empty_list", file_name=source_name)
    return found
