"""The API key that the server creates if none is configured, and the file that keeps it for its owner."""

import errno
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection

from voxllr.errors import SettingsError
from voxllr.runtime.files import replacing
from voxllr_service.errors import DiskFullError
from voxllr_service.settings import ServiceSettings
from voxllr_service.store.database import Database, lock_for_writing
from voxllr_service.store.keys import Key, digest_of, insert_key, list_keys, select_keys
from voxllr_service.store.scope import Scope


def _needs_initial_key(stored_keys: list[Key]) -> bool:
    """A configured key, even a revoked one, takes the place of the initial key. A revoked initial key is replaced."""
    return all(key.initial and key.revoked_at for key in stored_keys)


def _save_key(secret: str, key_file: Path) -> None:
    try:
        key_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(key_file) as temporary_file:
            temporary_file.touch(0o600)
            temporary_file.chmod(0o600)
            temporary_file.write_text(f"{secret}\n")
    except OSError as error:
        if error.errno == errno.ENOSPC:
            raise DiskFullError(f"the disk has no room for {key_file}", reason=error.strerror) from error
        raise SettingsError(
            f"cannot save the new API key in {key_file}: {error.strerror}; set VOXLLR_KEY_FILE or VOXLLR_API_KEYS",
            code="key_file_unwritable",
            path=str(key_file),
            reason=error.strerror,
        ) from error


def create_initial_key(settings: ServiceSettings, database: Database) -> str | None:
    """Return the new key, or None if none is needed. Of processes that start together, only one creates it."""
    if settings.api_keys or settings.allow_unauthenticated or not _needs_initial_key(list_keys(database)):
        return None
    secret: str | None = None

    def create_key(connection: Connection) -> None:
        nonlocal secret
        secret = None
        lock_for_writing(connection)
        if _needs_initial_key(select_keys(connection)):
            secret = insert_key(connection, Scope(database, key="first start"), "manage", initial=True)
            _save_key(secret, settings.get_key_file())  # before the commit, so that no unsaved key is stored

    database.erase(create_key)  # uses the reserve, since erasing speakers on a full disk needs the key
    return secret


def read_initial_key(settings: ServiceSettings, database: Database) -> str | None:
    """Return the key in the key file, if the store accepts it."""
    with suppress(OSError, UnicodeDecodeError):
        secret = settings.get_key_file().read_text().strip()
        digest = digest_of(secret.encode())
        if any(key.digest == digest and not key.revoked_at for key in list_keys(database)):
            return secret
    return None
