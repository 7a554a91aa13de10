"""Language fusion on arrays."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from error_codes import raises_code
from voxllr.arrays import log_softmax
from voxllr.maths.metrics import multiclass_cllr
from voxllr_training.fusion import load_fusion, save_fusion, train_language_fusion

LANGUAGES = np.array(["de", "en", "fr"])
COLUMNS = [list(LANGUAGES)]


def draw_segments(rng, segment_count, separation=1.5):
    labels = np.arange(segment_count) % 3
    return rng.normal(size=(segment_count, 3)) + separation * np.eye(3)[labels], labels


def test_gaussian_scores_give_true_log_likelihoods_despite_imbalance(rng):
    first, labels = draw_segments(rng, 6000)
    second = draw_segments(rng, 6000, 1.0)[0]
    mask = (labels > 0) | (np.arange(6000) < 2000)
    scores = [100 * first + [5, -40, 0], second[:, ::-1] + rng.normal(size=(6000, 1))]
    columns = [list(LANGUAGES), ["x", "y", "z"]]
    model = train_language_fusion([matrix[mask] for matrix in scores], LANGUAGES[labels[mask]], columns)
    assert np.abs(model.apply(scores) - log_softmax(1.5 * first + second)).mean() < 0.15


def test_cllr_equals_scikit_learn(rng):
    (scores, labels), (test_scores, test_labels) = draw_segments(rng, 1500), draw_segments(rng, 3000)
    mixing = rng.normal(size=(3, 4))
    scores, test_scores = (log_softmax(matrix) @ mixing for matrix in (scores, test_scores))
    model = train_language_fusion([scores], LANGUAGES[labels], [list("abcd")])
    expected = multiclass_cllr(LogisticRegression().fit(scores, labels).predict_log_proba(test_scores), test_labels)
    assert multiclass_cllr(model.apply([test_scores]), test_labels) == pytest.approx(expected, abs=0.02)


def test_tiny_separable_set_gives_moderate_log_likelihoods(rng):
    scores, labels = draw_segments(rng, 9, 20)
    model = train_language_fusion([scores], LANGUAGES[labels], COLUMNS)
    log_likelihoods = model.apply([scores])
    assert (log_likelihoods.argmax(axis=1) == labels).all()
    assert np.ptp(log_likelihoods, axis=1).max() < np.log(7)
    assert [warning.code for warning in model.warnings] == ["few_target_speakers"]


def test_flat_or_extreme_scores_give_flat_log_likelihoods(rng, tmp_path):
    scores, labels = draw_segments(rng, 90)
    scores[0, 0] = -1e10
    model = train_language_fusion([scores + np.array([3, 0, 0])], LANGUAGES[labels], COLUMNS)
    save_fusion(model, tmp_path / "model.json")
    assert load_fusion(tmp_path / "model.json") == model
    assert model.training.outlier_count == 1
    assert model.apply([[[0, 0, 0], [500, 0, 0], [0, -1e300, 0]]]) == pytest.approx(np.full((3, 3), -np.log(3)))


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"labels": ["en"] * 30}, "too_few_languages"),
        ({"speakers": np.arange(30) % 6}, "too_few_calibration_speakers"),
        ({"scores": [np.ones((30, 3))]}, "constant_scores"),
        ({"columns": [["de", "en"]]}, "invalid_array_shape"),
        ({"columns": [["de", "de", "en"]]}, "invalid_score_columns"),
        ({"scores": []}, "wrong_system_count"),
    ],
)
def test_invalid_argument_raises_code(rng, arguments, code):
    scores, labels = draw_segments(rng, 30)
    with raises_code(code):
        train_language_fusion(**{"scores": [scores], "labels": LANGUAGES[labels], "columns": COLUMNS} | arguments)
