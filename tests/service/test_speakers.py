import resource
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from error_codes import raises_code
from helpers import SAMPLES, audio, call, encode, silence, speech
from serving import sample, wait_for
from voxllr.audio import read_audio
from voxllr.recognizer import Recognizer
from voxllr_service.speakers.index import SearchIndex
from voxllr_service.store.database import Database
from voxllr_service.store.scope import Scope
from voxllr_service.store.speakers import NewRecording, SpeakerStore
from voxllr_service.store.tables import metadata


def enrol(client, speaker, *names, **fields):
    return client.put(f"/v1/speakers/{speaker}", files=list(map(sample, names)), data=fields)


def verify(client, speaker, name):
    return client.post(f"/v1/speakers/{speaker}/verify", files=[sample(name)])


def identify(client, name):
    return client.post("/v1/identify", files=[sample(name)]).json()


def speech_alone(recognizer, samples):
    return recognizer.pipeline.parties(audio(samples))[0].alone()


def expected(recognizer, enrolled, test, kept_by=None):
    """A voiceprint is made from the upload, or after a change of extractor from the speech that was kept."""
    known = [audio(speech_alone(kept_by, speech(name)) if kept_by else speech(name)) for name in enrolled]
    return pytest.approx(recognizer.verify(known, SAMPLES / f"{test}.ogg").llr, abs=1e-3)


def test_an_enrolments_life_as_two_replicas_see_it(open_client, database_url, recognizer):
    one, two = open_client(database_url=database_url), open_client(database_url=database_url)
    assert (identify(two, "john-2")["speakers"], identify(two, "john-2")["nobody_posterior"]) == ([], 1)
    assert [
        enrol(one, *entry).status_code for entry in (("zoë'; --", "john-1"), ("b", "ljspeech-1"), ("b", "cori-1"))
    ] == [201, 201, 409]
    assert verify(two, "b", "ljspeech-2").json()["llr"] == expected(recognizer, ["ljspeech-1"], "ljspeech-2")
    found = identify(two, "john-2")
    assert [match["id"] for match in found["speakers"]] == ["zoë'; --", "b"] and found["speakers"][0]["posterior"] > 0.8
    assert sum(match["posterior"] for match in found["speakers"]) + found["nobody_posterior"] == pytest.approx(1)

    for _ in range(2):
        assert one.post("/v1/speakers/b/recordings", files=[sample("ljspeech-2")]).json()["recordings"] == 2
    assert verify(two, "b", "cori-1").json()["llr"] == expected(recognizer, ["ljspeech-1", "ljspeech-2"], "cori-1")
    listed = two.post("/v1/trials", files=[sample("cori-1")], data={"trials": "speaker:b cori-1"}).json()
    assert listed["trials"][0]["llr"] == expected(recognizer, ["ljspeech-1", "ljspeech-2"], "cori-1")

    assert enrol(one, "b", "cori-1", replace="true").status_code == 200
    assert identify(two, "cori-1")["speakers"][0]["llr"] == expected(recognizer, ["cori-1"], "cori-1")
    page = two.get("/v1/speakers?limit=1").json()
    assert (page["total"], page["next"], page["speakers"][0]["recordings"]) == (2, "b", 1)
    assert two.get("/v1/speakers?limit=1&after=b").json()["next"] is None

    assert [one.delete("/v1/speakers/b").status_code for _ in range(2)] == [204, 404]
    assert two.get("/v1/speakers/b").status_code == verify(two, "b", "cori-1").status_code == 404
    assert [match["id"] for match in identify(two, "cori-1")["speakers"]] == ["zoë'; --"]


def test_a_refused_enrolment_changes_nothing(client):
    enrol(client, "a", "john-1")
    before = client.get("/v1/speakers/a").json()
    for content in (
        encode(silence(2)),
        encode(call()),
        encode(np.concatenate([speech(), speech("ljspeech-1")])),
        b"junk" * 99,
    ):
        files = [sample("john-2"), ("audio", ("x", content))]
        assert client.put("/v1/speakers/a?replace=true", files=files).status_code == 422
        assert client.post("/v1/speakers/a/recordings", files=files).status_code == 422
    assert client.get("/v1/speakers/a").json() == before


def test_of_simultaneous_enrolments_under_one_id_exactly_one_wins(open_client, database_url):
    clients = [open_client(database_url=database_url) for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda client: enrol(client, "a", "john-1").status_code, clients * 2)) == [
            201,
            409,
            409,
            409,
        ]


def test_enrolments_outlive_the_bundle(open_client, database_url, recognizer):
    other = Recognizer(
        replace(recognizer.bundle, segmenter=replace(recognizer.bundle.segmenter, window_seconds=4.0)), 1
    )
    old = open_client(database_url=database_url)
    enrol(old, "a", "john-1")
    enrol(old, "b", "ljspeech-1")
    new = open_client(other, database_url=database_url)
    assert verify(new, "a", "john-2").json()["llr"] == expected(other, ["john-1"], "john-2", kept_by=recognizer)
    assert (
        wait_for(lambda: (found := identify(new, "ljspeech-2"))["pending"] == 0 and found)["speakers"][0]["id"] == "b"
    )
    new.post("/v1/speakers/a/recordings", files=[sample("john-2")])
    assert verify(old, "a", "cori-1").json()["llr"] == expected(recognizer, ["john-1", "john-2"], "cori-1", recognizer)
    held = new.post("/v1/voiceprints", files=[sample("john-1")]).json()
    refused = old.post("/v1/verify", files=[sample("john-2", "test")], data={"enroll": held["voiceprint"]})
    assert refused.json()["code"] == "unknown_extractor"


def test_only_the_chosen_channels_speech_is_kept_and_deletion_erases_it(client, recognizer, tmp_path):
    client.put("/v1/speakers/a-very-private-name", files={"audio": encode(call())}, data={"channel": "B"})
    enrol(client, "other", "cori-1")
    with closing(sqlite3.connect(file := tmp_path / "speakers.db")) as connection:
        kept, content = connection.execute(
            "SELECT audio, content FROM recordings JOIN voiceprints USING (speaker) ORDER BY speaker"
        ).fetchone()
    np.testing.assert_array_equal(read_audio(kept).samples[0], speech_alone(recognizer, call()[1]))
    secrets = b"a-very-private-name", kept[len(kept) // 2 :][:24], content[-24:]
    assert file.stat().st_mode & 0o777 == 0o600 and all(secret in file.read_bytes() for secret in secrets)
    client.delete("/v1/speakers/a-very-private-name")
    assert not any(secret in path.read_bytes() for secret in secrets for path in tmp_path.iterdir())


def test_a_full_disk_gives_503_and_loses_nothing(client, tmp_path):
    enrol(client, "a", "john-1")
    before, limits = client.get("/v1/speakers/a").json(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, ((tmp_path / "speakers.db").stat().st_size, limits[1]))
    try:
        responses = [enrol(client, "b", "cori-1"), enrol(client, "a", "ljspeech-1", "ljspeech-2", replace="true")]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert all(response.status_code == 503 and "retry-after" in response.headers for response in responses)
    assert client.get("/v1/speakers/a").json() == before and enrol(client, "b", "cori-1").status_code == 201


def test_a_lost_database_gives_503_until_it_returns(open_client, postgres):
    (admin, url), name = postgres, postgres[1].rpartition("/")[2]
    enrol(client := open_client(database_url=url), "a", "john-1")
    admin.exec_driver_sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    admin.exec_driver_sql(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'")
    assert (
        verify(client, "a", "john-2").status_code == 503
        and client.post("/v1/language", files=[sample("john-1")]).status_code == 200
    )
    wait_for(lambda: client.get("/readyz").json()["store"] == "unavailable")
    admin.exec_driver_sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    assert verify(client, "a", "john-2").json()["decision"] == "same"


def test_migrations_make_the_schema_and_a_newer_store_is_refused(database_url):
    (database := Database(database_url)).migrate()
    with database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '99'")
    with raises_code("store_too_new"):
        database.migrate()
    database.close()


def test_the_index_follows_random_changes_like_a_full_search(recognizer, tmp_path, rng):
    (database := Database(f"sqlite:///{tmp_path}/s.db")).migrate()
    voiceprint, vectors, query = recognizer.voiceprint(SAMPLES / "john-1.ogg"), {}, rng.normal(size=4)
    store = SpeakerStore(Scope(database), voiceprint.extractor, lambda _: vectors[name])
    index = SearchIndex(store)
    for step in range(120):
        if (name := str(rng.integers(25))) in vectors and rng.random() < 0.5:
            store.delete(name)
            del vectors[name]
        else:
            vectors[name] = rng.normal(size=4)
            store.enrol(name, [NewRecording("", b"", voiceprint)], replace=True)
        if step % 3 == 0:
            index.refresh()
            assert index.census() == (len(vectors), 0, 0)
            assert {found.id for found in store.by_keys(index.nearest(query, 3))} == set(
                sorted(vectors, key=lambda key: vectors[key] @ query)[-3:]
            )
