"""What happens around every request and stream: its id, the access check, clean-up, one log line and its metrics."""

import asyncio
import json
import logging
import re
import time
import uuid
from contextlib import ExitStack, suppress
from functools import partial
from urllib.parse import unquote_to_bytes

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketDisconnect

from voxllr.errors import InputError
from voxllr.runtime.progress import AbandonedError
from voxllr_service.access.drain import DrainDeadline
from voxllr_service.access.keyless import get_route_path
from voxllr_service.access.keys import Keyring, is_guarded
from voxllr_service.api.problems import EXPECTED, HttpError, build_problem, build_problem_response, send_stream_error
from voxllr_service.errors import AuthenticationError, RoleError
from voxllr_service.monitoring.logs import log
from voxllr_service.monitoring.metrics import Metrics

_METHODS = "GET", "HEAD", "POST", "PUT", "DELETE"
_PROBES = "/healthz", "/readyz"
_ABANDONED = 499
_KEY_SECONDS = 10  # that a stream may take to send its key


def _names_no_stream(record: logging.LogRecord) -> bool:
    """uvicorn logs each stream's URL even without its access log, and a URL may hold a speaker's id."""
    return '"WebSocket %s"' not in str(record.msg)


def _check_address(scope: Scope) -> None:
    """The server has decoded the path leniently, in a way that would make two ids one."""
    path = scope.get("raw_path") or b""
    if b"%2f" in path.lower():
        raise InputError("an id or a name cannot hold a slash", code="slash_in_name")
    try:
        unquote_to_bytes(path + b"?" + scope["query_string"]).decode()
    except UnicodeDecodeError:
        raise InputError("the URL is not UTF-8; write é as %C3%A9, not %E9", code="url_not_utf8") from None


class _Exchange:
    """One request or stream. A stream is accepted at once, so that even a refusal can name its cause."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope, self._receive, self._send = scope, receive, send
        self.headers, self.live, self.status = Headers(scope=scope), scope["type"] == "websocket", 0
        offered = self.headers.get("x-request-id", "")
        self.id = offered if re.fullmatch(r"[\w.:-]{1,100}", offered, re.ASCII) else uuid.uuid4().hex
        self.guarded = self.live or is_guarded(get_route_path(scope))
        self._unread: list[Message] = []

    async def accept(self) -> None:
        self._unread.append(await self._receive())
        await self._send({"type": "websocket.accept", "headers": [(b"x-request-id", self.id.encode())]})

    async def receive(self) -> Message:
        return self._unread.pop() if self._unread else await self._receive()

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            added = {"X-Request-ID": self.id, "X-Content-Type-Options": "nosniff"}
            MutableHeaders(scope=message).update(added | ({"Cache-Control": "no-store"} if self.guarded else {}))
        elif message["type"] == "websocket.close":
            if "route" not in self.scope:
                raise HttpError(404, "there is no stream at this address; connect to /v1/stream", code="unknown_route")
            self.status = 200
        if message["type"] != "websocket.accept":
            await self._send(message)

    async def read_secret(self, keyring: Keyring) -> bytes | None:
        """A browser cannot set a stream's headers, so it sends its key as the first message."""
        scheme, _, offered = self.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return offered.encode("latin-1").strip()
        if self.live and not keyring.get_keyless_identity(self.scope):
            with suppress(TimeoutError, ValueError, RecursionError):
                first = await asyncio.wait_for(self._receive(), _KEY_SECONDS)
                match json.loads(first.get("text") or "null"):
                    case {"type": "key", "key": str(key)}:
                        return key.strip().encode()
        return None

    async def fail(self, error: Exception) -> None:
        if self.live:
            document = build_problem(error)
            self.status = document.status
            await send_stream_error(self._send, document)
        elif not self.status:
            await build_problem_response(error)(self.scope, self.receive, self.send)


class Gateway:
    def __init__(self, app: ASGIApp, keyring: Keyring, metrics: Metrics, drain: DrainDeadline) -> None:
        self._drain = drain
        self._app, self._keyring, self._metrics = app, keyring, metrics
        logging.getLogger("uvicorn.error").addFilter(_names_no_stream)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        exchange, started = _Exchange(scope, receive, send), time.monotonic()
        try:
            with ExitStack() as scope["cleanup"]:
                await self._serve(exchange)
        except AbandonedError, ClientDisconnect, WebSocketDisconnect:
            exchange.status = _ABANDONED
        except Exception:
            log.exception("request failed", extra={"fields": {"request_id": exchange.id}})
            message = f"an internal error; the server's log has it under {exchange.id}"
            await exchange.fail(HttpError(500, message, code="internal_error", request_id=exchange.id))
        self._report(exchange, time.monotonic() - started)

    async def _serve(self, exchange: _Exchange) -> None:
        scope = exchange.scope
        if exchange.live:
            await exchange.accept()
        try:
            if exchange.guarded:
                scope["key"] = key = await self._keyring.admit(scope, await exchange.read_secret(self._keyring))
                scope["confirm_key"] = partial(self._keyring.confirm, key)
                _check_address(scope)
                if key.role == "metrics" and get_route_path(scope) != "/metrics":
                    raise RoleError(key.role, "score")
            async with self._drain.limit_request():
                await self._app(scope, exchange.receive, exchange.send)
        except AuthenticationError as error:
            await exchange.fail(HttpError(401, str(error), code=error.code, headers={"WWW-Authenticate": "Bearer"}))
        except EXPECTED as error:
            await exchange.fail(error)

    def _report(self, exchange: _Exchange, seconds: float) -> None:
        scope, status = exchange.scope, exchange.status
        # The route's template, not the path: speaker ids are personal data.
        route = getattr(scope.get("route"), "path", "other")
        method = "STREAM" if exchange.live else scope["method"] if scope["method"] in _METHODS else "other"
        self._metrics.requests.labels(method, route, status).inc()
        self._metrics.latency.labels(route).observe(seconds)
        if route not in _PROBES or status != 200:
            fields = {"request_id": exchange.id, "method": method, "route": route, "status": status}
            caller = {"key": scope["key"].id} if "key" in scope else {}
            log.info("request", extra={"fields": fields | caller | {"seconds": round(seconds, 4)}})
