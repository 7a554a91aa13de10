"""One deadline for all requests and streams, counted from the signal that stops the server.

The server first waits for its streams, and uvicorn's own timeout starts only after that.
"""

import asyncio
import os
import signal
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import Any

from voxllr_service.errors import UnavailableError

_EXIT_TIMEOUT_SECONDS = 5  # after the deadline, for a client that reads nothing or a store that stays locked


class DrainDeadline:
    def __init__(self, drain_seconds: float) -> None:
        self._drain_seconds = drain_seconds
        self._deadline: float | None = None
        self._timeouts: set[asyncio.Timeout] = set()
        self._exit_timer = threading.Timer(drain_seconds + _EXIT_TIMEOUT_SECONDS, os._exit, [0])

    def start(self) -> None:
        """Call this on the event loop. A second call does not move the deadline."""
        if self._deadline is None:
            self._deadline = asyncio.get_running_loop().time() + self._drain_seconds
            for timeout in self._timeouts:
                timeout.reschedule(self._deadline)
            self._exit_timer.start()

    @contextmanager
    def start_on_signals(self) -> Iterator[None]:
        """Chain `start` before the present handlers. Only the main thread receives signals."""
        loop = asyncio.get_running_loop()

        def handle_signal(previous_handler: Callable[..., Any], *arguments: Any) -> None:
            loop.call_soon_threadsafe(self.start)
            previous_handler(*arguments)

        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if callable(handler := signal.getsignal(number)):
                    signal.signal(number, partial(handle_signal, handler))
        try:
            yield
        finally:
            self._exit_timer.cancel()

    @asynccontextmanager
    async def limit_request(self) -> AsyncIterator[None]:
        timeout = asyncio.timeout_at(self._deadline)
        try:
            async with timeout:
                self._timeouts.add(timeout)
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            raise UnavailableError(
                f"the server is stopping, and the request outlasted its drain of {self._drain_seconds:g} s; "
                "send it again",
                code="drain_timeout",
                timeout_seconds=self._drain_seconds,
            ) from None
        finally:
            self._timeouts.discard(timeout)
