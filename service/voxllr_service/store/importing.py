"""Add an exported tenant to a store."""

import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import URL, ColumnElement, Connection, Table, insert, select, union

from voxllr.errors import InputError
from voxllr_service.errors import DiskFullError, UnavailableError
from voxllr_service.store.database import Database
from voxllr_service.store.scope import Scope
from voxllr_service.store.speaker_models import import_models
from voxllr_service.store.tables import audit, audit_secrets, keys, members, recordings, speakers, voiceprints
from voxllr_service.store.tenants import iter_row_batches, list_tenants

_CLOCK_COLUMNS = (
    speakers.c.key,
    speakers.c.revision,
    recordings.c.speaker,
    voiceprints.c.speaker,
    voiceprints.c.written,
    members.c.speaker,
    audit.c.speaker,
)


@contextmanager
def open_export(file: Path) -> Iterator[Scope]:
    """Migrate a copy of `file`, which stays as it is."""
    with TemporaryDirectory(prefix="voxllr-import-") as directory:
        copy = shutil.copyfile(file, Path(directory, "export.db"))
        invalid_export = InputError(
            f"{file} was not written by `voxllr tenants export`, or is damaged", code="invalid_export", path=str(file)
        )
        with closing(Database(URL.create("sqlite", database=str(copy)))) as database:
            try:
                with database.transaction() as connection:
                    if connection.exec_driver_sql("PRAGMA quick_check").scalar() != "ok":
                        raise invalid_export
                database.migrate(reserve=False, backup=False)
                names = [tenant.name for tenant in list_tenants(database) if tenant.changed]
            except UnavailableError as error:
                raise invalid_export from error
            if len(names) != 1:
                raise InputError(
                    f"{file} holds {len(names)} tenants; `voxllr tenants export` writes one",
                    code="export_tenant_count",
                    path=str(file),
                    tenant_count=len(names),
                )
            yield Scope(database, names[0])


def _list_clock_values(reading: Connection) -> list[int]:
    """List, in order, the values of the exporter's clock that its rows use, as times or as speakers' keys."""
    query = union(*(select(column).where(column.is_not(None)) for column in _CLOCK_COLUMNS))
    return sorted(reading.scalars(query))


def _convert_row(row: dict[str, Any], table: Table, tenant: str, clock_map: Mapping[int, int]) -> dict[str, Any]:
    for column in _CLOCK_COLUMNS:
        if column.table is table and row[column.name] is not None:
            row[column.name] = clock_map[row[column.name]]
    if "tenant" in row:
        row["tenant"] = tenant
    if table is audit:  # the id keeps its time and its counter, and gets another random end
        row["id"] = row["id"][:24] + uuid.uuid4().hex[-8:]
    if table is keys:
        row["initial"] = False
    return row


def import_tenant(source: Scope, target: Scope, with_keys: bool = False, trust_models: bool = False) -> int:
    """Import all or nothing, and return the number of speakers.

    With `with_keys`, a revoked key arrives revoked, and a key that the store already has is left as it is.
    """
    with source.database.transaction() as reading, target.database.transaction(long_running=True) as writing:
        speaker_count = source.state(reading)[1]
        old_values = _list_clock_values(reading)
        end_time = target.tick(writing, speaker_count, steps=len(old_values) + 1)
        clock_map = {value: index for index, value in enumerate(old_values, end_time - len(old_values))}
        if target.state(writing)[1] > speaker_count:
            raise InputError(
                f"the tenant {target.tenant!r} has speakers already; choose another with --tenant",
                code="tenant_not_empty",
                tenant=target.tenant,
            )
        import_models(reading, writing, trust_models)
        known_secrets = writing.scalars(select(audit_secrets.c.secret).where(target.owns(audit_secrets))).all()
        filters: dict[Table, list[ColumnElement[bool]]] = {
            table: [] for table in (speakers, recordings, voiceprints, members, audit)
        }
        filters[audit_secrets] = [audit_secrets.c.secret.not_in(known_secrets)]
        if with_keys:
            filters[keys] = [keys.c.id.not_in(writing.scalars(select(keys.c.id)).all())]
        for table, conditions in filters.items():
            for rows in iter_row_batches(reading, table, *conditions):
                writing.execute(insert(table), [_convert_row(row, table, target.tenant, clock_map) for row in rows])
        target.record(writing, "import")
    with suppress(DiskFullError), target.database.transaction() as connection:
        target.database.keep_room_to_erase(connection)
    return speaker_count
