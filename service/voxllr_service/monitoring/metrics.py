"""Prometheus metrics. With several workers they pass through files in PROMETHEUS_MULTIPROC_DIR."""

import os
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

from voxllr.arrays import Floats

MULTIPROCESS_DIRECTORY_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 120, 600
_LLRS = -8, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 8, 12
_SAMPLED = 1000  # scores of one request that enter the histogram


def _drop_dead_gauges(directory: Path) -> None:
    """A killed worker cannot delete its gauges' files, so whichever worker is scraped does."""
    for file in directory.glob("gauge_live*.db"):
        pid = int(file.stem.rpartition("_")[2])
        if not psutil.pid_exists(pid):
            with suppress(FileNotFoundError):  # another worker was scraped at the same time
                multiprocess.mark_process_dead(pid, str(directory))  # type: ignore[no-untyped-call]


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        common: dict[str, Any] = {"namespace": "voxllr", "registry": self._registry}
        self.requests = Counter("requests", "Requests answered.", ["method", "route", "status"], **common)
        self.latency = Histogram("request_seconds", "Time to answer.", ["route"], buckets=_SECONDS, **common)
        self.stages = Histogram(
            "stage_seconds", "Time in each stage of a request.", ["stage"], buckets=_SECONDS, **common
        )
        self.audio = Counter("audio_seconds", "Audio decoded.", **common)
        self.queue = Gauge("queue_depth", "Requests that wait for a core.", multiprocess_mode="livesum", **common)
        self.streams = Gauge("open_streams", "Live streams.", multiprocess_mode="livesum", **common)
        self.outcomes = Counter("results", "Results by task and status.", ["task", "status"], **common)
        self._llrs = Histogram(
            "llr", "Speaker LLRs, and the LLR of the best language.", ["task"], buckets=_LLRS, **common
        )

    def timing(self, stage: str) -> AbstractContextManager[Any]:
        return self.stages.labels(stage).time()

    def observe(self, task: str, llrs: Floats | list[float]) -> None:
        for llr in np.asarray(llrs)[:: len(llrs) // _SAMPLED + 1].tolist():
            self._llrs.labels(task).observe(llr)

    def render(self) -> bytes:
        if MULTIPROCESS_DIRECTORY_VARIABLE not in os.environ:
            return generate_latest(self._registry)
        _drop_dead_gauges(Path(os.environ[MULTIPROCESS_DIRECTORY_VARIABLE]))
        multiprocess.MultiProcessCollector(combined := CollectorRegistry())  # type: ignore[no-untyped-call]
        return generate_latest(combined)
