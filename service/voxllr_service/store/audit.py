"""The audit trail. A change is recorded in its own transaction; a score is noted in memory and written soon after."""

import threading
from contextlib import suppress
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, delete, insert, select

from voxllr_service.errors import UnavailableError
from voxllr_service.store.database import Database
from voxllr_service.store.results import AuditEntry, AuditPage
from voxllr_service.store.scope import Scope, now
from voxllr_service.store.tables import IS_DELETION, audit, speakers

_MOST_WAITING = 200_000
_EXPIRED = 10_000  # entries dropped in one transaction


def _find_speaker_keys(connection: Connection, scope: Scope, speaker_id: str) -> list[int]:
    """Find the speakers who were erased under `speaker_id`, and the one who is enrolled under it."""
    has_id_hash = audit.c.detail.in_(scope.list_id_hashes(connection, speaker_id))
    erased_keys = connection.scalars(select(audit.c.speaker).where(scope.owns(audit), IS_DELETION, has_id_hash)).all()
    if erased_keys and scope.key_of(connection, speaker_id) is None:
        return list(erased_keys)
    return [*erased_keys, scope.require(connection, speaker_id)]


class AuditTrail:
    def __init__(self, database: Database) -> None:
        self._database, self._flushing = database, threading.Lock()
        self._waiting: list[dict[str, Any]] = []

    def note(self, entry: dict[str, Any]) -> None:
        if len(self._waiting) >= _MOST_WAITING:
            raise UnavailableError(
                "the audit trail cannot be written; check the database and its disk",
                code="audit_backlog_full",
                limit=_MOST_WAITING,
            )
        self._waiting.append(entry)

    def flush(self) -> None:
        with self._flushing:
            if entries := self._waiting[:]:
                with self._database.transaction() as connection:
                    connection.execute(insert(audit), entries)
                del self._waiting[: len(entries)]

    def expire(self, days: float) -> None:
        old = select(audit.c.id).where(audit.c.time < now() - timedelta(days)).limit(_EXPIRED)
        with self._database.transaction() as connection:
            if connection.scalar(old):
                connection.execute(delete(audit).where(audit.c.id.in_(old)))

    def page(self, scope: Scope, after: str, limit: int, speaker_id: str | None = None) -> AuditPage:
        with suppress(UnavailableError):  # a full disk can still be read
            self.flush()
        columns = (speakers.c.id.label("speaker") if column is audit.c.speaker else column for column in audit.c)
        query = select(*columns).select_from(audit.outerjoin(speakers, speakers.c.key == audit.c.speaker))
        with self._database.transaction() as connection:
            about = [audit.c.speaker.in_(_find_speaker_keys(connection, scope, speaker_id))] if speaker_id else []
            query = query.where(scope.owns(audit), audit.c.id > after, *about).order_by(audit.c.id)
            entries = [AuditEntry(**row._mapping) for row in connection.execute(query.limit(limit + 1))]
        return AuditPage(entries=entries[:limit], next=entries[limit - 1].id if entries[limit:] else None)
