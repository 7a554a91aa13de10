"""Locked, full and oddly configured stores, killed processes, and upgrades."""

import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import Engine, MetaData, create_engine, event, insert, make_url, select, text

import voxllr
from error_codes import raises_code
from helpers import ROOT, encode, speech
from serving import free_port, sample, server, wait_for
from voxllr_service import jobs
from voxllr_service.errors import UnavailableError
from voxllr_service.settings import MEGABYTE, ServiceSettings
from voxllr_service.store import database, tables
from voxllr_service.store.database import Database
from voxllr_service.store.names import fold_name
from voxllr_service.store.speakers import SpeakerStore

RELEASED = ROOT / "tests/released"
SHORT = {"end": "2"}


@pytest.fixture(scope="module")
def recognizer():
    return voxllr.load(RELEASED / "bundle", threads=1)


def enrol(client, name, **fields):
    return client.put(f"/v1/speakers/{name}", files=[sample("john-1")], data=SHORT | fields)


def language(client):
    return client.post("/v1/language", files=[sample("john-1")], data=SHORT)


def listed(client, query=""):
    return [speaker["id"] for speaker in client.get(f"/v1/speakers?{query}").json()["speakers"]]


def state(client):
    return client.get("/readyz").raise_for_status().json()["store"]


@contextmanager
def connected(address):
    url = make_url(address)
    engine = create_engine(url.set(drivername="postgresql+psycopg") if url.host else url)
    with engine.connect() as connection:
        yield connection
    engine.dispose()


@contextmanager
def locked(address):
    with connected(address) as connection:
        sqlite = connection.dialect.name == "sqlite"
        connection.exec_driver_sql("BEGIN EXCLUSIVE" if sqlite else "LOCK clock, speakers, tenants, api_keys, audit")
        yield


def test_a_locked_store_does_not_stall_scoring(open_client, database_url, monkeypatch):
    monkeypatch.setattr(database, "LOCK_TIMEOUT_SECONDS", 100)
    client, writers, write = open_client(database_url=database_url, threads=1), [], SpeakerStore.enrol
    monkeypatch.setattr(SpeakerStore, "enrol", lambda *given: writers.append(given) or write(*given))
    with ThreadPoolExecutor(4) as pool:
        with locked(database_url):
            waiting = [pool.submit(enrol, client, name) for name in "abc"]
            wait_for(lambda: len(writers) == 3)
            assert language(client).status_code == client.get("/readyz").status_code == 200
            assert not any(future.done() for future in waiting)
        assert [future.result().status_code for future in waiting] == [201] * 3


def test_requests_that_wait_for_memory_get_the_answers_of_those_that_do_not(open_client, monkeypatch):
    def answers(name):
        return language(client).json()["scores"], enrol(client, name).json()["recordings"]

    client = open_client(threads=1)
    alone = answers("alone")
    monkeypatch.setattr(jobs, "_SMALL", 1000)
    monkeypatch.setattr(jobs._Permits, "try_acquire", lambda *_: False)
    with ThreadPoolExecutor(5) as pool:
        assert list(pool.map(answers, "abcde")) == [alone] * 5
    assert len(client.get("/v1/audit").json()["entries"]) == 7  # with the initial key


def test_a_lock_that_lasts_gives_a_503_that_says_so(open_client, database_url, monkeypatch):
    monkeypatch.setattr(database, "LOCK_TIMEOUT_SECONDS", 0.2)
    client = open_client(database_url=database_url)
    with locked(database_url):
        for reply in (enrol(client, "a"), client.delete("/v1/speakers/a"), client.get("/v1/speakers")):
            assert (reply.status_code, reply.json()["code"]) == (503, "store_locked")
            assert "retry-after" in reply.headers
    assert enrol(client, "a").status_code == 201


def test_a_replica_that_freezes_in_a_write_does_not_shut_out_the_others(open_client, postgres, monkeypatch):
    client, frozen = open_client(database_url=postgres[1]), Database(postgres[1])
    with closing(frozen), pytest.raises(UnavailableError), monkeypatch.context() as patch:
        patch.setattr(database, "_TRANSACTION_TIMEOUT_SECONDS", 0.2)
        with frozen.transaction() as connection:
            patch.undo()
            connection.exec_driver_sql("UPDATE clock SET now = now + 1")
            assert enrol(client, "a").status_code == 201


@pytest.fixture
def disk(tmp_path):
    """Ask for it before `open_client`, so that it outlives the service."""
    (folder := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("a tmpfs cannot be mounted")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder, leaving=0):
    with (folder / "other").open("ab", buffering=0) as file:
        file.write(bytes(shutil.disk_usage(folder).free - leaving))


@pytest.mark.parametrize("released", [False, True])
def test_a_full_disk_says_so_and_speakers_can_still_be_erased(disk, open_client, released):
    if released:
        shutil.copy(RELEASED / "speakers.db", disk)
    client = open_client(database_url=f"sqlite:///{disk}/speakers.db")
    for name in "abcde":
        assert enrol(client, name, end="7").status_code == 201
    client.post("/v1/speakers/e/recordings", files=[sample("john-2")]).raise_for_status()
    assert state(client) == "ok"
    fill(disk)
    refused = enrol(client, "f")
    assert (refused.status_code, refused.json()["code"], state(client)) == (503, "disk_full", "full")
    assert client.post("/v1/speakers/a/verify", files=[sample("john-2")]).status_code == 200
    assert client.delete("/v1/speakers/nobody").status_code == 404

    recording = client.get("/v1/speakers/e/recordings").json()["recordings"][0]["id"]
    for path in ("a", f"e/recordings/{recording}"):
        before = (disk / "speakers.db").stat().st_size
        assert client.delete(f"/v1/speakers/{path}").status_code == 204
        assert (disk / "speakers.db").stat().st_size < before
        fill(disk)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda name: client.delete(f"/v1/speakers/{name}").status_code, "bcde")) == {204}
    assert (enrol(client, "f").status_code, state(client)) == (201, "ok")


def test_an_enrolment_that_does_not_fit_takes_no_room_from_smaller_ones(disk, open_client):
    client = open_client(database_url=f"sqlite:///{disk}/speakers.db")
    fill(disk, leaving=3 * MEGABYTE)
    many = [("audio", encode(speech()[start:])) for start in range(0, 4000, 1000)]
    assert client.put("/v1/speakers/a", files=many, data={"force": "true"}).status_code == 503
    assert state(client) == "full"
    assert (enrol(client, "a").status_code, state(client)) == (201, "ok")


def test_a_server_starts_on_a_full_disk(disk, open_client):
    shutil.copy(RELEASED / "speakers.db", disk)
    with closing(Database(address := f"sqlite:///{disk}/speakers.db")) as store:
        store.migrate()
    fill(disk)
    client = open_client(database_url=address)
    assert state(client) == "full" and client.delete("/v1/speakers/john").status_code == 204


def test_sqlite_before_3_35_gets_no_returning(open_client, monkeypatch, request):
    def note(connection, cursor, statement, *_):
        statements.append(statement)

    statements = []
    monkeypatch.setattr(sqlite3.dbapi2, "sqlite_version_info", (3, 31, 1))
    event.listen(Engine, "before_cursor_execute", note)
    request.addfinalizer(lambda: event.remove(Engine, "before_cursor_execute", note))
    client = open_client()
    assert enrol(client, "a").is_success and client.put("/v1/groups/g/a").is_success
    assert client.delete("/v1/speakers/a").is_success
    assert statements and not any("RETURNING" in statement for statement in statements)


def takes_concurrent_writes(client):
    voiceprint = client.post("/v1/voiceprints", files=[sample("john-1")], data=SHORT).json()["voiceprint"]

    def turn(name):
        made = client.put(f"/v1/speakers/{name}", files={"voiceprint": (None, voiceprint)})
        return (
            made.status_code,
            client.get(f"/v1/speakers/{name}").status_code,
            client.delete(made.url.path).status_code,
        )

    with ThreadPoolExecutor(8) as pool:
        return set(pool.map(turn, range(24))) == {(201, 200, 204)}


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_the_databases_default_isolation_does_not_matter(postgres, open_client, level):
    admin, address = postgres
    admin.exec_driver_sql(f"ALTER DATABASE {make_url(address).database} SET default_transaction_isolation = '{level}'")
    assert takes_concurrent_writes(open_client(database_url=address))


@pytest.fixture
def pooled(postgres):
    """The database's URL behind PgBouncer, which gives each transaction the next of two connections."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("PgBouncer is not installed")
    url, port = make_url(postgres[1]), free_port()
    with TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        password = f"password={url.password}" if url.password else ""
        (settings := Path(folder, "pgbouncer.ini")).write_text(
            f"[databases]\n* = host={url.host} port={url.port or 5432} user={url.username} {password}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        with subprocess.Popen([program, "-q", *(["-u", "nobody"] if os.geteuid() == 0 else []), settings]) as process:
            try:
                wait_for(lambda: is_listening(port))
                yield url.set(host="127.0.0.1", port=port).render_as_string(hide_password=False)
            finally:
                process.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_pgbouncer_in_transaction_mode(pooled, open_client):
    assert takes_concurrent_writes(open_client(database_url=pooled))


@pytest.mark.parametrize(("encoding", "unstorable"), [("LATIN1", "李"), ("SQL_ASCII", "é" * 200)], ids=["1", "ascii"])
def test_a_database_that_is_not_utf8(postgres, open_client, encoding, unstorable):
    admin, name = postgres[0], make_url(postgres[1]).database
    admin.exec_driver_sql(f"DROP DATABASE {name}")
    admin.exec_driver_sql(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}' LOCALE 'C'")
    client = open_client(database_url=postgres[1])
    assert enrol(client, "José").status_code == 201 and listed(client, "search=sé") == ["José"]
    for reply in (enrol(client, unstorable), client.put(f"/v1/groups/{unstorable}/José")):
        assert (reply.status_code, reply.json()["code"]) == (422, "unstorable_text")
    assert client.post("/v1/identify", files=[sample("john-2")]).json()["speakers"][0]["id"] == "José"
    assert client.delete("/v1/speakers/José").status_code == 204


def test_ids_have_one_spelling_and_must_be_utf8(open_client, database_url):
    client, composed, apart = open_client(database_url=database_url), "Jos%C3%A9", "Jose%CC%81"
    assert [enrol(client, name).status_code for name in (apart, composed, "Zed")] == [201, 409, 201]
    assert listed(client) == ["José", "Zed"]
    for spelling in (composed, apart):
        assert client.get(f"/v1/speakers/{spelling}").json()["id"] == "José"
        assert listed(client, f"search={spelling}") == ["José"]
    assert listed(client, f"after={composed}") == ["Zed"]
    for bad in ("Jos%E9", "Jos%C3", "%ED%A0%80", "%C0%AF", "a%00"):
        replies = [enrol(client, bad), client.delete(f"/v1/speakers/{bad}"), client.put(f"/v1/groups/{bad}/Zed")]
        replies += [client.get(f"/v1/speakers?{name}={bad}") for name in ("after", "search", "group")]
        assert {reply.status_code for reply in replies} == {422}
    assert client.delete(f"/v1/speakers/{apart}").status_code == 204 and listed(client) == ["Zed"]


def test_the_port_variable_that_kubernetes_sets_is_ignored(monkeypatch):
    monkeypatch.setenv("VOXLLR_PORT", "tcp://10.96.0.7:80")
    assert ServiceSettings().port == 8000
    monkeypatch.setenv("VOXLLR_PORT", "eighty")
    with raises_code("invalid_setting", variable="VOXLLR_PORT"):
        ServiceSettings()


@pytest.mark.skipif(sys.platform != "linux", reason="it finds the workers through /proc")
def test_workers_end_when_their_parent_is_killed(tmp_path, monkeypatch):
    def alive(pid):
        with suppress(OSError):
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"

    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with server(tmp_path, workers=2, bundle=RELEASED / "bundle") as (process, client):
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        process.kill()
        try:
            wait_for(lambda: not any(map(alive, children)))
        finally:
            for pid in filter(alive, children):
                os.kill(int(pid), signal.SIGKILL)
        assert len(children) >= 2
        socket.create_server(("127.0.0.1", client.base_url.port)).close()


def contents(address):
    with connected(address) as connection:
        (schema := MetaData()).reflect(connection)
        return {
            table.name: [row._asdict() for row in connection.execute(select(table).order_by(*table.primary_key))]
            for table in schema.sorted_tables
        }


@pytest.fixture
def released(database_url, tmp_path):
    """The store that 0.1.0 wrote, or its rows in a PostgreSQL database of revision 1."""
    file = shutil.copy(RELEASED / "speakers.db", tmp_path)
    if database_url.startswith("postgres"):
        with connected(database_url) as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "voxllr_service.store:migrations")
            command.upgrade(config, "1")
            connection.execute(text("DELETE FROM clock"))
            (schema := MetaData()).reflect(connection)
            for name, rows in contents(f"sqlite:///{file}").items():
                if rows and name != "alembic_version":
                    connection.execute(insert(schema.tables[name]), rows)
            connection.commit()
    return database_url


def migrate(address):
    with closing(Database(address)) as store:
        store.migrate()


def assert_migrated(address, before):
    after, [clock] = contents(address), before["clock"]
    assert len(before["speakers"]) == clock["speakers"] == 3
    assert after == {
        "alembic_version": [{"version_num": tables.REVISION}],
        "clock": [{"now": clock["now"]}],
        "tenants": [{"name": "default", "changed": clock["now"], "speakers": 3}],
        "speakers": [row | {"tenant": "default", "folded_id": fold_name(row["id"])} for row in before["speakers"]],
        "recordings": [
            row | dict.fromkeys(("extractor", "voiceprint", "created_at", "label")) for row in before["recordings"]
        ],
        "voiceprints": [row | {"scoring_extractor": None} for row in before["voiceprints"]],
        "removals": before["removals"],
        **{name: [] for name in ("api_keys", "members", "audit", "audit_secrets", "speaker_models")},
    }
    with connected(address) as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_a_released_store_migrates_whole_and_still_erases_whole(released, open_client):
    before = contents(released)
    migrate(released)
    assert_migrated(released, before)
    client = open_client(database_url=released)
    assert client.post("/v1/speakers/john/verify", files=[sample("john-2")]).json()["llr"] > 0
    assert [client.delete(f"/v1/speakers/{name}").status_code for name in listed(client)] == [204] * 3
    assert not any(contents(released)[name] for name in ("speakers", "recordings", "voiceprints"))


# Forks a child for each statement of the migration, which is killed just before it. The one that outlives them exits.
KILLER = """
import itertools, os, signal, sys
import alembic.command
from sqlalchemy import Engine, event
from voxllr_service.store.database import Database

def die(connection, cursor, statement, *_):
    if statement.split()[0] in ("CREATE", "INSERT", "ALTER", "DROP", "UPDATE") and next(written) == fatal:
        os.kill(os.getpid(), signal.SIGKILL)

event.listen(Engine, "before_cursor_execute", die)
event.listen(Engine, "connect", lambda link, _: "sqlite" in sys.argv[1] and link.execute("PRAGMA cache_size = 1"))
for fatal in itertools.count(1, 3):
    if not os.fork():
        written = itertools.count()
        Database(sys.argv[1]).migrate()
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
    if not sys.stdin.readline():
        break
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_a_migration_that_is_killed_midway_changes_nothing(released):
    before, kills = contents(released), 0
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", KILLER, released], bufsize=0, **pipes) as killer:
        while status := int(killer.stdout.readline()):
            assert status == -signal.SIGKILL and contents(released) == before
            kills += 1
            killer.stdin.write(b"\n")
    assert kills >= 4
    assert_migrated(released, before)
