"""Small formulas of scoring against their definitions."""

import numpy as np
import pytest

from helpers import side_rows
from voxllr.tasks.language.backend import Duration, Term
from voxllr.tasks.language.candidates import Candidates
from voxllr.tasks.speaker.calibration import side_terms
from voxllr.tasks.speaker.vbx import Diarizer


def test_the_bandwidth_terms_tell_both_sides_from_one():
    sides = side_rows(4, narrow=[0, 0, 1, 1]).T, side_rows(4, narrow=[0, 1, 0, 1]).T
    assert side_terms(["one-narrow", "both-narrow"], *sides).tolist() == [[0, 1, 1, 0], [0, 0, 0, 1]]


def test_language_posteriors_follow_bayes_rule_and_other_mixes_the_rest():
    candidates = Candidates.choose({"de": 0.4, "nl": 0.3, "en": 0.2, "fr": 0.1}, priors="de:0.8,nl:0.2")
    other = (0.2 * 5 + 0.1 * 7 + 0.1 * 11) / 0.4
    joint = np.array([0.95 * 0.8 * 2, 0.95 * 0.2 * 3, 0.05 * other])
    found = {score.language: score.posterior for score in candidates.rank(np.log([2, 3, 5, 7, 11]))}
    assert [found[name] for name in ("de", "nl", "other")] == pytest.approx(joint / joint.sum())


def test_a_fusion_term_scales_with_a_power_of_the_duration():
    term = Term("scores", Duration("seconds", 1, 2, 8), 0.5, 3, np.array([1, -1]), np.array([0, 1.0]))
    values = {"scores": np.array([[0, 2.0]] * 2), "seconds": np.array([[2.0], [50.0]])}
    assert term(values).tolist() == [[3, 1], [6, 2]]


def test_vbx_expects_the_log_likelihood_under_each_speakers_posterior(rng):
    between, points, shares = rng.uniform(0.5, 2, 3), rng.normal(size=(9, 3)), rng.dirichlet([1, 1], 9)
    diarizer, expected = Diarizer("", 1, np.zeros(3), np.eye(3), between, weight=0.6), []
    for own in shares.T:
        precision = 1 / between + 0.6 * own.sum()
        voices = rng.normal(0.6 * own @ points / precision, precision**-0.5, (100_000, 3))
        expected.append([-0.6 * np.mean(((point - voices) ** 2 - point**2).sum(axis=1)) / 2 for point in points])
    np.testing.assert_allclose(diarizer._emissions(points, shares).T, expected, atol=0.01)
