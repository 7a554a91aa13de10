"""Resolution of a speaker id, or the name of a group or tenant, to the spelling that the store holds.

New names are stored normalized. A store of revision 1 or 2 may hold other spellings, and several that normalize to
one name. Those are never renamed, and each is reachable by its exact spelling.
"""

from collections.abc import Iterable

from voxllr.errors import InputError
from voxllr.formats.names import normal, normalize_id

_MAX_LISTED_NAMES = 5


def fold_name(name: str) -> str:
    """Return the case-insensitive search key of `name`. SQL's `lower` depends on the database and its locale."""
    return normal(normalize_id(name).casefold())


def match_name(name: str, stored_names: Iterable[str]) -> str | None:
    """Return the one of `stored_names` that `name` refers to: its exact spelling, or else an equivalent one."""
    normalized_name = normalize_id(name)
    matches = sorted(stored for stored in stored_names if normalize_id(stored) == normalized_name)
    for spelling in (normal(name), normalized_name):
        if spelling in matches:
            return spelling
    if len(matches) > 1:
        listed_names = matches[:_MAX_LISTED_NAMES]
        raise InputError(
            f"{name!r} matches several stored names ({', '.join(map(repr, listed_names))}); use the exact spelling",
            code="ambiguous_name",
            name=name,
            matches=listed_names,
        )
    return matches[0] if matches else None
