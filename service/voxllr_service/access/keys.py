"""Authentication: which API key a request has, and whether it needs one."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from starlette.types import Scope

from voxllr_service.access.keyless import has_loopback_host, is_storeless, validate_same_origin
from voxllr_service.errors import InvalidKeyError, KeyRequiredError, UnavailableError
from voxllr_service.settings import ServiceSettings, is_loopback
from voxllr_service.store.anonymous import ANONYMOUS_KEY, raise_key_required
from voxllr_service.store.database import Database
from voxllr_service.store.keys import Key, digest_of, list_keys
from voxllr_service.store.scope import DEFAULT_TENANT

_REFRESH_SECONDS = 1.0
_UNAUTHENTICATED_KEY = Key(id="keyless", tenant=DEFAULT_TENANT, role="manage")  # of `allow_unauthenticated`


def is_guarded(path: str) -> bool:
    return path.startswith(("/v1", "/metrics"))


def _has_stored_key_prefix(secret: bytes) -> bool:
    """A caller with such a key must never be taken for a keyless one, even by a server that knows no keys."""
    return secret.startswith(b"vx_")


class Keyring:
    """The keys of the settings and of the store. It holds their hashes, so the time of a look-up tells nothing."""

    def __init__(self, settings: ServiceSettings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._configured = [
            Key(
                id=f"environment {at}",
                tenant=DEFAULT_TENANT,
                role="manage",
                digest=digest_of(key.get_secret_value().encode()),
            )
            for at, key in enumerate(settings.api_keys, 1)
        ]
        self._loading: asyncio.Future[None] | None = None
        self._thread = ThreadPoolExecutor(1, "keys")
        self._load()

    def _load(self) -> None:
        self._keys = {key.digest: key for key in (*list_keys(self._database), *self._configured)}

    def _reload(self) -> None:
        with suppress(UnavailableError):  # the keys that were last read still hold
            self._load()

    async def _refresh(self) -> None:
        if not self._loading or self._loading.done():
            self._loading = asyncio.wrap_future(self._thread.submit(self._reload))
        await asyncio.wait([self._loading], timeout=_REFRESH_SECONDS)

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(_REFRESH_SECONDS)
            await self._refresh()

    def _has_configured_keys(self) -> bool:
        return any(not key.initial for key in self._keys.values())

    def get_keyless_identity(self, scope: Scope) -> Key | None:
        """Return what a request without a key acts as, or None if it needs a key."""
        if self._has_configured_keys():
            return None
        if self._settings.allow_unauthenticated:
            return _UNAUTHENTICATED_KEY
        is_local = is_loopback(self._settings.host) and has_loopback_host(scope)
        return ANONYMOUS_KEY if is_local and is_storeless(scope) else None

    def _require_valid_key(self, digest: str) -> Key:
        key = self._keys.get(digest)
        if not key or key.revoked_at:
            raise InvalidKeyError("this API key is wrong or revoked; send a valid one as `Authorization: Bearer KEY`")
        return key

    def confirm(self, key: Key, offered: bytes = b"") -> None:
        """Check that `key` would still be admitted. A keyless stream may have `offered` a key that it did not need."""
        if key.digest:
            self._require_valid_key(key.digest)
        elif self._has_configured_keys():
            raise KeyRequiredError("this server now needs an API key; connect again with one")
        elif _has_stored_key_prefix(offered):
            self._require_valid_key(digest_of(offered))

    async def admit(self, scope: Scope, secret: bytes | None) -> Key:
        if secret and digest_of(secret) not in self._keys:
            # It may be new, and newer than a reading that is under way.
            if self._loading and not self._loading.done():
                await self._refresh()
            await self._refresh()
        keyless_identity = self.get_keyless_identity(scope)
        if secret and (not keyless_identity or _has_stored_key_prefix(secret)):
            return self._require_valid_key(digest_of(secret))
        if not keyless_identity:
            raise_key_required()
        validate_same_origin(scope)
        return keyless_identity
