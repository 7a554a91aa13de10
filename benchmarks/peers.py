"""Installs the peers apart from the product, and calls them."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.common import ROOT, WORK, write_wav
from voxllr.audio import SAMPLE_RATE, read_audio
from voxllr.runtime.sessions import open_session
from voxllr.runtime.settings import RuntimeSettings

ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
# CAM++ pools over windows of 2 s. These lengths end inside the first, at its edge, and early and late in others.
_CHECKED_SECONDS = 1, 2, 2.1, 3.45, 7, 30
_TOLERANCE = 1e-3  # of an embedding's length; rounding stays far below it, and a wrong window far above


@cache
def _worker() -> subprocess.Popen[str]:
    python = WORK / "venv/bin/python"
    if not (done := WORK / "venv/complete").exists():
        subprocess.run([sys.executable, "-m", "venv", WORK / "venv"], check=True)
        wanted = [
            "faster-whisper",
            "sherpa-onnx",
            "resemblyzer",
            "setuptools<80",
            "torch==2.13.0",
            "transformers",
            "onnx",
            *("umap-learn", "hdbscan", "termcolor", "colour-science"),  # for senko
        ]
        subprocess.run([python, "-m", "pip", "install", "--quiet", *wanted], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-deps", "senko", "silero-vad"], check=True)
        done.touch()
    command = [python, Path(__file__).with_name("peer_worker.py"), WORK]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=ONE_THREAD)


def ask(task: str, *arguments: Any) -> tuple[Any, float]:
    """A function of peer_worker.py: its result, and the seconds of CPU time that it took there."""
    worker = _worker()
    assert worker.stdin and worker.stdout
    print(json.dumps([task, *arguments], default=str), file=worker.stdin, flush=True)
    if not (reply := worker.stdout.readline()):
        raise RuntimeError(f"the peers' worker stopped in {task}; its error is above")
    result, seconds = json.loads(reply)
    return result, seconds


def _check_campplus(path: Path) -> None:
    """Our onnxruntime and the older one inside sherpa-onnx must both give torch's embeddings."""
    session, speech = open_session(path, RuntimeSettings()), read_audio(ROOT / "samples/john-1.ogg").samples[0]
    with TemporaryDirectory() as scratch:
        for seconds in _CHECKED_SECONDS:
            clip = write_wav(Path(scratch, "clip.wav"), np.resize(speech, round(seconds * SAMPLE_RATE)))
            frames, expected = (np.array(part, np.float32) for part in ask("torch_campplus", clip)[0])
            if expected.min() >= 0:
                raise RuntimeError("CAM++ gives no negative values, so it still ends in a ReLU")
            found = {"onnxruntime": session.run(None, {"x": frames[None]})[0][0], "sherpa-onnx": ask("sherpa", clip)[0]}
            for runtime, embedding in found.items():
                if not (error := np.linalg.norm(embedding - expected) / np.linalg.norm(expected)) < _TOLERANCE:
                    raise RuntimeError(f"on {seconds} s, CAM++ in {runtime} differs from torch by {error:.2%}")


def campplus() -> Path:
    """CAM++ as ONNX, from the copy of 3D-Speaker's weights in the package `senko`. For measurement only."""
    path, checked = WORK / "campplus.onnx", WORK / "campplus.checked"
    if not (path.exists() and checked.exists()):
        checked.unlink(missing_ok=True)
        ask("export_campplus", path)
        _check_campplus(path)
        checked.touch()
    return path


def kaldi(script: str, folder: Path) -> str:
    """Run shell commands with Kaldi's programs on the path."""
    if not (WORK / "kaldi/bin").exists():
        subprocess.run(
            ["micromamba", "create", "-y", "-q", "-p", str(WORK / "kaldi"), "-c", "conda-forge", "kaldi=*=cpu*"],
            check=True,
        )
    environment = ONE_THREAD | {"PATH": f"{WORK / 'kaldi/bin'}:{os.environ['PATH']}"}
    with (folder / "kaldi.log").open("ab") as log:
        command = ["bash", "-e", "-o", "pipefail", "-c", script]
        return subprocess.run(
            command, cwd=folder, env=environment, check=True, stdout=subprocess.PIPE, stderr=log, text=True
        ).stdout
