"""Names of speakers, groups and tenants."""

import re

from voxllr.errors import InputError
from voxllr.formats.names import normal, normalize_id

LONGEST_NAME = 200


def checked_name(text: str) -> str:
    """Validate `text` as one segment of a URL's path, and return it in NFC.

    The store normalizes it further, since an old store may hold this exact spelling: see `store.names`.
    """
    name = normal(text)
    normalized_name = normalize_id(name)
    if not normalized_name or len(name) > LONGEST_NAME or re.search(r"[/\x00-\x1f\x7f\ud800-\udfff]", name):
        reason = f"use 1 to {LONGEST_NAME} characters of UTF-8, not only spaces, without a slash or control characters"
    elif normalized_name in (".", ".."):
        reason = "clients interpret it as a relative segment of a URL's path"
    else:
        return name
    shown_name = text[:LONGEST_NAME].encode(errors="replace").decode()
    raise InputError(
        f"{shown_name!r} is not a name: {reason}", code="invalid_name", name=shown_name, limit=LONGEST_NAME
    )
