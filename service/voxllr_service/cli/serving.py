"""Commands that run and describe the server."""

import json
import os
import signal
import sys
from contextlib import closing
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from voxllr.cli import options
from voxllr_service.cli.store import DatabaseUrl

if TYPE_CHECKING:
    from voxllr_service.settings import ServiceSettings

commands = typer.Typer()


def _format_page_url(settings: ServiceSettings, key: str) -> str:
    """Put `key` in the fragment, which a browser sends to no server."""
    host = "localhost" if settings.host in ("0.0.0.0", "::") else settings.host
    authority = f"[{host}]" if ":" in host else host
    return f"http://{authority}:{settings.port}/#key={key}"


def _prepare_store(settings: ServiceSettings) -> None:
    """Migrate the store and create its initial key. After the first start, only a terminal is shown the key."""
    from voxllr_service.access.initial_key import create_initial_key, read_initial_key
    from voxllr_service.store.database import Database

    with closing(Database(settings.database_url.get_secret_value())) as database:
        if migration := database.migrate():
            print(migration.describe(), flush=True)
        new_key = create_initial_key(settings, database)
        key = new_key or read_initial_key(settings, database)
    if new_key:
        print(f"created the API key that enrolled speakers need: {new_key}")
    if key:
        print(f"the API key is saved in {settings.get_key_file()}; `voxllr keys show` prints it")
        if new_key or sys.stdout.isatty():
            print(f"the web page, with this key: {_format_page_url(settings, key)}")
    sys.stdout.flush()


@commands.command()
def serve(
    bundle: options.Bundle = None,
    host: Annotated[str | None, Option(help="Default: 127.0.0.1. On any other, scoring needs a key too.")] = None,
    port: Annotated[int | None, Option(help="Default: 8000.")] = None,
    workers: Annotated[int | None, Option(help="Processes, which share the threads. Default: 1.")] = None,
    threads: options.Threads = None,
    database_url: DatabaseUrl = None,
    allow_unauthenticated: Annotated[
        bool, Option("--allow-unauthenticated", help="Open the store too without a key, unless keys are configured.")
    ] = False,
) -> None:
    """Serve a bundle over HTTP."""
    flags = {
        "bundle": bundle,
        "host": host,
        "port": port,
        "workers": workers,
        "threads": threads,
        "database_url": database_url,
    }
    flags["allow_unauthenticated"] = allow_unauthenticated or None
    # Workers read their settings from the environment.
    os.environ |= {f"VOXLLR_{name.upper()}": str(value) for name, value in flags.items() if value is not None}
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or numpy starts a thread for each of the host's cores

    import uvicorn

    from voxllr_service.app import create_app, start_up
    from voxllr_service.monitoring import logs
    from voxllr_service.monitoring.metrics import MULTIPROCESS_DIRECTORY_VARIABLE
    from voxllr_service.settings import MEGABYTE, ServiceSettings

    settings = ServiceSettings()
    _prepare_store(settings)
    if settings.workers > 1:
        start_up(settings)[1].close()  # so that a fault is reported once, not by each worker in turn
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # uvicorn raises the signal again once it has drained
    with TemporaryDirectory(prefix="voxllr-metrics-") as directory:
        if settings.workers > 1:
            os.environ[MULTIPROCESS_DIRECTORY_VARIABLE] = directory
        uvicorn.run(
            "voxllr_service.app:create_worker" if settings.workers > 1 else create_app(settings),
            factory=settings.workers > 1,
            host=settings.host,
            port=settings.port,
            workers=settings.workers,
            log_config=logs.CONFIG,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=settings.drain_seconds + 1,  # after our own deadline, which answers with a 503
            timeout_worker_healthcheck=60,
            ws_max_size=round(4 * settings.max_frame_mb * MEGABYTE),  # a smaller excess gets our own message
            ws_ping_interval=None,  # the answer to a ping would wait behind a client's unread audio
            ws_per_message_deflate=False,
        )


@commands.command(hidden=True)
def openapi() -> None:
    """Print the OpenAPI document."""
    from voxllr_service.app import routed

    print(json.dumps(routed().openapi(), indent=2))
