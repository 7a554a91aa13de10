"""Whether one choice beats another by more than the luck of who was recorded.

Trials of one speaker share that speaker's errors, so a thousand trials of twelve people are about twelve
observations. The standard error of a gain in Cllr therefore comes from a jackknife that leaves out one speaker at a
time, and the gain must pass a one-sided t-test with as many observations as there are speakers.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.special

from voxllr.arrays import Floats, Ints

_RISK = 0.05  # of taking luck for a gain
_CLEARLY = 0.97  # a bolder choice must also bring the cost under this share
_NEGLIGIBLE = 0.005  # in bits, added to every cost so that gains near zero are not chased


@dataclass(frozen=True, eq=False)
class Judge:
    """Compares (N,) held-out costs, in bits, of the same N trials or windows."""

    classes: Ints  # (N,) target or not, or the language; each class counts equally
    owners: Ints  # (sides, N) the speakers behind each row

    def cost(self, costs: Floats) -> float:
        counts = np.bincount(self.classes)
        return float((costs / counts[self.classes]).sum() / np.count_nonzero(counts))

    def doubt(self, gains: Floats, rivals: int = 1) -> float:
        """The mean gain that the best of some `rivals` could show by chance, on these few speakers."""
        classes = np.unique(self.classes, return_inverse=True)[1]
        owners = np.unique(self.owners, return_inverse=True)[1].reshape(self.owners.shape)
        if (count := owners.max() + 1) < 2:
            return np.inf
        sizes = np.bincount(classes)
        centred = gains - (np.bincount(classes, gains) / sizes)[classes]
        sums, rows = np.zeros((2, count, len(sizes)))
        for side, owner in enumerate(owners):
            once = (owners[:side] != owner).all(axis=0)  # a speaker on both sides is left out once
            np.add.at(sums, (owner[once], classes[once]), centred[once])
            np.add.at(rows, (owner[once], classes[once]), 1)
        moves = (sums / np.maximum(sizes - rows, 1)).mean(axis=1)
        return float(scipy.special.stdtrit(count - 1, 1 - _RISK / rivals) * np.sqrt((count - 1) * moves.var()))

    def beats(self, bold: Floats, cautious: Floats, rivals: int = 1, share: float = _CLEARLY) -> bool:
        new, old = self.cost(bold), self.cost(cautious)
        return new + _NEGLIGIBLE < share * (old + _NEGLIGIBLE) and old - new > self.doubt(cautious - bold, rivals)

    def first_unless_beaten(self, choices: Sequence[Floats], rivals: int = 1) -> int:
        """Which of the choices to make, given their costs from the most cautious to the boldest."""
        best = 0
        for index, costs in enumerate(choices):
            best = index if self.beats(costs, choices[best], rivals) else best
        return best
