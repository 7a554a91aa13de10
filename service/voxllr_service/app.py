"""The application factory."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

import voxllr
from voxllr.recognizer import Recognizer
from voxllr.runtime.memory import limit_heaps
from voxllr.runtime.parallel import one_blas_thread
from voxllr_service.access.drain import DrainDeadline
from voxllr_service.access.gateway import Gateway
from voxllr_service.access.initial_key import create_initial_key
from voxllr_service.access.keys import Keyring, is_guarded
from voxllr_service.api.call import Service
from voxllr_service.api.problems import MEDIA_TYPE, Problem, handle_errors
from voxllr_service.api.routes import diarization, language, live, operations, recognition, speakers, verification
from voxllr_service.api.streams import OpenStreams
from voxllr_service.jobs import JobQueue
from voxllr_service.monitoring.metrics import Metrics
from voxllr_service.settings import ServiceSettings
from voxllr_service.speakers.directory import Directory
from voxllr_service.store.database import Database


def describe(app: FastAPI) -> dict[str, Any]:
    """The OpenAPI document, with our problem documents and keys in place of FastAPI's defaults."""
    document = get_openapi(title="voxllr", version=voxllr.__version__, description=voxllr.__doc__, routes=app.routes)
    schemas = {
        name: schema for name, schema in document["components"]["schemas"].items() if "ValidationError" not in name
    }
    document["components"] = {
        "schemas": {**schemas, "Problem": Problem.model_json_schema()},
        "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
    }
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for path, methods in document["paths"].items():
        for operation in methods.values() if is_guarded(path) else ():
            operation["responses"].pop("422", None)
            operation["responses"]["4XX"] = {"description": "The request cannot be served as sent", "content": content}
            operation["responses"]["503"] = {
                "description": "Overloaded, or the store is unavailable",
                "content": content,
            }
            operation["security"] = [{"key": []}, {}]
    return document


def routed() -> FastAPI:
    """The routes alone, which are enough to describe the interface."""
    app = FastAPIOffline(
        title="voxllr",
        docs_url=None,  # `operations.docs` serves it, with the files under `static_url`
        redoc_url=None,
        static_url="/swagger",
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"exclude": lambda scope: True, "auto_configure": False},  # a trace would hold speakers' ids
    )
    for module in (language, diarization, verification, speakers, recognition, live, operations):
        app.include_router(module.router)
    app.mount("/web", StaticFiles(directory=operations.WEB))
    handle_errors(app)
    app.openapi = cache(partial(describe, app))  # type: ignore[method-assign]
    return app


def start_up(settings: ServiceSettings, recognizer: Recognizer | None = None) -> tuple[Recognizer, Database]:
    """Load the models and open the store, so that a fault in either stops the server from starting."""
    one_blas_thread()
    database = Database(settings.database_url.get_secret_value())
    database.migrate()
    create_initial_key(settings, database)
    recognizer = recognizer or voxllr.load(settings.bundle, threads=1, settings=settings)
    recognizer.warm()
    return recognizer, database


def create_app(settings: ServiceSettings | None = None, recognizer: Recognizer | None = None) -> FastAPI:
    settings = settings or ServiceSettings()
    slots = max(1, settings.threads // settings.workers)
    limit_heaps(slots + 1)  # every waiting request has a thread, but only so many run
    recognizer, database = start_up(settings, recognizer)
    metrics, directory, keyring = Metrics(), Directory(recognizer, database), Keyring(settings, database)
    jobs, streams = JobQueue(slots, settings.max_queue, metrics.queue.set), OpenStreams(settings)
    drain = DrainDeadline(settings.drain_seconds)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        stop, following = threading.Event(), asyncio.create_task(keyring.follow())
        streams.finish_on_signals()
        (
            auditing := threading.Thread(target=directory.keep_audit, args=(settings.audit_days, stop), daemon=True)
        ).start()
        if recognizer.bundle.speaker:
            threading.Thread(target=directory.keep_current, args=(jobs, stop), daemon=True).start()
        with drain.start_on_signals():
            yield
            following.cancel()
            jobs.close()
            stop.set()
            auditing.join()
            database.close()

    app = routed()
    app.router.lifespan_context = lifespan
    app.state.service = Service(settings, directory.recognizer, directory, jobs, streams, metrics)
    app.add_middleware(Gateway, keyring=keyring, metrics=metrics, drain=drain)
    return app


def create_worker() -> FastAPI:
    """The application of one of several processes. It stops if its parent is killed, and so frees the port."""

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=follow_parent, daemon=True).start()
    return create_app()
