"""Settings of glibc's allocator that suit scoring. See mallopt(3)."""

import ctypes
import platform
from functools import cache

_M_ARENA_MAX = -8


@cache
def keep_freed_blocks() -> None:
    """Spare each window thousands of page faults, a tenth of its time.

    glibc returns large blocks to the system when they are freed, until it has seen a larger one freed, of up
    to 32 MB. This block is never touched.
    """
    bytes(31 << 20)


def limit_heaps(count: int) -> None:
    """Make threads share `count` heaps. Otherwise each gets its own, and an idle one keeps what it freed."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, count)


def trim_heaps() -> None:
    """glibc keeps a freed block that had grown inside a heap, and the next long recording may grow elsewhere."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
