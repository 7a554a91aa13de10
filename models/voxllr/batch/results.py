"""The scores of a trial list, whether from audio or from embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxllr.arrays import Bools, Floats, Ints
from voxllr.batch.failures import Failure
from voxllr.formats.trials import TrialList
from voxllr.maths.metrics import Detection, DetectionFigures
from voxllr.tasks.speaker.results import Speechless


@dataclass(frozen=True, eq=False)
class TrialResults[Item]:
    """An `Item` is what was scored for one id of `trials`."""

    trials: TrialList
    enrolments: Sequence[Item | Failure]
    tests: Sequence[Item | Failure]
    llrs: Floats  # (N,) 0 where there is no evidence
    statuses: Ints  # (N,) of the usable trials, as in `Comparison`

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        return ()

    @cached_property
    def parties(self) -> Ints:
        """(N,) the party that was scored in each trial, or 0."""
        return np.zeros(len(self.trials), np.int8)

    @cached_property
    def without_speech(self) -> list[tuple[str, Speechless]]:
        return []

    @cached_property
    def failures(self) -> list[Failure]:
        return list(dict.fromkeys(item for item in (*self.enrolments, *self.tests) if isinstance(item, Failure)))

    @cached_property
    def usable(self) -> Bools:
        """(N,) the trials that have an LLR."""
        enrolled, tested = (
            np.array([not isinstance(item, Failure) for item in side]) for side in (self.enrolments, self.tests)
        )
        return enrolled[self.trials.pairs[0]] & tested[self.trials.pairs[1]]

    @cached_property
    def metrics(self) -> DetectionFigures | None:
        counted = self.usable & (self.trials.labels >= 0)
        targets = self.trials.labels[counted] == 1
        return Detection(self.llrs[counted], targets).summary() if 0 < targets.sum() < len(targets) else None
