"""Connections, migrations, and the one place where database failures become errors for the caller."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import URL, Connection, create_engine, delete, event, exc, false, func, inspect, select, text

from voxllr.errors import InputError, SettingsError, VoxllrError
from voxllr.runtime.progress import blocking
from voxllr_service.errors import DiskFullError, UnavailableError
from voxllr_service.settings import parse_database_url
from voxllr_service.store.backup import back_up_sqlite
from voxllr_service.store.reserve import Reserve
from voxllr_service.store.tables import REVISION, clock, recordings

LOCK_TIMEOUT_SECONDS = 10
_POOL_TIMEOUT_SECONDS = 3  # so that requests cannot accumulate behind a locked store
_TRANSACTION_TIMEOUT_SECONDS = 60  # after which PostgreSQL ends the transaction of a frozen or disconnected replica
_VOICEPRINT_BYTES = 100_000  # that a recording is allowed for
_MIGRATION_LOCK = 0x766F786C
_FULL = "SQLITE_FULL", "SQLITE_IOERR_WRITE", "DiskFull"
_UNSTORABLE = "UntranslatableCharacter", "StringDataRightTruncation"  # in SQL_ASCII, a length counts bytes
_LOCKED = "SQLITE_BUSY", "LockNotAvailable", "TimeoutError"
_POSTGRES = {
    "connect_timeout": 5,
    "tcp_user_timeout": 2000 * LOCK_TIMEOUT_SECONDS,
    "client_encoding": "utf8",
    "prepare_threshold": None,  # a pooler may give each transaction another connection
}


def _configure_sqlite(connection: Any, _: Any) -> None:
    # The default rollback journal, not a write-ahead log, which would keep copies of deleted rows.
    for pragma in ("foreign_keys = ON", "secure_delete = ON", "synchronous = EXTRA"):
        connection.execute(f"PRAGMA {pragma}")


def _private_file(file: Path) -> Path:
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not file.exists():
            file.touch(0o600)
        elif file.stat().st_mode & 0o077:
            file.chmod(0o600)
    except OSError as error:
        raise SettingsError(
            f"cannot use {file} for the speaker store: {error.strerror}; set VOXLLR_DATABASE_URL",
            code="store_file_unusable",
            path=str(file),
            reason=error.strerror,
        ) from error
    return file


def _convert_error(cause: BaseException) -> VoxllrError:
    reason = getattr(cause, "sqlite_errorname", None) or type(cause).__name__
    if reason in _UNSTORABLE:
        return InputError(
            "the database's encoding cannot hold this text; give voxllr a database in UTF-8", code="unstorable_text"
        )
    if reason in _FULL:
        return DiskFullError(f"the speaker store's disk has no room ({reason})", reason=reason)
    if reason.startswith(_LOCKED):
        return UnavailableError(
            f"the speaker store is locked or busy ({reason}); retry", code="store_locked", reason=reason
        )
    return UnavailableError(
        f"the speaker store cannot be reached or written ({reason}); check the database",
        code="store_unreachable",
        reason=reason,
    )


def _set_postgres_timeouts(connection: Connection, long_running: bool) -> None:
    """Only `transaction_timeout`, of PostgreSQL 17, ends a session whose client stopped within a statement."""
    timeouts: dict[str, float] = {
        "lock_timeout": LOCK_TIMEOUT_SECONDS,
        "idle_in_transaction_session_timeout": _TRANSACTION_TIMEOUT_SECONDS,
    }
    if (connection.dialect.server_version_info or ()) >= (17,):
        timeouts["transaction_timeout"] = 0 if long_running else _TRANSACTION_TIMEOUT_SECONDS
    connection.exec_driver_sql(";".join(f"SET LOCAL {name} = '{seconds}s'" for name, seconds in timeouts.items()))


class Migration(NamedTuple):
    old_revision: str
    backup_file: Path | None

    def describe(self) -> str:
        summary = f"migrated the speaker store from revision {self.old_revision} to {REVISION}"
        if not self.backup_file:
            return summary
        return f"{summary}. Erasures do not reach the backup, so delete it once the upgrade works: {self.backup_file}"


class Database:
    def __init__(self, address: str | URL) -> None:
        url = parse_database_url(address)
        self._file: Path | None = None  # SQLite has a file and a reserve, and PostgreSQL neither
        self._reserve: Reserve | None = None
        self._last_success_time = 0.0
        self._last_failure_time = 0.0  # when the failed transaction began
        options: dict[str, Any]
        if url.get_backend_name() == "sqlite":
            self._file = _private_file(Path(str(url.database)))
            self._reserve = Reserve(self._file)
            options = {"connect_args": {"timeout": LOCK_TIMEOUT_SECONDS}}
        else:
            options = {"connect_args": _POSTGRES, "pool_pre_ping": True, "isolation_level": "READ COMMITTED"}
        try:
            self._engine = create_engine(url, hide_parameters=True, pool_timeout=_POOL_TIMEOUT_SECONDS, **options)
        except ModuleNotFoundError as error:
            raise SettingsError(
                "PostgreSQL needs its driver: pip install 'voxllr[postgres]'", code="postgres_driver_missing"
            ) from error
        if self._reserve:
            event.listen(self._engine, "connect", _configure_sqlite)

    @contextmanager
    def transaction(self, snapshot: bool = False, long_running: bool = False) -> Iterator[Connection]:
        """Open a transaction, during which the job holds no scoring slot.

        With `snapshot`, all reads see the store at one moment. With `long_running`, its duration is not limited.
        """
        start_time = time.monotonic()
        try:
            with blocking(), self._engine.begin() as connection:
                if snapshot:
                    connection.exec_driver_sql(
                        "BEGIN" if self._reserve else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
                    )
                if not self._reserve:
                    _set_postgres_timeouts(connection, long_running)
                yield connection
        except (exc.DBAPIError, exc.TimeoutError) as cause:
            error = _convert_error(getattr(cause, "orig", cause))
            self._note_failure(error, start_time)
            raise error from cause
        except DiskFullError as error:
            self._note_failure(error, start_time)
            raise
        self._last_success_time = time.monotonic()

    def _note_failure(self, error: VoxllrError, start_time: float) -> None:
        if self._reserve and isinstance(error, DiskFullError):
            self._reserve.note_refusal(start_time)
        elif isinstance(error, UnavailableError):
            self._last_failure_time = max(self._last_failure_time, start_time)

    @property
    def reachable(self) -> bool:
        """False while no transaction has succeeded since the last one that failed began."""
        return self._last_success_time >= self._last_failure_time

    @property
    def full(self) -> bool:
        return bool(self._reserve and self._reserve.exhausted)

    def keep_room_to_erase(self, connection: Connection, speaker: int | None = None) -> None:
        """For one speaker, or for the largest."""
        if self._reserve:
            lock_for_writing(connection)
            size = func.sum(func.length(recordings.c.audio) + _VOICEPRINT_BYTES)
            query = select(size).group_by(recordings.c.speaker).order_by(size.desc()).limit(1)
            self._reserve.cover(
                connection.scalar(query.where(recordings.c.speaker == speaker) if speaker else query) or 0
            )

    def erase(self, work: Callable[[Connection], None]) -> None:
        """A transaction that frees space. On a full disk it runs again, in the room that was kept for it."""
        with suppress(DiskFullError), self.transaction() as connection:
            work(connection)
            return
        try:
            with self.transaction() as connection:
                if self._reserve:
                    lock_for_writing(connection)  # first, so that no other writer takes the room
                    self._reserve.release()
                work(connection)
        finally:
            self._restore_reserve()

    def _restore_reserve(self) -> None:
        with suppress(UnavailableError), self.transaction() as connection:
            self.keep_room_to_erase(connection)

    def get_revision(self) -> str | None:
        """Return None for an empty database. Raise an error for a revision that this release does not know."""
        with self.transaction() as connection:
            return _read_revision(connection)

    def require_current_schema(self) -> None:
        """Create the schema in an empty database, but never migrate an existing one."""
        revision = self.get_revision()
        if revision is None:
            self.migrate()
        elif revision != REVISION:
            raise SettingsError(
                f"the speaker store has revision {revision}, and this voxllr needs {REVISION}; "
                "stop the servers that use it and run `voxllr migrate`",
                code="store_migration_required",
                revision=revision,
                required_revision=REVISION,
            )

    def migrate(self, reserve: bool = True, backup: bool = True) -> Migration | None:
        """Bring the schema up to date in one transaction, after a `backup` of a SQLite file.

        Processes that start together take turns. The one that migrates an existing store gets a `Migration`.
        """
        migration = None
        if self.get_revision() != REVISION:
            try:
                migration = self._upgrade(backup)
            finally:
                self._engine.dispose()  # that connection checks no foreign keys
        if reserve and self._reserve:
            self._return_erased_space(self._reserve.free)
            if not self._reserve.size:
                self._restore_reserve()
        return migration

    def _return_erased_space(self, room: int) -> None:
        """A file that was made without auto_vacuum gains it by being rewritten, at a start that has the room."""
        with suppress(UnavailableError), self.transaction() as connection:
            shrinks, pages, size = (
                connection.scalar(text(f"PRAGMA {name}")) for name in ("auto_vacuum", "page_count", "page_size")
            )
            if not shrinks and room > 3 * pages * size:
                connection.exec_driver_sql("PRAGMA auto_vacuum = FULL")
                connection.exec_driver_sql("VACUUM")

    def _upgrade(self, backup: bool) -> Migration | None:
        from alembic import command
        from alembic.config import Config

        with self.transaction(long_running=True) as connection:
            # SQLite changes a table by copying and dropping it, which must not take the rows that refer to it.
            # Only a new file heeds auto_vacuum, by which erased space goes back to the disk.
            for statement in (
                ("PRAGMA foreign_keys = OFF", "PRAGMA auto_vacuum = FULL", "BEGIN IMMEDIATE")
                if self._reserve
                else ("SET LOCAL lock_timeout = 0", f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
            ):
                connection.exec_driver_sql(statement)
            revision = _read_revision(connection)
            if revision == REVISION:
                return None
            if revision is None and inspect(connection).has_table("speakers"):
                raise SettingsError(
                    "the database has another program's `speakers` table; give voxllr a database of its own",
                    code="store_foreign",
                )
            backup_file = back_up_sqlite(self._file, revision) if backup and revision and self._file else None
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "voxllr_service.store:migrations")
            command.upgrade(config, "head")
        return Migration(revision, backup_file) if revision else None

    def close(self) -> None:
        self._engine.dispose()


def lock_for_writing(connection: Connection) -> None:
    """Exclude other writers until the transaction ends, without writing anything."""
    is_sqlite = connection.dialect.name == "sqlite"
    connection.execute(delete(clock).where(false()) if is_sqlite else select(clock).with_for_update())


def _read_revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if revision not in (None, *map(str, range(1, int(REVISION) + 1))):
        raise SettingsError(
            f"the speaker store has revision {revision}, so a newer voxllr or another program made it; upgrade voxllr",
            code="store_too_new",
            revision=revision,
        )
    return revision
