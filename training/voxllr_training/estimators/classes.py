"""Baum-Welch statistics by speaker or by language."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from voxllr.arrays import Floats
from voxllr.maths.subspace import Subspace
from voxllr_training.data.sets import Batch, Data, label_of
from voxllr_training.estimators.subspace import Reader


@dataclass(frozen=True, eq=False)
class ClassReader(Reader):
    """First moments less each recording's speaker or language: `offsets`, or factors in a subspace."""

    kind: str
    places: dict[str, int]
    offsets: Floats | None = None  # (S, C, F) or (S, R)
    subspace: Subspace | None = None

    def classes(self, batch: Batch) -> list[int]:
        return [self.places[label_of(recording, self.kind)] for recording in batch.recordings]

    def __call__(self, batch: Batch) -> tuple[Floats, Floats]:
        counts, sums = super().__call__(batch)
        if self.offsets is None:
            return counts, sums
        own = self.offsets[self.classes(batch)]
        return counts, sums - counts[..., None] * (self.subspace.offsets(own) if self.subspace else own)


def _totals(shared: tuple[ClassReader, Subspace | None, int], batches: Iterator[Batch]) -> Floats:
    reader, channels, components = shared
    totals = np.zeros((len(reader.places), components, 1 + reader.size), np.float32)
    for batch in batches:
        counts, sums = reader(batch)
        for place, count, clean in zip(
            reader.classes(batch), counts, channels.remove(counts, sums) if channels else sums, strict=True
        ):
            totals[place, :, 0] += count
            totals[place, :, 1:] += clean
    return totals


def class_totals(
    data: Data, reference: str, reader: ClassReader, components: int, channels: Subspace | None = None
) -> tuple[Floats, Floats]:
    """(S, C) counts and (S, C, F) first moments of each class, less what `channels` explains."""
    totals = data.accumulate(_totals, (reader, channels, components), reference)
    return totals[..., 0], totals[..., 1:]
