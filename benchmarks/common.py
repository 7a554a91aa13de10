"""The corpus, timing and tables."""

import argparse
import os
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path
from scipy.io import wavfile

import voxllr
from voxllr.arrays import Floats, unit_rows
from voxllr.audio import SAMPLE_RATE
from voxllr.maths.metrics import Detection
from voxllr.recognizer import Recognizer
from voxllr.runtime.parallel import Executor, one_blas_thread
from voxllr.runtime.settings import RuntimeSettings
from voxllr_training.corpora.clips import Clip, select
from voxllr_training.corpora.datasets import read_dataset
from voxllr_training.tasks.speaker.trials import Trials

ROOT = Path(__file__).parents[1]
MANIFEST = Path(os.environ.get("VOXLLR_BENCH_CORPUS", ROOT.parent / "shared/corpus/manifest.tsv"))
SPLIT = os.environ.get("VOXLLR_BENCH_SPLIT", "test")  # of the benchmarks that can also guide a choice, on `dev`
WORK = Path(os.environ.get("VOXLLR_BENCH_FOLDER", user_cache_path("voxllr-bench")))
ALL_CORES = Executor(RuntimeSettings().threads)


@cache
def clips(corpus: str | None, split: str) -> list[Clip]:
    return select(read_dataset(MANIFEST), corpus=corpus, split=split)


def samples(clip: Clip) -> Floats:
    return clip.read().samples[0]


def write_wav(path: Path, signal: Floats) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    wavfile.write(path, SAMPLE_RATE, (signal.T.clip(-1, 1) * 32767).astype(np.int16))
    return path


def as_wavs(chosen: Iterable[Clip]) -> list[Path]:
    """16-bit copies, which every peer can read."""
    paths = []
    for clip in chosen:
        path = (WORK / "wav" / "-".join(clip.path.parts[-3:])).with_suffix(".wav")
        paths.append(path if path.exists() else write_wav(path, samples(clip)))
    return paths


def excerpts(seconds: float, count: int) -> list[Path]:
    """Read speech of exactly this length, each from one session of another LibriSpeech test speaker."""
    pool, paths = clips("librispeech", "test"), []
    sessions = Counter((clip.speaker, clip.session) for clip in pool)
    for speaker, session in sorted(dict(key for key, size in sessions.items() if size > 5).items())[:count]:
        if not (path := WORK / "wav" / f"{speaker}-{session}-{seconds}s.wav").exists():
            joined = np.concatenate(
                [samples(clip) for clip in pool if (clip.speaker, clip.session) == (speaker, session)]
            )
            write_wav(path, np.resize(joined, round(seconds * SAMPLE_RATE)))
        paths.append(path)
    return paths


def timed(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def cpu_seconds[Result](work: Callable[..., Result], *arguments: Any, **options: Any) -> tuple[Result, float]:
    started = time.process_time()
    return work(*arguments, **options), time.process_time() - started


@cache
def recognizer() -> Recognizer:
    """Of the bundle in VOXLLR_BUNDLE, or else the embedded one."""
    (loaded := voxllr.load(os.environ.get("VOXLLR_BUNDLE"), threads=1)).warm()
    return loaded


def median_seconds(work: Callable[[Any], Any], items: Sequence[Any]) -> float:
    """After one call to warm up."""
    work(items[0])
    return statistics.median(timed(lambda item=item: work(item)) for item in items)  # type: ignore[misc]


def cosine_eer(vectors: Floats, chosen: Sequence[Clip]) -> str:
    trials, unit = Trials.among(chosen), unit_rows(vectors)
    return f"{Detection((unit @ unit.T)[tuple(trials.pairs)], trials.targets).eer:.2%}"


def row(*cells: Any) -> None:
    print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def main(parts: Mapping[str, Callable[[], None]], description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"Any of {', '.join(parts)}. Default: all.")
    one_blas_thread()
    for name in parser.parse_args().parts or parts:
        print(f"\n{name}: {parts[name].__doc__}", flush=True)
        parts[name]()
