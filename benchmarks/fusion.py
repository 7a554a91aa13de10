"""The speed of `voxllr fuse`, in CPU seconds, on synthetic scores of five systems.

Targets: ten million trials take under a minute, and fitting is twice as fast as scikit-learn's at the same Cllr.
VOXLLR_BENCH_TRIALS sets another number of trials.
"""

import os
import resource
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression

from benchmarks.common import cpu_seconds, main, row
from voxllr.arrays import Bools, Floats, Ints
from voxllr.maths.metrics import Detection
from voxllr_training.fusion import train_speaker_fusion

TRIAL_COUNT = int(os.environ.get("VOXLLR_BENCH_TRIALS", 10_000_000))
MODEL_COUNT = 1000
SPEAKER_COUNT = 200
SYSTEM_COUNT = 5


@cache
def generate_trials() -> tuple[Ints, Floats, Bools]:
    """Return the (N, 2) model and segment indices, (N, 5) correlated scores and (N,) targets of a full matrix."""
    rng = np.random.default_rng(0)
    pairs = np.column_stack(np.divmod(np.arange(TRIAL_COUNT), TRIAL_COUNT // MODEL_COUNT))
    targets = pairs[:, 0] % SPEAKER_COUNT == pairs[:, 1] % SPEAKER_COUNT
    scores = 0.6 * rng.normal(size=(TRIAL_COUNT, SYSTEM_COUNT)) + 0.8 * rng.normal(size=(TRIAL_COUNT, 1))
    scores[targets] += np.linspace(2.8, 3.6, SYSTEM_COUNT)
    return pairs, scores * [0.1, 1, 10, 1, 3] + [0.1, 0, -30, 2, -5], targets


def run_fuse(*arguments: str | Path) -> float:
    """Return the user and system CPU seconds of `voxllr fuse` with `arguments`."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "voxllr", "fuse", *arguments], check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure_commands() -> None:
    """`fuse train` and `fuse apply` on Kaldi text files. Two of the five have their rows shuffled."""
    pairs, scores, targets = generate_trials()
    ids = pl.DataFrame(pairs, ["model", "segment"]).select(
        pl.format("model_{}", pl.col("model") + 10_000), pl.format("segment_{}", pl.col("segment") + 100_000).alias("s")
    )
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        labels = pl.Series(["nontarget", "target"]).gather(targets.astype(np.int32))
        ids.with_columns(label=labels).write_csv(directory / "key", include_header=False, separator=" ")
        score_flags: list[str | Path] = []
        for index in range(SYSTEM_COUNT):
            frame = ids.with_columns(score=scores[:, index]).sample(fraction=1, shuffle=bool(index % 2), seed=index)
            frame.write_csv(directory / f"system{index}", include_header=False, separator=" ", float_precision=5)
            score_flags += "--scores", directory / f"system{index}"
        model_path = directory / "model.json"
        train_seconds = run_fuse("train", *score_flags, "--key", directory / "key", "--out", model_path)
        apply_seconds = run_fuse("apply", *score_flags, "--model", model_path, "--out", directory / "llrs")
    peak_gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    row("trials", "train", "apply", "both", "peak GB")
    row(f"{TRIAL_COUNT:,}", train_seconds, apply_seconds, train_seconds + apply_seconds, peak_gigabytes)


def measure_fitting() -> None:
    """Fitting on arrays, with the Cllr on the training trials. scikit-learn has balanced class weights."""
    pairs, scores, targets = generate_trials()
    row("estimator", "seconds", "Cllr", "Cllr with bounds")
    for name, options in (
        ("cross-validated", {"speakers": pairs % SPEAKER_COUNT}),
        ("fixed penalty", {"penalty": 1e-7}),
    ):
        model, seconds = cpu_seconds(train_speaker_fusion, scores, targets, **options)
        linear_llrs = scores @ [system.weight for system in model.systems] + model.offset
        cllrs = (f"{Detection(llrs, targets).cllr:.5f}" for llrs in (linear_llrs, model.apply(scores)))
        row(f"voxllr, {name}", seconds, *cllrs)
    standardized = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    for solver, name, inputs in (
        ("lbfgs", "raw", scores),
        ("lbfgs", "standardized", standardized),
        ("newton-cholesky", "raw", scores),
    ):
        peer, seconds = cpu_seconds(LogisticRegression(solver=solver, class_weight="balanced").fit, inputs, targets)
        cllr = Detection(peer.decision_function(inputs), targets).cllr
        row(f"scikit-learn, {solver}, {name} scores", seconds, f"{cllr:.5f}", "")


if __name__ == "__main__":
    main({"commands": measure_commands, "fitting": measure_fitting}, __doc__)
