"""One tenant's part of the store. This is the only place that says which rows are a tenant's.

Every query for a request starts from `Scope.select` or `Scope.owns`, so no other tenant's speaker can enter it.
"""

import hmac
import secrets
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Table, insert, select, update

from voxllr.formats.names import normalize_id
from voxllr_service.errors import InvalidKeyError, UnknownSpeakerError
from voxllr_service.store.database import Database
from voxllr_service.store.names import fold_name, match_name
from voxllr_service.store.tables import audit, audit_secrets, clock, keys, speakers, tenants

DEFAULT_TENANT = "default"
Action = Literal[
    "enrol", "replace", "add_recordings", "remove_recording", "delete", "join_group", "leave_group",
    "play_recording", "change_keep_audio", "verify", "identify", "ignore", "trials",
    "add_key", "revoke_key", "export", "import",
]  # fmt: skip


def now() -> datetime:
    """As the store holds times: in UTC, without a zone."""
    return datetime.now(UTC).replace(tzinfo=None)


@dataclass(frozen=True)
class Scope:
    database: Database
    tenant: str = DEFAULT_TENANT
    key: str = "command line"  # who acts, as the audit trail names them
    can_list_speakers: bool = True

    def owns(self, table: Table) -> ColumnElement[bool]:
        return table.c.tenant == self.tenant

    def select(self, *columns: Any, by_key: bool = False) -> Any:
        """A query of the tenant's speakers, to which other tables can be joined.

        Set `by_key` for one that lists keys. It hides the tenant's index, which SQLite would prefer and read whole.
        """
        tenant = speakers.c.tenant + "" if by_key else speakers.c.tenant
        return select(*columns).select_from(speakers).where(tenant == self.tenant)

    def key_of(self, connection: Connection, speaker_id: str) -> int | None:
        query = self.select(speakers.c.id, speakers.c.key).where(speakers.c.folded_id == fold_name(speaker_id))
        keys_by_id: dict[str, int] = {row.id: row.key for row in connection.execute(query)}
        stored_id = match_name(speaker_id, keys_by_id)
        return None if stored_id is None else keys_by_id[stored_id]

    def require(self, connection: Connection, speaker_id: str) -> int:
        if (key := self.key_of(connection, speaker_id)) is None:
            raise UnknownSpeakerError(f"no speaker is enrolled as {speaker_id!r}", speaker=speaker_id)
        return key

    def tick(self, connection: Connection, added: int = 0, steps: int = 1) -> int:
        """Advance the clock, which also shuts out other writers until the transaction ends."""
        connection.execute(update(clock).values(now=clock.c.now + steps))
        time = connection.scalars(select(clock.c.now)).one()
        changes = update(tenants).values(changed=time, speakers=tenants.c.speakers + added)
        if not connection.execute(changes.where(tenants.c.name == self.tenant)).rowcount:
            connection.execute(insert(tenants).values(name=self.tenant, changed=time, speakers=added))
        return time

    def state(self, connection: Connection) -> tuple[int, int]:
        """The clock at the tenant's last write, and its number of speakers."""
        query = select(tenants.c.changed, tenants.c.speakers).where(tenants.c.name == self.tenant)
        changed, count = connection.execute(query).first() or (0, 0)
        return changed, count

    def entry(self, action: Action, speaker: int | None = None, detail: str | None = None) -> dict[str, Any]:
        """A row of the audit trail."""
        who = {"id": uuid.uuid7().hex, "tenant": self.tenant, "time": now(), "key": self.key}
        return who | {"action": action, "speaker": speaker, "detail": detail}

    def record(
        self, connection: Connection, action: Action, speaker: int | None = None, detail: str | None = None
    ) -> None:
        """Audit a write in its own transaction, and abort it if the key has been revoked since the request began."""
        connection.execute(insert(audit), self.entry(action, speaker, detail))
        # The insert holds SQLite's write lock, and FOR SHARE makes a revocation on PostgreSQL wait for the commit.
        if connection.scalar(select(keys.c.revoked_at).where(keys.c.id == self.key).with_for_update(read=True)):
            raise InvalidKeyError("this API key was revoked while the request ran; the write was not made")

    def list_id_hashes(self, connection: Connection, speaker_id: str) -> list[str]:
        """Compute the HMAC-SHA256 of `speaker_id` under each of the tenant's secrets."""
        query = select(audit_secrets.c.secret).where(self.owns(audit_secrets)).order_by(audit_secrets.c.secret)
        message = normalize_id(speaker_id).encode(errors="replace")
        return [hmac.digest(bytes.fromhex(secret), message, "sha256").hex() for secret in connection.scalars(query)]

    def hash_speaker_id(self, connection: Connection, speaker_id: str) -> str:
        """Compute the keyed hash that stands for `speaker_id` in the audit trail after its erasure."""
        if not self.list_id_hashes(connection, speaker_id):
            connection.execute(insert(audit_secrets).values(tenant=self.tenant, secret=secrets.token_hex(32)))
        return self.list_id_hashes(connection, speaker_id)[0]
