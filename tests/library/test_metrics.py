import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llreval.quick_eval import tarnon_2_eer_cllr_mincllr
from scipy.special import logsumexp

from error_codes import raises_code
from voxllr.maths.metrics import Detection, cavg, detection_llrs, worst_pair_costs
from voxllr.tasks.language.candidates import Candidates
from voxllr.tasks.speaker.decisions import bayes_threshold, decide, identify_posteriors

KNOWN = {"de": 0.5, "nl": 0.3, "en": 0.2}


def trials(seed, digits):
    rng = np.random.default_rng(seed)
    targets = np.arange(300) < 60
    return (rng.normal(0, 2, 300) + np.where(targets, 2, -2)).round(digits), targets


@given(st.integers(0, 999), st.sampled_from([0, 6]))
def test_eer_and_cllr_match_llreval_with_and_without_ties(seed, digits):
    scores, targets = trials(seed, digits)
    found = Detection(scores, targets)
    expected = tarnon_2_eer_cllr_mincllr(scores[targets], scores[~targets])
    np.testing.assert_allclose(
        [found.eer, found.cllr, found.min_cllr], expected, atol=1e-4
    )  # llreval's EER is a search


@given(st.integers(0, 999), st.floats(0.01, 0.9))
def test_detection_costs_match_a_sweep(seed, prior):
    scores, targets = trials(seed, 1)

    def cost(threshold):
        errors = prior * (scores[targets] < threshold).mean() + (1 - prior) * (scores[~targets] >= threshold).mean()
        return errors / min(prior, 1 - prior)

    assert Detection(scores, targets).min_dcf(prior) == pytest.approx(min(map(cost, [*scores, np.inf])))
    assert Detection(scores, targets).actual_dcf(prior) == pytest.approx(cost(np.log((1 - prior) / prior)))


def test_weights_count_like_repeats(rng):
    (scores, targets), weights = trials(0, 1), rng.integers(3, size=300)
    weighted, repeated = (
        Detection(scores, targets, weights),
        Detection(scores.repeat(weights), targets.repeat(weights)),
    )
    assert (weighted.eer, weighted.cllr, weighted.min_cllr) == pytest.approx(
        (repeated.eer, repeated.cllr, repeated.min_cllr)
    )


def test_worked_examples():
    nothing = Detection(np.zeros(4), np.array([True, True, False, False]))
    assert (nothing.eer, nothing.cllr, nothing.min_cllr) == pytest.approx((0.5, 1, 1))
    # Of two languages, one of the first's two clips is wrong: a miss for it and a false alarm for the other.
    scores, labels = np.array([[1.0, 0], [0, 1], [0, 2], [0, 2]]), np.array([0, 0, 1, 1])
    assert cavg(scores, labels) == pytest.approx(0.25)
    assert worst_pair_costs(scores, labels) == pytest.approx((0, 0.25))
    with raises_code("missing_trial_class"):
        Detection(np.zeros(2), np.ones(2, bool))


@given(st.integers(0, 999), st.sampled_from([1, 500]))
def test_detection_llrs_match_a_loop_even_when_extreme(seed, scale):
    rng = np.random.default_rng(seed)
    scores, priors = scale * rng.normal(size=5), rng.dirichlet(np.ones(5))
    rest = [logsumexp(np.delete(scores, index), b=np.delete(priors, index) / (1 - priors[index])) for index in range(5)]
    np.testing.assert_allclose(detection_llrs(scores, priors), scores - rest, atol=1e-8)


@pytest.mark.parametrize("out_of_set", [0, 0.2])
def test_cavg_matches_nists_definition(out_of_set, rng):
    count = 4 - bool(out_of_set)
    labels = rng.integers(4, size=400)
    scores, other = rng.normal(size=(400, 4)) + 1.5 * np.eye(4)[labels], (0.5 - out_of_set) / (count - 1)
    priors, total = np.array([*[other] * count, out_of_set])[:4], 0
    for target in range(count):
        accepted = scores[:, target] >= logsumexp(np.delete(scores, target, 1), axis=1, b=2 * np.delete(priors, target))
        total += 0.5 * (1 - accepted[labels == target].mean())
        total += sum(priors[spoken] * accepted[labels == spoken].mean() for spoken in range(4) if spoken != target)
    assert cavg(scores, labels, out_of_set) == pytest.approx(total / count)


def test_decisions():
    assert bayes_threshold(0.01, 10, 1) == pytest.approx(np.log(9.9))
    assert [decide(llr, 2.0) for llr in (2.0, 1.0, -0.1)] == ["same", "inconclusive", "different"]
    assert [decide(llr, -2.0) for llr in (0.1, -1.0, -3.0)] == ["same", "inconclusive", "different"]
    posteriors, nobody = identify_posteriors(np.log([8.0, 2.0]), 2, 0.5)
    assert [*posteriors, nobody] == pytest.approx([4 / 6, 1 / 6, 1 / 6])


def test_priors_follow_the_caller_or_else_the_bundle():
    assert Candidates.choose(KNOWN).priors == pytest.approx([0.475, 0.285, 0.19, 0.05])
    assert Candidates.choose(KNOWN, " DE; nl,de", open_set=False).priors == pytest.approx([0.5, 0.5])
    assert Candidates.choose(KNOWN, priors="de:7, nl:3, other:0.5").priors == pytest.approx([0.35, 0.15, 0.5])
    assert Candidates.choose(KNOWN, "de,nl,en", "de:0.8", False).priors == pytest.approx([0.8, 0.1, 0.1])


def test_other_stands_for_every_language_outside_the_list():
    assert Candidates.choose(KNOWN, "de,nl").rank(np.array([0.0, 0, 20, 0]))[0].language == "other"


@pytest.mark.parametrize("languages", ["all", " ALL ", ["All"]])
def test_all_languages_is_the_same_as_no_list(languages):
    candidates = Candidates.choose(KNOWN, languages)
    expected = Candidates.choose(KNOWN)
    assert candidates.names == expected.names
    assert candidates.priors.tolist() == expected.priors.tolist()


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (("xx",), "unknown_language"),
        ((None, "de:0,7"), "invalid_priors"),
        ((None, "de:nan"), "prior_out_of_range"),
        ((None, "de:1,de:2"), "duplicate_prior"),
        (("de", "nl:0.5"), "language_not_candidate"),
        (("de,nl", "de:1"), "priors_exhausted"),
        (("de", None, False), "too_few_languages"),
    ],
)
def test_bad_candidates_name_the_cause(arguments, code):
    with raises_code(code):
        Candidates.choose(KNOWN, *arguments)
