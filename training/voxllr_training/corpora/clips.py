"""A clip: a piece of audio and its labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from voxllr.audio import Audio, read_audio
from voxllr.errors import AudioError, InputError
from voxllr.excerpt import Excerpt, channel_number
from voxllr.formats.cells import parse_seconds, whole
from voxllr.formats.names import normalize_id
from voxllr.formats.tables import column_key
from voxllr.segments import format_ranges

COLUMNS = {
    "path": ("path", "file", "filename", "filepath", "audio", "wav", "audiopath"),
    "speaker": ("speaker", "speakerid", "spk", "spkid", "clientid"),
    "session": ("session", "sessionid"),
    "language": ("language", "lang", "locale", "languagecode"),
    "gender": ("gender", "sex"),
    **{name: (name,) for name in ("corpus", "split", "use", "condition", "channel", "start", "end", "role", "id")},
    "segments": ("segments",),
    "segment_label": ("segmentlabel",),
}
BY_PARTY = (
    "labelled data has one person in each row, so `party` cannot be used; give `start` and `end`, "
    "or run `voxllr score` and then `voxllr eval --scores`"
)
UNKNOWN = "-", "?", "n/a", "#n/a", "unknown"
_GENDERS = dict.fromkeys(("f", "female", "woman", "femalefeminine"), "f") | dict.fromkeys(
    ("m", "male", "man", "malemasculine"), "m"
)


@dataclass(frozen=True)
class Clip:
    """An empty string means unknown. `use` = `calibration` marks rows that may fit only scales and offsets."""

    path: Path
    speaker: str = ""
    session: str = ""
    language: str = ""
    gender: str = ""
    corpus: str = ""
    split: str = ""
    use: str = ""
    condition: str = ""
    channel: str = ""
    start: float | None = None
    end: float | None = None
    role: str = ""
    id: str = field(default="", compare=False)  # what a trial list calls it, if not by its path
    segments: str = ""  # time ranges, as `0-4,8-14`

    def read(self) -> Audio:
        try:
            return read_audio(
                self.path, channel=self.channel or None, start=self.start, end=self.end, segments=self.segments or None
            )
        except InputError as error:
            parameters = error.parameters | {"file_name": str(self.path)}
            raise AudioError(f"{self.path}: {error}", code=error.code, **parameters) from error


def with_segments(clip: Clip, segments: str | None, label: str | None) -> Clip:
    """Return `clip` with the ranges that `label` selects from `segments`, which are as in `Excerpt`."""
    if not (segments or label):
        return clip
    excerpt = Excerpt(clip.channel or None, clip.start, clip.end, segments=segments, segment_label=label)
    excerpt, ranges = excerpt.resolve_segments(str(clip.path))
    return replace(clip, channel=excerpt.channel or "", segments=format_ranges(ranges))


def teaches(*clips: Clip) -> bool:
    """Whether more than scales and offsets may be fitted on a recording made of these clips."""
    return all(clip.use != "calibration" for clip in clips)


def select(clips: Sequence[Clip], **wanted: str | None) -> list[Clip]:
    """The clips whose columns have one of the comma-separated values."""
    for column, values in wanted.items():
        if values:
            present = sorted({getattr(clip, column).lower() for clip in clips})
            names = [normalize_id(name).strip().lower() for name in values.split(",")]
            if missing := [name for name in names if name not in present]:
                raise InputError(
                    f"no row has {column} {missing[0]!r}; the data has {', '.join(filter(None, present)) or 'none'}",
                    code="no_matching_rows",
                    column=column,
                    value=missing[0],
                    values=list(filter(None, present)),
                )
            clips = [clip for clip in clips if getattr(clip, column).lower() in names]
    return list(clips)


def with_own_sessions(clips: Sequence[Clip]) -> list[Clip]:
    """Take each file without a session to be a session of its own."""
    return [replace(clip, session=clip.session or str(clip.path)) for clip in clips]


def make_clip(path: Path, cells: dict[str, str]) -> Clip:
    text = {name: normalize_id(cells.get(name, "")) for name in COLUMNS}
    text = {name: "" if cell.lower() in UNKNOWN else cell for name, cell in text.items()}
    if text["channel"]:
        channel_number(text["channel"])
    return Clip(
        path,
        text["speaker"],
        text["session"],
        text["language"].lower().replace("_", "-"),
        _GENDERS.get(column_key(text["gender"]), ""),
        text["corpus"],
        text["split"].lower(),
        text["use"].lower(),
        text["condition"].lower(),
        whole(text["channel"]),
        parse_seconds(text["start"]),
        parse_seconds(text["end"]),
        text["role"].lower(),
        text["id"],
    )
