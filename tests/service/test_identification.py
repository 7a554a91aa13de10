"""`/v1/identify` with copies of an enrollment, duplicate ids, several parties and extreme priors."""

import pytest

from helpers import call, encode
from serving import sample


def enroll_speakers(client, **samples):
    for speaker_id, name in samples.items():
        client.put(f"/v1/speakers/{speaker_id}", files=[sample(name)]).raise_for_status()


def identify_audio(client, file, **fields):
    return client.post("/v1/identify", files=[file], data=fields).raise_for_status().json()


def build_call(first, second):
    return "audio", ("call.wav", encode(call(first, second)))


@pytest.mark.parametrize("top", [1, 5])
def test_enrollment_file_is_inconclusive_though_another_speaker_ranks_first(client, top):
    enroll_speakers(client, original="john-1", duplicate="john-2", other="cori-1")
    reply = identify_audio(client, sample("john-1"), top=top, prior_nobody=0.999)
    assert reply["speakers"][0]["id"] == "duplicate"
    assert reply["status"] == "shared_audio"
    assert reply["decision"] == "inconclusive"
    assert reply["warning_codes"][0] == "enrollment_audio_repeated"
    assert reply["warning_parameters"][0] == {"speakers": ["original"]}


def test_enrollment_file_as_one_party_of_call_is_inconclusive(client):
    enroll_speakers(client, john="john-1")
    reply = identify_audio(client, build_call("ljspeech-1", "john-1"), party="any")
    assert reply["status"] == "shared_audio"
    assert reply["decision"] == "inconclusive"


def test_one_person_under_two_ids_is_same_and_both_match(client):
    enroll_speakers(client, first="john-1", second="john-1", other="cori-1")
    reply = identify_audio(client, sample("john-2"), top=1)
    assert reply["decision"] == "same"
    assert [match["id"] for match in reply["matches"]] == ["first", "second"]
    assert len(reply["speakers"]) == 1
    assert reply["warning_codes"] == ["multiple_matches"]


def test_enrolled_agent_does_not_hide_customer(client):
    enroll_speakers(client, agent="john-1", customer="ljspeech-1", other="cori-1")
    conversation = build_call("john-2", "ljspeech-2")
    reply = identify_audio(client, conversation, party="any", top=1)
    assert {match["id"]: match["party"] for match in reply["matches"]} == {"agent": 1, "customer": 2}
    assert reply["warning_codes"] == []
    for match in reply["matches"]:
        verification = client.post(f"/v1/speakers/{match['id']}/verify?party=any", files=[conversation]).json()
        assert match["llr"] == pytest.approx(verification["llr"], abs=1e-3)
        assert match["llr"] >= reply["threshold"]
    audited = [entry["speaker"] for entry in client.get("/v1/audit").json()["entries"] if entry["action"] == "identify"]
    assert sorted(audited) == ["agent", "customer"]


def test_stranger_is_different_and_has_no_matches(client):
    enroll_speakers(client, john="john-1")
    reply = identify_audio(client, sample("ljspeech-1"))
    assert reply["decision"] == "different"
    assert reply["matches"] == []


@pytest.mark.parametrize("fields", [{"prior_nobody": 1 - 1e-9}, {"cost_false_alarm": 1e12}])
def test_threshold_above_llr_bound_gives_warning(client, fields):
    enroll_speakers(client, john="john-1")
    reply = identify_audio(client, sample("john-2"), **fields)
    assert reply["decision"] == "inconclusive"
    assert reply["warning_codes"] == ["same_unreachable"]


def test_verification_threshold_above_llr_bound_gives_warning(client):
    reply = client.post("/v1/verify?prior=1e-12", files=[sample("john-1", "enroll"), sample("john-2", "test")]).json()
    assert reply["decision"] == "inconclusive"
    assert reply["warning_codes"] == ["same_unreachable"]
