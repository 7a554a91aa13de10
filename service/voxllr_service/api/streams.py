"""The open streams of a process: how many there may be, and how they end when the server stops."""

import asyncio
import math
import signal
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from fastapi import WebSocket
from starlette.types import Message

from voxllr_service.api.problems import HttpError
from voxllr_service.errors import UnavailableError
from voxllr_service.settings import ServiceSettings

_DRAIN_SECONDS = 0.2  # for audio that was sent before the signal to arrive
_PARTING_SECONDS = 0.5  # for clients to see the close; cutting off one that still sends can lose its last message


class StreamPermit:
    """One stream's share of `max_streams`. Its memory grows with its channels, so each two count as a stream."""

    def __init__(self, open_counts: Counter[str], tenant: str, max_streams: int) -> None:
        self._open_counts, self._tenant, self._max_streams = open_counts, tenant, max_streams
        self._size = 0

    def resize(self, channel_count: int) -> None:
        """A full server still takes the streams of a tenant that has under half of an equal share."""
        size, counts, limit = math.ceil(channel_count / 2), self._open_counts, self._max_streams
        added = size - self._size
        reserved = limit // len({self._tenant, *+counts}) // 2
        if added > 0 and counts.total() + added > limit and counts[self._tenant] + added > reserved:
            raise UnavailableError(
                f"the limit of {limit:,} open streams is reached, where each two channels count as one; retry",
                code="too_many_streams",
                limit=limit,
            )
        counts[self._tenant] += added
        self._size = size


class OpenStreams:
    def __init__(self, settings: ServiceSettings) -> None:
        self._settings, self._open = settings, Counter[str]()
        self._waiting: set[asyncio.Timeout] = set()
        self._closing_at = math.inf

    @property
    def stopping(self) -> bool:
        return self._closing_at < math.inf

    @contextmanager
    def opened(self, tenant: str) -> Iterator[StreamPermit]:
        if self.stopping:
            raise UnavailableError("the server is stopping; connect again", code="server_stopping")
        permit = StreamPermit(self._open, tenant, self._settings.max_streams)
        permit.resize(1)
        try:
            yield permit
        finally:
            permit.resize(0)

    async def next_message(self, socket: WebSocket) -> Message | None:
        """None once the server stops."""
        now, idle = asyncio.get_running_loop().time(), self._settings.stream_idle_seconds
        if now >= self._closing_at:  # a client that is ahead always has a message waiting
            return None
        try:
            async with asyncio.timeout_at(min(now + idle, self._closing_at)) as timeout:
                self._waiting.add(timeout)
                return await socket.receive()
        except TimeoutError:
            if self.stopping:
                return None
            raise HttpError(
                408, f"the stream sent nothing for {idle:g} s", code="stream_idle_timeout", limit=idle
            ) from None
        finally:
            self._waiting.discard(timeout)

    async def _finish(self) -> None:
        loop = asyncio.get_running_loop()
        self._closing_at = min(self._closing_at, loop.time() + _DRAIN_SECONDS)
        for timeout in self._waiting:
            if not timeout.expired():
                timeout.reschedule(self._closing_at)
        if not self._open.total():
            return
        while self._open.total() and loop.time() < self._closing_at + self._settings.drain_seconds:
            await asyncio.sleep(0.02)
        await asyncio.sleep(_PARTING_SECONDS)

    def finish_on_signals(self) -> None:
        """uvicorn drops every stream as soon as it gets a signal, so it gets it only after their `final` messages."""
        loop = asyncio.get_running_loop()

        def delayed(handler: Callable[..., Any], *arguments: Any) -> None:
            asyncio.run_coroutine_threadsafe(self._finish(), loop).add_done_callback(lambda _: handler(*arguments))

        for number in (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ():
            if callable(handler := signal.getsignal(number)):
                signal.signal(number, partial(delayed, handler))
