"""A passage that both sides hold is no evidence, however a trial is asked for."""

import json
from dataclasses import replace

import numpy as np
import pytest

from helpers import SAMPLES, encode, run, speech
from serving import sample
from voxllr.audio import read_audio
from voxllr.tasks.speaker.passages.fingerprint import Fingerprint
from voxllr.tasks.speaker.voiceprint import Voiceprint

ANNOUNCED = 2.5  # seconds
ONE = {"parties": 1}  # or the announcer may be heard as a party, which cannot be enrolled beside another


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    """Calls that begin with one announcement, each at its own offset and gain and in its own coding."""
    folder, announcement = tmp_path_factory.mktemp("calls"), speech("cori-1")[: round(ANNOUNCED * 16_000)]
    for name, delay, gain, coding in (
        ("john-1", 0, 1.0, ("wav", "pcm_s16le")),
        ("john-2", 1234, 0.5, ("mp3", "libmp3lame")),
        ("ljspeech-1", 4321, 0.7, ("ogg", "libopus")),
    ):
        signal = np.concatenate([np.zeros(delay), gain * announcement, speech(name)[:64_000]])
        (folder / f"{name}.{coding[0]}").write_bytes(encode(signal, *coding))
    return {path.stem: path for path in folder.iterdir()}


@pytest.fixture(scope="module")
def replay():
    return encode(0.3 * speech("john-1")[777:], "mp3", "libmp3lame")


def upload(path, field="audio"):
    return field, (path.name, path.read_bytes())


@pytest.mark.parametrize(("test", "same"), [("john-2", True), ("ljspeech-1", False)])
def test_an_announcement_is_set_aside_through_every_interface(test, same, calls, client, recognizer, tmp_path):
    known, questioned = calls["john-1"], calls[test]
    for settings in {}, ONE:
        result = recognizer.verify(read_audio(known, **settings), read_audio(questioned, **settings))
        assert (result.status, result.llr > 0) == ("ok", same)
        for path, left in ((known, result.enroll_speech_seconds), (questioned, result.test_speech_seconds)):
            assert 0.6 * ANNOUNCED < recognizer.voiceprint(path).speech_seconds - left < ANNOUNCED + 0.5

    (listing := tmp_path / "trials").write_text(f"john-1 {test}\n")
    assert client.put("/v1/speakers/john", files=[upload(known)], data=ONE).status_code == 201
    both, text = [upload(known), upload(questioned)], f"john-1 {test}\nspeaker:john {test}\n"
    sides = [upload(known, "enroll"), upload(questioned, "test")]
    replies = [
        client.post("/v1/verify?enroll_parties=1&test_parties=1", files=sides).json(),
        client.post("/v1/speakers/john/verify", files=both[1:], data=ONE).json(),
        *client.post("/v1/identify", files=both[1:], data=ONE).json()["speakers"],
        *client.post("/v1/trials", files=both, data={"trials": text} | ONE).json()["trials"],
        json.loads(run("verify", known, questioned, "--enroll-parties=1", "--test-parties=1", "--json").stdout),
        *json.loads(run("score", listing, "--audio", known.parent, "--parties=1", "--format=json").stdout)["trials"],
    ]
    assert [(reply["status"], reply["llr"]) for reply in replies] == [("ok", pytest.approx(result.llr, abs=1e-3))] * 7


def test_against_a_voiceprint_the_test_side_loses_the_passage(calls, client, recognizer):
    held = client.post("/v1/voiceprints", files=[upload(calls["john-1"])], data=ONE).json()
    test = upload(calls["ljspeech-1"], "test")
    reply = client.post("/v1/verify", files=[test], data={"enroll": held["voiceprint"]}).json()
    assert (reply["status"], reply["enroll_speech_seconds"]) == ("ok", held["speech_seconds"])
    assert reply["test_speech_seconds"] == recognizer.verify(calls["john-1"], calls["ljspeech-1"]).test_speech_seconds
    assert reply["decision"] != "same"


def test_two_voiceprints_that_share_a_passage_give_no_evidence(calls, recognizer):
    made = (recognizer.voiceprint(read_audio(calls[name], **ONE)) for name in ("john-1", "ljspeech-1"))
    first, second = (Voiceprint.from_text(voiceprint.to_text()) for voiceprint in made)
    assert recognizer.verify(first, second).status == "shared_audio"
    assert recognizer.score_matrix([first], [second]).tolist() == [[0]]


def test_a_copy_of_the_known_recording_is_shared_audio(client, replay):
    client.put("/v1/speakers/john", files=[sample("john-2"), sample("john-1")])
    client.put("/v1/speakers/lj", files=[sample("ljspeech-1")])
    held, copy = client.post("/v1/voiceprints", files=[sample("john-1")]).json()["voiceprint"], ("copy", replay)
    for reply in (
        client.post("/v1/verify?prior=0.99", files=[sample("john-1", "enroll"), ("test", copy)]).json(),
        client.post("/v1/verify?prior=0.99", files={"test": copy}, data={"voiceprint": held}).json(),
        client.post("/v1/speakers/john/verify?prior=0.99", files={"audio": copy}).json(),
    ):
        assert (reply["status"], reply["llr"], reply["decision"]) == ("shared_audio", 0, "inconclusive")
    found = client.post("/v1/identify", files={"audio": copy}).json()
    assert found["status"] == "shared_audio" and found["speakers"][0]["llr"] == 0
    assert [(match["id"], match["status"]) for match in found["speakers"]] == [("john", "shared_audio"), ("lj", "ok")]
    files, text = [sample("john-1"), ("audio", copy)], "john-1 copy\njohn-1 john-1\nspeaker:john copy\n"
    listed = client.post("/v1/trials", files=files, data={"trials": text}).json()["trials"]
    assert [(trial["status"], trial["llr"]) for trial in listed] == [("shared_audio", 0)] * 3


def test_a_speaker_stored_without_fingerprints_gains_them(open_client, database_url, calls, replay, monkeypatch):
    client = open_client(database_url=database_url)
    with monkeypatch.context() as patch:
        save = Voiceprint.to_bytes
        patch.setattr(Voiceprint, "to_bytes", lambda self: save(replace(self, notes=())))
        assert client.put("/v1/speakers/john", files=[sample("john-1")]).status_code == 201
    assert client.post("/v1/identify", files={"audio": replay}).json()["status"] == "shared_audio"
    assert client.post("/v1/speakers/john/verify", files={"audio": replay}).json()["status"] == "shared_audio"
    part = client.post("/v1/speakers/john/verify", files=[upload(calls["john-1"])]).json()
    assert part["enroll_speech_seconds"] < client.get("/v1/speakers/john").json()["speech_seconds"] - 2
    found = client.post("/v1/identify", files=[sample("john-2")]).json()
    assert (found["enrolled"], found["pending"], len(found["speakers"])) == (1, 0, 1)


def test_trials_that_share_nothing_score_as_their_voiceprints_do(recognizer):
    first, second = (recognizer.voiceprint(SAMPLES / f"john-{number}.ogg") for number in (1, 2))
    plain = recognizer.speakers.score_pairs([first], [second], np.zeros((2, 1), int))
    assert recognizer.verify(SAMPLES / "john-1.ogg", SAMPLES / "john-2.ogg").llr == plain[0]


def test_a_list_fingerprints_each_file_once(calls, client, monkeypatch):
    made, make = [], Fingerprint.of
    monkeypatch.setattr(Fingerprint, "of", lambda spans: made.append(1) or make(spans))
    text = "".join(f"{first} {second}\n" for first in calls for second in calls)
    listed = client.post("/v1/trials", files=list(map(upload, calls.values())), data={"trials": text}).json()["trials"]
    assert [trial["status"] == "ok" for trial in listed] == [trial["enroll"] != trial["test"] for trial in listed]
    assert len(made) == len(calls)


def test_an_announcement_does_not_carry_a_stranger_into_an_enrolment(calls, client):
    client.put("/v1/speakers/john", files=[upload(calls["john-1"])], data=ONE)
    url = "/v1/speakers/john/recordings"
    stranger, own = (client.post(url, files=[upload(calls[name])], data=ONE) for name in ("ljspeech-1", "john-2"))
    assert (stranger.status_code, own.status_code) == (422, 200)
    assert stranger.json()["code"] == "mixed_enrollment"
