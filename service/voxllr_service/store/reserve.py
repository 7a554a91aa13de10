"""Disk space that is held back beside a SQLite store, so that a speaker can be erased when the disk is full.

SQLite first copies the pages that it will overwrite to its journal, so even a deletion needs room.
Whoever changes the reserve holds the store's write lock.
"""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from voxllr_service.errors import DiskFullError
from voxllr_service.settings import MEGABYTE

_COPIES = 2.5  # of a speaker's bytes: their own pages, and those that move to close the gap
_SLACK = MEGABYTE // 16  # that a journal takes and gives back


class Reserve:
    def __init__(self, store: Path) -> None:
        self._file = store.with_name(store.name + "-reserve")
        self._too_little = 0  # bytes that were free when a write was last refused, unless one has fitted since
        self._last_fit_time = 0.0

    @property
    def size(self) -> int:
        with suppress(FileNotFoundError):
            return self._file.stat().st_size
        return 0

    @property
    def free(self) -> int:
        """Bytes on the store's disk; none if its folder has gone."""
        with suppress(OSError):
            return shutil.disk_usage(self._file.parent).free
        return 0

    @property
    def exhausted(self) -> bool:
        return self.free < max(MEGABYTE, self._too_little + _SLACK)

    def note_refusal(self, start_time: float) -> None:
        """Ignore a transaction that began before the last write that fitted, since its failure is out of date."""
        free_bytes = self.free
        if start_time > self._last_fit_time:
            self._too_little = free_bytes

    def cover(self, speaker_bytes: int) -> None:
        """Hold enough to erase a speaker of this size. If that does not fit, hold no more than before."""
        required_bytes = round(_COPIES * speaker_bytes) + MEGABYTE
        if (before := self.size) < required_bytes:
            try:
                with self._file.open("ab", buffering=0) as file:
                    while (missing := required_bytes - file.tell()) > 0:
                        file.write(os.urandom(min(missing, MEGABYTE)))  # zeros take no room on a disk that compresses
            except OSError as error:
                if before:  # a part of it is still better than none
                    self._shrink(before)
                raise DiskFullError(
                    f"the speaker store's disk has no room: {error.strerror}", reason=error.strerror
                ) from error
        self._last_fit_time = time.monotonic()
        self._too_little = 0

    def _shrink(self, size: int) -> None:
        with suppress(OSError):
            os.truncate(self._file, size)

    def release(self) -> None:
        self._shrink(0)
