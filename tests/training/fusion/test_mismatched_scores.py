"""Applying a fusion to scores on another scale than its training scores."""

import numpy as np
import pytest

from voxllr_training.fusion import train_language_fusion, train_speaker_fusion

TARGETS = np.arange(2000) % 10 == 0
SCORES = np.random.default_rng(0).normal(size=len(TARGETS)) + 3 * TARGETS


@pytest.fixture(scope="module")
def model():
    return train_speaker_fusion(SCORES, TARGETS)


def test_scores_of_another_system_give_zero_even_within_training_range(model):
    scaled_scores = 20 * SCORES
    assert (np.abs(scaled_scores) < 3).sum() > 100
    assert not model.apply(scaled_scores).any()


def test_sentinel_scores_do_not_change_other_llrs(model):
    llrs = model.apply(np.r_[SCORES, np.full(len(SCORES), -1e10)])
    np.testing.assert_array_equal(llrs[: len(SCORES)], model.apply(SCORES))


def test_language_scores_of_another_system_have_zero_reliability():
    languages = ["de", "en", "fr"]
    indices = np.arange(300) % len(languages)
    scores = np.random.default_rng(0).normal(size=(300, 3)) + 2 * np.eye(3)[indices]
    model = train_language_fusion([scores], np.array(languages)[indices], [languages])
    assert model.compute_reliability([scores]).all()
    assert not model.compute_reliability([5 * scores]).any()
