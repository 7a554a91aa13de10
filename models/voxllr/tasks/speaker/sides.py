"""The side information of recordings, in the layout of `SideInformation`."""

from collections.abc import Sequence

import numpy as np

from voxllr.arrays import Floats, unit_rows
from voxllr.frontends.quality import QUALITY, Measures
from voxllr.pipeline.graph import Values
from voxllr.tasks.speaker import traits as sound


def describe_sides(
    enrolments: Sequence[Sequence[Values]], language: str | None = None, traits: str | None = None
) -> Floats:
    """A row for each enrolment. `language` is a stage that gives language scores, and `traits` a `Traits` stage."""
    counts = np.array([len(recordings) for recordings in enrolments])

    def stacked(name: str) -> Floats:
        return np.array([values[name] for recordings in enrolments for values in recordings], np.float32)

    def summed(rows: Floats) -> Floats:
        return np.add.reduceat(rows, counts.cumsum() - counts)

    quality, zeros = Measures.of(summed(each := stacked(QUALITY))), np.zeros(len(counts))
    found = np.zeros((len(counts), sound.COUNT))
    if traits:
        found = summed(stacked(traits) * Measures.of(each).seconds[:, None]) / quality.seconds[:, None]
    spoken = summed(stacked(language)).argmax(axis=1) if language else zeros
    measures = np.log(quality.seconds / 5), quality.narrow, 3.5 - quality.snr_db / 10, np.log(counts)
    return np.column_stack(
        [*measures, found[:, : sound.COUNT], spoken, zeros, unit_rows(found[:, sound.COUNT :])]
    ).astype(np.float32)
