"""Names and checksums of what an evaluation read."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from voxllr.reports.provenance import sha256
from voxllr_training.corpora.clips import Clip


def audio_checksums(clips: Sequence[Clip]) -> dict[Path, str]:
    return {path: sha256(path) for path in {clip.path for clip in clips}}


def data_sources(name: str, clips: Sequence[Clip], checksums: Mapping[Path, str]) -> dict[str, str]:
    """The checksum follows the audio and its labels, and neither where the files lie nor the order of the rows."""
    rows = sorted(json.dumps(asdict(clip) | {"path": checksums[clip.path]}) for clip in clips)
    return {"data": name, "data_sha256": hashlib.sha256("\n".join(rows).encode()).hexdigest()}


def file_sources(files: Mapping[str, Path | None]) -> dict[str, str]:
    """A pipe has been read already, and has no checksum."""
    found: dict[str, str] = {}
    for role, path in files.items():
        if path:
            found |= {role: str(path)} | ({f"{role}_sha256": sha256(path)} if path.is_file() else {})
    return found
