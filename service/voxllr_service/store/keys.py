"""API keys. The store holds their hashes, and keeps a revoked one, so that a server never falls back to having none."""

import hashlib
import secrets
from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection, insert, select, update

from voxllr.errors import InputError
from voxllr_service.errors import NotFoundError
from voxllr_service.store.database import Database
from voxllr_service.store.results import Time
from voxllr_service.store.scope import DEFAULT_TENANT, Scope, now
from voxllr_service.store.tables import keys

Role = Literal["metrics", "score", "manage"]


class Key(BaseModel, frozen=True):
    id: str
    tenant: str
    role: Role
    digest: str = Field("", exclude=True)
    created_at: Time | None = None
    revoked_at: Time | None = None
    initial: bool = False


def digest_of(secret: bytes) -> str:
    return hashlib.sha256(secret).hexdigest()


def insert_key(connection: Connection, scope: Scope, role: Role, initial: bool = False) -> str:
    """Return the new key, which is `vx_`, its id, `_` and 192 random bits."""
    key_id = secrets.token_hex(6)
    secret = f"vx_{key_id}_{secrets.token_hex(24)}"
    row = {"id": key_id, "digest": digest_of(secret.encode()), "tenant": scope.tenant, "role": role}
    scope.tick(connection)
    connection.execute(insert(keys), row | {"created_at": now(), "initial": initial})
    scope.record(connection, "add_key", detail=key_id)
    return secret


def add_key(scope: Scope, role: Role) -> str:
    if role == "metrics" and scope.tenant != DEFAULT_TENANT:
        raise InputError(
            f"metrics cover every tenant, so the role `metrics` needs --tenant default, not {scope.tenant!r}",
            code="metrics_tenant_required",
            tenant=scope.tenant,
        )
    with scope.database.transaction() as connection:
        return insert_key(connection, scope, role)


def select_keys(connection: Connection) -> list[Key]:
    return [Key(**row._mapping) for row in connection.execute(select(keys).order_by(keys.c.created_at))]


def list_keys(database: Database) -> list[Key]:
    with database.transaction() as connection:
        return select_keys(connection)


def revoke_key(database: Database, id_or_key: str) -> Key:
    names = id_or_key, digest_of(id_or_key.encode(errors="replace"))
    if not (key := next((key for key in list_keys(database) if key.id in names or key.digest in names), None)):
        raise NotFoundError(
            "there is no such key; give the key, or its id as `voxllr keys list` shows it", code="unknown_key"
        )

    def work(connection: Connection) -> None:
        if connection.execute(update(keys).filter_by(id=key.id, revoked_at=None).values(revoked_at=now())).rowcount:
            Scope(database, key.tenant).record(connection, "revoke_key", detail=key.id)

    database.erase(work)  # a full disk must not keep a leaked key alive
    return key
