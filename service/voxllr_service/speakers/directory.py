"""Every tenant's enrolments and index, and the work that keeps them current."""

import threading
import time
from contextlib import suppress
from functools import partial

from voxllr.errors import InputError
from voxllr.recognizer import Recognizer
from voxllr.runtime.progress import AbandonedError
from voxllr_service.errors import UnavailableError
from voxllr_service.jobs import JobQueue
from voxllr_service.monitoring.logs import log
from voxllr_service.speakers.enrolments import Enrolments
from voxllr_service.speakers.index import SearchIndex
from voxllr_service.store.audit import AuditTrail
from voxllr_service.store.database import Database
from voxllr_service.store.scope import Scope
from voxllr_service.store.speaker_models import add_missing_models, drop_unused_models, read_model
from voxllr_service.store.tenants import Tenant, list_tenants

_POLL_SECONDS = 1.0
_MODEL_POLL_SECONDS = 60.0
_DERIVED = 32  # speakers of one tenant in a turn


class Directory:
    def __init__(self, recognizer: Recognizer, database: Database) -> None:
        self.recognizer = recognizer.with_stored_models(partial(read_model, database))
        self.database = database
        self.trail = AuditTrail(database)
        self._indexes: dict[str, SearchIndex] = {}
        self._cursors: dict[str, str] = {}
        self._retried_tenants: set[str] = set()

    def enrolments(self, tenant: str, key: str) -> Enrolments:
        return Enrolments(self.recognizer, Scope(self.database, tenant, key), self.trail)

    def index(self, tenant: str) -> SearchIndex:
        return self._indexes.get(tenant) or self._indexes.setdefault(
            tenant, SearchIndex(self.enrolments(tenant, "").store)
        )

    def _retry_unusable(self, tenant: str, jobs: JobQueue, stop: threading.Event) -> None:
        """Derive the speakers who could not be scored, since their speaker model may have become available."""
        enrolments = self.enrolments(tenant, "")
        for key in self.index(tenant).list_unusable_keys():
            for stored in enrolments.store.by_keys([key]):
                with suppress(InputError):
                    jobs.run_here(partial(enrolments.derive, stored), stop, "", "long")

    def derive_pending(self, tenant: str) -> None:
        """Derive all missing voiceprints of `tenant` now, for a command that has no background thread."""
        enrolments = self.enrolments(tenant, "")
        cursor = ""
        while batch := enrolments.store.pending(cursor, _DERIVED):
            for stored in batch:
                with suppress(InputError):
                    enrolments.derive(stored)
            cursor = batch[-1].id

    def update_models(self) -> None:
        """Make the store keep the speaker models that its recordings need, and no others."""
        drop_unused_models(self.database)
        with suppress(UnavailableError):
            add_missing_models(self.database, self.recognizer.find_speaker_bundle)

    def _catch_up(self, tenant: Tenant, jobs: JobQueue, stop: threading.Event) -> bool:
        """Whether any voiceprint was missing."""
        if (index := self.index(tenant.name)).seen != tenant.changed:
            index.refresh()
        if tenant.name not in self._retried_tenants:
            self._retry_unusable(tenant.name, jobs, stop)
            self._retried_tenants.add(tenant.name)
        if not index.census().pending or self.database.full:
            return False
        enrolments = self.enrolments(tenant.name, "")
        batch = enrolments.store.pending(self._cursors.pop(tenant.name, ""), _DERIVED)
        for stored in batch:
            self._cursors[tenant.name] = stored.id
            with suppress(InputError):
                jobs.run_here(partial(enrolments.derive, stored), stop, "", "long")
        return bool(batch)

    def keep_current(self, jobs: JobQueue, stop: threading.Event) -> None:
        """Until `stop`, follow the store and derive missing voiceprints, taking turns with requests."""
        model_deadline = time.monotonic()
        while not stop.is_set():
            busy = False
            try:
                if time.monotonic() >= model_deadline:
                    model_deadline = time.monotonic() + _MODEL_POLL_SECONDS
                    self.update_models()
                for tenant in list_tenants(self.database):
                    busy |= self._catch_up(tenant, jobs, stop)
            except AbandonedError:
                return
            except UnavailableError:
                pass
            except Exception:
                log.exception("deriving voiceprints failed")
            stop.wait(0 if busy else _POLL_SECONDS)

    def keep_audit(self, days: float, stop: threading.Event) -> None:
        """Until `stop` and once after it, write the audit trail and drop what has expired."""
        stopped = False
        while not stopped:
            stopped = stop.wait(_POLL_SECONDS)
            with suppress(UnavailableError):
                self.trail.flush()
                self.trail.expire(days)
