"""Lets a caller schedule or abandon scoring, without every function carrying a callback."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar


class AbandonedError(Exception):
    """Nobody waits for this work any more."""


class Observer:
    """Hears of the work in its context. Each method may block, or raise `AbandonedError`. This one does nothing."""

    def checkpoint(self) -> None:
        pass

    def hold(self, purpose: str, size: int) -> None:
        pass

    def blocking(self) -> AbstractContextManager[None]:
        return nullcontext()


_NOBODY = Observer()
_observer = ContextVar("observer", default=_NOBODY)


def checkpoint() -> None:
    """Mark a place between two short pieces of work."""
    _observer.get().checkpoint()


def hold(purpose: str, size: int) -> None:
    """Say, before taking them, how many bytes the work will hold for this purpose from now on."""
    _observer.get().hold(purpose, size)


def blocking() -> AbstractContextManager[None]:
    """Mark a block that waits for something other than the CPU."""
    return _observer.get().blocking()


@contextmanager
def observed(observer: Observer) -> Iterator[None]:
    token = _observer.set(observer)
    try:
        yield
    finally:
        _observer.reset(token)
