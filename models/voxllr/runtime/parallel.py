"""One way to map a function over items: on this machine's cores, or on a Dask cluster."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from voxllr.errors import InputError


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (it brings a second BLAS, which must be loaded to be found)

    return ThreadpoolController()


def one_blas_thread() -> Any:
    """Keep matrix products on their caller's thread, from now on or within a `with` block.

    BLAS sizes its pool from the host's cores, not a container's quota, and our threads already use them all.
    """
    return _blas().limit(limits=1)


def _ordered(submit: Callable[[Any], Any], items: Iterable[Any], ahead: int) -> Iterator[Any]:
    """Results in order, with a bounded number waiting."""
    waiting: deque[Future[Any]] = deque()
    try:
        for item in items:
            waiting.append(submit(item))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()


class Executor:
    """Threads. numpy, onnxruntime and the decoder release the interpreter while they work."""

    def __init__(self, workers: int = 1) -> None:
        self.workers = workers

    def map[Item, Shared, Result](
        self, function: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> Iterator[Result]:
        """`function(shared, item)` for each item, in order."""
        if self.workers == 1:
            yield from (function(shared, item) for item in items)
            return
        with ThreadPoolExecutor(self.workers) as pool:
            yield from _ordered(
                lambda item: pool.submit(copy_context().run, function, shared, item), items, 2 * self.workers
            )


def _hold(box: _Box) -> Any:
    one_blas_thread()
    return box.content


class _Box:
    """Keeps Dask from searching a value for tasks of its own."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _call(function: Callable[[Any, Any], Any], shared: Any, item: _Box) -> Any:
    return function(shared, _hold(item))


class DaskExecutor(Executor):
    """Workers need voxllr installed, and the same paths to the audio and the cache."""

    def __init__(self, client: Any) -> None:
        super().__init__(max(1, sum(client.nthreads().values())))
        self._client = client

    def map[Item, Shared, Result](
        self, function: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> Iterator[Result]:
        # As the result of a task, not scattered data, the shared value survives the death of its worker.
        held = self._client.submit(_hold, _Box(shared), pure=False)
        yield from _ordered(
            lambda item: self._client.submit(_call, function, held, _Box(item), pure=False), items, 4 * self.workers
        )


@contextmanager
def open_executor(scheduler: str | None, workers: int) -> Iterator[Executor]:
    with one_blas_thread():
        if scheduler is None:
            yield Executor(workers)
            return
        try:
            from distributed import Client

            client = Client(scheduler, timeout=15, set_as_default=False)
        except ImportError as error:
            raise InputError(
                "--scheduler needs Dask: pip install 'voxllr[train]'",
                code="missing_extra",
                extra="train",
                module="distributed",
            ) from error
        except (OSError, ValueError) as error:
            raise InputError(
                f"no Dask scheduler answers at {scheduler}: {error}",
                code="scheduler_unreachable",
                address=scheduler,
                reason=str(error),
            ) from error
        with client:
            yield DaskExecutor(client)
