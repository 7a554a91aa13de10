"""The service under load and faults, and the cost of each endpoint and command."""

import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
from tests.serving import server

import voxllr
from benchmarks.common import WORK, as_wavs, clips, excerpts, main, median_seconds, row, samples, write_wav


@contextmanager
def _serving(**settings: Any) -> Iterator[tuple[Any, httpx.Client]]:
    with TemporaryDirectory() as scratch, server(Path(scratch), **settings) as started:
        yield started


def _megabytes(process: Any, field: str = "VmRSS") -> int:
    return int(Path(f"/proc/{process.pid}/status").read_text().partition(field + ":")[2].split()[0]) // 1024


def _ms(work: Any, items: Any) -> str:
    return f"{1000 * median_seconds(work, items):.0f} ms"


def interfaces() -> None:
    """median time for clips of 3, 10 and 30 s"""
    recognizer, lengths = voxllr.load(threads=1), [excerpts(seconds, 6) for seconds in (3, 10, 30)]

    def command(*arguments: Any) -> None:
        subprocess.run([sys.executable, "-m", "voxllr", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)

    row("voxllr --help", _ms(command, ["--help"] * 5))
    row("voxllr inspect", _ms(command, ["inspect"] * 3))
    row("voxllr language", *(_ms(lambda path: command("language", path), paths[:2]) for paths in lengths))
    row("voxllr verify", *(_ms(lambda path: command("verify", path, path), paths[:2]) for paths in lengths))
    row("voxllr diarize", *(_ms(lambda path: command("diarize", path), paths[:2]) for paths in lengths))
    row("Python diarize", *(_ms(recognizer.diarize, paths) for paths in lengths))
    row("Python timeline", *(_ms(partial(recognizer.language, timeline=True), paths) for paths in lengths))
    row("Python language", *(_ms(recognizer.language, paths) for paths in lengths))
    row("Python voiceprint", *(_ms(recognizer.voiceprint, paths) for paths in lengths))
    started = time.perf_counter()
    with _serving(threads=1) as (process, client):
        row("server ready", f"{time.perf_counter() - started:.1f} s", f"{_megabytes(process)} MB")
        for request in (
            "PUT /v1/speakers/a?replace=true",
            "POST /v1/speakers/a/verify",
            "POST /v1/identify",
            "POST /v1/identify?party=any",
            "POST /v1/diarize",
            "POST /v1/voiceprints",
        ):
            method, url = request.split()

            def send(path: Path, method: str = method, url: str = url) -> None:
                client.request(method, url, files={"audio": path.read_bytes()}).raise_for_status()

            row(request, *(_ms(send, paths) for paths in lengths))


def long_recordings() -> None:
    """one thread: time, and the server's peak memory"""
    speech = np.concatenate([samples(clip) for clip in clips("librispeech", "test")])
    for minutes, channels in ((6, 1), (60, 1), (60, 2)):
        signal = np.resize(speech, minutes * 60 * 16000)
        turns = np.arange(len(signal)) // 160_000 % 2 == 0
        path = write_wav(
            WORK / "wav/long.wav", signal if channels == 1 else np.stack([signal * turns, signal * ~turns])
        )
        with _serving(threads=1) as (process, client):
            for endpoint, fields in (("language", {}), ("identify", {"channel": "1"})):
                with path.open("rb") as file:
                    started = time.perf_counter()
                    client.post(f"/v1/{endpoint}", files={"audio": file}, data=fields).raise_for_status()
                    seconds = time.perf_counter() - started
                row(
                    f"{endpoint}, {minutes} min, {channels} channels",
                    f"{seconds:.1f} s",
                    f"{_megabytes(process, 'VmHWM')} MB",
                )


def trial_lists() -> None:
    """one thread, 100 files: time, and the server's peak memory"""
    files = [
        ("audio", (f"{index}.wav", path.read_bytes()))
        for index, path in enumerate(as_wavs(clips("librispeech", "test")[:100]))
    ]
    block = "".join(f"{first} {second}\n" for first in range(100) for second in range(100))
    with _serving(threads=1) as (process, client):
        for layout, count in (("json", 10**4), ("json", 10**6), ("kaldi", 10**6), ("json", 10**7)):
            started, listed = time.perf_counter(), ("trials", ("list", block * (count // 10**4)))
            with client.stream("POST", "/v1/trials", files=[listed, *files], data={"format": layout}) as response:
                lines = sum(piece.count(b"\n") for piece in response.raise_for_status().iter_raw())
            assert lines >= count
            row(
                f"{count:,} trials as {layout}",
                f"{time.perf_counter() - started:.1f} s",
                f"{_megabytes(process, 'VmHWM')} MB",
            )


def memory() -> None:
    """resident memory over 10,000 requests: nine in ten of 0.2 to 1.5 s, the rest up to 15 s"""
    rng, source = np.random.default_rng(0), excerpts(30, 1)[0].read_bytes()
    lengths = rng.uniform(0.2, np.where(rng.random(10_000) < 0.9, 1.5, 15))
    with _serving() as (process, client), ThreadPoolExecutor(4) as pool:

        def send(index: int) -> None:
            audio = source[: 44 + 2 * int(16000 * lengths[index])]
            client.post("/v1/identify" if index % 2 else "/v1/language", files={"audio": audio}).raise_for_status()

        row(
            "MB after each 1,000",
            *(
                list(pool.map(send, range(first, first + 1000))) and _megabytes(process)
                for first in range(0, 10_000, 1000)
            ),
        )


def overload() -> None:
    """one thread and a queue of 8"""
    content = excerpts(10, 1)[0].read_bytes()
    with _serving(threads=1, max_queue=8) as (_, client), ThreadPoolExecutor(40) as pool:

        def post(endpoint: str = "language", count: int = 1) -> int:
            return client.post(f"/v1/{endpoint}", files=[("audio", content)] * count).status_code

        row("a 10 s clip alone", _ms(post, ["language"] * 5))
        batch = pool.submit(post, "language/batch", 60)
        time.sleep(1)
        row("beside a long batch", _ms(post, ["language"] * 5))
        flood = [pool.submit(post) for _ in range(39)]
        row("/healthz under overload", _ms(client.get, ["/healthz"] * 30))
        row("39 clips at once", dict(Counter(future.result() for future in flood)), "the batch", batch.result())


def kills() -> None:
    """kill -9 during a stream of enrolments, five times"""
    content, acknowledged = excerpts(3, 1)[0].read_bytes(), []
    with TemporaryDirectory() as scratch:
        for turn in range(5):
            with server(Path(scratch)) as (process, client), suppress(httpx.TransportError):
                threading.Timer(1 + 0.113 * turn, process.kill).start()
                for name in (f"{turn}-{index}" for index in range(10**6)):
                    client.put(f"/v1/speakers/{name}", files={"audio": content}).raise_for_status()
                    acknowledged.append(name)
        with server(Path(scratch)) as (_, client):
            kept = sum(
                client.post(f"/v1/speakers/{name}/verify", files={"audio": content}).is_success for name in acknowledged
            )
    row("acknowledged", len(acknowledged), "still verify", kept)


if __name__ == "__main__":
    main(
        {part.__name__: part for part in (interfaces, long_recordings, trial_lists, memory, overload, kills)},
        __doc__,
    )
