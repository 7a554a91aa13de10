"""The ids of speakers, and the labels, playback, resending and concurrent removal of their recordings."""

from datetime import datetime
from urllib.parse import quote

import numpy as np
import pytest

from helpers import encode, speech
from voxllr.audio import read_audio
from voxllr_service.store.speakers import SpeakerStore

URL = "/v1/speakers/john"


def build_clip(name="john-1", seconds=3):
    return "audio", (f"{name}.wav", encode(speech(name)[: 16000 * seconds]))


@pytest.fixture
def client(open_client, small, database_url):
    return open_client(small, database_url=database_url)


def list_recordings(client):
    return client.get(f"{URL}/recordings").json()["recordings"]


def list_actions(client):
    return [entry["action"] for entry in client.get("/v1/audit?speaker=john").json()["entries"]]


def test_spellings_of_an_id_are_one_speaker_and_a_search_ignores_case(client):
    spellings = " Émile\xa0Zola ", "E\u0301mile Zola", "Émile  Zola\u200b"
    replies = [client.put(f"/v1/speakers/{quote(spelling)}", files=[build_clip()]) for spelling in spellings]
    assert [reply.status_code for reply in replies] == [201, 409, 409]
    assert replies[0].json()["id"] == "Émile Zola"
    for search, count in (("émile", 1), ("ÉMILE\xa0z", 1), ("%", 0)):
        assert client.get("/v1/speakers", params={"search": search}).json()["total"] == count
    for group in ("staff%20", "%C2%A0staff"):
        client.put(f"/v1/groups/{group}/{quote(spellings[1])}")
    assert client.get("/v1/groups").json()["groups"] == [{"name": "staff", "speakers": 1}]
    assert client.put("/v1/speakers/%20", files=[build_clip()]).json()["code"] == "invalid_name"


def test_a_recording_has_a_date_and_a_label_that_defaults_to_its_file_name(client):
    speaker = client.put(URL, files=[build_clip()]).json()
    client.post(f"{URL}/recordings", files=[build_clip("john-2")], data={"label": "Call of 3 May", "force": True})
    first, second = list_recordings(client)
    assert (first["label"], second["label"]) == ("john-1.wav", "Call of 3 May")
    times = [datetime.fromisoformat(item["created_at"]) for item in (speaker, first, second)]
    assert times == sorted(times)


def test_playback_returns_the_kept_speech_and_is_audited(client):
    client.put(URL, files=[build_clip()])
    [recording] = list_recordings(client)
    played = read_audio(client.get(f"{URL}/recordings/{recording['id']}/audio").content).samples[0]
    assert np.corrcoef(played, speech()[: len(played)])[0, 1] > 0.99
    assert list_actions(client) == ["enrol", "play_recording"]
    assert client.get(f"{URL}/recordings/0/audio").json()["code"] == "unknown_recording"


def test_resending_applies_keep_audio(client):
    client.put(URL, files=[build_clip()])
    [recording] = list_recordings(client)
    audio_url = f"{URL}/recordings/{recording['id']}/audio"
    client.post(f"{URL}/recordings?keep_audio=false", files=[build_clip()])
    assert list_recordings(client) == [recording | {"audio": False}]
    assert client.get(audio_url).json()["code"] == "audio_not_kept"
    reply = client.post("/v1/speakers?keep_audio=true", files=[build_clip()], data={"enrollments": "john john-1"})
    assert reply.json()["results"][0]["status"] == "updated"
    assert list_recordings(client) == [recording]
    assert list_actions(client) == ["enrol", "change_keep_audio", "change_keep_audio"]


def test_interleaved_removals_leave_the_seconds_of_the_remaining_recording(client, monkeypatch):
    client.put(f"{URL}?force=true", files=[build_clip(), build_clip("john-2", 4), build_clip("cori-1", 2)])
    first, second, remaining = list_recordings(client)
    remove = SpeakerStore.remove

    def remove_after_another_request(*arguments):
        monkeypatch.undo()
        client.app.state.service.directory.enrolments("default", "").remove("john", second["id"])
        return remove(*arguments)

    monkeypatch.setattr(SpeakerStore, "remove", remove_after_another_request)
    assert client.delete(f"{URL}/recordings/{first['id']}").status_code == 204
    speaker = client.get(URL).json()
    assert (speaker["recordings"], speaker["speech_seconds"]) == (1, remaining["speech_seconds"])
