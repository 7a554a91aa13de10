"""A bridge from Twilio Media Streams to /v1/stream. It prints each result as a line of JSON, with its call's id.

Set TWILIO_AUTH_TOKEN, with which Twilio signs each connection, and VOXLLR_KEY. See docs/live.md.
"""

import argparse
import asyncio
import base64
import hmac
import json
import os
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode, urlsplit

from websockets import CloseCode, ConnectionClosed, Request, Response
from websockets.asyncio.client import ClientConnection, connect
from websockets.asyncio.server import ServerConnection, serve

SETTINGS = "speaker", "group", "identify", "ignore", "language", "languages", "prior"  # that a call may pass on
LOOPBACK_HOSTS = "localhost", "127.0.0.1", "::1"
RECONNECT_CODES = CloseCode.GOING_AWAY, CloseCode.TRY_AGAIN_LATER  # a server that stops, and one that is full
RECONNECT_DELAY_SECONDS = 1
RESULT_TIMEOUT_SECONDS = 60  # after the call has ended
BYTES_PER_SECOND = 8000
MAX_BACKLOG_BYTES = 60 * BYTES_PER_SECOND


def on_message(call: str, message: dict[str, Any]) -> None:
    """Route the call, or tell the agent, from here."""
    print(json.dumps({"call": call, **message}), flush=True)


def validate_signature(
    connection: ServerConnection, request: Request, public_url: str, auth_token: str
) -> Response | None:
    """Refuse a handshake unless it has the HMAC-SHA1 of `public_url`, with or without a trailing slash."""
    given = "".join(request.headers.get_all("X-Twilio-Signature")).encode(errors="replace")
    for url in public_url.rstrip("/"), public_url.rstrip("/") + "/":
        if hmac.compare_digest(given, base64.b64encode(hmac.digest(auth_token.encode(), url.encode(), "sha1"))):
            return None
    return connection.respond(HTTPStatus.FORBIDDEN, "X-Twilio-Signature is missing or wrong\n")


class Backlog:
    """The latest audio of a call, so that a new stream can start where the last one ended."""

    def __init__(self) -> None:
        self._content = bytearray()
        self._start = 0  # the offset of `_content` in the call
        self._has_ended = False
        self._changed = asyncio.Event()

    def append(self, content: bytes) -> None:
        self._content += content
        excess = max(0, len(self._content) - MAX_BACKLOG_BYTES)
        del self._content[:excess]
        self._start += excess
        self._changed.set()

    def end(self) -> None:
        self._has_ended = True
        self._changed.set()

    def clamp_offset(self, offset: int) -> int:
        return max(offset, self._start)

    async def send_from(self, offset: int, stream: ClientConnection) -> None:
        with suppress(ConnectionClosed):
            while True:
                offset = self.clamp_offset(offset)
                if content := bytes(self._content[offset - self._start :][:BYTES_PER_SECOND]):
                    await stream.send(content)
                    offset += len(content)
                elif self._has_ended:
                    return await stream.send(json.dumps({"type": "end"}))
                else:
                    self._changed.clear()
                    await self._changed.wait()


async def receive_start(twilio: ServerConnection) -> dict[str, Any]:
    """Twilio sends `connected`, and then `start`."""
    async with asyncio.timeout(10):
        while (event := json.loads(await twilio.recv()))["event"] != "start":
            pass
    return dict(event["start"])


async def receive_audio(twilio: ServerConnection, backlog: Backlog, timeout: asyncio.Timeout) -> None:
    """The caller's side is the track `inbound`. A connection that drops ends the call, as `stop` does."""
    with suppress(ConnectionClosed):
        while (event := json.loads(await twilio.recv()))["event"] != "stop":
            if event["event"] == "media" and event["media"]["track"] == "inbound":
                backlog.append(base64.b64decode(event["media"]["payload"]))
    backlog.end()
    timeout.reschedule(asyncio.get_running_loop().time() + RESULT_TIMEOUT_SECONDS)


async def relay_results(call: str, backlog: Backlog, url: str, key: str | None) -> None:
    """Each message gets `offset_seconds`, the time in the call at which its stream started."""
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    is_local = urlsplit(url).hostname in LOOPBACK_HOSTS
    offset = 0
    # The iterator retries while the server cannot be reached.
    async for stream in connect(url, additional_headers=headers, proxy=None if is_local else True):
        start = offset = backlog.clamp_offset(offset)
        sending = asyncio.create_task(backlog.send_from(start, stream))
        try:
            with suppress(ConnectionClosed):
                async for message in stream:
                    result = json.loads(message)
                    offset = max(offset, start + round(result.get("seconds", 0) * BYTES_PER_SECOND))
                    on_message(call, result | {"offset_seconds": start / BYTES_PER_SECOND})
        finally:
            sending.cancel()
        if stream.close_code not in RECONNECT_CODES:
            return
        await asyncio.sleep(RECONNECT_DELAY_SECONDS)


async def bridge_call(twilio: ServerConnection, url: str, key: str | None) -> None:
    start = await receive_start(twilio)
    given = start.get("customParameters", {})
    query = {"encoding": "mulaw", "sample_rate": 8000} | {name: given[name] for name in SETTINGS if name in given}
    backlog = Backlog()
    async with asyncio.timeout(None) as timeout, asyncio.TaskGroup() as tasks:
        receiving = tasks.create_task(receive_audio(twilio, backlog, timeout))
        await relay_results(start["callSid"], backlog, f"{url}?{urlencode(query)}", key)
        receiving.cancel()


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--public-url", required=True, help="The `url` of your <Stream>, which Twilio signs.")
    parser.add_argument("--port", type=int, default=8765, help="Where to listen, on loopback.")
    parser.add_argument("--voxllr", default="ws://localhost:8000/v1/stream")
    flags = parser.parse_args()
    if not (auth_token := os.environ.get("TWILIO_AUTH_TOKEN")):
        parser.error("set TWILIO_AUTH_TOKEN")
    handler = partial(bridge_call, url=flags.voxllr, key=os.environ.get("VOXLLR_KEY"))
    validator = partial(validate_signature, public_url=flags.public_url, auth_token=auth_token)
    async with serve(handler, "127.0.0.1", flags.port, process_request=validator) as server:
        await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
