"""Each estimator recovers planted parameters, or improves its objective."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import logsumexp
from scipy.stats import norm

from helpers import draw, overlap, planted_statistics, random_gmm, rises
from voxllr.arrays import log_softmax
from voxllr.frontends.adaptive import Rdlt
from voxllr.frontends.phones.lattice import BASE
from voxllr.maths.subspace import Subspace
from voxllr.tasks.language.supervectors import StatisticsClassifier, gaussian_weights
from voxllr_training.estimators.features import estimate_hlda
from voxllr_training.estimators.scatter import Scatter, diagonalise
from voxllr_training.estimators.subspace import expect, fit_subspace, memory_sweep
from voxllr_training.estimators.ubm import fit_gmm, thin
from voxllr_training.tasks.language.adaptation import mixture_weights
from voxllr_training.tasks.language.estimators import rdlt
from voxllr_training.tasks.language.estimators.gmm import extended_baum_welch, mmi_statistics, smoothed_gaussians
from voxllr_training.tasks.language.estimators.svm import one_against_rest
from voxllr_training.tasks.language.estimators.tree import grow_tree
from voxllr_training.tasks.speaker.estimators.jfa import estimate_diagonal
from voxllr_training.tasks.speaker.estimators.plda import adapt_plda, estimate_covariances, make_plda


def test_a_mixture_is_recovered(rng):
    planted = random_gmm(rng, 3, 4, spread=5)
    found, history = fit_gmm(draw(planted, 20_000, rng), 3, 15, rng)
    order = np.linalg.norm(planted.means[:, None] - found.means, axis=2).argmin(axis=1)
    assert (np.diff(history) > -1e-5).all()
    for name in ("weights", "means", "variances"):
        np.testing.assert_allclose(getattr(found, name)[order], getattr(planted, name), atol=0.08)


@pytest.mark.parametrize(("share", "count"), [(0.1, 100), (0.6, 600), (0.8, 800), (1.5, 1000)])
def test_a_pass_sees_the_share_of_frames_asked_for_evenly_spread(share, count):
    kept = thin(np.arange(1000), share)
    assert len(set(kept)) == len(kept) == count and np.ptp(np.diff(kept)) <= 1


def test_a_subspace_is_recovered_with_its_scale(rng):
    loadings = rng.normal(0, 0.3, (8, 3, 2))
    statistics = planted_statistics(Subspace(loadings).offsets(rng.normal(size=(3000, 2))), rng, 4)
    found, history = fit_subspace(
        memory_sweep(statistics[..., 0], statistics[..., 1:]), np.full(8, 1 / 8), 3, 2, 6, rng
    )
    assert rises(history) and overlap(found.loadings, loadings) > 0.99
    np.testing.assert_allclose(
        found.matrix @ found.matrix.T, loadings.reshape(24, 2) @ loadings.reshape(24, 2).T, atol=0.06
    )  # sampling error


def test_statistics_of_parts_add_up_to_those_of_the_whole(rng):
    subspace, statistics = (Subspace(rng.normal(size=(4, 3, 2))), planted_statistics(rng.normal(size=(50, 4, 3)), rng))
    whole, first, rest = (
        expect(subspace, [(part[..., 0], part[..., 1:])]) for part in (statistics, statistics[:7], statistics[7:])
    )
    for merged, single in zip(first + rest, whole, strict=True):
        np.testing.assert_allclose(merged, single, rtol=1e-4, atol=1e-3)


def test_the_diagonal_term_is_recovered(rng):
    planted = rng.uniform(0.1, 0.5, (2, 3))
    statistics = planted_statistics(planted * rng.normal(size=(4000, 2, 3)), rng, 60)
    np.testing.assert_allclose(estimate_diagonal(statistics[..., 0], statistics[..., 1:]), planted, rtol=0.1)


def speakers(rng, between, within, count=3000):
    labels = np.repeat(np.arange(count), rng.integers(1, 5, count))
    centres, noise = (
        rng.multivariate_normal(np.zeros(3), covariance, size)
        for covariance, size in ((between, count), (within, len(labels)))
    )
    return Scatter.of(centres[labels] + noise, labels)


def test_plda_covariances_are_recovered_and_lda_diagonalises_them(rng):
    between, within = (root @ root.T + 0.2 * np.eye(3) for root in rng.normal(0, 0.6, (2, 3, 3)))
    *found, history = estimate_covariances(speakers(rng, between, within), 25)
    assert rises(history)
    np.testing.assert_allclose(found, [between, within], atol=0.1, rtol=0.05)  # sampling error
    variances, transform = diagonalise(between, within)
    np.testing.assert_allclose(
        [transform.T @ between @ transform, transform.T @ within @ transform],
        [np.diag(variances), np.eye(3)],
        atol=1e-8,
    )


def test_plda_adaptation_moves_with_the_amount_of_data(rng):
    old = make_plda("x", np.zeros(3), 4 * np.eye(3), np.eye(3))
    little, much = (
        adapt_plda(old, speakers(rng, 4 * np.eye(3), 9 * np.eye(3), count), 20).between.mean() for count in (4, 3000)
    )
    assert much < 1.1 < 2 < little < 4


def test_hlda_finds_a_direction_that_differs_only_in_variance(rng):
    mixing = rng.normal(size=(3, 3))
    within = np.stack([mixing @ np.diag([variance, 1, 1]) @ mixing.T for variance in (0.1, 1, 5)])
    total = within.mean(axis=0) + 0.01 * np.outer(mixing[:, 0] + mixing[:, 1], mixing[:, 0] + mixing[:, 1])
    matrix, history = estimate_hlda(np.full(3, 1 / 3), within, total, 1, 40)
    assert rises(history) and overlap(matrix, np.linalg.inv(mixing)[:1].T) > 0.99


def test_weights_on_statistics_give_the_log_likelihood_ratio(rng):
    ubm = random_gmm(rng, spread=30)  # so far apart that the alignment is certain
    means, variances = rng.normal(0, 0.3, (1, 4, 3)), rng.uniform(0.7, 1.3, (1, 4, 3))
    frames = draw(ubm, 200, rng)
    joint = norm.logpdf(
        frames[:, None], ubm.means + means[0] * ubm.deviations, np.sqrt(variances[0] * ubm.variances)
    ).sum(axis=2)
    expected = np.mean(logsumexp(joint, b=ubm.weights, axis=1) - ubm.log_likelihoods(frames))
    classifier = StatisticsClassifier(("a",), gaussian_weights(means, variances), np.zeros(1, int))
    assert classifier(ubm.statistics(frames, 2))[0] == pytest.approx(expected, abs=2e-3)


def test_mmi_raises_the_posterior_of_the_right_language(rng):
    ubm, offsets, labels = random_gmm(rng), rng.normal(0, 0.2, (3, 4, 3)), [0, 1, 2] * 30
    statistics = np.stack([ubm.statistics(draw(ubm, 40, rng, offsets[label]), 2) for label in labels])
    model, history = (
        smoothed_gaussians(mmi_statistics(np.zeros((3, 4, 7)), statistics, labels, 1)[0], 10.0, 0.0, 1.0),
        [],
    )
    for _ in range(5):
        numerator, denominator, objective, _ = mmi_statistics(gaussian_weights(*model), statistics, labels, 5)
        model = extended_baum_welch(numerator, denominator, *model, 10)
        history.append(objective)
    assert rises(history)


def test_rdlts_gradient_is_right_and_training_improves_its_objective(rng):
    regions, offsets, labels = random_gmm(rng), rng.normal(0, 0.2, (3, 4, 3)), np.arange(600) % 3
    segments = np.stack([draw(regions, 30, rng, offsets[label]) for label in labels])
    start, step = np.zeros((16, 3), np.float32), rng.normal(0, 0.01, (16, 3)).astype(np.float32)
    models = rdlt.language_means(Rdlt(regions, start), segments, labels, 3)
    (low, _), (_, slope), (high, _) = (
        rdlt.objective(Rdlt(regions, at), segments, labels, *models) for at in (-step, start, step)
    )
    assert (slope * step).sum() == pytest.approx((high - low) / 2, rel=0.02)
    history = rdlt.estimate_rdlt(regions, segments, labels, np.arange(600) // 300, 4, 0.02, rng)[1]
    assert history[-1] > history[0]


def test_svms_part_planted_classes(rng):
    labels = np.arange(90) % 3
    vectors = 4 * np.eye(3, 10)[labels] + rng.normal(size=(90, 10))
    duals, offsets = one_against_rest(vectors[:60] @ vectors[:60].T, labels[:60], 1.0)
    assert ((vectors[60:] @ (duals @ vectors[:60]).T + offsets).argmax(axis=1) == labels[60:]).mean() > 0.9


def test_the_tree_finds_the_planted_question_and_tells_languages_apart():
    ngrams = np.indices((4,) * 4).reshape(4, -1).T
    agree = (ngrams[:, 1] < 2) == (ngrams[:, 3] < 2)
    counts = np.stack([np.where(agree, 90.0, 10.0), np.where(agree, 60.0, 40.0)])
    tree = grow_tree(("a", "b"), ngrams, csr_array(counts), 1, 10, 5)
    assert tree.positions[0] == 1 and tree.members[0].tolist() in ([1, 1, 0, 0], [0, 0, 1, 1])
    codes = (ngrams + 1) @ BASE ** np.arange(3, -1, -1)
    assert [tree(np.column_stack([codes, row])).argmax() for row in counts] == [0, 1]


def test_mixture_weights_are_recovered(rng):
    points = np.array([0, 4, 8])[rng.choice(3, 4000, p=[0.7, 0.3, 0])] + rng.normal(size=4000)
    np.testing.assert_allclose(
        mixture_weights(log_softmax(norm.logpdf(points[:, None], [0, 4, 8]))), [0.7, 0.3, 0], atol=0.03
    )
