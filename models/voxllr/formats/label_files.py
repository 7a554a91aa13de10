"""The value of `segments`: time ranges, or an RTTM, Praat TextGrid or Audacity label file."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

from voxllr.errors import InputError
from voxllr.formats.cells import number
from voxllr.formats.rttm import parse_rttm
from voxllr.formats.tables import decode, locate_errors, read_bytes
from voxllr.segments import LabelFile, Mark, format_ranges, is_range_text, merge_ranges, validate_range

SegmentsSource = str | PathLike[str] | Sequence[tuple[float, float]]

_RTTM_ROW = re.compile(r'^[ \t"]*SPEAKER[ \t"]', re.IGNORECASE | re.MULTILINE)
_MAX_INTERVAL_LENGTH = 10_000  # characters; praatio takes quadratic time to reject a malformed interval
_TIME_TOLERANCE_SECONDS = 1e-3


def _parse_rttm_marks(text: str, name: str) -> dict[str, list[Mark]]:
    recordings = {}
    for file_id, rows in parse_rttm([(name, text)], name).items():
        turns = [row for row in rows if row.row_type == "SPEAKER" and row.end > row.start]
        # Tools write channel 1 for any recording whose channels they do not distinguish.
        has_channels = any(turn.channel > 1 for turn in turns)
        recordings[file_id] = [
            Mark(turn.start, round(turn.end, 6), turn.speaker, channel=turn.channel if has_channels else None)
            for turn in turns
        ]
    return recordings


def _build_textgrid_error(name: str, reason: str) -> InputError:
    return InputError(
        f"{name} is not a valid TextGrid: {reason}; save it from Praat as a text file",
        code="invalid_textgrid",
        file_name=name,
        reason=reason,
    )


def _parse_textgrid_marks(text: str, name: str) -> list[Mark]:
    """Return the intervals that have text. Point tiers mark no duration, and are ignored."""
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    if "item [" in text and max(map(len, re.split(r"(?:intervals|points) ?\[", text))) > _MAX_INTERVAL_LENGTH:
        raise _build_textgrid_error(name, f"an interval is longer than {_MAX_INTERVAL_LENGTH:,} characters")
    if re.search(r"xmin ?= ?-[0.]*[1-9]", text):  # praatio would drop the sign
        raise _build_textgrid_error(name, "a time is negative")
    try:
        lines = filter(None, map(str.strip, text.split("\n")))
        header = f"{next(lines)}\n{next(lines, '')}\n\n"  # praatio finds the fields by line number
        tiers = parseTextgridStr(header + "\n".join(lines) + "\n", includeEmptyIntervals=True)["tiers"]
        interval_tiers = [
            (tier, [(float(start), float(end), label) for start, end, label in tier["entries"]])
            for tier in tiers
            if tier["class"] == "IntervalTier"
        ]
    except (PraatioException, ValueError, IndexError) as error:
        raise _build_textgrid_error(name, "a field is missing or malformed") from error
    marks: list[Mark] = []
    tier_names: set[str] = set()
    for tier_number, (tier, intervals) in enumerate(interval_tiers, 1):
        if intervals and intervals[-1][1] < tier["xmax"] - _TIME_TOLERANCE_SECONDS:
            raise _build_textgrid_error(name, f"the intervals of tier {tier['name']!r} stop before its end")
        tier_name = tier["name"]
        if not tier_name or tier_name in tier_names:  # Praat allows both
            tier_name = f"{tier_name}#{tier_number}"
        tier_names.add(tier_name)
        marks += [Mark(start, end, label, tier_name) for start, end, label in intervals if label]
    return marks


def _iter_audacity_marks(text: str, name: str) -> Iterator[Mark]:
    """Skip point labels, and the rows that begin with a backslash, which hold a label's frequency range."""
    for line, row in enumerate(text.split("\n"), 1):
        cells = [cell.strip().strip('"') for cell in row.split(maxsplit=2)]
        if not cells or cells[0].startswith("\\"):
            continue
        start, end = (number(cell) for cell in [*cells, ""][:2])
        with locate_errors(name, line):
            if start is None or end is None:
                raise InputError(
                    "expected ranges such as 0-4,8-14, an RTTM file, a TextGrid, or Audacity's START END LABEL",
                    code="invalid_label_file",
                )
            if start == end:
                continue
            validate_range(start, end)
        yield Mark(start, end, "".join(cells[2:]))


def parse_label_file(content: bytes, name: str) -> LabelFile:
    """Parse `content` in the format that it shows. `name` is used only in messages and reports."""
    text = decode(content, name)
    if "ooTextFile" in text.lstrip().partition("\n")[0]:
        recordings = {"": _parse_textgrid_marks(text, name)}
    elif _RTTM_ROW.search(text):
        recordings = _parse_rttm_marks(text, name)
    else:
        recordings = {"": list(_iter_audacity_marks(text, name))}
    if not any(recordings.values()):
        raise InputError(f"{name} marks no segments", code="empty_list", file_name=name)
    return LabelFile.from_marks(name, hashlib.sha256(content).hexdigest(), recordings)


def read_segments(source: SegmentsSource, directory: Path = Path()) -> str:
    """Return the `segments` of an `Excerpt` from ranges, (start, end) pairs, or a label file's path in `directory`.

    This opens files, so it is not for values that a client has sent.
    """
    if isinstance(source, str) and (isinstance(source, LabelFile) or is_range_text(source)):
        return source
    if isinstance(source, str | PathLike):
        return parse_label_file(read_bytes(directory / source), str(source))
    return format_ranges(merge_ranges((start, end) for start, end in source))
