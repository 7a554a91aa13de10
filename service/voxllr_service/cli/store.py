"""How commands reach the speaker store: directly, whether or not a server is running."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from voxllr_service.store.database import Database
    from voxllr_service.store.scope import Scope

DatabaseUrl = Annotated[
    str | None, Option(help="Default: VOXLLR_DATABASE_URL, or else a SQLite file in your data folder.")
]
Tenant = Annotated[str, Option(help="Whose speakers.")]


def open_database(address: str | None) -> closing[Database]:
    from voxllr_service.settings import ServiceSettings
    from voxllr_service.store.database import Database

    return closing(Database(address or ServiceSettings().database_url.get_secret_value()))


@contextmanager
def open_store(address: str | None, tenant: str = "default", new: bool = False) -> Iterator[Scope]:
    """Open the store as `tenant`, which must exist unless `new` is set."""
    from voxllr.formats.names import normalize_id
    from voxllr_service.errors import NotFoundError
    from voxllr_service.speakers.names import checked_name
    from voxllr_service.store.names import match_name
    from voxllr_service.store.scope import Scope
    from voxllr_service.store.tenants import list_tenants

    name = checked_name(tenant)
    with open_database(address) as database:
        database.require_current_schema()
        stored_name = match_name(name, (known.name for known in list_tenants(database)))
        if not new and not stored_name:
            raise NotFoundError(
                f"there is no tenant named {name!r}; `voxllr keys add` makes one", code="unknown_tenant", tenant=name
            )
        yield Scope(database, stored_name or normalize_id(name))
