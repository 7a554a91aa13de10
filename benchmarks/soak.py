"""One server under faults, good requests, writes, streams, a locked store and restarts, all at once. Needs Linux.

It exits with 1 after a 500, a wrong answer or a lost write. Memory and latency are for the reader to judge.
"""

import argparse
import json
import random
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import psutil
from sqlalchemy import create_engine
from tests.serving import SAMPLES, get_authorization, sample, server
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from benchmarks.common import row, timed
from benchmarks.soak_faults import Fault, faults
from voxllr.audio import SAMPLE_RATE, read_audio
from voxllr_service.settings import parse_database_url
from voxllr_service.store.database import Database

# Each run of the server: its share of the time, and how it ends. Memory is followed through the long one.
_LIVES = (0.06, "kill"), (0.06, "terminate"), (0.7, "kill"), (0.06, "kill"), (0.06, "terminate"), (0.06, "kill")
_SPEAKERS = 60  # at most; the more there are, the likelier a write is a deletion
_FRAME = SAMPLE_RATE // 5  # bytes of a tenth of a second


class Soak:
    """Each kind of load is a method that does one piece of it."""

    client: httpx.Client
    process: Any

    def __init__(self, directory: Path, database_url: str, cpu_limit: float | None) -> None:
        self.directory = directory
        self.ending = threading.Event()
        self._rng = random.Random(0)
        self._database_url = parse_database_url(database_url)
        self._cpu_limit = cpu_limit
        self._load_start = (0.0, 0.0)  # the time and the CPU seconds at which the current run's load began
        self.load_seconds = 0.0  # of the finished runs, as are the CPU seconds
        self.cpu_seconds = 0.0
        self.statuses, self.wrong, self.done = Counter[int](), Counter[str](), Counter[str]()
        self.latencies: list[float] = []
        self.megabytes: list[int] = []
        self.lost: set[str] = set()
        self._enrolled: dict[str, bool] = {}  # as last acknowledged; a write that got no answer leaves no entry
        self._faults, self._numbers = deque(self._rng.sample(known := faults(), len(known))), count()
        self._pcm = (read_audio(SAMPLES / "john-2.ogg").samples[0] * 32767).astype("<i2").tobytes()

    def _send(self, name: str, request: str, statuses: tuple[int, ...], **options: Any) -> httpx.Response:
        method, path = request.split()
        reply = self.client.request(method, path, **options)
        self.statuses[reply.status_code] += 1
        if reply.status_code not in statuses:
            self.wrong[f"{name}: {reply.status_code} {reply.text[:200]}"] += 1
        return reply

    def ask(self) -> None:
        reply = self._send("a good request", "POST /v1/language", (200,), files=[sample("john-1")], data={"end": 3})
        if reply.is_success and reply.json()["language"] != "en":
            self.wrong["a good request: another language"] += 1

    def good(self) -> None:
        self.latencies.append(timed(self.ask))

    def _read_cpu_seconds(self) -> float:
        """Sum the CPU time of the server and of this process."""
        times = psutil.Process(self.process.pid).cpu_times()
        return float(times.user + times.system + time.process_time())

    def _measure_load(self) -> tuple[float, float]:
        """Return the seconds under load and their CPU seconds, over all runs so far."""
        start_time, start_cpu_seconds = self._load_start
        load_seconds = self.load_seconds + time.monotonic() - start_time
        return load_seconds, self.cpu_seconds + self._read_cpu_seconds() - start_cpu_seconds

    def _wait_for_cpu_budget(self) -> bool:
        """Wait until the mean CPU use is within the limit. Return False if the run ends first."""
        while self._cpu_limit:
            load_seconds, cpu_seconds = self._measure_load()
            if cpu_seconds <= self._cpu_limit * load_seconds:
                break
            if self.ending.wait(0.5):
                return False
        return True

    def fault(self) -> None:
        def send(fault: Fault) -> None:
            timeout = httpx.Timeout(600, read=fault.timeout_seconds or 600)
            try:
                self._send(fault.name, fault.request, (*fault.statuses, 503), files=fault.files, timeout=timeout)
            except httpx.ReadTimeout:
                if not fault.timeout_seconds:
                    raise
                self.done["requests abandoned"] += 1

        if not self._wait_for_cpu_budget():
            return
        self._faults.rotate()
        with ThreadPoolExecutor((fault := self._faults[0]).copies) as pool:
            list(pool.map(send, [fault] * fault.copies))
        self.done["faults"] += 1

    def write(self) -> None:
        held = [name for name, present in self._enrolled.items() if present]
        if held and self._rng.random() < max(0.25, len(held) / _SPEAKERS):
            del self._enrolled[name := self._rng.choice(held)]
            if (reply := self._send("a deletion", f"DELETE /v1/speakers/{name}", (204, 503))).status_code == 404:
                self.lost.add(name)
            self._enrolled[name] = reply.status_code == 503
        else:
            name, files = f"José-{next(self._numbers)}", [sample(self._rng.choice(["john-1", "ljspeech-1"]))]
            reply = self._send("an enrolment", f"PUT /v1/speakers/{name}", (201, 503), files=files, data={"end": 4})
            self._enrolled[name] = reply.is_success
        self.done["writes acknowledged"] += reply.is_success

    def search(self) -> None:
        self._send("a search", "POST /v1/identify", (200, 422, 503), files=[sample("john-2")], data={"end": 3})

    def stream(self) -> None:
        """In real time. One client in four hangs up midway."""
        address = f"ws://127.0.0.1:{self.client.base_url.port}/v1/stream?encoding=pcm_s16le&sample_rate={SAMPLE_RATE}"
        headers = get_authorization(self.client)
        with connect(address, additional_headers=headers, proxy=None, max_queue=None, ping_interval=None) as socket:
            hangs_up = self._rng.random() < 0.25
            for first in range(0, len(self._pcm) // (1 + hangs_up), _FRAME):
                socket.send(self._pcm[first : first + _FRAME])
                time.sleep(0.1)
            if not hangs_up:
                socket.send('{"type": "end"}')
                if (last := json.loads(list(socket)[-1]))["type"] != "final":
                    self.wrong[f"a stream: {last}"] += 1
        self.done["streams"] += 1

    def lock(self) -> None:
        is_sqlite = self._database_url.get_backend_name() == "sqlite"
        engine = create_engine(self._database_url, connect_args={"timeout": 60} if is_sqlite else {})
        with engine.connect() as connection:
            # One table, which every write locks first. Taking several could deadlock with the server.
            connection.exec_driver_sql("BEGIN EXCLUSIVE" if is_sqlite else "LOCK clock")
            self.ending.wait(self._rng.choice([2, 12]))  # within the server's lock timeout, and beyond it
        engine.dispose()
        self.done["locks"] += 1

    def memory(self, field: str = "VmRSS") -> int:
        return int(Path(f"/proc/{self.process.pid}/status").read_text().partition(field + ":")[2].split()[0]) // 1024

    def _repeat(self, load: Callable[[], None], pause: float) -> None:
        while not self.ending.wait(self._rng.uniform(0, 2 * pause)):
            try:
                load()
            except (httpx.TransportError, WebSocketException, OSError, psutil.NoSuchProcess) as error:
                if not self.ending.is_set():
                    self.wrong[f"{load.__name__}: {error!r}"] += 1

    def live(self, seconds: float, ending: str) -> list[int]:
        """Load the server, and stop it in the middle of that. Returns its megabytes in each second."""
        slowdown = max(1, 1 / (self._cpu_limit or 1))  # of the cheap loads; faults use what they leave
        loads = (
            (self.good, 0.5 * slowdown),
            (self.fault, 1.5),
            (self.write, 1 * slowdown),
            (self.search, 4 * slowdown),
            (self.stream, 5 * slowdown),
            (self.lock, 40),
        )
        self.ending.clear()
        self._load_start = (time.monotonic(), self._read_cpu_seconds())
        until, megabytes = time.monotonic() + seconds, []
        with ThreadPoolExecutor(len(loads)) as pool:
            running = [pool.submit(self._repeat, *load) for load in loads]
            try:
                while time.monotonic() < until:
                    assert self.process.poll() is None, "the server has died"
                    megabytes.append(self.memory())
                    time.sleep(1)
                self.megabytes.append(self.memory("VmHWM"))
                totals = self._measure_load()
            finally:
                self.ending.set()
                getattr(self.process, ending)()
                self.process.wait()
        for future in running:
            future.result()
        self.load_seconds, self.cpu_seconds = totals
        return megabytes

    def check_writes(self, verify: bool = False) -> None:
        page = self.client.get("/v1/speakers?limit=1000").raise_for_status().json()
        stored = {speaker["id"] for speaker in page["speakers"]}
        self.lost |= {name for name, present in self._enrolled.items() if present != (name in stored)}
        for name in stored if verify else ():
            if not self.client.post(
                f"/v1/speakers/{name}/verify", files=[sample("john-2")], data={"end": 2}
            ).is_success:
                self.lost.add(name)


def _logged_failures(log: Path) -> int:
    """These include requests whose client had left, and files of a batch."""
    failures = [line for line in log.read_text().splitlines() if '"level": "error"' in line]
    for line in failures[:5]:
        print(line, file=sys.stderr)
    return len(failures)


def _report(soak: Soak, idle: list[float], memory: list[int]) -> bool:
    """Whether nothing failed."""
    logged, periods = _logged_failures(soak.directory / "log"), np.array_split(memory, min(10, len(memory)))
    row("done", ", ".join(f"{number:,} {what}" for what, number in sorted(soak.done.items())))
    row("cores used by the server and the clients", soak.cpu_seconds / soak.load_seconds)
    row("statuses", ", ".join(f"{status}: {number:,}" for status, number in sorted(soak.statuses.items())))
    row("500s", soak.statuses[500], "errors in the server's log", logged)
    row("acknowledged writes lost", len(soak.lost))
    row("wrong answers", soak.wrong.total(), *(f"{number} x {what}" for what, number in soak.wrong.most_common(10)))
    for name, summary in (("least", np.min), ("median", np.median), ("most", np.max)):
        row(f"{name} MB in each tenth of the longest run", *(round(summary(period)) for period in periods))
    row("peak MB of each run", *soak.megabytes)
    for name, seconds in (("idle", idle), ("under load", soak.latencies)):
        figures = (f"p{rank} {1000 * np.percentile(seconds, rank):.0f} ms" for rank in (50, 90, 99))
        row(f"language of 3 s, {name}", f"{len(seconds):,} requests", *figures)
    ratios = np.percentile(soak.latencies, 99) / np.percentile(idle, [50, 99])
    row("p99 under load", f"{ratios[0]:.1f} x the idle median", f"{ratios[1]:.1f} x the idle p99")
    return not (soak.statuses[500] or logged or soak.lost or soak.wrong)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60, help="Under load, without the restarts. Default: 60.")
    parser.add_argument("--threads", type=int, default=2, help="Of the server. Default: 2.")
    parser.add_argument("--database-url", help="An empty PostgreSQL database. Default: a temporary SQLite file.")
    parser.add_argument("--cpu", type=float, help="Pace the load to a mean of this many cores, such as 0.3.")
    options, memory = parser.parse_args(), list[int]()
    with TemporaryDirectory() as scratch:
        database_url = options.database_url or f"sqlite:///{scratch}/speakers.db"
        with closing(Database(database_url)) as database:
            if database.get_revision():
                parser.error("--database-url must name an empty database, since the soak writes to it and locks it")
        soak = Soak(Path(scratch), database_url, options.cpu)
        start_server = partial(server, soak.directory, threads=options.threads, database_url=database_url)
        with start_server() as (soak.process, soak.client):
            idle = [timed(soak.ask) for _ in range(min(300, 31 + round(5 * options.minutes)))][1:]
        for share, ending in _LIVES:
            with start_server() as (soak.process, soak.client):
                soak.check_writes()
                memory = max(memory, soak.live(60 * options.minutes * share, ending), key=len)
            print(f"{ending} after {options.minutes * share:.1f} min", file=sys.stderr)
        with start_server() as (soak.process, soak.client):
            soak.check_writes(verify=True)
        sys.exit(not _report(soak, idle, memory))


if __name__ == "__main__":
    main()
