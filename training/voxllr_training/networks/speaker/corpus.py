"""Read a packed corpus in bounded memory.

A shard `SUBSET-INDEX-ID.npz` holds the speech of many clips as one Ogg Opus stream (`opus`), with a row for each clip
in `sample_counts`, `speakers`, `sessions`, `corpora` and `genders`. The clips of a session are adjacent. Each shard is
decoded once into 16-bit samples under `decoded/`, which are then memory-mapped. `sounds.npz` holds the noises and music
as Opus, and the impulse responses as samples.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Literal

import numpy as np

from voxllr.arrays import Floats
from voxllr.audio import read_audio
from voxllr.runtime.files import replacing
from voxllr.runtime.parallel import Executor
from voxllr_training.augmentation.sounds import Sounds

Subset = Literal["labelled", "unlabelled", "dev"]
SOUNDS_FILE = "sounds.npz"
IMPULSE_RESPONSE_KINDS = "room", "device"
_FULL_SCALE = 32767


@dataclass(frozen=True)
class Utterance:
    """A range of samples in a decoded shard. `speaker` is empty in the `unlabelled` subset."""

    path: Path
    start: int
    sample_count: int
    speaker: str
    session: str
    corpus: str
    gender: str

    def read(self, offset: int, sample_count: int) -> Floats:
        """Return `sample_count` samples from `offset`, wrapping around at the end of the utterance."""
        samples = _map_samples(self.path)[self.start : self.start + self.sample_count]
        if offset + sample_count > len(samples):
            samples, offset = np.resize(np.roll(samples, -offset), sample_count), 0
        return samples[offset : offset + sample_count] * np.float32(1 / _FULL_SCALE)


@cache
def _map_samples(path: Path) -> np.ndarray:
    return np.asarray(np.load(path, mmap_mode="r"))


def _get_decoded_path(shard_path: Path) -> Path:
    return shard_path.parent / "decoded" / f"{shard_path.stem}.npy"


def _decode_shard(_: None, shard_path: Path) -> None:
    with np.load(shard_path) as shard:
        samples = read_audio(shard["opus"].tobytes()).samples[0]
    decoded_path = _get_decoded_path(shard_path)
    decoded_path.parent.mkdir(exist_ok=True)
    with replacing(decoded_path) as temporary_path, temporary_path.open("wb") as file:
        np.save(file, np.round(samples.clip(-1, 1) * _FULL_SCALE).astype(np.int16))


def decode_shards(shard_paths: Sequence[Path], worker_count: int) -> None:
    """Decode the shards that have no decoded copy yet."""
    missing_paths = [path for path in shard_paths if not _get_decoded_path(path).exists()]
    list(Executor(max(1, worker_count)).map(_decode_shard, None, missing_paths))


def _iter_utterances(shard_path: Path, join_sessions: bool) -> Iterator[Utterance]:
    with np.load(shard_path) as shard:
        labels = zip(*(shard[name].tolist() for name in ("speakers", "sessions", "corpora", "genders")), strict=True)
        rows = list(zip(labels, shard["sample_counts"].tolist(), strict=True))
    if join_sessions:
        sessions = [list(session_rows) for _, session_rows in groupby(rows, lambda row: row[0][:3])]
        rows = [(session_rows[0][0], sum(count for _, count in session_rows)) for session_rows in sessions]
    start = 0
    for row_labels, sample_count in rows:
        yield Utterance(_get_decoded_path(shard_path), start, sample_count, *row_labels)
        start += sample_count


def read_utterances(
    directory: Path, subset: Subset, worker_count: int, max_shards: int | None = None
) -> list[Utterance]:
    """Return an utterance for each clip of the `dev` subset, or for each session of another."""
    shard_paths = sorted(directory.glob(f"{subset}-*.npz"))[:max_shards]
    decode_shards(shard_paths, worker_count)
    return [utterance for path in shard_paths for utterance in _iter_utterances(path, join_sessions=subset != "dev")]


def read_packed_sounds(directory: Path) -> Sounds:
    recordings = defaultdict(list)
    with np.load(directory / SOUNDS_FILE) as arrays:
        for name, array in arrays.items():
            kind = name.rpartition("-")[0]
            recordings[kind].append(array if kind in IMPULSE_RESPONSE_KINDS else read_audio(array.tobytes()).samples[0])
    return Sounds(dict(recordings))
