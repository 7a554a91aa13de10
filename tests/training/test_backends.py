from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression

from error_codes import raises_code
from helpers import side_rows
from voxllr.arrays import log_softmax, log_sum_exp
from voxllr.maths.metrics import Detection, multiclass_cllr
from voxllr_training.corpora.clips import Clip
from voxllr_training.estimators.logistic import fit_binary, fit_multiclass
from voxllr_training.tasks.language.fusion import Examples, Fusion, System, fit_language_backend, fit_tier
from voxllr_training.tasks.language.gaussian import fit_gaussian_backend, fit_out_of_set, refine_means
from voxllr_training.tasks.speaker.calibration import ScoredTrials, check_trials, fit_calibration
from voxllr_training.tasks.speaker.trials import Trials

LANGUAGES = "de", "en", "nl"


def test_binary_calibration_matches_scikit_learn(rng):
    targets = rng.random(2000) < 0.1
    scores = rng.normal(size=(2, 2000)) + np.outer([1, 2], targets)
    reference = LogisticRegression(C=1e9, class_weight="balanced", tol=1e-9).fit(scores.T, targets)
    found = fit_binary(np.vstack([scores, np.ones(2000)]), targets, penalty=1e-10, prior=0.5)
    np.testing.assert_allclose(found, [*reference.coef_[0], *reference.intercept_], atol=1e-3)


def likelihoods(rng, labels, gap=2.0):
    """True log-likelihoods of three classes."""
    return gap * (gap * np.eye(3)[labels] + rng.normal(size=(len(labels), 3)))


def test_multiclass_fusion_recovers_scales_and_offsets(rng):
    labels = rng.choice(3, 20_000, p=[0.6, 0.3, 0.1])
    terms = np.stack([4 * likelihoods(rng, labels, 1) + [4, 0, -4], likelihoods(rng, labels, 1) / 2])
    scales, offsets = fit_multiclass(terms, np.ones((20_000, 1)), labels, 1e-6, np.zeros(2), 1e-6)
    np.testing.assert_allclose([*scales, *offsets[0]], [0.25, 2, -1, 0, 1], rtol=0.08, atol=0.05)


def test_gaussian_backends_match_dense_gaussians(rng):
    labels, means = np.arange(30_000) % 3, rng.normal(0, 1.5, (3, 2))
    covariance = np.array([[2, 0.7], [0.7, 1]])
    scores = means[labels] + rng.multivariate_normal([0, 0], covariance, 30_000)
    dense = np.stack([multivariate_normal.logpdf(scores[:20], mean, covariance) for mean in means], axis=1)
    weights, offsets = fit_gaussian_backend(scores, labels, 3, mmi=False)
    np.testing.assert_allclose(
        np.exp(log_softmax(scores[:20] @ weights + offsets)), np.exp(log_softmax(dense)), atol=0.02
    )
    outside = multivariate_normal.logpdf(scores[:20], means.mean(axis=0), covariance + np.cov(means.T, bias=True))
    basis = np.linalg.svd(np.eye(3) - 1 / 3)[2][:2]  # scores are centred, so they lie in this plane
    found = fit_out_of_set("s", scores @ basis, labels)({"s": scores[:20] @ basis})
    np.testing.assert_allclose(found, outside - log_sum_exp(dense) + np.log(3), atol=0.1)


def test_mmi_repairs_misplaced_means(rng):
    labels = np.arange(900) % 3
    points, wrong = 2 * np.eye(3)[labels] + rng.normal(size=(900, 3)), 2 * np.eye(3) + rng.normal(size=(3, 3))
    before, after = (
        multiclass_cllr(points @ m.T - (m**2).sum(axis=1) / 2, labels)
        for m in (wrong, refine_means(points, labels, wrong, 0.01))
    )
    assert after < 0.8 * before


def examples(rng, count=1500):
    labels, seconds = np.arange(count) % 3, rng.uniform(1, 12, (count, 1))
    means = 0.6 * np.eye(3)[labels] + rng.normal(size=(count, 3)) / np.sqrt(
        seconds
    )  # its true scale grows with duration
    clips = [Clip(Path(str(index)), language=LANGUAGES[label]) for index, label in enumerate(labels)]
    return Examples({"seconds": seconds, "a": means, "b": likelihoods(rng, labels)[:, :2]}, clips), labels


@pytest.mark.parametrize("fusion", [Fusion((0, 1)), Fusion((0, 0.5, 1), "ml", True, 2), Fusion((0, 1), "mmi")])
def test_a_tier_compensates_duration_and_serves_what_was_fitted(fusion, rng):
    (fitting, labels), (fresh, _) = examples(rng), examples(rng)
    tier, held_out = fit_tier(fitting, LANGUAGES, [System("a", LANGUAGES)], fusion)
    served, ideal = tier(np.zeros((1500, 3)), fresh.values), 0.6 * fresh.values["a"] * fresh.values["seconds"]
    assert multiclass_cllr(served, labels) == pytest.approx(multiclass_cllr(ideal, labels), abs=0.02)
    assert multiclass_cllr(held_out, labels) == pytest.approx(multiclass_cllr(served, labels), abs=0.08)


def test_a_system_that_lacks_a_language_helps_the_others_without_harming_it(rng):
    data, labels = examples(rng)
    systems = {"a": System("a", LANGUAGES), "b": System("b", LANGUAGES[:2])}
    alone, both = (
        fit_language_backend(data, dict(list(systems.items())[:count]), Fusion())[0].named(data.values)
        for count in (1, 2)
    )
    np.testing.assert_allclose(both[:, 2], alone[:, 2], atol=1e-9)
    assert multiclass_cllr(both, labels) < multiclass_cllr(alone, labels) - 0.05


def clips(speakers=60, each=8):
    return [
        Clip(Path(f"{s}-{n}"), f"s{s}", f"{s}-{n // 2}", gender="mf"[s % 2], corpus="ab"[s % 3 == 0])
        for s in range(speakers)
        for n in range(each)
    ]


def test_trials_follow_the_rule():
    some = [
        *clips(9, 4),
        Clip(Path("x"), "s1", "", corpus="a"),
        Clip(Path("y"), "t", corpus="c"),
        Clip(Path("z"), "u", corpus="c"),
    ]

    def allowed(a, b):
        if a.corpus != b.corpus or a.corpus == "c":
            return False
        return (
            a.session and b.session and a.session != b.session
            if a.speaker == b.speaker
            else a.gender == b.gender or "" in (a.gender, b.gender)
        )

    trials = Trials.among(some)
    assert sorted(map(tuple, trials.pairs.T.tolist())) == [
        (i, j) for i, j in combinations(range(len(some)), 2) if allowed(some[i], some[j])
    ]
    for fitting, testing in trials.jackknife():
        assert not set(trials.speakers[:, fitting].ravel()) & set(trials.speakers[:, testing].ravel())


def test_too_few_trials_say_what_is_needed():
    with raises_code("no_target_trials"):
        check_trials(Trials.among(clips(30, 2)))
    with raises_code("too_few_calibration_speakers", minimum=10, value=4):
        check_trials(Trials.among(clips(4)))


@pytest.mark.parametrize("method", ["joint", "staged"])
def test_side_information_undoes_planted_channel_and_language_shifts(method, rng):
    trials = Trials.among(clips(90, 12))
    planted = rng.integers(2, size=(2, 1080))
    sides = side_rows(1080, narrow=planted[0], language=planted[1])
    (narrow, language), (other_narrow, other_language) = (planted[:, rows] for rows in trials.pairs)
    truth = 3 * rng.normal(size=len(trials)) + np.where(trials.targets, 4.5, -4.5)
    raw = truth + 4 * narrow * other_narrow - 3 * (narrow != other_narrow) - 3 * (language != other_language)
    scored = ScoredTrials(trials, raw[None] / 5, sides)
    side = "both-narrow", "one-narrow", "other-language"
    blind, aware = (
        Detection(scored.llrs(fit_calibration(scored, names, method)), trials.targets).cllr for names in ((), side)
    )
    assert aware == pytest.approx(Detection(truth, trials.targets).cllr, abs=0.015) and blind > aware + 0.1
