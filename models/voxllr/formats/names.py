"""When two names are the same, and which file an id in a trial list means."""

import os
import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from voxllr.errors import InputError

_NOT_AUDIO = {
    "csv", "db", "docx", "ini", "jpeg", "jpg", "json", "lab", "md", "pdf", "png", "rttm", "scp", "srt", "textgrid",
    "tsv", "txt", "uem", "xlsx", "xml",
}  # fmt: skip
# The soft hyphen, zero-width space, word joiner, byte-order mark and bidirectional controls. ZWJ and ZWNJ are part of
# the spelling in Persian and Indic scripts, and are kept.
_INVISIBLE_CHARACTERS = re.compile(r"[\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
_SPACE_RUN = re.compile(r"[ \xa0\u1680\u2000-\u200a\u202f\u205f\u3000]+")  # Unicode category Zs


def normal(text: str) -> str:
    """Return `text` in Unicode's NFC form, for paths and free text. macOS writes é as e and a combining accent."""
    return unicodedata.normalize("NFC", text)


def normalize_id(text: str) -> str:
    """Return the canonical spelling of an id of a speaker, model, group or recording. Case is preserved.

    The result is in NFC, without invisible formatting characters or surrounding whitespace, and with one ASCII space
    for each run of space characters.
    """
    return normal(_SPACE_RUN.sub(" ", _INVISIBLE_CHARACTERS.sub("", text)).strip())


def spellings(text: str) -> list[str]:
    """The ways in which a file system may hold a name."""
    return list(dict.fromkeys([text, normal(text), unicodedata.normalize("NFD", text)]))


def may_be_audio(name: str) -> bool:
    """False for the notes and hidden files that travel with audio in folders and archives."""
    parts = [part for part in name.split("/") if part not in (".", "..")]
    hidden = any(part.startswith((".", "__MACOSX")) for part in parts)
    return bool(parts) and not hidden and parts[-1].rpartition(".")[2].lower() not in _NOT_AUDIO


def audio_files(folder: Path) -> Iterator[tuple[str, Path]]:
    """Each file's path within the folder, and its full path, in order."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder", code="not_a_directory", path=str(folder))
    paths = (Path(root, file) for root, _, files in os.walk(folder, followlinks=True) for file in files)
    named = sorted((path.relative_to(folder).as_posix(), path) for path in paths)
    return ((name, path) for name, path in named if may_be_audio(name))


def _plain(name: str) -> str:
    return normalize_id(name).replace("\\", "/").removeprefix("./")


def _stem(name: str) -> str:
    stem, dot, extension = name.rpartition(".")
    return stem if dot and "/" not in extension else name


class NameIndex:
    """A whole name wins over one without its extension, and either over one without its leading folders."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._whole: dict[str, list[int]] = defaultdict(list)
        self._stems: dict[str, list[int]] = defaultdict(list)
        # Paths are written backwards and sorted, so those that end alike are neighbours.
        self._backwards: list[tuple[str, int]] = []
        for place, name in enumerate(map(_plain, names)):
            self._whole[name].append(place)
            self._stems[stem := _stem(name)].append(place)
            if "/" in name:
                self._backwards += [(key[::-1], place) for key in {name, stem}]
        self._backwards.sort()

    def _ending_in(self, key: str) -> list[int]:
        start = bisect_left(self._backwards, (ending := key[::-1] + "/", 0))
        nearest = self._backwards[start : start + 3]  # each file is there at most twice
        return sorted({place for backwards, place in nearest if backwards.startswith(ending)})

    def matches(self, wanted: str) -> list[int]:
        """No place, the only one, or two of several."""
        key = _plain(wanted)
        indices = self._whole.get(key) or self._stems.get(key) or self._ending_in(key)
        if len(indices) > 1:  # of file names that differ only in their spaces, the exact spelling has priority
            indices = [index for index in indices if normal(wanted) in normal(self._names[index])] or indices
        return indices[:2]

    def find(self, wanted: str) -> int:
        if not (places := self.matches(wanted)):
            raise InputError(f"no audio file is named {wanted!r}", code="audio_not_found", id=wanted)
        if len(places) > 1:
            raise InputError(
                f"{wanted!r} is ambiguous: it names both {self._names[places[0]]} and {self._names[places[1]]}",
                code="ambiguous_id",
                id=wanted,
                candidates=[self._names[index] for index in places],
            )
        return places[0]


def find_file(written: str, *folders: Path) -> Path | None:
    for folder in folders:
        for spelling in (*spellings(written), *spellings(written.replace("\\", "/"))):
            with suppress(OSError):  # such as a name that is too long
                if (path := folder / spelling).is_file():
                    return path.absolute()
    return None


def audio_path(written: str, *folders: Path) -> Path:
    if (path := find_file(written, *folders)) is None:
        raise InputError(f"there is no file {folders[0] / written}", code="audio_not_found", id=written)
    return path
