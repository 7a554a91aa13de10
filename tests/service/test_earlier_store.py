"""A store of 0.2.0 keeps every speaker under a bundle of another extractor. See released/README.md."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from urllib.parse import quote

import pytest

from error_codes import raises_code
from helpers import ROOT, call, encode, run, speech
from serving import sample, wait_for
from voxllr.recognizer import Recognizer

RELEASED = ROOT / "tests/released/0.2.0"
RECORDED = json.loads((RELEASED / "recorded.json").read_bytes())
TENANTS = RECORDED["tenants"]
VOICEPRINT = (RELEASED / "john-1.voiceprint").read_text()
INT8_TOLERANCE = 0.05  # of an LLR: processors round int8 networks differently


@pytest.fixture
def open_tenant(open_client, small, tmp_path):
    """Serve a copy of the store with a bundle that has another detector and extractor."""
    shutil.copy(RELEASED / "speakers.db", tmp_path / "speakers.db")

    def open_with_key(tenant):
        client = open_client(small)
        client.headers["Authorization"] = f"Bearer {TENANTS[tenant]['key']}"
        return client

    return open_with_key


@pytest.fixture
def client(open_tenant):
    return open_tenant("default")


def verify(client, speaker_id, name):
    return client.post(f"/v1/speakers/{quote(speaker_id)}/verify", files=[sample(name)]).json()


def identify_when_derived(client, name):
    def identify():
        reply = client.post("/v1/identify", files=[sample(name)]).json()
        return reply if reply["pending"] == 0 else None

    return wait_for(identify)


def list_recordings(client, speaker_id):
    return client.get(f"/v1/speakers/{speaker_id}/recordings").json()["recordings"]


def list_stored_models(file):
    with closing(sqlite3.connect(file)) as connection:
        return [extractor for (extractor,) in connection.execute("SELECT extractor FROM speaker_models")]


def assert_recorded_llrs(client, tenant, speaker_id):
    for name, expected in TENANTS[tenant]["llrs"][speaker_id].items():
        assert verify(client, speaker_id, name)["llr"] == pytest.approx(expected, abs=INT8_TOLERANCE)


@pytest.mark.parametrize("tenant", TENANTS)
def test_speakers_are_listed_as_before_and_those_without_audio_keep_their_llrs(open_tenant, tenant):
    client = open_tenant(tenant)
    assert client.get("/v1/speakers").json()["speakers"] == TENANTS[tenant]["speakers"]
    for speaker_id in TENANTS[tenant]["llrs"].keys() - {"lj"}:
        assert_recorded_llrs(client, tenant, speaker_id)


def test_a_speaker_with_audio_moves_to_the_current_model(client):
    assert verify(client, "lj", "ljspeech-2")["warning_codes"] == []
    assert verify(client, "john", "john-2")["warning_codes"] == ["earlier_speaker_model"]


def test_a_search_covers_speakers_of_both_models(client):
    for name, speaker_id in (("john-2", "john"), ("ljspeech-2", "lj")):
        found = identify_when_derived(client, name)
        assert (found["enrolled"], found["enrol_again"]) == (3, 0)
        assert found["speakers"][0]["id"] == speaker_id
        assert len(found["speakers"]) == 3
        for match in found["speakers"]:
            assert match["llr"] == pytest.approx(verify(client, match["id"], name)["llr"], abs=1e-3)


def test_a_trial_list_mixes_both_models(client):
    trials = [(speaker_id, name) for name in ("john-2", "ljspeech-2") for speaker_id in ("lj", "john")]
    listing = "".join(f"speaker:{speaker_id} {name}\n" for speaker_id, name in trials)
    reply = client.post("/v1/trials", files=[sample("john-2"), sample("ljspeech-2")], data={"trials": listing})
    expected = [verify(client, *trial)["llr"] for trial in trials]
    assert [trial["llr"] for trial in reply.json()["trials"]] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("ignore", ["speaker:john", VOICEPRINT], ids=["stored", "held"])
def test_ignore_removes_a_voice_of_the_earlier_model(client, ignore):
    files = {"audio": encode(call("john-2", "ljspeech-2"))}
    reply = client.post("/v1/speakers/lj/verify", files=files, data={"ignore": ignore}).json()
    expected = client.post("/v1/speakers/lj/verify?channel=2", files=files).json()["llr"]
    assert reply["party"] == 2
    assert reply["llr"] == pytest.approx(expected, abs=0.3)


def test_a_stream_verifies_and_identifies(client):
    identify_when_derived(client, "john-2")
    query = "encoding=pcm_s16le&sample_rate=16000&language=false&speaker=john&identify=true"
    with client.websocket_connect(f"ws://localhost/v1/stream?{query}") as socket:
        socket.send_bytes((32767 * speech("john-2").clip(-1, 1)).astype("<i2").tobytes())
        socket.send_json({"type": "end"})
        while (message := socket.receive_json())["type"] == "update":
            pass
    assert message["verify"]["decision"] == "same"
    assert message["identify"]["speaker"] == "john"


def test_a_held_voiceprint_verifies_and_enrolls(client):
    expected = pytest.approx(RECORDED["voiceprints"]["john-1"]["john-2"], abs=INT8_TOLERANCE)
    reply = client.post("/v1/verify", files=[sample("john-2", "test")], data={"enroll": VOICEPRINT})
    assert reply.json()["llr"] == expected
    assert client.put("/v1/speakers/new", files={"voiceprint": (None, VOICEPRINT)}).status_code == 201
    assert verify(client, "new", "john-2")["llr"] == expected


@pytest.mark.parametrize("keep_audio", [True, False])
def test_an_added_recording_counts_beside_the_earlier_voiceprint(client, keep_audio):
    url = f"/v1/speakers/john/recordings?keep_audio={keep_audio}"
    assert client.post(url, files=[sample("ljspeech-2")]).json()["code"] == "mixed_enrollment"
    assert client.post(url, files=[sample("john-2")]).json()["recordings"] == 2
    earlier, added = list_recordings(client, "john")
    assert min(earlier["speech_seconds"], added["speech_seconds"]) > 5
    client.delete(f"/v1/speakers/john/recordings/{earlier['id']}")
    assert verify(client, "john", "john-1")["warning_codes"] == ([] if keep_audio else ["earlier_speaker_model"])


def test_resending_with_audio_moves_a_speaker_to_the_current_model(client):
    reply = client.post("/v1/speakers/john/recordings", files=[sample("john-1")]).json()
    assert reply["recordings"] == 1
    assert verify(client, "john", "john-2")["warning_codes"] == []


def test_resending_erases_audio_that_an_earlier_detector_cut(client):
    client.post("/v1/speakers/lj/recordings?keep_audio=false&end=4", files=[sample("ljspeech-1")])
    assert [recording["audio"] for recording in list_recordings(client, "lj")] == [False]


def test_ids_that_now_collide_or_normalize_differently_stay_reachable(open_tenant):
    client = open_tenant("acme")
    for spelling, stored_id in (("caller ", "caller "), (" caller", "caller"), ("ann lee", "ann\xa0lee")):
        assert client.get(f"/v1/speakers/{quote(spelling)}").json()["id"] == stored_id
    assert client.get("/v1/speakers?limit=1&after=caller%20").json()["speakers"] == []
    assert client.get("/v1/speakers?group=vip").json()["total"] == 1
    client.delete("/v1/speakers/caller%20")
    assert_recorded_llrs(client, "acme", "caller")


@pytest.mark.parametrize("speaker_id", ["caller", "caller "])
def test_colliding_ids_are_distinct_in_a_stream_and_in_form_fields(open_tenant, speaker_id):
    client = open_tenant("acme")
    url = f"ws://localhost/v1/stream?encoding=mulaw&language=false&speaker={quote(speaker_id)}"
    with client.websocket_connect(url) as socket:
        socket.send_json({"type": "end"})
        assert socket.receive_json()["type"] == "final"
    client.post("/v1/language", files=[sample("cori-1")], data={"ignore": f"speaker:{speaker_id}"}).raise_for_status()
    entries = client.get("/v1/audit").json()["entries"][-2:]
    assert [(entry["action"], entry["speaker"]) for entry in entries] == [
        ("verify", speaker_id),
        ("ignore", speaker_id),
    ]


def test_an_export_imports_and_a_later_one_carries_the_model(open_client, small, tmp_path, monkeypatch):
    client = open_client(small)
    monkeypatch.setenv("VOXLLR_DATABASE_URL", f"sqlite:///{tmp_path}/speakers.db")
    run("tenants", "import", RELEASED / "acme.export.db", "--tenant", "default")
    assert_recorded_llrs(client, "acme", "caller")
    client.app.state.service.directory.update_models()
    run("tenants", "export", "--out", tmp_path / "export.db")
    assert list_stored_models(tmp_path / "export.db") == [RECORDED["extractor"]]
    run("tenants", "import", tmp_path / "export.db", "--database-url", f"sqlite:///{tmp_path}/new.db")
    assert list_stored_models(tmp_path / "new.db") == [RECORDED["extractor"]]


@pytest.fixture
def retrained(small):
    return Recognizer(replace(small.bundle, segmenter=replace(small.bundle.segmenter, window_seconds=4.0)))


def test_the_store_keeps_a_users_model_until_no_recording_needs_it(open_client, small, retrained, database_url):
    before = open_client(small, database_url=database_url, keep_audio=False)
    for speaker_id in ("first", "second"):
        before.put(f"/v1/speakers/{speaker_id}", files=[sample("john-1")])
    before_llr = verify(before, "first", "john-2")["llr"]
    before.delete("/v1/speakers/second")
    after = open_client(retrained, database_url=database_url)
    assert verify(after, "first", "john-2")["llr"] == pytest.approx(before_llr, abs=1e-3)
    after.delete("/v1/speakers/first")
    with after.app.state.service.directory.database.transaction() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM speaker_models").scalar() == 0


def test_a_users_model_is_imported_only_on_trust(open_client, small, retrained, tmp_path):
    open_client(small, keep_audio=False).put("/v1/speakers/john", files=[sample("john-1")])
    export, target_url = tmp_path / "export.db", f"sqlite:///{tmp_path}/new.db"
    run("tenants", "export", "--out", export, "--database-url", f"sqlite:///{tmp_path}/speakers.db")
    with raises_code("untrusted_speaker_model", extractor=small.bundle.extractor):
        run("tenants", "import", export, "--database-url", target_url)
    run("tenants", "import", export, "--database-url", target_url, "--trust-models")
    assert verify(open_client(retrained, database_url=target_url), "john", "john-2")["decision"] == "same"


def test_a_case_report_names_the_model_that_scored_the_voiceprint(open_client, small):
    files = [sample("john-2", "enroll"), sample("ljspeech-2", "test")]
    reply = open_client(small).post("/v1/verify?format=html", files=files, data={"voiceprint": VOICEPRINT})
    assert small.find_speaker_bundle(RECORDED["extractor"]).id in reply.text
