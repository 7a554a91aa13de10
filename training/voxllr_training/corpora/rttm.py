"""Reference turns from RTTM files."""

from pathlib import Path

from voxllr.formats.rttm import ALL_CHANNELS, Turn, parse_rttm
from voxllr.formats.tables import decode, read_bytes

__all__ = ["ALL_CHANNELS", "Turn", "read_rttm"]


def read_rttm(source: Path) -> dict[str, list[Turn]]:
    """Return the rows of each recording that has a SPEAKER row, from a file or from a directory of `.rttm` files."""
    paths = sorted(source.rglob("[!.]*.rttm", case_sensitive=False)) if source.is_dir() else [source]
    return parse_rttm(((str(path), decode(read_bytes(path), str(path))) for path in paths), str(source))
