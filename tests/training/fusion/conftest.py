"""Score files of two speaker systems and two language systems, for a development and an evaluation set."""

from pathlib import Path

import numpy as np
import pytest

LANGUAGES = ["de", "en", "fr"]


def write_rows(path, rows, separator=" "):
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))


def write_speaker_files(directory, rng):
    trials = [(model, segment) for model in range(20) for segment in range(60)]
    ids = [(f"m{model}", f"s{segment}") for model, segment in trials]
    targets = np.array([model == segment % 20 for model, segment in trials])
    labels = np.where(targets, "target", "nontarget")
    cosine, plda = rng.normal(size=(2, len(trials))) + 2 * targets
    for name, values in (("key", labels), ("cosine", (cosine / 10).round(5)), ("plda", (8 * plda - 20).round(4))):
        write_rows(directory / f"{name}.txt", [(*pair, value) for pair, value in zip(ids, values, strict=True)])
    quality = [(name, round(rng.uniform(1, 4), 2), rng.choice(["mic", "tel"])) for name in np.unique(ids)]
    write_rows(directory / "quality.csv", [("id", "log_seconds", "channel"), *quality], ",")


def write_language_files(directory, rng):
    labels = np.arange(90) % 3
    write_rows(directory / "utt2lang", [(f"u{index}", LANGUAGES[label]) for index, label in enumerate(labels)])
    for name in "acoustic", "phonotactic":
        scores = (rng.normal(size=(90, 3)) + 2 * np.eye(3)[labels]).round(4)
        rows = [(f"u{index}", *row) for index, row in enumerate(scores)]
        write_rows(directory / f"{name}.tsv", [("segmentid", *LANGUAGES), *rows], "\t")


@pytest.fixture
def score_files(tmp_path, monkeypatch, rng):
    """Change to a directory with `dev` and `eval`. In both, m0 s0 is the first trial, and a target."""
    monkeypatch.chdir(tmp_path)
    for directory in Path("dev"), Path("eval"):
        directory.mkdir()
        write_speaker_files(directory, rng)
        write_language_files(directory, rng)
