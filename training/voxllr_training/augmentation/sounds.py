"""Real recordings to mix in and to filter with: noises, music, and impulse responses of rooms and devices."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from numpy.random import Generator

from voxllr.arrays import Floats
from voxllr.errors import InputError
from voxllr.formats.names import audio_path
from voxllr.formats.tables import column_key, open_headed
from voxllr_training.corpora.clips import Clip

KINDS = "event", "ambience", "babble", "music", "room", "device", "laughter", "cough", "vocal"
_SPLITS = "train", "dev", "test"
_NEEDED = {"path", "kind"}


@dataclass(frozen=True, eq=False)
class Sounds:
    """Recordings by kind. Where a kind is missing, the effects make a synthetic sound."""

    recordings: Mapping[str, Sequence[Floats]] = field(default_factory=dict)
    credits: tuple[str, ...] = ()

    def of(self, *kinds: str) -> list[Floats]:
        return [sound for kind in kinds for sound in self.recordings.get(kind, ())]

    def pick(self, rng: Generator, share: float, *kinds: str) -> Floats | None:
        """With probability `share`, a recording of one of these kinds, if there is any."""
        held = [kind for kind in kinds if kind in self.recordings]
        if rng.random() >= share or not held:
            return None
        sounds = self.recordings[held[rng.integers(len(held))]]
        return sounds[int(rng.integers(len(sounds)))]


@cache
def read_sounds(source: Path | None, split: str = "train") -> Sounds:
    """The rows of one split in a table of `path`, `kind` and, optionally, `split` and `credit`.

    `source` is the table, or a folder that holds it as manifest.tsv. A row without a split is a `train` row.
    """
    if source is None:
        return Sounds()
    manifest = source / "manifest.tsv" if source.is_dir() else source
    recordings, credits = defaultdict(list), set()
    wanted = "a `path` column and a `kind` column"
    table, (_, header), rows = open_headed(manifest, lambda cells: set(map(column_key, cells)) >= _NEEDED, wanted)
    columns = list(map(column_key, header))
    for line, cells in rows:
        row = defaultdict(str, zip(columns, cells, strict=False))
        if (kind := row["kind"].lower()) not in KINDS:
            raise table.error(
                line, f"the kind must be one of {', '.join(KINDS)}, not {kind!r}", code="unknown_sound_kind", value=kind
            )
        if (given := row["split"].lower() or "train") not in _SPLITS:
            raise table.error(
                line,
                f"the split must be one of {', '.join(_SPLITS)} or empty, not {given!r}",
                code="unknown_split",
                value=given,
            )
        if given == split:
            if not (samples := Clip(audio_path(row["path"], manifest.parent)).read().samples[0]).any():
                raise table.error(line, f"{row['path']} is silent", code="silent_sound", path=row["path"])
            recordings[kind].append(samples)
            credits.add(row["credit"])
    if not recordings:
        raise InputError(f"{manifest} has no `{split}` rows", code="no_rows_in_split", split=split)
    return Sounds(dict(recordings), tuple(sorted(credits - {""})))
