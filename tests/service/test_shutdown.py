"""The drain's deadline, and the gauges of a worker that was killed."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from helpers import ROOT
from serving import sample, server, wait_for
from voxllr_service.access.drain import DrainDeadline
from voxllr_service.errors import UnavailableError
from voxllr_service.monitoring.metrics import MULTIPROCESS_DIRECTORY_VARIABLE, Metrics

WORKER = """
from voxllr_service.monitoring.metrics import Metrics

metrics = Metrics()
metrics.streams.inc()
metrics.audio.inc(7)
print(flush=True)
input()
"""


def test_a_request_that_outlasts_the_drain_gets_a_503(tmp_path):
    with (
        server(tmp_path, bundle=ROOT / "tests/released/bundle", drain_seconds=1) as (process, client),
        ThreadPoolExecutor(1) as pool,
    ):
        files = [sample("john-1")] * 2000
        reply = pool.submit(client.post, "/v1/language/batch", files=files)
        wait_for(lambda: 'stage="decode"' in client.get("/metrics").text)
        process.terminate()
        assert (reply.result().status_code, reply.result().json()["code"]) == (503, "drain_timeout")
        assert process.wait(60) == 0


def test_a_request_that_begins_during_the_drain_shares_its_deadline(monkeypatch):
    monkeypatch.setattr(threading.Timer, "start", lambda _: None)  # it would end this process

    async def send_late_request():
        drain = DrainDeadline(0.01)
        drain.start()
        await asyncio.sleep(0.02)
        drain.start()  # a second signal
        async with drain.limit_request():
            for _ in range(3):
                await asyncio.sleep(0)

    with pytest.raises(UnavailableError) as raised:
        asyncio.run(send_late_request())
    assert raised.value.code == "drain_timeout"


def test_a_killed_workers_gauges_are_dropped_and_its_counters_kept(tmp_path, monkeypatch):
    metrics = Metrics()
    monkeypatch.setenv(MULTIPROCESS_DIRECTORY_VARIABLE, str(tmp_path))
    with subprocess.Popen([sys.executable, "-c", WORKER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        worker.stdout.readline()
        assert b"voxllr_open_streams 1.0" in metrics.render()
        worker.kill()
    assert b"voxllr_open_streams 1.0" not in metrics.render()
    assert b"voxllr_audio_seconds_total 7.0" in metrics.render()
