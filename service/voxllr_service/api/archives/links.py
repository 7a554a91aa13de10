"""Which entry of an archive a link leads to. Links are followed among the entries, never on disk."""

import posixpath
from collections.abc import Sequence

from voxllr.formats.names import normal
from voxllr_service.api.archives.entries import LONGEST_PATH, Entry

_MOST_HOPS = 40


def _key(name: str) -> str:
    return posixpath.normpath(normal(name).lstrip("/"))


class Links:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        self._places: dict[str, int] = {}  # of the last entry with each name
        self._sources: list[int] = []  # for a hard link, the place of the earlier entry that it repeats
        self._ends: dict[str, str | None] = {}  # the path that each symbolic link leads to
        for place, entry in enumerate(entries):
            earlier = self._places.get(_key(entry.target)) if entry.kind == "hardlink" else None
            self._sources.append(place if earlier is None else self._sources[earlier])
            self._places[_key(entry.name)] = place

    def _source(self, path: str | None) -> int | None:
        return self._sources[self._places[path]] if path in self._places else None

    def _follow(self, link: str, target: str, hops: int) -> str | None:
        """None if the link leaves the archive or goes round in a circle."""
        if hops > _MOST_HOPS or target.startswith("/"):
            return None
        path = posixpath.dirname(link)
        for part in normal(target).split("/"):
            if (part == ".." and not path) or len(path) > LONGEST_PATH:
                return None
            if part == "..":
                path = posixpath.dirname(path)
            elif part not in ("", "."):
                path = posixpath.join(path, part)
                if (place := self._source(path)) is not None and self._entries[place].kind == "symlink":
                    if path not in self._ends:
                        self._ends[path] = None
                        self._ends[path] = self._follow(path, self._entries[place].target, hops + 1)
                    if (end := self._ends[path]) is None:
                        return None
                    path = end
        return path

    def file_of(self, place: int) -> int | None:
        """The place of the regular file that holds an entry's content, if there is one."""
        found: int | None = self._sources[place]
        if (source := self._entries[self._sources[place]]).kind == "symlink":
            found = self._source(self._follow(_key(self._entries[place].name), source.target, 0))
        return found if found is not None and self._entries[found].kind == "file" else None
