"""One entry of an archive, whatever the archive's format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from voxllr.errors import InputError, LimitError
from voxllr_service.api.uploads import decoded_name
from voxllr_service.settings import MEGABYTE

LONGEST_PATH = 4096  # bytes
DEEPEST_PATH = 100  # folders
LONGEST_METADATA = 2 * MEGABYTE  # of one entry
LARGEST_DICTIONARY = 256 * MEGABYTE  # of xz or LZMA, which is held in memory
ENTRY_BYTES = 256  # of the list of entries, on average

Kind = Literal["file", "folder", "symlink", "hardlink", "special"]


class DamageError(InputError):
    """An archive that is inconsistent, truncated or encrypted."""

    code = "unreadable_archive"


@dataclass(frozen=True, slots=True)
class Entry:
    written: bytes  # the name as the archive holds it
    name: str
    kind: Kind
    size: int = 0
    target: str = ""  # of a link


Pieces = Callable[[], Iterator[bytes]]  # reads a file; it must be called before the next entry is asked for


def listing_bytes(entries: int) -> int:
    """How long a list of so many entries may be."""
    return LONGEST_METADATA + ENTRY_BYTES * entries


def long_listing() -> LimitError:
    return LimitError(
        "the archive's list of entries is longer than the limit on entries allows; split it",
        code="archive_listing_too_long",
    )


def large_dictionary() -> LimitError:
    return LimitError(
        f"the archive's xz or LZMA dictionary is larger than the limit of {LARGEST_DICTIONARY // MEGABYTE} MB; "
        "compress it with the usual settings",
        code="archive_dictionary_too_large",
        limit_mb=LARGEST_DICTIONARY // MEGABYTE,
    )


def path_of(written: bytes, legacy: str) -> str:
    """A name in UTF-8, or else in a legacy encoding that gives each byte a character of its own."""
    prefix = written[:60].decode(errors="replace")
    shown = f"the archive's path {prefix!r}..."
    if len(written) > LONGEST_PATH:
        raise LimitError(
            f"{shown} is longer than the limit of {LONGEST_PATH:,} bytes",
            code="archive_path_too_long",
            path=prefix,
            limit=LONGEST_PATH,
        )
    name = decoded_name(written, legacy).replace("\\", "/").removeprefix("./")
    if name.count("/") > DEEPEST_PATH:
        raise LimitError(
            f"{shown} is deeper than the limit of {DEEPEST_PATH} folders",
            code="archive_path_too_deep",
            path=prefix,
            limit=DEEPEST_PATH,
        )
    return name
