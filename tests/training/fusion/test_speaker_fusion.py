"""Speaker fusion on arrays."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from error_codes import raises_code
from voxllr.maths.metrics import Detection
from voxllr_training.fusion import load_fusion, save_fusion, train_speaker_fusion
from voxllr_training.fusion.limits import saturate_llrs
from voxllr_training.fusion.speaker_trials import TrainingTrials

MEANS = np.array([2.0, 1.0])
COVARIANCE = np.array([[1, 0.3], [0.3, 1]])
TRUE_WEIGHTS = np.linalg.solve(COVARIANCE, MEANS)


def draw_trials(rng, trial_count):
    targets = np.arange(trial_count) % 4 == 0
    return rng.multivariate_normal([0, 0], COVARIANCE, trial_count) + np.outer(targets, MEANS), targets


def get_weights(model):
    return [system.weight for system in model.systems]


def test_gaussian_scores_give_true_llrs(rng):
    model = train_speaker_fusion(*draw_trials(rng, 60_000))
    scores = draw_trials(rng, 200)[0]
    # The standard error of each weight is about 0.015, and scores reach 4.
    assert model.apply(scores) == pytest.approx((scores - MEANS / 2) @ TRUE_WEIGHTS, abs=0.15)
    assert model.warnings == []


@pytest.mark.parametrize(("trial_count", "prior"), [(2000, 0.5), (2000, 0.01), (60_000, 0.5), (60_000, 0.01)])
def test_weights_equal_scikit_learn(rng, trial_count, prior):
    scores, targets = draw_trials(rng, trial_count)
    model = train_speaker_fusion(scores, targets, prior=prior, penalty=1e-12)
    sample_weights = np.where(targets, prior / targets.mean(), (1 - prior) / (~targets).mean())
    peer = LogisticRegression(alpha=1e-12, solver="newton-cholesky", tol=1e-10).fit(scores, targets, sample_weights)
    assert get_weights(model) == pytest.approx(peer.coef_[0], abs=0.01)  # below the weights' standard error
    assert model.offset == pytest.approx(peer.intercept_[0] - np.log(prior / (1 - prior)), abs=0.01)


@pytest.mark.parametrize(("scale", "shift"), [(1e-8, 0), (-1, 20), (1e6, 1e12)])
def test_llrs_do_not_depend_on_score_units(rng, scale, shift):
    scores, targets = draw_trials(rng, 400)
    expected = train_speaker_fusion(scores, targets).apply(scores)
    converted = scores * scale + shift
    assert train_speaker_fusion(converted, targets).apply(converted) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("target_count", "nontarget_count", "limit"), [(1, 1, 0.7), (2, 5000, 1.7), (5, 5, 1.8), (50, 50, 4)]
)
def test_separable_set_gives_moderate_llrs(rng, target_count, nontarget_count, limit):
    scores = np.append(rng.uniform(1, 2, target_count), rng.uniform(-2, -1, nontarget_count))
    model = train_speaker_fusion(scores, scores > 0)
    assert np.abs(model.apply(np.linspace(-100, 100, 2001))).max() < limit
    assert np.abs(model.apply([-0.05, 0.05])).max() < 1
    assert model.apply([-1.5])[0] < 0 < model.apply([1.5])[0]
    assert [warning.code for warning in model.warnings] == ["few_target_speakers"] * (target_count < 10)


def test_many_trials_of_few_speakers_do_not_widen_bounds(rng):
    speakers = rng.choice(["ann", "bo", "cy"], (3000, 2))
    targets = speakers[:, 0] == speakers[:, 1]
    model = train_speaker_fusion(rng.normal(size=3000) + 10 * targets, targets, speakers=speakers)
    assert model.bounds == pytest.approx((-np.log(16), np.log(16)))
    assert model.training.cross_validation is None


def test_uninformative_systems_give_llrs_near_zero(rng):
    model = train_speaker_fusion(rng.normal(size=(200, 8)), np.arange(200) % 2)
    assert np.abs(model.apply(rng.normal(size=(200, 8)))).mean() < 0.25
    assert [warning.code for warning in model.warnings] == ["uninformative_llrs"]


def test_scores_far_outside_training_range_give_zero(rng):
    scores, targets = draw_trials(rng, 2000)
    model = train_speaker_fusion(scores, targets)
    assert model.apply([[50, 1], [-50, 0], [2, 1e300], [-1e10, -1e10]]) == pytest.approx(0, abs=1e-6)
    assert model.apply([scores.max(axis=0) + 1])[0] > 5


def test_sentinel_in_training_changes_neither_weights_nor_range(rng):
    scores, targets = draw_trials(rng, 400)
    expected = train_speaker_fusion(scores, targets)
    model = train_speaker_fusion(np.vstack([scores, [-1e10, 0]]), np.append(targets, True))
    assert model.systems == expected.systems
    assert [warning.code for warning in model.warnings] == ["training_outliers"]


def test_tiny_set_with_narrow_gap_has_no_outliers():
    assert train_speaker_fusion([0.1, 0.5, 0.51, 0.9], [0, 0, 1, 1]).training.outlier_count == 0


def test_low_prior_does_not_shrink_weights(rng):
    model = train_speaker_fusion(*draw_trials(rng, 400), prior=1e-6)
    assert get_weights(model)[0] > TRUE_WEIGHTS[0] / 2


def test_saturation_preserves_order_and_inner_values():
    llrs = np.linspace(-100, 100, 2001)
    saturated = saturate_llrs(llrs, (-3, 5))
    inner_mask = (llrs >= -2) & (llrs <= 4)
    assert (np.diff(saturated) > 0).all()
    assert saturated[inner_mask] == pytest.approx(llrs[inner_mask])
    assert saturated[[0, -1]] == pytest.approx([-3, 5], abs=0.02)


def test_splits_share_no_speaker_and_hold_out_each_trial_once(rng):
    speakers = rng.integers(0, 23, (2, 500))
    trials = TrainingTrials(np.ones((1, 500)), np.ones((0, 500)), speakers[0] == speakers[1], speakers)
    splits = list(trials.iter_splits())
    for training, held_out in splits:
        assert not np.intersect1d(speakers[:, training], speakers[:, held_out]).size
    assert sorted(np.concatenate([held_out for _, held_out in splits])) == list(range(500))


def test_quality_measure_recovers_true_llrs(rng):
    targets = np.arange(8000) % 2 == 0
    separation = rng.uniform(0.5, 3, 8000)
    shift = np.where(targets, 0.5, -0.5) * separation
    scores = rng.normal(size=8000) + shift + 7
    quality = {"separation": separation, "constant": np.full(8000, 0.1)}
    model = train_speaker_fusion(scores, targets, quality=quality)
    assert np.abs(model.apply(scores, quality) - separation * (scores - 7)).mean() < 0.2  # 0.6 without quality
    assert model.apply([9], {"separation": [100], "constant": [0.1]}) == pytest.approx(0, abs=1e-6)
    with raises_code("wrong_quality_measures"):
        model.apply(scores)


def test_irrelevant_quality_measures_cost_little(rng):
    (scores, targets), (test_scores, test_targets) = draw_trials(rng, 200), draw_trials(rng, 4000)
    quality, test_quality = ({f"q{index}": rng.normal(size=count) for index in range(6)} for count in (200, 4000))
    plain = train_speaker_fusion(scores, targets).apply(test_scores)
    adjusted = train_speaker_fusion(scores, targets, quality=quality).apply(test_scores, test_quality)
    assert Detection(adjusted, test_targets).cllr < Detection(plain, test_targets).cllr + 0.02


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"scores": [0, np.nan, 2]}, "invalid_score"),
        ({"scores": ["a", "b", "c"]}, "invalid_array"),
        ({"scores": []}, "invalid_array_shape"),
        ({"scores": [1, 1, 1]}, "constant_scores"),
        ({"targets": [0, 1]}, "invalid_array_shape"),
        ({"targets": [-1, 1, 1]}, "invalid_label"),
        ({"targets": ["nontarget", "target", "target"]}, "invalid_label"),
        ({"targets": [1, 1, 1]}, "missing_trial_class"),
        ({"speakers": [1, 2, 3]}, "invalid_array_shape"),
        ({"quality": {"snr": [1, np.inf, 2]}}, "invalid_score"),
        ({"prior": 1}, "option_out_of_range"),
        ({"penalty": np.nan}, "option_out_of_range"),
        ({"system_names": ["a", "b"]}, "wrong_system_count"),
    ],
)
def test_invalid_argument_raises_code(arguments, code):
    with raises_code(code):
        train_speaker_fusion(**{"scores": [0, 1, 2], "targets": [0, 1, 1]} | arguments)


def test_saved_model_loads_equal_and_damaged_model_raises(rng, tmp_path):
    model, path = train_speaker_fusion(*draw_trials(rng, 100)), tmp_path / "model.json"
    save_fusion(model, path)
    assert load_fusion(path) == model
    text = path.read_text()
    for damaged in (
        text[:50],
        "[]",
        text.replace('"version": 1', '"version": 2'),
        text.replace(str(model.offset), "NaN"),
    ):
        path.write_text(damaged)
        with raises_code("invalid_fusion_model"):
            load_fusion(path)
