import numpy as np
import pytest

from voxllr.tasks.speaker.decisions import (
    bayes_threshold,
    check_threshold,
    compute_match_threshold,
    decide,
    decide_identity,
    identify_posteriors,
)


@pytest.mark.parametrize(
    ("llr", "prior", "expected"),
    [
        (3.0, 0.05, "same"),
        (2.0, 0.05, "inconclusive"),
        (-0.1, 0.05, "different"),
        (0.0, 0.5, "inconclusive"),
        (0.1, 0.99, "same"),
        (0.0, 0.99, "inconclusive"),
        (-2.0, 0.99, "inconclusive"),
        (-5.0, 0.99, "different"),
    ],
)
def test_a_decision_takes_the_threshold_and_evidence_on_its_side(llr, prior, expected):
    assert decide(llr, bayes_threshold(prior)) == expected


def test_costs_move_the_threshold_as_the_odds_do():
    assert bayes_threshold(0.2, cost_miss=2, cost_false_alarm=10) == pytest.approx(np.log(4 * 5))


def test_a_shortlists_posteriors_allow_for_everyone_who_was_searched():
    ratios = np.array([400, 3, *[0.5] * 98])
    joint = np.append(ratios * 0.7 / 100, 0.3)
    posteriors, nobody = identify_posteriors(np.log(ratios[:3]), 100, 0.3)
    assert [*posteriors, nobody] == pytest.approx((joint / joint.sum())[[0, 1, 2, -1]])


def test_match_threshold_agrees_with_posterior_when_no_rival_has_positive_llr():
    rivals = np.array([-0.5, -2.0, -3.0])
    threshold = compute_match_threshold(np.append(5.0, rivals), 100, 0.3, 1, 10)
    posteriors, _ = identify_posteriors(np.append(threshold, rivals), 100, 0.3)
    assert posteriors[0] == pytest.approx(10 / 11)


def test_match_threshold_counts_second_high_llr_as_no_evidence():
    thresholds = [compute_match_threshold(np.array([8.0, rival]), 2, 0.5, 1, 10) for rival in (0.0, 8.0)]
    assert thresholds == pytest.approx([np.log(30)] * 2)


def test_match_threshold_allows_for_rivals_when_prior_nobody_is_small():
    assert compute_match_threshold(np.zeros(10), 10, 1e-9, 1, 10) == pytest.approx(np.log(90))


@pytest.mark.parametrize(
    ("has_match", "best_llr", "nobody_posterior", "expected"),
    [
        (True, 5.0, 0.05, "same"),
        (False, 5.0, 0.15, "inconclusive"),
        (False, -1.0, 0.01, "inconclusive"),
        (False, 1.0, 0.8, "different"),
        (False, 7.0, 0.9, "inconclusive"),
        (False, None, 0.9, "inconclusive"),
    ],
)
def test_search_is_different_only_if_best_speaker_fails_verification(has_match, best_llr, nobody_posterior, expected):
    assert decide_identity(has_match, best_llr, nobody_posterior) == expected


@pytest.mark.parametrize(
    ("threshold", "expected"), [(9.0, ["same_unreachable"]), (8.9, []), (-3.9, []), (-4.0, ["different_unreachable"])]
)
def test_threshold_outside_llr_bounds_gives_warning(threshold, expected):
    assert [warning.code for warning in check_threshold(threshold, (-4.0, 9.0))] == expected
