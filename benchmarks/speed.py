"""voxllr beside its peers, in turn, on the same audio and one thread."""

import statistics
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from tests.serving import server

import voxllr
from benchmarks import against_kaldi
from benchmarks.common import MANIFEST, WORK, as_wavs, clips, cosine_eer, excerpts, main, median_seconds, row, timed
from benchmarks.peers import ask, campplus
from voxllr.frontends.networks.whisper import Whisper
from voxllr.maths.gmm import Gmm
from voxllr.maths.subspace import Subspace
from voxllr_training.estimators.subspace import expect

_LENGTHS = 3, 10, 30


def adapted_bundle() -> Path:
    """The embedded bundle with CAM++, adapted on LibriSpeech dev."""
    if not ((out := WORK / "adapted") / "bundle.json").exists():
        options: Any = [
            "--data",
            MANIFEST,
            "--split",
            "dev",
            "--corpus",
            "librispeech",
            "--embedding",
            campplus(),
            "--out",
            out,
        ]
        row(
            "adapting on 1.2 h, all cores",
            f"{timed(lambda: subprocess.run([sys.executable, '-m', 'voxllr', 'adapt', *options], check=True)):.0f} s",
        )
    return out


def _in_turn(ours: Callable[[Any], Any], theirs: Callable[[Any], float], items: list[Any]) -> tuple[str, str, str]:
    """Medians, after one call of each to warm up. `theirs` returns its own time."""
    times = [(timed(lambda item=item: ours(item)), theirs(item)) for item in (items[0], *items)][1:]  # type: ignore[misc]
    own, other = map(statistics.median, zip(*times, strict=True))
    return f"{1000 * own:.0f} ms", f"{1000 * other:.0f} ms", f"{other / own:.1f}x"


def language() -> None:
    """the whole HTTP request, faster-whisper's detect_language in process, ratio, how many of each said English"""
    with TemporaryDirectory() as scratch, server(Path(scratch), threads=1) as (_, client):

        def ours(path: Path) -> str:
            return client.post("/v1/language", files={"audio": path.read_bytes()}).json()["language"]

        def theirs(path: Path) -> float:
            chances, seconds = ask("faster_whisper", path)
            answers[path] = max(chances, key=chances.get)
            return seconds

        for seconds in _LENGTHS:
            answers: dict[Path, str] = {}
            times = _in_turn(ours, theirs, paths := excerpts(seconds, 12))
            row(
                f"{seconds} s",
                *times,
                f"{sum(ours(path) == 'en' for path in paths)} and {list(answers.values()).count('en')} of 12",
            )


def verify() -> None:
    """the whole HTTP request for two clips, the peer's two embeddings in process, ratio"""
    for peer, flags in (("sherpa", ["--bundle", str(adapted_bundle())]), ("resemblyzer", [])):
        with TemporaryDirectory() as scratch, server(Path(scratch), *flags, threads=1) as (_, client):
            for seconds in _LENGTHS:
                paths = excerpts(seconds, 12)
                times = _in_turn(
                    lambda pair: client.post(
                        "/v1/verify", files={"enroll": pair[0].read_bytes(), "test": pair[1].read_bytes()}
                    ).raise_for_status(),
                    lambda pair, peer=peer: sum(ask(peer, path)[1] for path in pair),  # type: ignore[misc]
                    list(zip(paths, paths[1:] + paths[:1], strict=True)),
                )
                row(f"{'CAM++' if flags else 'embedded'} against {peer}, {seconds} s", *times)


def peer_accuracy() -> None:
    """EER by cosine on LibriSpeech test and on VoxCeleb dev; benchmarks.accuracy has voxllr's"""
    campplus()
    sets = clips("librispeech", "test"), clips("voxceleb", "dev")
    for peer in ("sherpa", "resemblyzer"):
        row(peer, *(cosine_eer(np.array([ask(peer, path)[0] for path in as_wavs(chosen)]), chosen) for chosen in sets))


def scaling() -> None:
    """10 s clips a second under 16 clients"""
    contents, rates = [path.read_bytes() for path in excerpts(10, 12)] * 10, []
    for threads in (1, 2):
        with (
            TemporaryDirectory() as scratch,
            server(Path(scratch), threads=threads) as (_, client),
            ThreadPoolExecutor(16) as pool,
        ):
            rates.append(
                len(contents)
                / timed(
                    lambda: list(
                        pool.map(
                            lambda content: client.post("/v1/language", files={"audio": content}).raise_for_status(),
                            contents,
                        )
                    )
                )
            )
    row("1 thread", rates[0], "2 threads", rates[1], f"{rates[1] / rates[0]:.2f}x")


def kernels() -> None:
    """GFLOP/s, and the share of this core's float32 matrix product"""
    rng = np.random.default_rng(0)
    square, frames = (rng.standard_normal((2000, 2000), np.float32), rng.standard_normal((50_000, 60), np.float32))
    gmm, subspace = (
        Gmm(np.full(512, 1 / 512), frames[:512], np.ones((512, 60))),
        Subspace(rng.standard_normal((512, 60, 200), np.float32) / 20),
    )
    block = np.ones((512, 512), np.float32), rng.standard_normal((512, 512, 60), np.float32)
    whisper, mel = (voxllr.load().bundle.graph.nodes["whisper"].stage, rng.standard_normal((80, 1000), np.float32))
    assert isinstance(whisper, Whisper)
    works: dict[str, tuple[float, Callable[[Any], Any]]] = {
        "matrix product": (2 * 2000**3, lambda _: square @ square),
        "UBM E-step": (4 * 50_000 * 121 * 512, lambda _: gmm.moments(frames)),
        "total-variability E-step": (
            512 * (4 * 512 * (20_100 + 60 * 200) + 200**3),
            lambda _: expect(subspace, [block]),
        ),
        "Whisper on 10 s, mostly int8": (
            500 * (6 * (24 * 512**2 + 4 * 500 * 512) + 6 * 512 * 672),
            lambda _: whisper.infer(mel),
        ),
    }
    rates = {name: flops / median_seconds(work, range(3)) / 1e9 for name, (flops, work) in works.items()}
    for name, rate in rates.items():
        row(name, round(rate), f"{rate / rates['matrix product']:.0%}")


if __name__ == "__main__":
    parts = (language, verify, peer_accuracy, against_kaldi.ivectors, against_kaldi.trial_scoring, scaling, kernels)
    main({part.__name__: part for part in parts}, __doc__)
