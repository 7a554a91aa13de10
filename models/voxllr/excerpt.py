"""What to read of an audio file. The HTTP forms and the command line's flags are both made from these fields."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self, get_args

from voxllr.errors import InputError, UnsupportedAudioError
from voxllr.segments import LabelFile, TimeRange, format_ranges, merge_ranges, parse_ranges

MAX_CHANNELS = 8
MOST_PARTIES = 16
_MIN_RATE, _MAX_RATE = 4_000, 768_000
ANY = "any"  # the party that stands for whichever of them is the known speaker

STORED_VOICES = "speaker:", "group:"  # how `ignore` names voices of the speaker store
Encoding = Literal["pcm_s16le", "mulaw", "alaw", "g722", "gsm"]
ENCODINGS = get_args(Encoding)
FIXED_RATES = {"g722": 16_000, "gsm": 8000}  # RTP declares G.722 as 8000 Hz, so that is accepted for it too


def _setting(description: str) -> Any:
    return field(default=None, metadata={"description": description})


@dataclass(frozen=True)
class Excerpt:
    channel: str | None = _setting("1 to 8, A or B. Needed for a call with a party on each.")
    start: float | None = _setting("Seconds from the start of the file.")
    end: float | None = _setting("Seconds from the start of the file.")
    party: str | None = _setting("One person's speech alone, numbered as by diarize. On the test side, also `any`.")
    parties: int | None = _setting("How many people speak, if that is known.")
    track: int | None = _setting("Which audio track, from 1. Default: the one that the file marks as its default.")
    encoding: Encoding | None = _setting("The coding of audio that has no header.")
    sample_rate: int | None = _setting("Of audio that has no header. Default: 8000, or 16000 for g722.")
    channels: int | None = _setting("Of audio that has no header. Default: 1.")
    segments: str | None = _setting("Time ranges to score, as 0-4,8-14, or an RTTM, TextGrid or Audacity label file.")
    segment_label: str | None = _setting("Which speaker, tier or label of the label file to score; * for all.")

    def __post_init__(self) -> None:
        start, end = self.times
        if not 0 <= start < end:
            raise InputError(
                f"start must be at least 0 and before end; got start {start:g} and end {end:g}",
                code="invalid_time_range",
                start=f"{start:g}",
                end=f"{end:g}",
            )
        if self.channel is not None:
            object.__setattr__(self, "channel", str(channel_number(self.channel)))
        if self.party is not None:
            object.__setattr__(self, "party", str(self.party).strip().lower())
            if not re.fullmatch(rf"{ANY}|[1-9][0-9]{{0,3}}", str(self.party)):
                raise InputError(
                    f"party must be a number from 1, or `{ANY}`, not {self.party!r}",
                    code="invalid_party",
                    value=self.party,
                )
        if self.track is not None and self.track < 1:
            raise InputError(f"tracks are numbered from 1, not {self.track}", code="invalid_track", value=self.track)
        if self.parties is not None and not 1 <= self.parties <= MOST_PARTIES:
            raise InputError(
                f"parties must be 1 to {MOST_PARTIES}, not {self.parties}",
                code="invalid_party_count",
                value=self.parties,
                limit=MOST_PARTIES,
            )
        self._check_coding()
        self._normalize_segments()

    def _normalize_segments(self) -> None:
        """Text is always ranges, never a path. `read_segments` makes a `LabelFile` of a path."""
        if isinstance(self.segments, LabelFile):
            return
        if self.segment_label is not None:
            raise InputError(
                "segment_label selects from a label file, but `segments` is not one", code="label_file_required"
            )
        if self.segments is not None:
            object.__setattr__(self, "segments", format_ranges(parse_ranges(str(self.segments))))

    def resolve_segments(self, audio_name: str | None) -> tuple[Self, list[TimeRange]]:
        """Return options without `segments` that span the marked ranges of `audio_name`, and those ranges.

        The ranges are clipped to `start` and `end`. Without `segments` there are none.
        """
        if self.segments is None:
            return self, []
        channel = self.channel
        if isinstance(self.segments, LabelFile):
            marks = self.segments.select_marks(audio_name, self.segment_label, int(channel) if channel else None)
            ranges = merge_ranges((mark.start, mark.end) for mark in marks)
            channel = str(marks[0].channel) if marks[0].channel else channel
        else:
            ranges = parse_ranges(self.segments)
        start, end = self.times
        ranges = [
            TimeRange(max(first, start), min(last, end)) for first, last in ranges if first < end and last > start
        ]
        if not ranges:
            raise InputError(
                f"no segment lies between start {start:g} and end {end:g}",
                code="segments_outside_time_range",
                start=f"{start:g}",
                end=f"{end:g}",
            )
        start, end = ranges[0].start, ranges[-1].end
        return replace(self, channel=channel, start=start, end=end, segments=None, segment_label=None), ranges

    def _check_coding(self) -> None:
        if self.encoding not in (None, *ENCODINGS):
            raise InputError(
                f"encoding must be one of {', '.join(ENCODINGS)}, not {self.encoding!r}",
                code="invalid_encoding",
                value=self.encoding,
                encodings=ENCODINGS,
            )
        if self.encoding is None and (self.sample_rate, self.channels) != (None, None):
            raise InputError(
                "sample_rate and channels describe audio without a header, and need `encoding`",
                code="encoding_required",
                encodings=ENCODINGS,
            )
        rate, channels = self.layout
        check_layout(channels, rate)
        if (fixed := FIXED_RATES.get(self.encoding or "")) and (channels > 1 or rate not in (8000, fixed)):
            raise InputError(
                f"{self.encoding} has one channel at {fixed} Hz",
                code="fixed_encoding_layout",
                encoding=self.encoding,
                sample_rate=fixed,
            )

    @classmethod
    def among(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        return cls(**{item.name: values.get(prefix + item.name) for item in fields(cls)})

    @property
    def times(self) -> tuple[float, float]:
        return self.start or 0.0, math.inf if self.end is None else self.end

    @property
    def layout(self) -> tuple[int, int]:
        """The sample rate and the number of channels of audio without a header."""
        return 8000 if self.sample_rate is None else self.sample_rate, 1 if self.channels is None else self.channels


def check_layout(channels: int, rate: int) -> None:
    if not _MIN_RATE <= rate <= _MAX_RATE or not 1 <= channels <= MAX_CHANNELS:
        raise UnsupportedAudioError(
            f"{channels} channels at {rate} Hz are not supported; "
            f"send up to {MAX_CHANNELS} channels at {_MIN_RATE} to {_MAX_RATE} Hz",
            code="unsupported_layout",
            channels=channels,
            sample_rate=rate,
            max_channels=MAX_CHANNELS,
            min_sample_rate=_MIN_RATE,
            max_sample_rate=_MAX_RATE,
        )


def channel_number(channel: int | str) -> int:
    """1 for channel 1, 1.0 or A."""
    names = {"A": 1, "B": 2} | {str(number): number for number in range(1, MAX_CHANNELS + 1)}
    name, _, decimals = str(channel).strip().upper().replace(",", ".").partition(".")
    if name not in names or decimals.strip("0"):
        raise InputError(
            f"channel must be 1 to {MAX_CHANNELS}, A or B, not {channel!r}",
            code="invalid_channel",
            value=str(channel),
            limit=MAX_CHANNELS,
        )
    return names[name]


WHOLE = Excerpt()
