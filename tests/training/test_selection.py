"""Which rows the training commands fit on."""

from pathlib import Path

import numpy as np
from typer.testing import CliRunner

from error_codes import raises_code
from helpers import SAMPLES
from voxllr.cli.main import app
from voxllr.runtime.parallel import Executor
from voxllr.runtime.settings import RuntimeSettings
from voxllr_training import adapt
from voxllr_training.corpora.clips import Clip
from voxllr_training.corpora.splits import assign_splits, training_rows
from voxllr_training.data.cache import Workshop
from voxllr_training.kinds import prepare_stages
from voxllr_training.recipes.recipe import read_recipe
from voxllr_training.recipes.runner import Runner
from voxllr_training.tasks.language.fusion import Examples, Fusion, refine
from voxllr_training.tasks.speaker.trials import speaker_folds

RECIPE = """
data.dev = { split = "dev" }
stages.mel = { kind = "log-mel", bands = 24 }
stages.ubm = { kind = "ubm", input = "mel", data = "dev", components = 2 }
"""


def invoke(folder, command, rows, *flags):
    lines = (f"{SAMPLES}/john-1.ogg,{speaker},{split}" for speaker, split in rows)
    (folder / "m.csv").write_text("path,speaker,split\n" + "\n".join(lines))
    arguments = *command.split(), "--data", folder / "m.csv", "--out", folder / "out", *flags
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_train_refuses_a_speaker_in_both_train_and_dev(tmp_path):
    rows = ("ann", "train"), ("bob", "train"), ("bob", "valid"), ("cy", "dev")
    with raises_code("speaker_in_two_splits", speaker="bob"):
        invoke(tmp_path, "train default", rows)
    assert len(assign_splits([Clip(Path(), split="train"), Clip(Path(), split="dev")])) == 2


def test_adapt_fits_on_test_rows_only_when_told(tmp_path, monkeypatch):
    given = []

    def watched(bundle, clips, *_):
        given.append([clip.speaker for clip in clips])
        return bundle, {}

    monkeypatch.setattr(adapt, "adapt", watched)
    rows = ("ann", ""), ("bob", "dev"), ("cy", "test"), ("di", "Test")
    assert "Left out 2 `test` rows" in invoke(tmp_path, "adapt", rows).stderr
    assert "Left out" not in invoke(tmp_path, "adapt", rows, "--split", "test").stderr
    assert given == [["ann", "bob"], ["cy", "di"]]
    with raises_code("only_test_rows"):
        invoke(tmp_path, "adapt", rows[2:])


def test_calibration_rows_reach_back_ends_but_no_stage(tmp_path):
    (tmp_path / "r.toml").write_text(RECIPE)
    john = Clip(SAMPLES / "john-1.ogg", split="dev")
    cori = Clip(SAMPLES / "cori-1.ogg", split="dev", use="calibration")

    def fitted(*clips):
        recipe, folder = read_recipe(str(tmp_path / "r.toml")), tmp_path / str(len(clips))
        runner = Runner(recipe, prepare_stages(recipe), clips, Workshop(folder, Executor(), RuntimeSettings()))
        runner.require("ubm")
        return runner

    assert (runner := fitted(john, cori)).used == {john}
    assert [recording.clip for recording in runner.data("dev").recordings] == [john, cori]
    with raises_code("calibration_only_data_set"):
        fitted(cori)


def test_networks_learn_from_train_rows_that_are_not_for_calibration():
    rows = ("train", ""), ("train", "calibration"), ("dev", ""), ("test", "")
    clips = [Clip(Path(), split=split, use=use) for split, use in rows]
    assert training_rows(assign_splits(clips)) == clips[:1]


def test_without_speakers_a_session_stays_in_one_fold():
    clips = [Clip(Path(str(row)), session=f"call{row // 6}", language=("de", "fr")[row // 60]) for row in range(120)]
    held = np.array([clip.split == "dev" for clip in assign_splits(clips)])
    for folds, count in ((Examples({}, clips).folds(), 5), (speaker_folds(clips, 5), 5), (held, 2)):
        assert (folds.reshape(20, 6) == folds[::6, None]).all() and len(set(folds)) == count


def test_one_session_cannot_calibrate_languages():
    clips = [Clip(Path(name), session="call", language=name) for name in ("de", "fr")]
    with raises_code("too_few_calibration_speakers"):
        refine(np.zeros((2, 2)), ("de", "fr"), Examples({}, clips), ("de", "fr"), [], Fusion())
