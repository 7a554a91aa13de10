"""Groups and searches, bulk enrolment, an enrolment's recordings, and what the store keeps of them."""

import io
import json
import sqlite3
import zipfile
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from sqlalchemy import delete

from helpers import ROOT, call, encode, run, silence, speech
from serving import sample, wait_for
from voxllr.audio import SAMPLE_RATE, read_audio
from voxllr.recognizer import Recognizer
from voxllr_service.errors import UnavailableError
from voxllr_service.speakers import identification
from voxllr_service.store.speakers import SpeakerStore
from voxllr_service.store.tables import speaker_models

SMALL = ROOT / "tests/released/bundle"
CLIPS = {f"{name}.wav": encode(speech(name)[:48_000]) for name in ("john-1", "john-2", "ljspeech-1", "cori-1")}
MAP = "john john-1\nlj ljspeech-1\ncori cori-1\n"


@pytest.fixture(scope="module")
def conversation():
    """John, and then LJ, on one channel."""
    return "conversation.wav", encode(np.concatenate([speech("john-2"), speech("ljspeech-2")]))


def clip(name):
    return "audio", (f"{name}.wav", CLIPS[f"{name}.wav"])


def enrol(client, speaker, *files, group=None, **fields):
    reply = client.put(f"/v1/speakers/{speaker}", files=list(files) or {"audio": (None, "")}, data=fields)
    assert reply.is_success, reply.text
    assert not group or client.put(f"/v1/groups/{group}/{speaker}").status_code == 204
    return reply.json()


def identify(client, file, **fields):
    return client.post("/v1/identify", files=[file], data=fields).json()


def llr(client, speaker, name="john-2"):
    return client.post(f"/v1/speakers/{speaker}/verify", files=[clip(name)]).json()["llr"]


def ids(client, query=""):
    return [speaker["id"] for speaker in client.get(f"/v1/speakers?{query}").json()["speakers"]]


def recordings(client, speaker):
    return client.get(f"/v1/speakers/{speaker}/recordings").json()["recordings"]


def stored_audio(folder):
    with closing(sqlite3.connect(folder / "speakers.db")) as connection:
        return [audio for (audio,) in connection.execute("SELECT audio FROM recordings ORDER BY speaker")]


def bulk(client, listing, clips=CLIPS, **fields):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as packed:
        for name, content in clips.items():
            packed.writestr(f"calls/{name}", content)
    return client.post("/v1/speakers", files={"archive": archive.getvalue()}, data={"enrollments": listing, **fields})


def statuses(reply):
    return {result["id"]: result["status"] for result in reply.json()["results"]}


def test_a_speaker_may_be_in_many_groups(open_client, small, database_url):
    client = open_client(small, database_url=database_url)
    bulk(client, MAP, group="all")
    assert [client.put(f"/v1/groups/{name}/john").status_code for name in ("e\u0301quipe", "équipe")] == [204, 204]
    assert client.get("/v1/groups").json()["groups"] == [
        {"name": "all", "speakers": 3},
        {"name": "équipe", "speakers": 1},
    ]
    assert enrol(client, "john", clip("john-2"), replace="true")["groups"] == ["all", "équipe"]
    assert (ids(client, "group=équipe"), ids(client, "group=all&after=cori&limit=1")) == (["john"], ["john"])
    assert client.get("/v1/speakers?group=all&limit=1").json()["total"] == 3
    assert [client.delete("/v1/groups/all/lj").status_code for _ in range(2)] == [204, 404]
    assert client.put("/v1/groups/all/nobody").status_code == 404
    client.delete("/v1/speakers/john")
    assert enrol(client, "john", clip("john-1"))["groups"] == []
    assert client.get("/v1/groups").json()["groups"] == [{"name": "all", "speakers": 1}]
    assert identify(client, clip("john-2"), group="équipe")["status"] == 404


def test_a_mistyped_parameter_or_an_impossible_name_is_refused(open_client, small, database_url):
    enrol(client := open_client(small, database_url=database_url), "john", clip("john-1"))
    longer_once_normal = "\ufb2c" * 200
    for method, path, cause in (
        ("GET", "/v1/speakers?grop=staff", "unknown_field"),
        ("GET", "/v1/audit?tenant=other", "unknown_field"),
        ("DELETE", "/v1/speakers/john?recording=0", "unknown_field"),
        ("PUT", f"/v1/groups/{longer_once_normal}/john", "invalid_name"),
        ("PUT", "/v1/groups/%2E%2E/john", "invalid_name"),
    ):
        reply = client.request(method, path)
        assert (reply.status_code, reply.json()["code"]) == (422, cause)
    assert ids(client) == ["john"]


def test_a_group_narrows_the_search_before_the_shortlist_and_sets_the_prior(client, monkeypatch):
    monkeypatch.setattr(identification, "_SHORTLIST", 1)
    voiceprint = client.post("/v1/voiceprints", files=[sample("john-1")]).json()["voiceprint"]
    for number in range(4):
        enrol(client, f"john-{number}", voiceprint=voiceprint)
    enrol(client, "lj", sample("ljspeech-1"), group="women")
    enrol(client, "cori", sample("cori-1"), group="women")
    found = identify(client, sample("john-2"), group="women", top=1)
    assert (found["decision"], found["speaker"], found["enrolled"]) == ("different", None, 2)
    assert [match["id"] in ("lj", "cori") for match in found["speakers"]] == [True]

    found = identify(client, sample("ljspeech-2"), group="women", prior_nobody=0.2, cost_false_alarm=1)
    ratios = np.exp([match["llr"] for match in found["speakers"]]) * 0.8 / 2
    assert (found["decision"], found["speaker"]) == ("same", "lj")
    assert found["speakers"][0]["posterior"] == pytest.approx(ratios[0] / (ratios.sum() + 0.2))
    everyone = identify(client, sample("ljspeech-2"), prior_nobody=0.2)
    assert everyone["enrolled"] == 6 and everyone["speakers"][0]["posterior"] < found["speakers"][0]["posterior"]
    for doubt in {"cost_false_alarm": 1e9}, {"prior_nobody": 1 - 1e-9}:
        unsure = identify(client, sample("ljspeech-2"), group="women", **doubt)
        assert (unsure["decision"], unsure["speaker"]) == ("inconclusive", None)
    assert len(identify(client, sample("john-2"), top=5)["matches"]) == 4  # one person under four ids
    quiet = identify(client, ("audio", encode(silence(1))))
    assert (quiet["status"], quiet["decision"], quiet["speakers"]) == ("insufficient_speech", "inconclusive", [])


def test_a_conversation_is_searched_by_party_or_without_a_known_voice(client, conversation):
    enrol(client, "john", sample("john-1"), group="agents")
    enrol(client, "lj", sample("ljspeech-1"), group="watchlist")
    enrol(client, "cori", sample("cori-1"), group="watchlist")

    def search(**fields):
        return identify(client, ("audio", conversation), cost_false_alarm=1, **fields)

    whole = search()
    assert (whole["status"], whole["decision"], len(whole["parties"])) == ("multiple_speakers", "inconclusive", 2)
    both = search(party="any")["speakers"][:2]
    assert {match["id"]: match["party"] for match in both} == {"john": 1, "lj": 2}
    assert all(match["posterior"] > 0.5 for match in both)
    assert search(party="any", group="watchlist")["speaker"] == "lj"
    assert search(party=1, group="watchlist")["decision"] == "different"
    for voices in {"ignore": "speaker:john"}, {"ignore": "group:agents", "party": "any"}:
        found = search(**voices)
        assert (found["speaker"], found["speakers"][0]["party"]) == ("lj", 2)
        assert all(match["llr"] < 0 for match in found["speakers"][1:])
    nobody = search(ignore=["group:agents", "speaker:lj"])
    assert (nobody["status"], nobody["decision"]) == ("insufficient_speech", "inconclusive")


def test_each_speaker_of_a_bulk_enrolment_has_a_result(open_client, small, database_url):
    client = open_client(small, database_url=database_url)
    enrol(client, "taken", clip("cori-1"))
    clips = CLIPS | {"quiet.wav": encode(silence(1)), "junk.wav": b"junk" * 99, "call.wav": encode(call())}
    failing = {"a": "quiet", "b": "junk", "c": "missing", "d": "call", "e/f": "john-1", "..": "john-1"}
    listing = "john john-1 john-2\ntaken john-1\nlj call:B\n" + "".join(f"{a} {b}\n" for a, b in failing.items())
    results = (reply := bulk(client, listing, clips, group="new", force="true")).json()["results"]
    assert list(statuses(reply).items()) == [
        *(("john", "enrolled"), ("taken", "exists"), ("lj", "enrolled")),
        *((speaker, "failed") for speaker in failing),
    ]
    codes = [result["code"] for result in results[3:]]
    assert codes == [
        "insufficient_speech",
        "unknown_container",
        "audio_not_found",
        "channel_required",
        *["invalid_name"] * 2,
    ]
    assert (ids(client), ids(client, "group=new")) == (["john", "lj", "taken"], ["john", "lj"])
    enrol(client, "alone", clip("john-1"), clip("john-2"), force="true")
    assert llr(client, "john", "cori-1") == llr(client, "alone", "cori-1")
    assert statuses(bulk(client, "taken john-1", replace="true")) == {"taken": "replaced"}
    assert [bulk(client, text).status_code for text in ("", "# nothing", "john")] == [422] * 3


@pytest.fixture
def cut_off_at_lj(monkeypatch):
    """The store fails once, as that speaker is written."""
    failures = [UnavailableError("the store went away")]

    def enrol(self, speaker_id, *arguments, write=SpeakerStore.enrol):
        if speaker_id == "lj" and failures:
            raise failures.pop()
        return write(self, speaker_id, *arguments)

    monkeypatch.setattr(SpeakerStore, "enrol", enrol)


@pytest.mark.parametrize("keep_audio", ["true", "false"])
def test_a_bulk_enrolment_is_sent_again_after_an_interruption(keep_audio, open_client, small, cut_off_at_lj):
    client = open_client(small)
    enrol(client, "john", clip("john-1"), keep_audio=keep_audio)  # as if cut off before it joined its group
    assert bulk(client, MAP, group="new", keep_audio=keep_audio).status_code == 503
    again = statuses(bulk(client, MAP, group="new", keep_audio=keep_audio))
    assert (again["john"], again["lj"]) == ("unchanged", "enrolled")
    before, entries = client.get("/v1/speakers?group=new").json(), client.get("/v1/audit").json()
    assert [speaker["recordings"] for speaker in before["speakers"]] == [1, 1, 1]
    assert set(statuses(bulk(client, MAP, group="new", keep_audio=keep_audio)).values()) == {"unchanged"}
    assert (client.get("/v1/speakers").json(), client.get("/v1/audit").json()) == (before, entries)


def test_the_command_enrols_into_a_running_servers_store(open_client, small, tmp_path, cut_off_at_lj, monkeypatch):
    client, folder = open_client(small), tmp_path / "calls"
    folder.mkdir()
    for name, content in CLIPS.items():
        (folder / name).write_bytes(content)
    (listing := tmp_path / "map").write_text(MAP)
    monkeypatch.setenv("VOXLLR_DATABASE_URL", f"sqlite:///{tmp_path}/speakers.db")
    monkeypatch.setenv("VOXLLR_KEEP_AUDIO", "false")
    command = "enrol", listing, "--audio", folder, "--group", "new", "--bundle", SMALL, "--threads", 1
    with pytest.raises(UnavailableError):
        run(*command)
    assert run(*command).stdout.splitlines()[:2] == ["john  unchanged", "lj  enrolled"]
    assert identify(client, clip("john-2"), group="new")["enrolled"] == 3 and not any(stored_audio(tmp_path))
    assert set(statuses(bulk(client, MAP, keep_audio="false")).values()) == {"unchanged"}

    listing.write_text("john john-2\nlj missing\n")
    result = run(*command, "--json", status=1)
    assert [json.loads(line)["status"] for line in result.stdout.splitlines()] == ["exists", "failed"]
    assert json.loads(result.stdout.splitlines()[1])["code"] == "audio_not_found"
    assert "error: lj: " in result.stderr
    assert run(*command, "--replace", "--keep-audio", status=1).stdout == "john  replaced\nlj  failed\n"
    assert [recording["audio"] for recording in recordings(client, "john")] == [True]


@pytest.mark.parametrize("keep_audio", [True, False])
def test_removing_a_recording_undoes_it(keep_audio, open_client, small, database_url):
    client, replica = (open_client(small, database_url=database_url, keep_audio=keep_audio) for _ in range(2))
    alone, before = enrol(client, "john", clip("john-1")), llr(client, "john")
    client.post("/v1/speakers/john/recordings?force=true", files=[clip("ljspeech-1")])
    first, second = recordings(client, "john")
    assert (first["speech_seconds"], first["audio"]) == (alone["speech_seconds"], keep_audio)
    assert identify(replica, clip("john-2"))["speakers"][0]["llr"] != pytest.approx(before, abs=1e-3)
    removals = second["id"], second["id"], first["id"][:4], first["id"]
    replies = [client.delete(f"/v1/speakers/john/recordings/{recording}") for recording in removals]
    assert [reply.status_code for reply in replies] == [204, 404, 404, 422]
    assert recordings(replica, "john") == [first] and llr(replica, "john") == before
    assert identify(replica, clip("john-2"))["speakers"][0]["llr"] == pytest.approx(before, abs=1e-3)
    described = replica.get("/v1/speakers/john").json()
    del described["updated_at"]
    assert described == {name: alone[name] for name in described}


def test_a_removed_recording_is_erased(open_client, small, tmp_path):
    enrol(client := open_client(small), "john", clip("john-1"), clip("ljspeech-1"), force="true")
    pieces = [audio[len(audio) // 2 :][:24] for audio in stored_audio(tmp_path)]
    client.delete(f"/v1/speakers/john/recordings/{recordings(client, 'john')[1]['id']}")
    assert sorted(any(piece in path.read_bytes() for path in tmp_path.iterdir()) for piece in pieces) == [False, True]


def test_a_voiceprint_enrols_as_its_audio_does_and_is_not_counted_beside_it(open_client, small, tmp_path):
    client = open_client(small, keep_audio=False)
    voiceprint = client.post("/v1/voiceprints", files=[clip("john-1")]).json()["voiceprint"]
    enrol(client, "by-default", clip("john-1"))
    enrol(client, "from-voiceprint", voiceprint=voiceprint, keep_audio="true")
    assert enrol(client, "both", clip("john-1"), voiceprint=voiceprint, keep_audio="true")["recordings"] == 1
    assert list(map(bool, stored_audio(tmp_path))) == [False, False, True]
    assert len({llr(client, speaker) for speaker in ids(client)}) == 1
    assert client.post("/v1/speakers/from-voiceprint/recordings", files=[clip("john-1")]).json()["recordings"] == 1
    foreign = (SMALL.parent / "john-1.embedded.voiceprint").read_text()
    for text in foreign, voiceprint[:-9]:
        assert client.put("/v1/speakers/bad", files={"voiceprint": (None, text)}).status_code == 422


def test_a_speaker_without_audio_whose_model_is_lost_must_enrol_again(open_client, small, database_url):
    other = Recognizer(replace(small.bundle, segmenter=replace(small.bundle.segmenter, window_seconds=4.0)), 1)
    old = open_client(small, database_url=database_url)
    enrol(old, "bare", clip("john-1"), keep_audio="false", group="all")
    enrol(old, "mixed", clip("ljspeech-1"), group="all")
    old.post("/v1/speakers/mixed/recordings?keep_audio=false&force=true", files=[clip("cori-1")])
    before = llr(old, "bare")
    with old.app.state.service.directory.database.transaction() as connection:
        connection.execute(delete(speaker_models))  # as in a store of revision 2
    new = open_client(other, database_url=database_url)

    def listed():
        return [speaker["status"] for speaker in new.get("/v1/speakers").json()["speakers"]]

    assert listed() == ["enrol_again", "ok"]
    found = wait_for(lambda: not (found := identify(new, clip("john-2"), group="all"))["pending"] and found)
    assert (found["enrolled"], found["enrol_again"], found["decision"]) == (1, 1, "inconclusive")
    assert listed() == ["enrol_again", "ok"]
    for path in "speakers/bare/verify", "speakers/bare/recordings", "identify?ignore=speaker:bare":
        reply = new.post(f"/v1/{path}", files=[clip("john-2")])
        assert (reply.status_code, reply.json()["code"]) == (409, "enroll_again")
    with new.websocket_connect("ws://localhost/v1/stream?encoding=mulaw&speaker=bare") as socket:
        assert socket.receive_json()["status"] == 409
    trials = new.post(
        "/v1/trials", files=[clip("john-2")], data={"trials": "speaker:bare john-2\nspeaker:mixed john-2"}
    )
    assert [trial["status"] for trial in trials.json()["trials"]] == ["enrol_again", "ok"]
    assert bulk(new, "bare john-1", keep_audio="false").json()["results"][0]["code"] == "enroll_again"
    kept, lost = recordings(new, "mixed")
    assert (kept["audio"], kept["speech_seconds"] > 1, lost["audio"], lost["speech_seconds"]) == (True, True, False, 0)
    assert new.delete(f"/v1/speakers/mixed/recordings/{lost['id']}").status_code == 204

    assert llr(old, "bare") == before
    renewed = enrol(new, "bare", clip("john-1"), replace="true")
    assert (renewed["status"], renewed["groups"]) == ("ok", ["all"])
    assert identify(new, clip("john-2"))["enrol_again"] == 0


@pytest.mark.parametrize("way", ["party", "ignore", "map"])
def test_only_the_chosen_partys_speech_is_stored(way, client, tmp_path):
    """Not the other person's, nor the key tone in a pause."""
    times = np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE
    tone = 0.1 * (np.sin(2 * np.pi * 770 * times) + np.sin(2 * np.pi * 1336 * times))
    parts = speech("john-2"), speech("ljspeech-1"), np.concatenate([silence(1), tone, silence(1)]), speech("ljspeech-2")
    file = "call.wav", encode(samples := np.concatenate(parts).astype(np.float32))
    if way == "map":
        assert statuses(bulk(client, "speaker,file,party\nlj,call,2\n", dict([file]))) == {"lj": "enrolled"}
    else:
        enrol(
            client,
            "lj",
            ("audio", file),
            *[sample("john-1", "ignore")] * (way == "ignore"),
            party="2" * (way == "party"),
        )
    kept = read_audio(*stored_audio(tmp_path)).samples[0]
    np.testing.assert_array_equal(kept[kept != 0], samples[: len(kept)][kept != 0])
    pieces = np.split(kept, np.cumsum(list(map(len, parts)))[:-1])
    other, first, _, second = (np.count_nonzero(piece) / len(part) for piece, part in zip(pieces, parts, strict=True))
    # A turn's edge is known to a few tenths of a second.
    assert other < 0.1 and min(first, second) > 0.7 and not pieces[2][SAMPLE_RATE:-SAMPLE_RATE].any()
