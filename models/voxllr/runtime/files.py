"""Writes that a crash cannot leave half done, parts of files, and names that follow content."""

import hashlib
import io
import json
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place if the block succeeds.

    A link is followed, and a file keeps its permissions. A pipe or a device is not replaced but written to.
    """
    if path.exists() and not path.is_file():
        yield path
        return
    path = path.resolve()
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        if path.exists():
            scratch.touch()
            scratch.chmod(path.stat().st_mode & 0o777 | 0o200)
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


class FilePart(io.RawIOBase):
    """`size` bytes from `start`, of whatever `read_at(position, count)` reads."""

    def __init__(self, read_at: Callable[[int, int], bytes], start: int, size: int) -> None:
        self._read_at, self._start, self._size, self._position = read_at, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = min(max(0, (0, self._position, self._size)[whence] + offset), sys.maxsize)
        return self._position

    def readinto(self, buffer: Any) -> int:
        size = min(len(buffer), self._size - self._position)
        found = self._read_at(self._start + self._position, size) if size > 0 else b""
        buffer[: len(found)] = found
        self._position += len(found)
        return len(found)


def digest(*parts: Any) -> str:
    """A 96-bit name for JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:24]
