"""Shares the CPU and the memory among requests.

Each job has a thread, but only `slots` of them run at once. Jobs wait in lanes, one for each tenant and kind of work,
and a free slot goes to the lane that has had the least time. A job gives up its slot at a checkpoint when another is
due, and for as long as it waits for the store or for memory.
"""

import asyncio
import math
import threading
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Literal

from voxllr.runtime.memory import trim_heaps
from voxllr.runtime.progress import AbandonedError, Observer, observed
from voxllr_service.errors import UnavailableError
from voxllr_service.settings import MEGABYTE

Kind = Literal["short", "live", "long"]

_SHORT = 1.0  # seconds that a job may run before it counts as long
_PLACE = 0.25  # and before it goes to the back of its lane, so that a costly request holds up no cheap one
_TURN = 0.05  # and before another lane may be due
_LONG_COST = 4  # a long job's time counts this many times, so that it gets a fifth of a contested slot
_SMALL, _MEDIUM = 2 * MEGABYTE, 32 * MEGABYTE  # that any job may hold, and that a few for each slot may
_MOST_THREADS = 4096
_POLL = 0.25  # seconds after which a waiting job notices that it was abandoned


@contextmanager
def _forgetting_locals() -> Iterator[None]:
    """An error outlives its job's permit, and through its frames would keep all that the job had decoded."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause:
            traceback.clear_frames(cause.__traceback__)
            cause = cause.__context__
        raise


class _StartOverError(AbandonedError):
    """Unwinds a job that is to wait for memory, since even a decoder that has just begun holds megabytes."""


class _Permits:
    """A semaphore that serves tenants in turn, and each one's waiters in order. No tenant holds more than `each`."""

    def __init__(self, number: float, each: int) -> None:
        self._number, self._each, self._lock = number, each, threading.Lock()
        self._held, self._served, self._turns = Counter[str](), Counter[str](), count(1)
        self._waiting: dict[threading.Event, str] = {}

    def _grant(self) -> None:
        due = (turn for turn, tenant in self._waiting.items() if self._held[tenant] < self._each)
        first = min(due, key=lambda turn: self._served[self._waiting[turn]], default=None)
        if first and self._held.total() < self._number:
            self._held[tenant := self._waiting.pop(first)] += 1
            self._served[tenant] = next(self._turns)
            first.set()

    def try_acquire(self, tenant: str) -> bool:
        with self._lock:
            self._waiting[turn := threading.Event()] = tenant
            self._grant()
            return self._waiting.pop(turn, None) is None

    def acquire(self, tenant: str, abandoned: threading.Event) -> None:
        with self._lock:
            self._waiting[turn := threading.Event()] = tenant
            self._grant()
        while not turn.wait(_POLL):
            with self._lock:
                if abandoned.is_set() and not turn.is_set():
                    del self._waiting[turn]
                    raise AbandonedError

    def release(self, tenant: str) -> None:
        with self._lock:
            self._held[tenant] -= 1
            self._grant()


@dataclass(frozen=True, eq=False)
class _Ticket:
    tenant: str
    kind: Kind
    place: int  # within its lane
    granted: threading.Event = field(default_factory=threading.Event, init=False)

    @property
    def lane(self) -> tuple[str, Kind]:
        return self.tenant, self.kind


class _Slots:
    def __init__(self, number: int) -> None:
        self._number, self._lock = number, threading.Lock()
        self._running: set[_Ticket] = set()
        self._waiting: list[_Ticket] = []
        self._used: dict[tuple[str, Kind], float] = defaultdict(float)
        self._level = 0.0  # the time used by the lane that was served last

    @property
    def crowded(self) -> bool:
        return len(self._running) > self._number

    def _grant(self) -> None:
        while self._waiting:
            first = min(self._waiting, key=lambda ticket: (self._used[ticket.lane], ticket.place))
            # A long job may be most of a second from its next checkpoint, so others start beside it.
            if sum(first.kind == "long" or other.kind != "long" for other in self._running) >= self._number:
                return
            self._waiting.remove(first)
            self._running.add(first)
            self._level = max(self._level, self._used[first.lane])
            first.granted.set()

    def _join(self, ticket: _Ticket) -> None:
        self._used[ticket.lane] = max(self._used[ticket.lane], self._level - _TURN)  # idleness earns no credit
        self._waiting.append(ticket)

    def take(self, ticket: _Ticket) -> None:
        with self._lock:
            self._join(ticket)
            self._grant()

    def give(self, ticket: _Ticket, seconds: float, again: _Ticket | None = None) -> None:
        """With `again`, the job waits in line before the slot is handed on, and so may keep it."""
        with self._lock:
            self._used[ticket.lane] += seconds * (_LONG_COST if ticket.kind == "long" else 1)
            self._running.remove(ticket)
            if again:
                self._join(again)
            self._grant()

    def wait(self, ticket: _Ticket, abandoned: threading.Event) -> None:
        while not ticket.granted.wait(_POLL):
            with self._lock:
                if abandoned.is_set() and not ticket.granted.is_set():
                    self._waiting.remove(ticket)
                    self._grant()
                    raise AbandonedError


class _Job(Observer):
    def __init__(self, queue: JobQueue, ticket: _Ticket, abandoned: threading.Event) -> None:
        self._queue, self._ticket, self._abandoned = queue, ticket, abandoned
        self._since: float | None = None  # when it took its slot
        self._seconds = 0.0
        self._held: dict[str, int] = {}
        self._permit: _Permits | None = None
        self._has_list_permit = False
        self._single = ticket.kind == "short"  # not one of a batch's few jobs

    def resume(self) -> None:
        self._ticket = replace(self._ticket)
        self._queue.slots.take(self._ticket)
        self._wait()

    def _wait(self) -> None:
        self._queue.slots.wait(self._ticket, self._abandoned)
        self._since = time.monotonic()

    def _pause(self, again: _Ticket | None = None) -> None:
        if self._since is not None:
            self._seconds += (seconds := time.monotonic() - self._since)
            self._queue.slots.give(self._ticket, seconds, again)
            self._since, self._ticket = None, again or self._ticket

    def checkpoint(self) -> None:
        if self._abandoned.is_set():
            raise AbandonedError
        if self._since is None:
            return
        ticket, seconds = self._ticket, time.monotonic() - self._since
        total = self._seconds + seconds
        kind = "long" if ticket.kind == "short" and total > _SHORT else ticket.kind
        # A turn ends even if nobody waits. Otherwise a job that ran alone would owe all that time to a newcomer.
        if seconds > _TURN or (ticket.kind == "long" and self._queue.slots.crowded):
            moves = kind == "long" or total // _PLACE > self._seconds // _PLACE
            self._pause(_Ticket(ticket.tenant, kind, next(self._queue.places) if moves else ticket.place))
            self._wait()

    def hold(self, purpose: str, size: int) -> None:
        if purpose == "lists":
            self._hold_lists(size)
            return
        self._held[purpose] = size
        total, queue, tenant = sum(self._held.values()), self._queue, self._ticket.tenant
        if self._single and not self._permit and total > _SMALL:
            if not queue.medium.try_acquire(tenant):
                raise _StartOverError
            self._permit = queue.medium
        least = queue.medium if self._single and self._permit else None  # so that it starts over once at most
        needed = least if total <= _SMALL else queue.medium if total <= _MEDIUM else queue.large
        if needed is not self._permit:
            with self.blocking():
                self._exchange(needed)

    def _hold_lists(self, size: int) -> None:
        """Lists last for a whole batch, so they never take the permits that recordings wait for."""
        if size > _MEDIUM and not self._has_list_permit:
            self._held.clear()  # earlier audio is done with, and a permit held while waiting could deadlock
            self._release()
            with self.blocking():
                self._queue.lists.acquire(self._ticket.tenant, self._abandoned)
                self._has_list_permit = True

    def _exchange(self, needed: _Permits | None) -> None:
        """Memory that is held stays covered while the job waits for more. Nobody waits holding a large permit."""
        if needed is self._queue.large:
            needed.acquire(self._ticket.tenant, self._abandoned)
        self._release()
        if needed is self._queue.medium:
            needed.acquire(self._ticket.tenant, self._abandoned)
        self._permit = needed

    def run[Result](self, work: Callable[[], Result]) -> Result:
        try:
            while True:
                self.resume()
                self.checkpoint()
                with suppress(_StartOverError), _forgetting_locals(), observed(self):
                    return work()
                self._pause()
                self._held.clear()
                self._exchange(self._queue.medium)
        finally:
            self._pause()
            self._release()
            if self._has_list_permit:
                trim_heaps()
                self._queue.lists.release(self._ticket.tenant)

    @contextmanager
    def blocking(self) -> Iterator[None]:
        running = self._since is not None
        self._pause()
        try:
            yield
        finally:
            if running:
                self.resume()

    def _release(self) -> None:
        if self._permit is self._queue.large:
            trim_heaps()
        if self._permit:
            self._permit.release(self._ticket.tenant)
        self._permit = None


class JobQueue:
    def __init__(self, slots: int, queue: int, on_depth: Callable[[int], None] = lambda depth: None) -> None:
        self.slots, self.places = _Slots(slots), count()
        # Jobs that wait for a large permit keep their medium one, so one tenant's must not take them all.
        self.medium, self.large = _Permits(4 * slots, each=3 * slots), _Permits(slots, each=slots)
        self.lists = _Permits(slots + 1, each=slots)  # of large trial lists; one tenant cannot take them all
        self.width = slots + 1  # long jobs of one tenant that are under way; one may be waiting for the store
        self._batches = _Permits(math.inf, each=self.width)
        self._admitted = Counter[str]()
        self._number, self._capacity, self._on_depth = slots, slots + queue, on_depth
        self._pool = ThreadPoolExecutor(_MOST_THREADS, "scoring")

    def check_room(self, tenant: str) -> None:
        """A full queue still takes the requests of a tenant that has less than an equal share of it."""
        share = self._capacity // len({tenant, *+self._admitted})
        if self._admitted.total() >= self._capacity and self._admitted[tenant] >= max(1, share):
            raise UnavailableError("the server is overloaded; retry after the time in Retry-After", code="overloaded")

    def run_here[Result](
        self, work: Callable[[], Result], abandoned: threading.Event, tenant: str, kind: Kind
    ) -> Result:
        """Wait for a slot on this thread, and work until done or `abandoned`.

        Short work that finds no memory for its audio is started again later, so it must decode before it writes.
        """
        job = _Job(self, _Ticket(tenant, kind, next(self.places)), abandoned)
        with ExitStack() as stack:
            if kind == "long":  # a batch keeps its results so far, so few are under way at a time
                self._batches.acquire(tenant, abandoned)
                stack.callback(self._batches.release, tenant)
            return job.run(work)

    async def run[Result](
        self, work: Callable[[], Result], abandoned: threading.Event, tenant: str, kind: Kind
    ) -> Result:
        try:
            return await asyncio.wrap_future(self._pool.submit(self.run_here, work, abandoned, tenant, kind))
        except asyncio.CancelledError:
            abandoned.set()
            raise

    @contextmanager
    def admitted(self, tenant: str) -> Iterator[None]:
        """Count a request against the queue's limit. Call this on the event loop."""
        self.check_room(tenant)
        self._count(tenant, +1)
        try:
            yield
        finally:
            self._count(tenant, -1)

    def _count(self, tenant: str, change: int) -> None:
        self._admitted[tenant] += change
        self._on_depth(max(0, self._admitted.total() - self._number))

    def close(self) -> None:
        self._pool.shutdown()
