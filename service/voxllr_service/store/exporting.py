"""Write one tenant to a file, without holding up the servers that use the store.

In SQLite a long read blocks writers, and a waiting writer blocks all other reads. So the bulk is copied in short
transactions. A last one copies what has changed meanwhile, which makes the file a snapshot of that moment.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import URL, ColumnElement, Connection, Table, delete, func, insert, select, update

from voxllr.runtime.files import replacing
from voxllr_service.store.database import Database
from voxllr_service.store.scope import Scope, now
from voxllr_service.store.speaker_models import export_models
from voxllr_service.store.tables import (
    audit,
    audit_secrets,
    clock,
    keys,
    members,
    recordings,
    speakers,
    voiceprints,
)
from voxllr_service.store.tenants import iter_row_batches

_BATCH_SPEECH_SECONDS = 200  # of the speakers in one transaction; about 10 MB of audio
_MAX_BATCH_SPEAKERS = 200
_MAX_PASSES = 5  # over changed speakers, before the last transaction takes all that remain
_AUDIT_BATCH_ROWS = 2000
_AUDIT_DELAY = timedelta(minutes=1)  # within which an entry may be written after one with a later id


class _Version(NamedTuple):
    revision: int
    speech_seconds: float


def _iter_key_batches(versions: Mapping[int, _Version]) -> Iterator[list[int]]:
    batch: list[int] = []
    speech_seconds = 0.0
    for key, version in versions.items():
        batch.append(key)
        speech_seconds += version.speech_seconds
        if speech_seconds >= _BATCH_SPEECH_SECONDS or len(batch) == _MAX_BATCH_SPEAKERS:
            yield batch
            batch = []
            speech_seconds = 0.0
    if batch:
        yield batch


@dataclass(frozen=True)
class _Exporter:
    source: Scope
    writing: Connection

    def _list_versions(self, connection: Connection) -> dict[int, _Version]:
        query = self.source.select(speakers.c.key, speakers.c.revision, speakers.c.speech_seconds)
        return {key: _Version(revision, seconds) for key, revision, seconds in connection.execute(query)}

    def _discard_outdated_speakers(self, versions: Mapping[int, _Version]) -> dict[int, _Version]:
        """Delete the copies that differ from `versions`, and return the speakers who then have no copy."""
        copied = self._list_versions(self.writing)
        outdated_keys = [key for key, version in copied.items() if versions.get(key) != version]
        for batch in batched(outdated_keys, _MAX_BATCH_SPEAKERS, strict=False):
            self.writing.execute(delete(speakers).where(speakers.c.key.in_(batch)))
        return {key: version for key, version in versions.items() if copied.get(key) != version}

    def _copy_rows(self, reading: Connection, table: Table, *conditions: ColumnElement[bool]) -> None:
        for rows in iter_row_batches(reading, table, *conditions):
            self.writing.execute(insert(table), rows)

    def _copy_speakers(self, reading: Connection, speaker_keys: Sequence[int]) -> None:
        self._copy_rows(reading, speakers, speakers.c.key.in_(speaker_keys))
        for table in (recordings, voiceprints):
            self._copy_rows(reading, table, table.c.speaker.in_(speaker_keys))

    def _filter_new_entries(self) -> ColumnElement[bool]:
        last_id = self.writing.scalar(select(func.max(audit.c.id))) or ""
        return self.source.owns(audit) & (audit.c.id > last_id)

    def copy_most_speakers(self) -> None:
        for _ in range(_MAX_PASSES):
            with self.source.database.transaction() as reading:
                versions = self._list_versions(reading)
            batches = list(_iter_key_batches(self._discard_outdated_speakers(versions)))
            if len(batches) <= 1:
                return
            for batch in batches:
                with self.source.database.transaction(snapshot=True) as reading:
                    self._copy_speakers(reading, batch)

    def copy_old_audit_entries(self) -> None:
        cutoff_time = now() - _AUDIT_DELAY
        while True:
            query = select(audit).where(self._filter_new_entries()).order_by(audit.c.id).limit(_AUDIT_BATCH_ROWS)
            with self.source.database.transaction() as reading:
                rows = [dict(row) for row in reading.execute(query).mappings()]
            if len(rows) < _AUDIT_BATCH_ROWS or rows[-1]["time"] > cutoff_time:
                return
            self.writing.execute(insert(audit), rows)

    def copy_remainder(self, target: Scope) -> int:
        """Return the number of speakers."""
        with self.source.database.transaction(snapshot=True, long_running=True) as reading:
            for batch in _iter_key_batches(self._discard_outdated_speakers(self._list_versions(reading))):
                self._copy_speakers(reading, batch)
            self._copy_rows(reading, audit, self._filter_new_entries())
            for table in (members, keys, audit_secrets):
                self._copy_rows(reading, table, self.source.owns(table))
            export_models(reading, self.writing)
            changed, speaker_count = self.source.state(reading)
        self.writing.execute(update(clock).values(now=changed))
        target.tick(self.writing, speaker_count)
        target.record(self.writing, "export")
        return speaker_count


def export_tenant(scope: Scope, file: Path) -> int:
    """Write a SQLite store of this tenant alone, which later releases can migrate. Return the number of speakers."""
    with replacing(file) as temporary_file:
        with closing(Database(URL.create("sqlite", database=str(temporary_file)))) as database:
            database.migrate(reserve=False)
            with database.transaction() as writing:
                exporter = _Exporter(scope, writing)
                exporter.copy_most_speakers()
                exporter.copy_old_audit_entries()
                speaker_count = exporter.copy_remainder(replace(scope, database=database))
        with scope.database.transaction() as connection:  # first, so that no export lacks an audit entry
            scope.record(connection, "export")
    return speaker_count
