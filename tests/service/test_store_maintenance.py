"""Migration with a backup, export beside a running server, import, and the store's reported state."""

import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from datetime import timedelta

import numpy as np
import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import select, update

from helpers import ROOT, SAMPLES, run
from serving import sample
from voxllr.errors import SettingsError
from voxllr_service.errors import DiskFullError, UnavailableError
from voxllr_service.store import database as database_module
from voxllr_service.store import exporting, tables
from voxllr_service.store.database import Database, lock_for_writing
from voxllr_service.store.groups import GroupStore
from voxllr_service.store.keys import digest_of
from voxllr_service.store.scope import Scope, now
from voxllr_service.store.speakers import NewRecording, SpeakerStore

# Runs the command, and sends it SIGTERM when it first inserts into `recordings`.
TERMINATED_COMMAND = """
import os, signal
from sqlalchemy import Engine, event
from voxllr.cli.main import main

@event.listens_for(Engine, "before_cursor_execute")
def terminate(connection, cursor, statement, *_):
    if statement.startswith("INSERT INTO recordings"):
        os.kill(os.getpid(), signal.SIGTERM)

main()
"""


@pytest.fixture
def old_store(tmp_path):
    """A file of revision 2 with three speakers and one key, which is also the form of an export of 0.2.0."""
    file = tmp_path / "old.db"
    shutil.copy(ROOT / "tests/released/speakers.db", file)
    with closing(Database(f"sqlite:///{file}")) as database, database.transaction() as connection:
        connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "voxllr_service.store:migrations")
        command.upgrade(config, "2")
        key_row = ("old", digest_of(b"vx_old_secret"), "default", "manage", "2026-01-01 00:00:00", None)
        connection.exec_driver_sql("INSERT INTO api_keys VALUES (?, ?, ?, ?, ?, ?)", key_row)
    return file


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as database:
        database.migrate()
        yield database


@pytest.fixture(scope="module")
def voiceprint(small):
    return small.voiceprint(SAMPLES / "john-1.ogg")


def dump_sqlite(file):
    with closing(sqlite3.connect(file)) as connection:
        return list(connection.iterdump())


def read_rows(database, table):
    with database.transaction() as connection:
        return connection.execute(select(table).order_by(*table.primary_key)).all()


@pytest.mark.parametrize("arguments", [("keys", "list"), ("keys", "add", "--tenant", "a"), ("audit",)])
def test_other_commands_refuse_an_old_store_and_leave_it_unchanged(old_store, arguments):
    expected = old_store.read_bytes()
    with pytest.raises(SettingsError) as raised:
        run(*arguments, "--database-url", f"sqlite:///{old_store}")
    assert raised.value.code == "store_migration_required"
    assert old_store.read_bytes() == expected


@pytest.mark.parametrize("by_server", [False, True])
def test_a_migration_first_writes_a_private_backup(old_store, open_client, small, by_server):
    url = f"sqlite:///{old_store}"
    expected = dump_sqlite(old_store)
    backup_file = old_store.with_name("old.db.revision-2.backup")
    if not by_server:
        assert str(backup_file) in run("migrate", "--database-url", url).stdout
    client = open_client(small, database_url=url)
    assert dump_sqlite(backup_file) == expected
    assert stat.S_IMODE(backup_file.stat().st_mode) == 0o600
    assert client.get("/v1/speakers", headers={"Authorization": "Bearer vx_old_secret"}).json()["total"] == 3


def test_a_failed_backup_stops_the_migration(old_store):
    url = f"sqlite:///{old_store}"
    expected = dump_sqlite(old_store)
    old_store.with_name("old.db.revision-2.backup").mkdir()
    with pytest.raises(SettingsError) as raised:
        run("migrate", "--database-url", url)
    assert raised.value.code == "backup_failed"
    assert dump_sqlite(old_store) == expected
    assert not list(old_store.parent.glob("*.partial"))
    run("migrate", "--no-backup", "--database-url", url)
    assert run("tenants", "list", "--database-url", url).stdout == "default  3\n"


def test_an_old_export_is_imported_whole_and_its_keys_only_when_asked(old_store, open_client, small, database_url):
    client = open_client(small, database_url=database_url)

    def get_old_key_status():
        return client.get("/v1/speakers", headers={"Authorization": "Bearer vx_old_secret"}).status_code

    run("tenants", "import", old_store, "--database-url", database_url)
    assert client.get("/v1/speakers").json()["total"] == 3
    assert client.post("/v1/speakers/john/verify", files=[sample("john-2")]).json()["llr"] > 0
    assert get_old_key_status() == 401
    run("tenants", "import", old_store, "--tenant", "second", "--with-keys", "--database-url", database_url)
    assert get_old_key_status() == 200

    run("keys", "revoke", "old", "--database-url", database_url)
    run("tenants", "import", old_store, "--tenant", "third", "--with-keys", "--database-url", database_url)
    client = open_client(small, database_url=database_url)
    assert get_old_key_status() == 401


def test_an_import_advances_the_clock_by_its_rows_not_by_the_exporters_clock(old_store, database, database_url):
    with closing(sqlite3.connect(old_store)) as connection, connection:
        connection.execute("UPDATE tenants SET changed = ?", (2**62,))
        connection.execute("UPDATE speakers SET revision = revision + ?", (2**61,))
    for tenant in "abc":
        run("tenants", "import", old_store, "--tenant", tenant, "--database-url", database_url)
    [(clock_value,)] = read_rows(database, tables.clock)
    assert clock_value < 50
    assert max(row.written for row in read_rows(database, tables.voiceprints)) <= clock_value
    assert len(read_rows(database, tables.speakers)) == 9


def test_writes_commit_during_an_export_and_the_file_is_its_last_moment(database, voiceprint, tmp_path, monkeypatch):
    scope = Scope(database)
    store = SpeakerStore(scope, voiceprint.extractor, lambda _: np.zeros(4))

    def enroll(speaker_id, digest):
        store.enrol(speaker_id, [NewRecording(digest, digest.encode(), voiceprint)], replace=True)

    for index in range(10):
        enroll(f"speaker-{index}", "first")
    with database.transaction() as connection:
        connection.execute(update(tables.audit).values(time=now() - timedelta(days=1)))
    pending_writes = [
        lambda: store.delete("speaker-0"),
        lambda: enroll("speaker-1", "second"),
        lambda: store.delete("speaker-9"),
        lambda: enroll("speaker-0", "third"),
        lambda: GroupStore(scope).join("staff", "speaker-2"),
    ]
    copy_speakers = exporting._Exporter._copy_speakers
    open_transaction = database.transaction
    batch_sizes = []

    def record_batch(self, reading, speaker_keys):
        batch_sizes.append(len(speaker_keys))
        copy_speakers(self, reading, speaker_keys)

    def write_between_batches(snapshot=False, **options):
        if snapshot and batch_sizes and pending_writes:
            pending_writes.pop(0)()
        return open_transaction(snapshot, **options)

    monkeypatch.setattr(exporting, "_MAX_BATCH_SPEAKERS", 2)
    monkeypatch.setattr(exporting, "_AUDIT_BATCH_ROWS", 3)
    monkeypatch.setattr(exporting._Exporter, "_copy_speakers", record_batch)
    monkeypatch.setattr(database, "transaction", write_between_batches)
    assert exporting.export_tenant(scope, tmp_path / "export.db") == 9
    assert not pending_writes
    assert max(batch_sizes) == 2
    with closing(Database(f"sqlite:///{tmp_path}/export.db")) as exported:
        for table in (tables.speakers, tables.recordings, tables.voiceprints, tables.members):
            assert read_rows(exported, table) == read_rows(database, table)
        assert read_rows(exported, tables.audit)[:-1] == read_rows(database, tables.audit)[:-1]


@pytest.mark.parametrize("action", ["export", "import"])
def test_sigterm_leaves_no_partial_copy(old_store, tmp_path, monkeypatch, action):
    output_directory = tmp_path / "output"
    output_directory.mkdir()
    monkeypatch.setenv("TMPDIR", str(output_directory))
    monkeypatch.setenv("VOXLLR_DATABASE_URL", f"sqlite:///{old_store if action == 'export' else tmp_path / 'new.db'}")
    run("migrate")
    arguments = ["--out", output_directory / "export.db"] if action == "export" else [old_store]
    result = subprocess.run([sys.executable, "-c", TERMINATED_COMMAND, "tenants", action, *arguments])
    assert result.returncode == 128 + signal.SIGTERM
    assert not list(output_directory.iterdir())


def test_postgres_ends_a_transaction_that_hangs_within_a_statement(postgres, monkeypatch):
    admin, url = postgres
    if admin.dialect.server_version_info < (17,):
        pytest.skip("transaction_timeout needs PostgreSQL 17")
    with closing(Database(url)) as database:
        database.migrate()
        monkeypatch.setattr(database_module, "_TRANSACTION_TIMEOUT_SECONDS", 0.5)
        with pytest.raises(UnavailableError), database.transaction() as connection:
            lock_for_writing(connection)
            connection.exec_driver_sql("SELECT pg_sleep(30)")
        with database.transaction(long_running=True) as connection:
            assert connection.exec_driver_sql("SHOW transaction_timeout").scalar() == "0"


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_failure_that_is_reported_after_a_later_write_does_not_change_the_state(database):
    with pytest.raises(DiskFullError), database.transaction():
        with database.transaction() as connection:
            database.keep_room_to_erase(connection)
        raise DiskFullError("no room")
    assert not database.full
    assert database.reachable


def test_the_store_is_reachable_again_as_soon_as_a_transaction_succeeds(database):
    with pytest.raises(UnavailableError), database.transaction() as connection:
        connection.exec_driver_sql("SELECT * FROM missing_table")
    assert not database.reachable
    read_rows(database, tables.clock)
    assert database.reachable
