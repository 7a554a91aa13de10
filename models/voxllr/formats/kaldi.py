"""Kaldi's text tables, and the utterances of a data directory. No command in them is ever run."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from voxllr.errors import InputError
from voxllr.excerpt import MAX_CHANNELS
from voxllr.formats.cells import parse_seconds, whole
from voxllr.formats.names import audio_path, normalize_id
from voxllr.formats.tables import decode, locate_errors, read_bytes

KaldiTable = dict[str, tuple[int, str]]


@dataclass(frozen=True)
class Utterance:
    """A recording of `wav.scp`, or a row of `segments`. Only the latter has a `recording_id` and times."""

    id: str
    path: Path
    channel: str = ""  # from 1, or empty for all
    recording_id: str = ""
    start: float | None = None
    end: float | None = None


def is_kaldi_directory(path: Path) -> bool:
    return (path / "wav.scp").is_file()


def parse_kaldi_table(content: bytes, file: Path) -> KaldiTable:
    """Return each line's number and value, by the `normalize_id` spelling of its key."""
    entries: KaldiTable = {}
    for line, text in enumerate(decode(content, str(file)).split("\n"), 1):
        if text.strip() and not text.startswith("#"):
            key, *rest = text.split(maxsplit=1)
            key = normalize_id(key)
            with locate_errors(file, line):
                if not rest:
                    raise InputError(f"{key} has no value", code="missing_kaldi_value", id=key)
                if key in entries and entries[key][1] != rest[0].strip():
                    raise InputError(f"{key} is given twice", code="duplicate_id", id=key)
            entries[key] = line, rest[0].strip()
    return entries


def read_kaldi_table(file: Path) -> KaldiTable:
    """Read an optional table of a data directory. A missing `file` gives an empty one."""
    return parse_kaldi_table(read_bytes(file), file) if file.exists() else {}


def list_search_directories(directory: Path) -> tuple[Path, ...]:
    """Return the directories against which a relative path in a table of `directory` is resolved, in order."""
    return Path.cwd(), directory, directory.parent, directory.parent.parent


def _parse_wav_entry(entry: str, directory: Path) -> tuple[Path, str]:
    """Return a path and a channel. Only sph2pipe's command is understood, and it is never run."""
    directories = list_search_directories(directory)
    if not entry.endswith("|"):
        return audio_path(entry.strip("\"'"), *directories), ""
    command = re.fullmatch(r"(?:\S*/)?sph2pipe((?:\s+(?:-f\s*\w+|-p|-c\s*[12]))*)\s+([^|;&<>-][^|;&<>]*)\|", entry)
    if (
        not command
        or command[2].count('"') % 2
        or command[2].count("'") % 2
        or len(files := shlex.split(command[2])) != 1
    ):
        raise InputError(
            f"the command `{entry.split()[0]}` is not run; give a file, or `sph2pipe -f wav -p -c 1 FILE |`",
            code="unsupported_kaldi_command",
            command=entry.split()[0],
        )
    channel = re.search(r"-c\s*([12])", command[1])
    return audio_path(files[0], *directories), channel[1] if channel else ""


def _parse_segment_channel(written: str, piped: str) -> str:
    """Kaldi's extract-segments counts channels from 0, among those that `wav.scp` gives it."""
    if piped and whole(written) != "0":
        raise InputError(
            f"sph2pipe gives one channel, so the segment's channel must be 0, not {written!r}",
            code="invalid_kaldi_channel",
            value=written,
            limit=0,
        )
    if whole(written) not in map(str, range(MAX_CHANNELS)):
        raise InputError(
            f"the channel must be 0 to {MAX_CHANNELS - 1}, as Kaldi counts, not {written!r}",
            code="invalid_kaldi_channel",
            value=written,
            limit=MAX_CHANNELS - 1,
        )
    return piped or str(int(whole(written)) + 1)


def iter_utterances(directory: Path) -> Iterator[Utterance]:
    """Yield the rows of `segments` in `directory`, or the recordings of `wav.scp` if there are none."""
    recordings = read_kaldi_table(directory / "wav.scp")
    segments = read_kaldi_table(directory / "segments")

    def find_source(recording_id: str) -> tuple[Path, str]:
        line, entry = recordings[recording_id]
        with locate_errors(directory / "wav.scp", line):
            return _parse_wav_entry(entry, directory)

    if not segments:
        yield from (Utterance(recording_id, *find_source(recording_id)) for recording_id in recordings)
    for utterance_id, (line, entry) in segments.items():
        with locate_errors(directory / "segments", line):
            if len(cells := normalize_id(entry).split()) not in (3, 4) or cells[0] not in recordings:
                raise InputError(
                    "expected an utterance, a recording in wav.scp, a start, an end and maybe a channel",
                    code="invalid_kaldi_segment",
                )
            start, end = map(parse_seconds, cells[1:3])
        path, channel = find_source(cells[0])
        if cells[3:]:
            with locate_errors(directory / "segments", line):
                channel = _parse_segment_channel(cells[3], channel)
        yield Utterance(utterance_id, path, channel, cells[0], start, None if end == -1 else end)
