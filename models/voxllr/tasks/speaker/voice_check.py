"""Notice a mono recording that plainly holds two voices, as bundles of version 0.1 do. They cannot diarize.

Short pieces are embedded and split in two along their main direction of variation. Pieces of one speaker
are about as alike across that split as within its halves; pieces of two speakers are not.
"""

from dataclasses import dataclass

import numpy as np

from voxllr.arrays import Floats, unit_rows
from voxllr.model import Model

_SMALLEST_SHARE = 0.2  # of the pieces, for a second voice to count


def likeness(pieces: Floats) -> float:
    """The mean cosine across the split of (N, D) embeddings, over the mean cosine within its halves."""
    unit = unit_rows(pieces.astype(np.float64))
    centred = unit - unit.mean(axis=0)
    order = np.argsort(centred @ np.linalg.svd(centred, full_matrices=False)[2][0])
    count, least = len(unit), max(2, int(_SMALLEST_SHARE * len(unit)))
    sizes = np.arange(least, count - least + 1)
    if not len(sizes):
        return 1.0
    left = np.cumsum(unit[order], axis=0)[sizes - 1]
    right = unit.sum(axis=0) - left
    across = (left * right).sum(axis=1) / (sizes * (count - sizes))
    pairs = sizes * (sizes - 1) + (count - sizes) * (count - sizes - 1)
    within = ((left**2).sum(axis=1) + (right**2).sum(axis=1) - count) / pairs
    return float((across / np.maximum(within, 1e-3)).min())


@dataclass(frozen=True, eq=False)
class VoiceCheck(Model):
    input: str  # a stage that yields (pieces, D) embeddings
    threshold: float
    min_seconds: float

    def several(self, pieces: Floats) -> bool:
        return likeness(pieces) < self.threshold
