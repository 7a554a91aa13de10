"""The decision that a party is a voice in `ignore`."""

import itertools
import math

import numpy as np
import pytest

from helpers import SAMPLES, audio, call, encode, speech
from voxllr.tasks.speaker import selection
from voxllr.tasks.speaker.ignoring import (
    MIN_REMOVAL_POSTERIOR,
    EnrolledVoice,
    IgnoreDecision,
    check_voice_count,
    compute_ignore_posteriors,
    compute_log_priors,
)


def compute_group_posteriors(llrs):
    """Return each party's posterior from the (members, parties) `llrs` of one group."""
    llrs = np.array(llrs, float)
    return compute_ignore_posteriors(llrs, compute_log_priors(["agents"] * len(llrs)))


def test_posteriors_equal_sum_over_all_sets_of_parties(rng):
    llrs = rng.normal(0, 3, (5, 3))
    priors = rng.dirichlet(np.ones(5))
    ratios = priors @ np.exp(llrs)
    masks = np.array(list(itertools.product([False, True], repeat=3)))
    joint = np.array([0.25 ** max(mask.sum() - 1, 0) * ratios[mask].prod() for mask in masks])
    np.testing.assert_allclose(compute_ignore_posteriors(llrs, np.log(priors)), joint @ masks / joint.sum())


def test_each_item_has_same_prior_which_group_members_share():
    priors = np.exp(compute_log_priors([None, "agents", "agents", "agents", "agents", "prompts"]))
    np.testing.assert_allclose(priors, [1 / 3, 1 / 12, 1 / 12, 1 / 12, 1 / 12, 1 / 3])


@pytest.mark.parametrize(("member_count", "expected"), [(1, True), (40, True), (200, False), (2000, False)])
def test_larger_group_needs_higher_llr(member_count, expected):
    [posterior] = compute_group_posteriors([[7.0]] + [[-4.0]] * (member_count - 1))
    assert (posterior >= MIN_REMOVAL_POSTERIOR) == expected


@pytest.mark.parametrize("llrs", [[1.5, -9.0], [2.6, 2.2]])
def test_likeliest_party_is_kept_on_weak_or_ambiguous_evidence(llrs):
    assert compute_group_posteriors([llrs]).max() < MIN_REMOVAL_POSTERIOR


def test_two_members_in_one_recording_are_both_removed():
    posteriors = compute_group_posteriors([[7.0, -4.0, -4.0], [-4.0, -4.0, 7.0]])
    assert (posteriors >= MIN_REMOVAL_POSTERIOR).tolist() == [True, False, True]


@pytest.mark.parametrize("member_count", [1, 40, 200, 2000])
@pytest.mark.parametrize("mean_llr", [4.0, 8.0, 16.0])
def test_calibrated_llrs_remove_at_most_two_percent_of_non_members(member_count, mean_llr, rng):
    # Gaussian LLRs are calibrated if their variance is twice the magnitude of their mean.
    trials = rng.normal(-mean_llr, math.sqrt(2 * mean_llr), (500, member_count, 2))
    log_priors = compute_log_priors(["agents"] * member_count)
    posteriors = np.array([compute_ignore_posteriors(llrs, log_priors) for llrs in trials])
    assert np.mean(posteriors >= MIN_REMOVAL_POSTERIOR) <= 0.02


def test_removed_party_is_reported_with_speaker_and_llr(recognizer):
    voiceprints = {name: recognizer.voiceprint(SAMPLES / f"{name}-1.ogg") for name in ("cori", "john")}
    members = [EnrolledVoice(voiceprint, speaker_id=name, group="agents") for name, voiceprint in voiceprints.items()]
    result = recognizer.verify(SAMPLES / "ljspeech-1.ogg", encode(call("john-2", "ljspeech-2")), ignore=members)
    assert result.party == 2
    assert result.warning_codes == ("party_ignored",)
    [parameters] = result.warning_parameters
    assert parameters.items() >= {"party": 1, "speaker": "john", "group": "agents"}.items()
    assert parameters["llr"] == pytest.approx(
        recognizer.verify(voiceprints["john"], SAMPLES / "john-2.ogg").llr, abs=1.5
    )


def test_call_without_ignored_voice_has_no_voiceprint(recognizer):
    voiceprint = recognizer.voiceprint(encode(call("john-2", "ljspeech-2")), ignore=SAMPLES / "cori-1.ogg")
    assert voiceprint.status == "multiple_speakers"


@pytest.mark.parametrize(("member_count", "expected"), [(2000, []), (2300, ["too_many_ignored_voices"])])
def test_group_too_large_for_llr_bound_gives_warning(member_count, expected):
    warnings = check_voice_count(compute_log_priors(["agents"] * member_count), max_llr=10.0)
    assert [warning.code for warning in warnings] == expected


@pytest.fixture
def select_from_merged_call(recognizer, monkeypatch):
    """Select from a call whose two parties only sensitive diarization finds, given the posteriors of those two."""
    find_parties = selection.find_parties

    def find_parties_if_sensitive(engine, channels, count=None, leaning=0.0):
        return find_parties(engine, channels, 2 if leaning else 1)

    def select_take(posteriors):
        def decide_ignored(engine, parties, ignore):
            return IgnoreDecision(np.array(posteriors if len(parties) == 2 else [0.1]))

        selector = recognizer.selector(SAMPLES / "cori-1.ogg")
        monkeypatch.setattr(selection, "find_parties", find_parties_if_sensitive)
        monkeypatch.setattr(selection, "decide_ignored", decide_ignored)
        [take] = selector.takes(audio(np.concatenate([speech("john-2"), speech("ljspeech-2")])), test=True)
        return take

    return select_take


def test_merged_call_with_certain_member_is_scored_on_other_part(select_from_merged_call, recognizer):
    take = select_from_merged_call([0.99, 0.0])
    assert recognizer.verify(SAMPLES / "ljspeech-1.ogg", take).decision == "same"


def test_merged_call_with_probable_member_is_not_scored(select_from_merged_call):
    take = select_from_merged_call([0.7, 0.0])
    assert take.voiceprint.status == "multiple_speakers"
    assert take.warnings[0].code == "ignored_voice_not_separated"


def test_merged_call_without_member_matches_only_as_far_as_both_parts(select_from_merged_call, recognizer):
    take = select_from_merged_call([0.1, 0.0])
    assert len(take.suspects) == 2
    assert recognizer.verify(SAMPLES / "john-1.ogg", take).decision != "same"
