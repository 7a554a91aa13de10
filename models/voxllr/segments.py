"""Marked time ranges of a recording, and the choice among the speakers or tiers of a label file."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PureWindowsPath
from typing import NamedTuple

from voxllr.errors import InputError

ALL_LABELS = "*"
_MAX_LISTED_CHOICES = 20
_SECONDS = r"([0-9]{1,9}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})"
_RANGE = re.compile(f"{_SECONDS}-{_SECONDS}")
_DASH = re.compile(" ?[-\u2013\u2212] ?")


class TimeRange(NamedTuple):
    """Seconds from the start of the file."""

    start: float
    end: float


class Mark(NamedTuple):
    """One interval of a label file."""

    start: float
    end: float
    label: str = ""  # RTTM's speaker, or the text of an interval
    tier: str = ""  # of a TextGrid
    channel: int | None = None  # of an RTTM recording whose rows distinguish channels


class LabelFile(str):
    """A parsed label file, as the value of `segments`. Its text, by which it compares, is its name and checksum."""

    name: str
    sha256: str
    recordings: Mapping[str, Sequence[Mark]]  # by RTTM's file id; the other formats have the one key ""

    @classmethod
    def from_marks(cls, name: str, sha256: str, recordings: Mapping[str, Sequence[Mark]]) -> LabelFile:
        label_file = cls(f"{name} ({sha256})")
        label_file.name = name
        label_file.sha256 = sha256
        label_file.recordings = recordings
        return label_file

    def select_marks(self, audio_name: str | None, label: str | None, channel: int | None) -> Sequence[Mark]:
        """Return the marks that `label` selects in the recording `audio_name`. They are all on one channel."""
        marks = self._get_recording(audio_name)
        choices = _list_choices(marks)
        if channel:
            marks = [mark for mark in marks if mark.channel in (None, channel)]
        if label != ALL_LABELS:
            marks = _filter_by_label(marks, label) if label else marks
            groups = {mark.tier if label else (mark.tier, mark.label) for mark in marks}
            if len(groups) > 1:
                raise self._build_error("has several speakers, tiers or labels", "ambiguous_segments", choices)
        if not marks:
            problem = f"has no segments for label {label or ALL_LABELS!r} on channel {channel or 'any'}"
            raise self._build_error(problem, "segment_label_not_found", choices)
        if len(channels := sorted({mark.channel or 0 for mark in marks})) > 1:
            raise InputError(
                f"the segments of {self.name} lie on channels {', '.join(map(str, channels))}; set `channel`",
                code="ambiguous_segment_channel",
                label_file=self.name,
                channels=channels,
            )
        return marks

    def _build_error(self, problem: str, code: str, choices: Sequence[str]) -> InputError:
        return InputError(
            f"{self.name} {problem}; set `segment_label` to one of {', '.join(map(repr, choices))}, "
            f"or to {ALL_LABELS} for all of them",
            code=code,
            label_file=self.name,
            labels=choices,
        )

    def _get_recording(self, audio_name: str | None) -> Sequence[Mark]:
        if "" in self.recordings or (audio_name is None and len(self.recordings) == 1):
            return next(iter(self.recordings.values()))
        path = PureWindowsPath(re.sub(r"\s", "_", _normalize(audio_name or "")))  # splits at both kinds of slash
        for index in range(len(path.parts)):
            file_id = "/".join(path.parts[index:])
            for candidate in file_id, file_id.removesuffix(path.suffix):
                if candidate in self.recordings:
                    return self.recordings[candidate]
        file_ids = list(self.recordings)[:_MAX_LISTED_CHOICES]
        raise InputError(
            f"{self.name} has turns of {', '.join(file_ids)}, but none whose file id is the audio's name",
            code="segment_recording_not_found",
            label_file=self.name,
            ids=file_ids,
        )


def _normalize(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _qualify_label(mark: Mark) -> str:
    return f"{mark.tier}/{mark.label}" if mark.tier else mark.label


def _list_choices(marks: Sequence[Mark]) -> list[str]:
    choices = dict.fromkeys([*(mark.tier for mark in marks), *map(_qualify_label, marks)])
    return list(filter(None, choices))[:_MAX_LISTED_CHOICES]


def _filter_by_label(marks: Sequence[Mark], label: str) -> list[Mark]:
    """Match `label` to a tier's name, or else to `tier/text` or to the text alone."""
    label = _normalize(label)
    tier_marks = [mark for mark in marks if _normalize(mark.tier) == label]
    return tier_marks or [mark for mark in marks if label in map(_normalize, (_qualify_label(mark), mark.label))]


def _split_ranges(text: str) -> list[str]:
    return list(filter(None, re.split("[,; ]", _DASH.sub("-", " ".join(text.split())))))


def is_range_text(text: str) -> bool:
    """Return whether `text` is meant as time ranges, well formed or not, and not as a file's name or content."""
    return re.fullmatch(r"[0-9.,;:\s\u2013\u2212-]*", text) is not None


def validate_range(start: float, end: float) -> None:
    if not 0 <= start < end < math.inf:
        raise InputError(
            f"a segment must start at 0 or later, and before its end; got start {start:g} and end {end:g}",
            code="invalid_time_range",
            start=f"{start:g}",
            end=f"{end:g}",
        )


def parse_ranges(text: str) -> list[TimeRange]:
    """Parse `0-4,8-14`. A semicolon or a space may replace the comma."""
    ranges = []
    for part in _split_ranges(text) or [text]:
        if not (match := _RANGE.fullmatch(part)):
            raise InputError(
                f"segments must be ranges of seconds with decimal points, such as 0-4,8.5-14, not {part[:80]!r}",
                code="invalid_segments",
                value=part[:80],
            )
        ranges.append(TimeRange(float(match[1]), float(match[2])))
    return merge_ranges(ranges)


def merge_ranges(ranges: Iterable[tuple[float, float]]) -> list[TimeRange]:
    """Validate and sort `ranges`, and join those that touch or overlap, so that no audio counts twice."""
    merged: list[TimeRange] = []
    for start, end in sorted(ranges):
        validate_range(start, end)
        if merged and start <= merged[-1].end:
            merged[-1] = TimeRange(merged[-1].start, max(merged[-1].end, end))
        else:
            merged.append(TimeRange(start, end))
    return merged


def format_ranges(ranges: Iterable[tuple[float, float]]) -> str:
    """Return the text that `parse_ranges` reads, to the microsecond."""
    return ",".join("-".join(f"{time:.6f}".rstrip("0").rstrip(".") for time in times) for times in ranges)
