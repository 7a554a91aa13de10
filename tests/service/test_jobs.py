"""The scheduler's rules. Jobs move only when a test lets them, and their time is a clock that they advance."""

import asyncio
import queue
import random
import threading
import time
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest

from voxllr.runtime.progress import AbandonedError, blocking, checkpoint, hold
from voxllr_service import jobs
from voxllr_service.errors import UnavailableError
from voxllr_service.jobs import JobQueue
from voxllr_service.settings import MEGABYTE

STEP = 0.0625  # seconds, a little over a turn
MEDIUM, LARGE = 10 * MEGABYTE, 100 * MEGABYTE


class Clock(threading.local):
    now = 0.0


CLOCK = Clock()


def spend(seconds=STEP):
    CLOCK.now += seconds
    checkpoint()


class Job:
    """Does one order after another. It is `ready` while it runs and awaits the next."""

    def __init__(self, bench, tenant, kind):
        self.bench, self.starts = bench, 0
        self.orders, self.abandoned, self.ready, self.steps = queue.SimpleQueue(), threading.Event(), False, 0
        self.outcome = bench.pool.submit(bench.queue.run_here, self._work, self.abandoned, tenant, kind)

    def _work(self):
        self.starts, self.ready = self.starts + 1, True
        while order := self.orders.get():
            order()
            self.ready = True

    def do(self, order):
        assert self.ready
        self.ready = False
        self.orders.put(order)
        self.bench.settle()
        return self

    def hold(self, size, purpose="audio"):
        return self.do(lambda: hold(purpose, size))

    def finish(self):
        self.do(None).outcome.result()

    def block(self):
        """Wait as for the store, until the event that this returns is set."""

        def wait():
            with blocking():
                self.bench.blocked.append(over)
                over.wait()

        over = threading.Event()
        self.do(wait)
        return over


class Bench:
    def __init__(self, slots):
        self.queue, self.pool, self.jobs, self.blocked = JobQueue(slots, 64), ThreadPoolExecutor(100), [], []

    def start(self, tenant="a", kind="short"):
        self.jobs.append(job := Job(self, tenant, kind))
        self.settle()
        return job

    def settle(self):
        """Until every job is ready, done or waiting."""
        own, deadline = self.queue, time.monotonic() + 60
        gates = own.slots, own.medium, own.large, own.lists, own._batches
        while True:
            with ExitStack() as frozen:
                for gate in gates:
                    frozen.enter_context(gate._lock)
                waiting = sum(len(gate._waiting) for gate in gates) + sum(not over.is_set() for over in self.blocked)
                if waiting + sum(job.ready or job.outcome.done() for job in self.jobs) == len(self.jobs):
                    return
            assert time.monotonic() < deadline, "the jobs do not come to rest"
            time.sleep(0.0001)

    @property
    def running(self):
        return [job for job in self.jobs if job.ready]

    def advance(self, steps):
        """Let whoever has a slot work. Returns the steps of each job."""
        before = [job.steps for job in self.jobs]
        for _ in range(steps):
            for job in self.running:
                job.do(spend).steps += 1
        return [job.steps - earlier for job, earlier in zip(self.jobs, before, strict=True)]

    def reach(self, job):
        """The steps that others take before this job runs."""
        return next(steps for steps in range(1000) if job.ready or not self.advance(1))

    def close(self):
        for over in self.blocked:
            over.set()
        for job in self.jobs:
            job.abandoned.set()
            job.orders.put(None)
        self.pool.shutdown()


@pytest.fixture(autouse=True)
def _own_time(monkeypatch):
    monkeypatch.setattr(jobs, "time", SimpleNamespace(monotonic=lambda: CLOCK.now))
    monkeypatch.setattr(jobs, "_POLL", 0.02)


@pytest.fixture
def bench(request):
    yield (made := Bench(getattr(request, "param", 1)))
    made.close()


@pytest.mark.parametrize("bench", [1, 3], indirect=True)
def test_short_jobs_fill_the_slots_and_keep_their_order(bench):
    started, slots = [bench.start() for _ in range(6)], bench.queue.width - 1
    for first in range(6):
        bench.advance(1)
        assert bench.running == started[first : first + slots]
        started[first].finish()


@pytest.mark.parametrize("tenant", ["a", "b"])
@pytest.mark.parametrize("kind", ["short", "live"])
def test_a_call_starts_at_once_beside_batches(bench, tenant, kind):
    for _ in range(5):
        bench.start("a", "long")
    bench.advance(40)
    call = bench.start(tenant, kind)
    assert call.ready
    bench.advance(1)
    assert bench.running == [call]


def test_a_batch_gets_a_fifth_of_a_slot_that_a_stream_wants(bench):
    bench.start("a", "long"), bench.start("a", "live")
    batch, stream = bench.advance(100)
    assert batch / (batch + stream) == pytest.approx(0.2, abs=0.03)


def test_tenants_share_equally_however_many_batches_they_send(bench):
    for tenant in "aaaab":
        bench.start(tenant, "long")
    first, second, third, fourth, other = bench.advance(80)
    assert (first, second, other) == pytest.approx((20, 20, 40), abs=2) and third == fourth == 0


@pytest.mark.parametrize("kind", ["short", "live", "long"])
def test_time_run_alone_is_not_owed_to_a_newcomer(bench, kind):
    bench.start("a", "long")
    bench.advance(200)
    bench.start("b", kind)
    assert all(bench.advance(12))


def test_a_flood_of_calls_does_not_delay_another_tenants(bench):
    for _ in range(20):
        bench.start("a")
    assert bench.reach(bench.start("b")) <= 1


def test_a_request_that_proves_costly_gives_way_to_its_tenants_cheap_ones(bench):
    slow, quick = bench.start(), bench.start()
    assert bench.reach(quick) == 4  # a quarter of a second
    quick.finish()
    assert bench.running == [slow]
    bench.advance(14)  # past a second, so it is long
    assert bench.start().ready


def test_a_blocked_job_holds_no_slot_and_resumes_before_later_ones(bench):
    first, second, third = (bench.start() for _ in range(3))
    over = first.block()
    assert bench.running == [second]
    over.set()
    bench.settle()
    assert bench.running == [second]
    second.finish()
    assert bench.running == [first] and not third.ready


def test_an_abandoned_job_stops_wherever_it_is_and_frees_what_it_held(bench):
    running = bench.start().hold(LARGE)
    over = running.block()
    for_large = [bench.start().hold(MEDIUM).hold(LARGE) for _ in range(3)]
    for_medium = bench.start().hold(MEDIUM)
    over.set()
    bench.settle()
    for_slot = [bench.start("a", "long") for _ in range(3)]  # the last waits for its tenant's others
    assert bench.running == [running]
    for job in (*reversed(for_slot), for_medium, *for_large):
        job.abandoned.set()
        assert isinstance(job.outcome.exception(60), AbandonedError)
    running.abandoned.set()
    assert isinstance(running.do(spend).outcome.exception(60), AbandonedError)
    assert bench.start("a", "long").hold(MEDIUM).hold(LARGE).ready


def test_a_failed_job_frees_what_it_held(bench):
    assert isinstance(bench.start("a", "long").hold(LARGE).do(lambda: 1 / 0).outcome.exception(), ZeroDivisionError)
    assert bench.start("a", "long").hold(LARGE).ready


def test_an_error_does_not_keep_what_its_job_had_decoded(bench):
    def decode():
        references.append(weakref.ref(samples := np.zeros(1)))
        raise KeyError(len(samples))

    def work():
        try:
            decode()
        except KeyError as error:
            raise ValueError from error

    references = []
    error = bench.start().do(work).outcome.exception()
    assert isinstance(error.__cause__, KeyError) and references[0]() is None


def test_a_cancelled_request_abandons_its_job():
    async def scenario():
        task = asyncio.create_task(scheduler.run(endless, abandoned, "a", "short"))
        await asyncio.to_thread(started.wait)
        task.cancel()
        await asyncio.wait([task])
        return await scheduler.run(lambda: "next", threading.Event(), "a", "short")

    def endless():
        started.set()
        while True:
            time.sleep(0.001)
            checkpoint()

    scheduler, started, abandoned = JobQueue(1, 1), threading.Event(), threading.Event()
    assert asyncio.run(scenario()) == "next"
    scheduler.close()


def test_a_job_that_waits_for_memory_holds_no_slot(bench):
    first = bench.start("a", "long").hold(LARGE)
    second = bench.start().hold(LARGE)
    assert bench.running == [first]
    first.hold(0)  # its next file
    assert second.ready


def test_a_request_waits_for_memory_with_nothing_decoded_and_starts_over_once(bench):
    holders = [(job := bench.start().hold(MEDIUM), job.block()) for _ in range(3)]
    first, second = (bench.start().hold(MEDIUM) for _ in range(2))
    assert not bench.running
    holders[0][1].set()
    bench.settle()
    holders[0][0].finish()
    assert bench.running == [first] and first.starts == 2
    assert first.hold(0).hold(MEDIUM).ready and (first.starts, second.starts) == (2, 1)


@pytest.mark.parametrize("list_bytes", [MEDIUM, LARGE])
def test_trial_lists_leave_the_audio_permits_to_other_requests(bench, list_bytes):
    for tenant in "ab":
        bench.start(tenant, "long").hold(list_bytes, "lists").hold(MEGABYTE).block()
    for tenant in "ab":
        bench.start(tenant, "long").hold(MEDIUM, "lists").block()
    assert bench.start("c").hold(MEDIUM).hold(LARGE).ready


def test_a_large_trial_list_waits_only_for_its_own_tenants_lists(bench):
    first = bench.start("a", "long").hold(LARGE, "lists")
    unblock = first.block()
    second = bench.start("a", "long").hold(LARGE).hold(LARGE, "lists")
    assert not second.ready
    bench.start("b", "long").hold(LARGE, "lists").hold(LARGE).finish()
    unblock.set()
    bench.settle()
    first.finish()
    assert second.ready


def test_a_flood_of_long_recordings_leaves_memory_for_other_tenants(bench):
    over = (first := bench.start().hold(LARGE)).block()
    for _ in range(20):
        if (job := bench.start().hold(MEDIUM)).ready:
            job.hold(LARGE)
    assert not bench.running
    bench.start("a").hold(MEGABYTE).finish()
    other = bench.start("b").hold(MEDIUM).hold(LARGE)
    over.set()
    bench.settle()
    first.finish()
    assert bench.running == [other]


@pytest.mark.parametrize("slots", [1, 2])
def test_any_mix_ends_and_stays_within_the_permits(slots):
    scheduler, sizes, peaks, lock = JobQueue(slots, 64), {}, Counter(), threading.Lock()

    def work(rng):
        for size in rng.choices([0, MEDIUM, LARGE], k=8):
            with lock:
                sizes.pop(rng, None)
            hold("audio", size)
            with lock:
                sizes[rng] = size
                peaks.update(Counter(sizes.values()) - peaks)
            with blocking():
                time.sleep(0.0002)
            spend(rng.choice([0, STEP, 2]))
        with lock:
            del sizes[rng]

    def run(seed):
        rng = random.Random(seed)
        scheduler.run_here(lambda: work(rng), over, rng.choice("abc"), rng.choice(["short", "live", "long"]))

    over = threading.Event()
    with ThreadPoolExecutor(40) as pool, ExitStack() as stack:
        stack.callback(over.set)
        assert len(list(pool.map(run, range(80), timeout=120))) == 80
    assert 0 < peaks[LARGE] <= slots and 0 < peaks[MEDIUM] <= 4 * slots


def test_a_full_queue_still_takes_a_tenant_that_has_less_than_its_share():
    def admit(tenant):
        for taken in range(100):
            try:
                stack.enter_context(scheduler.admitted(tenant))
            except UnavailableError:
                return taken

    scheduler = JobQueue(2, 10, (depths := []).append)
    with ExitStack() as stack:
        assert [admit(tenant) for tenant in "abca"] == [12, 6, 4, 0] and depths[-1] == 20
    with ExitStack() as stack:
        assert depths[-1] == 0 and admit("c") == 12
