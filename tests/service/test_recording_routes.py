"""The label, date and audio of a stored recording, and `group` and `ignore` at enrollment."""

import pytest

from helpers import call, encode
from serving import sample
from voxllr.audio import read_audio


def list_recordings(client):
    return client.get("/v1/speakers/john/recordings").json()["recordings"]


def test_recordings_have_label_or_file_name_and_date(client):
    enrolled = client.put("/v1/speakers/john", files=[sample("john-1")]).json()
    client.post("/v1/speakers/john/recordings", files=[sample("john-2")], data={"label": "<b>Zoë's call"})
    recordings = list_recordings(client)
    assert [recording["label"] for recording in recordings] == ["john-1.ogg", "<b>Zoë's call"]
    assert recordings[0]["created_at"][:10] == enrolled["created_at"][:10]


def test_resent_recording_takes_a_given_label_and_otherwise_keeps_its_own(client):
    client.put("/v1/speakers/john", files=[sample("john-1")])
    for fields in {"label": "call 17"}, {}:
        client.post("/v1/speakers/john/recordings", files=[sample("john-1")], data=fields).raise_for_status()
        assert [recording["label"] for recording in list_recordings(client)] == ["call 17"]


@pytest.mark.parametrize("label", ["x" * 201, "a\0b"])
def test_invalid_label_is_rejected(client, label):
    reply = client.put("/v1/speakers/john", files=[sample("john-1")], data={"label": label}).json()
    assert reply["code"] == "invalid_field"
    assert reply["parameters"]["field"] == "label"


def test_audio_route_returns_stored_speech_as_wav(client):
    client.put("/v1/speakers/john", files=[sample("john-1")])
    [recording] = list_recordings(client)
    response = client.get(f"/v1/speakers/john/recordings/{recording['id']}/audio")
    assert response.headers["content-type"] == "audio/wav"
    assert response.headers["cache-control"] == "no-store"
    assert (
        recording["speech_seconds"]
        <= read_audio(response.content).seconds
        <= read_audio(sample("john-1")[1][1]).seconds
    )


def test_audio_route_says_when_audio_was_not_kept(client):
    client.put("/v1/speakers/john?keep_audio=false", files=[sample("john-1")])
    [recording] = list_recordings(client)
    response = client.get(f"/v1/speakers/john/recordings/{recording['id']}/audio")
    assert response.status_code == 404
    assert response.json()["code"] == "audio_not_kept"


def test_speaker_joins_group_with_enrollment_and_with_added_recording(client):
    assert client.put("/v1/speakers/john?group=agents", files=[sample("john-1")]).json()["groups"] == ["agents"]
    reply = client.post("/v1/speakers/john/recordings?group=leads", files=[sample("john-2")]).json()
    assert reply["groups"] == ["agents", "leads"]


def test_enrollment_reports_removed_group_member(client):
    client.put("/v1/speakers/john?group=agents", files=[sample("john-1")])
    files = {"audio": ("call.wav", encode(call("john-2", "ljspeech-2")))}
    reply = client.put("/v1/speakers/caller?ignore=group:agents&group=callers", files=files).json()
    assert reply["warning_codes"] == ["party_ignored"]
    assert reply["warning_parameters"][0].items() >= {"party": 1, "speaker": "john", "group": "agents"}.items()
    assert reply["warning_parameters"][0]["file_name"] == "call.wav"


def test_removed_group_member_is_audited_once_for_each_request(client):
    client.put("/v1/speakers/john?group=agents", files=[sample("john-1")])
    client.put("/v1/speakers/cori?group=agents", files=[sample("cori-1")])
    files = [("audio", (f"{name}.wav", encode(call("john-2", name)))) for name in ("ljspeech-1", "ljspeech-2")]
    client.post("/v1/voiceprints?ignore=group:agents", files=files).raise_for_status()
    entries = [entry for entry in client.get("/v1/audit").json()["entries"] if entry["action"] == "ignore"]
    assert [(entry["speaker"], entry["detail"]) for entry in entries] == [(None, "agents"), ("john", "agents")]


def test_enrollment_of_call_without_group_member_is_rejected(client):
    client.put("/v1/speakers/cori?group=agents", files=[sample("cori-1")])
    files = {"audio": ("call.wav", encode(call("john-2", "ljspeech-2")))}
    assert client.put("/v1/speakers/caller?ignore=group:agents", files=files).json()["code"] == "multiple_speakers"
    assert client.get("/v1/speakers/caller").status_code == 404
