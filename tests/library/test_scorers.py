"""Each fast speaker formula against a dense or looping one. Tolerances are those of float32."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm
from sklearn.svm import LinearSVC

from helpers import draw, planted_statistics, random_gmm, side_rows
from voxllr.arrays import unit_rows
from voxllr.frontends.vectors import IVector
from voxllr.maths.subspace import Subspace
from voxllr.tasks.speaker.backend import raw_scores
from voxllr.tasks.speaker.calibration import Calibration
from voxllr.tasks.speaker.scorers.gender import ByGender
from voxllr.tasks.speaker.scorers.jfa import Jfa, JfaCompact, JfaFrames, JfaLinear, JfaSides
from voxllr.tasks.speaker.scorers.normalisation import Cohort, Normalised
from voxllr.tasks.speaker.scorers.plda import Plda
from voxllr.tasks.speaker.scorers.scorer import Cosine
from voxllr.tasks.speaker.scorers.svm import EnrolmentSvm
from voxllr.tasks.speaker.voice_check import likeness


def named(vectors):
    return [{"x": vector} for vector in vectors]


def matrix(scorer, enrolments, tests):
    return scorer.score(scorer.enrol([named(group) for group in enrolments]), scorer.prepare(named(tests)))


@given(st.integers(0, 99), st.integers(1, 1200))
def test_statistics_match_a_loop_and_add_up(seed, count):
    rng = np.random.default_rng(seed)
    gmm = random_gmm(rng)
    frames = draw(gmm, count, rng)
    joint = np.log(gmm.weights) + norm.logpdf(frames[:, None], gmm.means, gmm.deviations).sum(axis=2)
    posteriors = np.exp(joint - logsumexp(joint, axis=1, keepdims=True))[..., None]
    z = (frames[:, None] - gmm.means) / gmm.deviations
    expected = np.hstack([(posteriors * term).sum(axis=0) for term in (1, z, z**2)])
    np.testing.assert_allclose(gmm.statistics(frames, 2), expected, atol=0.02)
    np.testing.assert_allclose(gmm.statistics(frames[:1], 2) + gmm.statistics(frames[1:], 2), expected, atol=0.02)
    assert gmm.moments(frames)[1] == pytest.approx(logsumexp(joint, axis=1).sum(), rel=1e-4)


@given(st.integers(0, 99), st.integers(1, 7))
def test_an_ivector_is_the_posterior_mean_in_any_batch(seed, rank):
    rng = np.random.default_rng(seed)
    loadings, statistics = rng.normal(size=(4, 3, rank)), planted_statistics(rng.normal(size=(5, 4, 3)), rng)
    stage, dense = IVector(Subspace(loadings)), loadings.reshape(12, rank)
    for one, batched in zip(statistics, stage.batch(statistics), strict=True):
        expected = np.linalg.solve(np.eye(rank) + dense.T * one[:, 0].repeat(3) @ dense, dense.T @ one[:, 1:].ravel())
        np.testing.assert_allclose([stage(one), batched], [expected] * 2, atol=1e-4)


@given(st.integers(0, 99), st.integers(1, 4))
def test_plda_is_the_ratio_of_two_dense_gaussians(seed, count):
    rng = np.random.default_rng(seed)
    plda = Plda("x", rng.normal(size=3), np.eye(3) + 0.2 * rng.normal(size=(3, 3)), rng.uniform(0, 4, 3))
    back = np.linalg.inv(plda.transform)
    between, within = back.T * plda.between @ back, back.T @ back

    def one_speaker(vectors):
        covariance = np.kron(np.ones((len(vectors),) * 2), between) + np.kron(np.eye(len(vectors)), within)
        return multivariate_normal.logpdf((vectors - plda.mean).ravel(), cov=covariance)

    vectors = rng.normal(size=(count + 1, 3))
    expected = one_speaker(vectors) - one_speaker(vectors[1:]) - one_speaker(vectors[:1])
    assert matrix(plda, [vectors[1:], vectors[:1]], vectors[:1])[0, 0] == pytest.approx(expected, abs=1e-4)


def small_jfa(rng, diagonal=True, passes=300):
    subspaces = Subspace(rng.normal(0, 0.3, (4, 3, 2))), Subspace(rng.normal(0, 0.3, (4, 3, 2)))
    return Jfa(*subspaces, rng.uniform(0.1, 0.3, (4, 3)) if diagonal else None, passes)


def test_gauss_seidel_enrolment_converges_to_the_joint_estimate(rng):
    model, statistics = small_jfa(rng), planted_statistics(rng.normal(size=(2, 4, 3)), rng, 5)
    speaker, u = np.hstack([model.eigenvoices.matrix, np.diag(model.diagonal.ravel())]), model.eigenchannels.matrix
    design = np.block([[speaker, u, 0 * u], [speaker, 0 * u, u]])
    counts, sums = statistics[..., 0].repeat(3), statistics[..., 1:].ravel()
    factors = np.linalg.solve(np.eye(design.shape[1]) + design.T * counts @ design, design.T @ sums)
    np.testing.assert_allclose(model.speaker(statistics)[1].ravel(), speaker @ factors[:14], atol=1e-4)


def test_compact_jfa_is_linear_scoring_in_both_directions(rng):
    model, statistics = small_jfa(rng, False, 3), planted_statistics(rng.normal(size=(3, 4, 3)), rng)
    linear, sides = (
        matrix(JfaLinear("x", model), statistics[:, None], statistics),
        np.array(JfaSides(model).batch(statistics)),
    )
    np.testing.assert_allclose(matrix(JfaCompact("x"), sides[:, None], sides), (linear + linear.T) / 2, atol=1e-5)


@pytest.mark.parametrize("top", [2, 4])
def test_top_scoring_matches_frame_by_frame_likelihoods(top, rng):
    model, ubm = small_jfa(rng, passes=3), random_gmm(rng)
    enrolled, frames = draw(ubm, 80, rng, 0.5), draw(ubm, 1100, rng, 0.4)
    channel = model.eigenchannels.offsets(model.eigenchannels.estimate(*model.split(ubm.statistics(frames)[None])))[0]
    offset = model.speaker(ubm.statistics(enrolled)[None])[1]
    other, same = (
        np.log(ubm.weights)
        + norm.logpdf(frames[:, None], ubm.means + shift * ubm.deviations, ubm.deviations).sum(axis=2)
        for shift in (channel, channel + offset)
    )
    best = other.argsort(axis=1)[:, -top:]
    expected = np.mean(
        logsumexp(np.take_along_axis(same, best, 1), axis=1) - logsumexp(np.take_along_axis(other, best, 1), axis=1)
    )
    assert matrix(JfaFrames("x", model, ubm, top), [[enrolled]], [frames])[0, 0] == pytest.approx(expected, abs=1e-4)


def test_score_normalisation_matches_loops(rng):
    cohort, (enrolled, test) = rng.normal(size=(20, 5)).astype(np.float16), unit_rows(rng.normal(size=(2, 5)))
    others, held = unit_rows(cohort.astype(float)), Cohort.of(named(cohort), ["x"])

    def z(score, scores):
        return (score - np.mean(scores)) / np.std(scores)

    adaptive = np.mean([z(enrolled @ test, np.sort(others @ side)[-8:]) for side in (enrolled, test)])
    assert matrix(Normalised(Cosine("x"), held, "s", 8), [[enrolled]], [test])[0, 0] == pytest.approx(
        adaptive, abs=1e-4
    )
    shifted = enrolled @ test - np.mean([np.sort(others @ side)[-8:] for side in (enrolled, test)])
    found = matrix(Normalised(Cosine("x"), held, "shift", 8), [[enrolled]], [test])
    assert found[0, 0] == pytest.approx(shifted, abs=1e-4)
    cohort_scores = [z(model @ test, np.delete(others, index, 0) @ model) for index, model in enumerate(others)]
    expected = z(z(enrolled @ test, others @ enrolled), cohort_scores)
    assert matrix(Normalised(Cosine("x"), held, "zt"), [[enrolled]], [test])[0, 0] == pytest.approx(expected, abs=1e-4)


def test_the_enrolment_svm_matches_liblinear(rng):
    background, own, tests = (unit_rows(rng.normal(size=(count, 30))) for count in (60, 2, 5))
    reference = LinearSVC(C=10, tol=1e-9, max_iter=100_000).fit(np.vstack([background, own]), [0] * 60 + [1] * 2)
    np.testing.assert_allclose(
        matrix(EnrolmentSvm("x", background), [own], tests)[0], reference.decision_function(tests), atol=1e-3
    )


def test_the_enrolled_speakers_gender_chooses_the_system(rng):
    recordings = [{"votes": np.array([vote]), "f": rng.normal(size=3), "m": rng.normal(size=3)} for vote in (5, -5, 2)]
    scorer = ByGender("votes", Cosine("f"), Cosine("m"))
    expected = [
        [unit_rows(one[key]) @ unit_rows(test[key]) for test in recordings]
        for one, key in zip(recordings, "fmf", strict=True)
    ]
    np.testing.assert_allclose(
        scorer.score(scorer.enrol([[one] for one in recordings]), scorer.prepare(recordings)), expected, atol=1e-6
    )


def test_sparse_trials_across_many_tiles_match_the_full_matrix(rng):
    enrolled, tests = unit_rows(rng.normal(size=(600, 4))), unit_rows(rng.normal(size=(9000, 4)))
    pairs = np.stack([rng.integers(600, size=3000), rng.integers(9000, size=3000)])
    scores = raw_scores({"": Cosine("x")}, [[values] for values in named(enrolled)], named(tests), pairs)
    np.testing.assert_allclose(scores[0], (enrolled @ tests.T)[tuple(pairs)], atol=1e-6)


def test_llrs_saturate_in_order_and_side_information_is_clipped():
    calibration = Calibration(
        ("one", "length"), np.array([[1.0, 1.0], [0, 0]]), np.array([[-1.0, 0, 0], [1, 1, 1]]), (-5, 8)
    )
    bounded = calibration.bound(np.array([-1e6, -9, 0, 2, 12, 20, 1e6]))
    assert (np.diff(bounded) > 0).all()
    np.testing.assert_allclose(bounded[[0, 2, 3, -1]], [-5, 0, 2, 8], atol=0.01)
    long = calibration.clip(side_rows(1, length=9))
    assert calibration.unbounded(np.array([[3.0]]), long, long) == pytest.approx(6)


def test_likeness_falls_with_a_second_voice(rng):
    one, other = (voice + 0.7 * rng.normal(size=(10, 100)) for voice in rng.normal(size=(2, 100)))
    assert likeness(one) > 0.85
    assert likeness(np.vstack([one, other])) < 0.3
