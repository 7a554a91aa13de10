"""A recipe that its data cannot support fails before any stage is fitted."""

import pytest

from error_codes import raises_code
from voxllr.runtime.parallel import Executor
from voxllr.runtime.settings import RuntimeSettings
from voxllr_training.corpora.clips import Clip
from voxllr_training.data.cache import Workshop
from voxllr_training.recipes.recipe import read_recipe
from voxllr_training.recipes.runner import Runner
from voxllr_training.train import train


class FittingStartedError(Exception):
    pass


@pytest.fixture
def train_until_fitting(tmp_path, monkeypatch):
    """Return a function that trains a recipe on empty files, and raises when the first stage would be fitted."""

    def raise_fitting_started(*_):
        raise FittingStartedError

    def train_until_fitting(recipe, *groups):
        clips = []
        for group_index, (speaker_count, labels) in enumerate(groups):
            for index in range(2 * speaker_count):
                (path := tmp_path / f"{group_index}-{index}.wav").touch()
                clips.append(Clip(path, f"{group_index}-{index // 2}", str(index), **labels))
        train(read_recipe(recipe), clips, Workshop(tmp_path / "cache", Executor(), RuntimeSettings()))

    monkeypatch.setattr(Runner, "_fit", raise_fitting_started)
    return train_until_fitting


DEV_SPEAKERS = 10, {"split": "dev", "gender": "f"}
FEMALE = {"split": "train", "gender": "f"}
MALE = {"split": "train", "gender": "m"}


def test_small_cohort_of_one_gender_fails_before_fitting(train_until_fitting):
    with raises_code("too_little_stage_data", stage="zt-m", data_set="male", minimum=10, value=9):
        train_until_fitting("but-sre08", DEV_SPEAKERS, (10, FEMALE), (9, MALE))


def test_empty_data_set_fails_before_fitting(train_until_fitting):
    with raises_code("empty_data_set", data_set="male"):
        train_until_fitting("but-sre08", DEV_SPEAKERS, (10, FEMALE))


def test_sufficient_data_starts_fitting_though_unused_stage_has_none(train_until_fitting):
    with pytest.raises(FittingStartedError):
        train_until_fitting("but-sre08", DEV_SPEAKERS, (10, FEMALE), (10, MALE))


@pytest.mark.parametrize(("split", "data_set"), [("train", "dev"), ("dev", "train")])
def test_language_data_set_of_one_language_fails_before_fitting(split, data_set, train_until_fitting):
    english = [(3, {"split": name, "language": "en"}) for name in ("train", "dev")]
    with raises_code("too_little_stage_data", data_set=data_set, unit="languages", value=1):
        train_until_fitting("but-lre09", *english, (3, {"split": split, "language": "de"}))
