"""The search vector of each of a tenant's speakers in memory, kept in step with the store."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from voxllr.arrays import Floats
from voxllr.runtime.progress import blocking
from voxllr.tasks.speaker.voiceprint import Voiceprint
from voxllr_service.errors import UnavailableError
from voxllr_service.store.database import LOCK_TIMEOUT_SECONDS
from voxllr_service.store.speakers import SpeakerStore


class Census(NamedTuple):
    enrolled: int  # who can be searched
    pending: int
    enrol_again: int


class _VectorTable:
    """The search vectors of one extractor, by speaker key."""

    def __init__(self) -> None:
        self.rows: dict[int, int] = {}
        self._keys: list[int] = []
        self._vectors = np.zeros((0, 0), np.float32)  # with spare rows

    def put(self, key: int, vector: Floats) -> None:
        if (row := self.rows.setdefault(key, len(self._keys))) == len(self._keys):
            self._keys.append(key)
        if row == len(self._vectors):
            self._vectors = np.pad(self._vectors.reshape(row, len(vector)), ((0, row // 2 + 256), (0, 0)))
        self._vectors[row] = vector

    def drop(self, key: int) -> None:
        if (row := self.rows.pop(key, None)) is None:
            return
        last_key = self._keys.pop()
        if last_key != key:
            self._keys[row] = last_key
            self.rows[last_key] = row
            self._vectors[row] = self._vectors[len(self._keys)]
        self._vectors[len(self._keys)] = 0

    def count(self, among: Sequence[int] | None) -> int:
        return len(self.rows) if among is None else sum(map(self.rows.__contains__, among))

    def find_nearest(self, vector: Floats, count: int, among: Sequence[int] | None) -> list[int]:
        keys = self._keys if among is None else [key for key in among if key in self.rows]
        if len(keys) <= count:
            return list(keys)
        rows = slice(len(keys)) if among is None else [self.rows[key] for key in keys]
        cosines = self._vectors[rows] @ vector.astype(np.float32)
        return [keys[row] for row in np.argpartition(cosines, -count)[-count:]]


class SearchIndex:
    def __init__(self, store: SpeakerStore) -> None:
        self._store, self._lock = store, threading.Lock()
        self._clear()

    def _clear(self) -> None:
        self.seen = self._total = 0
        self._tables: dict[str, _VectorTable] = defaultdict(_VectorTable)
        self._unusable: set[int] = set()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Whoever holds the lock may be waiting for the store, so no scoring slot is held meanwhile."""
        with blocking():
            if not self._lock.acquire(timeout=3 * LOCK_TIMEOUT_SECONDS):
                raise UnavailableError("the enrolled speakers are still being loaded; retry", code="index_loading")
            try:
                yield
            finally:
                self._lock.release()

    def refresh(self) -> None:
        """Take in every committed change."""
        if self._store.state()[0] == self.seen:
            return
        with self._locked():
            now, total = self._store.state()
            if now < self.seen:  # the database was restored from a backup
                self._clear()
            for key in self._store.removed(self.seen, now) if self.seen else ():
                self._drop(key)
            for key, extractor, vector in self._store.vectors(self.seen, now):
                self._drop(key)
                if vector:
                    self._tables[extractor].put(key, np.frombuffer(vector, "<f4"))
                else:
                    self._unusable.add(key)
            self.seen, self._total = now, total

    def census(self, among: Sequence[int] | None = None) -> Census:
        usable = sum(table.count(among) for table in list(self._tables.values()))
        if among is None:
            total, unusable = self._total, len(self._unusable)
        else:
            total, unusable = len(among), sum(map(self._unusable.__contains__, among))
        return Census(usable, max(0, total - usable - unusable), unusable)

    def _drop(self, key: int) -> None:
        self._unusable.discard(key)
        for table in self._tables.values():
            table.drop(key)

    def list_unusable_keys(self) -> list[int]:
        with self._locked():
            return list(self._unusable)

    def get_extractors(self, among: Sequence[int] | None = None) -> list[str]:
        """Return the extractors that score the speakers `among`, or any speaker."""
        return [extractor for extractor, table in list(self._tables.items()) if table.count(among)]

    def nearest(
        self, vector: Floats, count: int, among: Sequence[int] | None = None, extractor: str | None = None
    ) -> list[int]:
        """The keys of the `count` speakers of `extractor` with the highest cosine, in no order."""
        with self._locked():
            return self._tables[extractor or self._store.extractor].find_nearest(vector, count, among)

    def find_nearest(self, voiceprint: Voiceprint, count: int, among: Sequence[int] | None = None) -> list[int]:
        """Return `nearest` for `voiceprint`, among the speakers of its extractor."""
        return self.nearest(self._store.search_vector(voiceprint), count, among, voiceprint.extractor)
