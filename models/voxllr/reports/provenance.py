"""What made a report, when, and from which files."""

import hashlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import voxllr
from voxllr.audio.files import AudioFile


@dataclass(frozen=True)
class Provenance:
    command: str
    version: str = voxllr.__version__
    date: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))


def sha256(file: Path | AudioFile) -> str:
    """Of the whole file, as `sha256sum` prints it."""
    source = file if isinstance(file, Path) else file.source
    opened: Any = source.open("rb") if isinstance(source, Path) else source()
    with opened as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
