"""The copy of a SQLite store that is made before a migration."""

import sqlite3
from contextlib import closing
from pathlib import Path

from voxllr.errors import SettingsError


def back_up_sqlite(store_file: Path, revision: str) -> Path:
    """Copy `store_file`, whose write lock the caller holds, and return the path of the copy."""
    backup_file = store_file.with_name(f"{store_file.name}.revision-{revision}.backup")
    partial_file = backup_file.with_suffix(".partial")  # a fixed name, so that a retry after a kill replaces it
    try:
        partial_file.unlink(missing_ok=True)
        partial_file.touch(0o600)
        # Through SQLite, because closing another descriptor of the file would drop this process's locks.
        with closing(sqlite3.connect(store_file)) as source, closing(sqlite3.connect(partial_file)) as target:
            target.execute("PRAGMA journal_mode = OFF")
            source.backup(target)
        return partial_file.replace(backup_file)
    except (OSError, sqlite3.Error) as error:
        raise SettingsError(
            f"cannot write the backup {backup_file} ({error}), so the store was not migrated; "
            "free some space, or make your own backup and run `voxllr migrate --no-backup`",
            code="backup_failed",
            path=str(backup_file),
            reason=str(error),
        ) from error
    finally:
        partial_file.unlink(missing_ok=True)
