"""The identity of a request without an API key, and its view of the store."""

from typing import NoReturn

from voxllr_service.errors import KeyRequiredError
from voxllr_service.store.database import Database
from voxllr_service.store.keys import Key

# A tenant's name cannot contain a slash, so this tenant has no rows.
ANONYMOUS_KEY = Key(id="keyless", tenant="/anonymous", role="score")


def raise_key_required() -> NoReturn:
    raise KeyRequiredError(
        "this request needs an API key; send one as `Authorization: Bearer KEY`. "
        "`voxllr keys show` prints the key that the server's first start created"
    )


class DeniedDatabase(Database):
    """Refuses references to stored speakers, in whichever field they arrive."""

    def __init__(self) -> None:
        """Open no connection."""

    def transaction(self, snapshot: bool = False, long_running: bool = False) -> NoReturn:
        raise_key_required()
