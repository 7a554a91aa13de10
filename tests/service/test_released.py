"""Bundles, voiceprints and stores that voxllr 0.1.0 wrote must keep working. See released/README.md."""

import json
import shutil
import signal
import subprocess
import sys
from contextlib import closing

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, delete, insert, select

from error_codes import raises_code
from helpers import ROOT
from released.make import ENROLMENTS, llr, path
from serving import sample, wait_for
from voxllr.audio import read_audio
from voxllr.tasks.speaker.voiceprint import Voiceprint
from voxllr_service.store.database import Database

RELEASED = ROOT / "tests/released"
RECORDED = json.loads((RELEASED / "recorded.json").read_bytes())
ROUNDING = 2e-3  # of an LLR: processors and versions of the decoder round float32 differently
KILLED_MIGRATION = """
import os, signal, sys
from sqlalchemy import Engine, event
from voxllr_service.store.database import Database

@event.listens_for(Engine, "before_cursor_execute")
def die(connection, cursor, statement, *_):
    if "CREATE TABLE audit" in statement:
        os.kill(os.getpid(), signal.SIGKILL)

Database(sys.argv[1]).migrate()
"""


@pytest.fixture
def store(tmp_path):
    return f"sqlite:///{shutil.copy(RELEASED / 'speakers.db', tmp_path / 'released.db')}"


def saved(bundle):
    return (RELEASED / f"john-1.{bundle}.voiceprint").read_text()


def identify(client, name):
    return client.post("/v1/identify", files=[sample(name)]).json()


def test_the_bundle_keeps_its_id_and_its_extractor(small):
    described = small.bundle.describe()
    assert {"id": described.id, "extractor": described.extractor} == RECORDED["small"]
    assert (described.speaker_systems, described.pretrained) == (["ivector", "jfa"], [])


@pytest.mark.parametrize("trial", RECORDED["trials"], ids=lambda trial: f"{'+'.join(trial['enroll'])} {trial['test']}")
def test_the_bundle_gives_its_recorded_speaker_scores(small, trial):
    assert llr(small, trial["enroll"], trial["test"]) == pytest.approx(trial["llr"], abs=ROUNDING)


@pytest.mark.parametrize("name", RECORDED["languages"])
def test_the_bundle_gives_its_recorded_language_scores(small, name):
    found = {score.language: score.llr for score in small.language(path(name), languages="de,en,fr").scores}
    assert found == pytest.approx(RECORDED["languages"][name], abs=ROUNDING)


@pytest.mark.parametrize("test", ["john-2", "ljspeech-2"])
def test_a_saved_voiceprint_scores_as_it_did(small, open_client, test):
    (recorded,) = (item["llr"] for item in RECORDED["trials"] if (item["enroll"], item["test"]) == (["john-1"], test))
    reply = open_client(small).post("/v1/verify", files=[sample(test, "test")], data={"enroll": saved("small")})
    assert reply.json()["llr"] == pytest.approx(recorded, abs=ROUNDING)
    assert small.verify(Voiceprint.from_text(saved("small")), path(test)).llr == pytest.approx(recorded, abs=ROUNDING)


def test_a_voiceprint_of_another_extractor_is_refused_with_the_remedy(small, recognizer, open_client):
    for made_by, scorer in (("embedded", small), ("small", recognizer)):
        reply = open_client(scorer).post(
            "/v1/verify", files=[sample("john-2", "test")], data={"enroll": saved(made_by)}
        )
        assert reply.status_code == 422
        assert reply.json()["code"] == "unknown_extractor"
        assert reply.json()["parameters"]["extractor"] == RECORDED[made_by]["extractor"]


def test_a_voiceprint_of_the_first_embedded_bundle_is_read_but_refused(recognizer):
    voiceprint = Voiceprint.from_text(saved("embedded"))
    assert (voiceprint.extractor, voiceprint.speech_seconds) == (RECORDED["embedded"]["extractor"], 6.85)
    with raises_code("unknown_extractor", extractor=voiceprint.extractor):
        recognizer.verify(voiceprint, path("john-2"))


@pytest.mark.parametrize("bundle", ["recognizer", "small"])
def test_the_stores_speakers_carry_over_by_themselves(bundle, request, open_client, store):
    scorer = request.getfixturevalue(bundle)
    client = open_client(scorer, database_url=store)
    listed = client.get("/v1/speakers").json()["speakers"]
    for now, then in zip(listed, RECORDED["speakers"], strict=True):
        assert all(now[key] == then[key] for key in ("id", "recordings", "created_at"))

    enrolments = [entry for entries in ENROLMENTS.values() for entry in entries]
    for speaker, test, same in (("john", "john-2", True), ("lj", "ljspeech-2", True), ("zoë", "john-2", False)):
        excerpts = [
            read_audio(path(name), start=start, end=end) for who, name, start, end in enrolments if who == speaker
        ]
        reply = client.post(f"/v1/speakers/{speaker}/verify", files=[sample(test)]).json()
        assert (reply["status"], reply["llr"] > 0) == ("ok", same)
        assert reply["llr"] == pytest.approx(scorer.verify(excerpts, path(test)).llr, abs=0.05)

    wait_for(lambda: identify(client, "john-2")["pending"] == 0)
    for speaker, test in (("john", "john-2"), ("lj", "ljspeech-2")):
        found = identify(client, test)
        assert (found["enrolled"], len(found["speakers"]), found["speakers"][0]["id"]) == (3, 3, speaker)


def test_the_store_takes_new_recordings_and_deletions(open_client, store):
    client = open_client(database_url=store)
    assert client.post("/v1/speakers/john/recordings", files=[sample("john-2")]).json()["recordings"] == 2
    assert client.delete("/v1/speakers/zoë").status_code == 204
    assert [speaker["id"] for speaker in client.get("/v1/speakers").json()["speakers"]] == ["john", "lj"]


def contents(url):
    """Each table, with its rows in order."""
    with closing(Database(url)) as database, database.transaction() as connection:
        (schema := MetaData()).reflect(connection)
        return {
            table.name: [dict(row) for row in connection.execute(select(table).order_by(*table.primary_key)).mappings()]
            for table in schema.sorted_tables
        }


def test_the_store_migrates_whole_even_after_a_kill(store, database_url, small, open_client):
    released = contents(store)
    with closing(Database(database_url)) as database, database.transaction() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "voxllr_service.store:migrations")
        command.upgrade(config, "1")
        (schema := MetaData()).reflect(connection)
        for name, rows in released.items():
            connection.execute(delete(schema.tables[name]))
            for row in rows:
                connection.execute(insert(schema.tables[name]), row)
    before = contents(database_url)
    assert subprocess.run([sys.executable, "-c", KILLED_MIGRATION, database_url]).returncode == -signal.SIGKILL
    assert contents(database_url) == before

    with closing(Database(database_url)) as database:
        database.migrate()
    after = contents(database_url)
    for table in ("speakers", "recordings", "voiceprints"):
        columns = released[table][0].keys()
        assert [{name: row[name] for name in columns} for row in after[table]] == released[table]
    client = open_client(small, database_url=database_url)
    assert client.get("/v1/speakers").json()["total"] == 3
    assert client.post("/v1/speakers/lj/verify", files=[sample("ljspeech-2")]).json()["llr"] > 0
    (recording,) = client.get("/v1/speakers/john/recordings").json()["recordings"]
    assert recording["audio"] and recording["speech_seconds"] > 1
