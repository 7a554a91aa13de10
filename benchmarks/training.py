"""How training grows with the corpus and with the model."""

import os
import resource
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import clips, main, row, timed
from voxllr.maths.gmm import Gmm
from voxllr.maths.subspace import Subspace
from voxllr_training.estimators.subspace import Expectations, expect, maximise

_RECIPE = """
data = { train = {}, dev = { split = "dev" } }
speaker = { data = "dev", systems = "cosine", search = "ivector" }
[stages]
mel = { kind = "log-mel", bands = 30 }
cepstra = { kind = "cepstra", input = "mel" }
mfcc = { kind = "deltas", input = "cepstra" }
ubm = { kind = "ubm", input = "mfcc", data = "train", components = 256, frames = 100_000 }
ivector = { kind = "ivector", input = "ubm", data = "train", rank = 100 }
cosine = { kind = "cosine", input = "ivector" }
"""


def growth() -> None:
    """`voxllr train` of an i-vector system from audio, on one thread: time and peak memory"""
    for every in (10, 1):
        with TemporaryDirectory() as scratch:
            folder, chosen = Path(scratch), [*clips(None, "train")[::every], *clips("voxceleb", "dev")]
            rows = ("\t".join([str(clip.path), clip.speaker, clip.session, clip.split]) for clip in chosen)
            (folder / "data").write_text("\n".join(["path\tspeaker\tsession\tsplit", *rows]))
            (folder / "recipe").write_text(_RECIPE)
            arguments = ["train", "recipe", "--data", "data", "--out", "out", "--threads", "1"]
            started = time.perf_counter()
            process = subprocess.Popen([sys.executable, "-m", "voxllr", *arguments], cwd=folder, stdout=sys.stderr)
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0
            row(f"{len(chosen):,} clips", f"{time.perf_counter() - started:.0f} s", f"{usage.ru_maxrss // 1024} MB")


def _iterate(subspace: Subspace, blocks: list[tuple[np.ndarray, np.ndarray]]) -> None:
    started = time.perf_counter()
    statistics = Expectations(*expect(subspace, blocks))
    middle = time.perf_counter()
    maximise(statistics, subspace.rank)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    row(
        f"rank {subspace.rank}",
        f"E {middle - started:.0f} s",
        f"M {time.perf_counter() - middle:.0f} s",
        f"{peak:.1f} GB",
    )


def paper_sizes() -> None:
    """one EM iteration with 2,048 Gaussians of 60 features, on random data: 500,000 frames; 544 recordings"""
    rng = np.random.default_rng(0)
    frames = rng.standard_normal((500_000, 60), np.float32)
    ubm = Gmm(np.full(2048, 1 / 2048), frames[:2048] / 2, np.ones((2048, 60)))
    row("UBM", f"{timed(partial(ubm.moments, frames)):.0f} s")
    blocks = [(rng.uniform(0, 10, (136, 2048)), rng.standard_normal((136, 2048, 60), np.float32))] * 4
    for rank in (300, 600):
        _iterate(Subspace(rng.standard_normal((2048, 60, rank), np.float32) / 50), blocks)


if __name__ == "__main__":
    main({part.__name__: part for part in (growth, paper_sizes)}, __doc__)
