"""Commands for keys, tenants and the audit trail."""

import json
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from voxllr.cli import options
from voxllr.cli.output import check_out
from voxllr.errors import InputError
from voxllr_service.cli.store import DatabaseUrl, Tenant, open_database, open_store

commands, keys, tenants = typer.Typer(), typer.Typer(no_args_is_help=True), typer.Typer(no_args_is_help=True)
commands.add_typer(keys, name="keys", help="Make, list and revoke API keys.")
commands.add_typer(tenants, name="tenants", help="List, export and import tenants.")


@contextmanager
def _exit_on_termination() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into SystemExit, so that temporary copies of biometric data are deleted."""
    with ExitStack() as stack:
        for number in signal.Signals:
            if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                previous_handler = signal.signal(number, lambda received, _: sys.exit(128 + received))
                stack.callback(signal.signal, number, previous_handler)
        yield


@keys.command()
def add(
    tenant: Annotated[str, Option(help="Whose key. A new name makes a tenant.")],
    role: Annotated[
        Literal["metrics", "score", "manage"],
        Option(help="`score` cannot list, enrol or delete. `metrics` can only read /metrics."),
    ] = "manage",
    database_url: DatabaseUrl = None,
) -> None:
    """Print a new key. It cannot be shown again, and from now on every request needs a key."""
    from voxllr_service.store.keys import add_key

    with open_store(database_url, tenant, new=True) as scope:
        print(add_key(scope, role))


@keys.command("show")
def show_key(database_url: DatabaseUrl = None) -> None:
    """Print the key that the server's first start created and saved."""
    from voxllr_service.access.initial_key import read_initial_key
    from voxllr_service.settings import ServiceSettings

    settings = ServiceSettings(database_url=database_url) if database_url else ServiceSettings()
    with open_store(database_url) as scope:
        key = read_initial_key(settings, scope.database)
    if not key:
        raise InputError(
            f"{settings.get_key_file()} holds no valid key of this store; `voxllr serve` creates one if no key is "
            "configured, and `voxllr keys add --tenant default` makes another",
            code="initial_key_missing",
            path=str(settings.get_key_file()),
        )
    print(key)


@keys.command("list")
def list_(
    tenant: Annotated[str | None, Option(help="Only this tenant's.")] = None,
    as_json: options.Json = False,
    database_url: DatabaseUrl = None,
) -> None:
    """Show each key's id, tenant, role and dates."""
    from voxllr_service.store.keys import list_keys

    with open_store(database_url, tenant or "default") as scope:
        found = [key for key in list_keys(scope.database) if not tenant or key.tenant == scope.tenant]
    if as_json:
        print(json.dumps([key.model_dump(mode="json") for key in found]))
    for key in () if as_json else found:
        revoked = f"  revoked {key.revoked_at:%F}" if key.revoked_at else ""
        initial = "  initial" if key.initial else ""
        print(f"{key.id}  {key.tenant}  {key.role}  made {key.created_at:%F}{initial}{revoked}")


@keys.command()
def revoke(key: Annotated[str, Argument(help="The key's id, or the key.")], database_url: DatabaseUrl = None) -> None:
    """Stop a key from working, on every server within seconds."""
    from voxllr_service.store.keys import revoke_key

    with open_store(database_url) as scope:
        revoked = revoke_key(scope.database, key.strip())
    print(f"revoked the key {revoked.id} of {revoked.tenant}")


@tenants.command("list")
def list_all(database_url: DatabaseUrl = None) -> None:
    """Show each tenant, with its number of speakers."""
    from voxllr_service.store.tenants import list_tenants

    with open_store(database_url) as scope:
        sys.stdout.writelines(f"{tenant.name}  {tenant.speakers}\n" for tenant in list_tenants(scope.database))


@tenants.command()
def export(
    out: Annotated[Path, Option(help="A new file to write. It holds biometric data.")],
    tenant: Tenant = "default",
    database_url: DatabaseUrl = None,
) -> None:
    """Write a tenant's speakers, recordings, groups, keys and audit trail to a file."""
    from voxllr_service.store.exporting import export_tenant

    check_out(out)
    if out.exists():
        raise InputError(f"{out} exists already; choose a new file", code="output_exists", path=str(out))
    with _exit_on_termination(), open_store(database_url, tenant) as scope:
        print(f"wrote {export_tenant(scope, out):,} speakers of {scope.tenant} to {out}")


@tenants.command("import")
def import_(
    file: Annotated[Path, Argument(help="What `export` wrote.")],
    tenant: Annotated[str | None, Option(help="A tenant without speakers. Default: the exported one's name.")] = None,
    with_keys: Annotated[bool, Option("--with-keys", help="Let the exported API keys work on this store.")] = False,
    trust_models: Annotated[
        bool,
        Option("--trust-models", help="Accept speaker models that voxllr does not ship. The server runs their graphs."),
    ] = False,
    database_url: DatabaseUrl = None,
) -> None:
    """Add an exported tenant to the store, whole or not at all."""
    from voxllr_service.store.importing import import_tenant, open_export
    from voxllr_service.store.keys import list_keys

    with (
        _exit_on_termination(),
        open_export(file) as source,
        open_store(database_url, tenant or source.tenant, new=True) as target,
    ):
        print(f"read {import_tenant(source, target, with_keys, trust_models):,} speakers into {target.tenant}")
        has_key = any(key.tenant == target.tenant and not key.revoked_at for key in list_keys(target.database))
    if not with_keys:
        print("no API key was imported; `voxllr keys add` makes one for this tenant")
    elif not has_key:
        print("no exported key is valid for this tenant: each is revoked or has a tenant here; run `voxllr keys add`")


@commands.command("migrate")
def migrate_store(
    backup: Annotated[bool, Option(help="Copy a SQLite file first. Back up PostgreSQL yourself.")] = True,
    database_url: DatabaseUrl = None,
) -> None:
    """Upgrade a store of an earlier release, which that release then cannot open. `serve` does this too."""
    with open_database(database_url) as database:
        migration = database.migrate(backup=backup)
    print(migration.describe() if migration else "the speaker store is up to date")


@commands.command()
def audit(
    tenant: Tenant = "default",
    speaker: Annotated[str | None, Option(help="Only what concerns this id, even after its erasure.")] = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Print a tenant's audit trail, as one JSON object a line."""
    from voxllr.formats.names import normalize_id
    from voxllr_service.store.audit import AuditTrail

    with open_store(database_url, tenant) as scope:
        after: str | None = ""
        while after is not None:
            page = AuditTrail(scope.database).page(scope, after, 1000, speaker and normalize_id(speaker))
            sys.stdout.writelines(entry.model_dump_json() + "\n" for entry in page.entries)
            after = page.next
