"""The list of tenants, and the batched reads that export and import share."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, select

from voxllr_service.store.database import Database
from voxllr_service.store.tables import tenants

_BATCH_ROWS = 2000
_LARGE_BATCH_ROWS = {"recordings": 8, "voiceprints": 200}  # of the tables whose rows are large


class Tenant(NamedTuple):
    name: str
    changed: int
    speakers: int


def list_tenants(database: Database) -> list[Tenant]:
    with database.transaction() as connection:
        return [Tenant(*row) for row in connection.execute(select(tenants).order_by(tenants.c.name))]


def iter_row_batches(
    connection: Connection, table: Table, *conditions: ColumnElement[bool]
) -> Iterator[list[dict[str, Any]]]:
    query = select(table).where(*conditions).order_by(*table.primary_key)
    query = query.execution_options(yield_per=_LARGE_BATCH_ROWS.get(table.name, _BATCH_ROWS))
    for rows in connection.execute(query).mappings().partitions():
        yield list(map(dict, rows))
