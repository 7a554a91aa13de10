"""The three steps of a speaker front-end: enrol, prepare a test recording, score a matrix of the two."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxllr.arrays import Floats, Ints, unit_rows
from voxllr.model import Model
from voxllr.pipeline.graph import Values

Rows = list[np.ndarray]  # arrays with a row for each enrolment, or for each test recording


def rows_at(rows: Rows, indices: Ints) -> Rows:
    """The rows at rising `indices`; a run of them is not copied."""
    run = indices[-1] - indices[0] == len(indices) - 1
    return [array[indices[0] : indices[-1] + 1] if run else array[indices] for array in rows]


@dataclass(frozen=True, eq=False)
class Scorer(Model):
    @property
    def inputs(self) -> tuple[str, ...]:
        """The stages whose values a voiceprint must hold."""
        raise NotImplementedError

    def enrol(self, enrolments: Sequence[Sequence[Values]]) -> Rows:
        raise NotImplementedError

    def prepare(self, tests: Sequence[Values]) -> Rows:
        raise NotImplementedError

    def score(self, enrolled: Rows, prepared: Rows) -> Floats:
        """(E, N) raw scores."""
        return enrolled[0] @ prepared[0].T


@dataclass(frozen=True, eq=False)
class OneInput(Scorer):
    input: str

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.input,)

    def stack(self, recordings: Sequence[Values]) -> Floats:
        return np.array([values[self.input] for values in recordings], np.float32)

    def means(self, enrolments: Sequence[Sequence[Values]], unit: bool = False) -> Floats:
        """(E, D) the mean of each enrolment's flattened values, which with `unit` are made unit vectors first."""
        counts = np.array([len(recordings) for recordings in enrolments])
        rows = self.stack([values for recordings in enrolments for values in recordings]).reshape(counts.sum(), -1)
        rows = unit_rows(rows) if unit else rows
        if len(rows) == len(counts):
            return rows
        return np.add.reduceat(rows, counts.cumsum() - counts) / counts[:, None].astype(np.float32)


@dataclass(frozen=True, eq=False)
class Cosine(OneInput):
    """The cosine between a test vector and the mean direction of the enrolment vectors."""

    def enrol(self, enrolments: Sequence[Sequence[Values]]) -> Rows:
        return [unit_rows(self.means(enrolments, unit=True))]

    def prepare(self, tests: Sequence[Values]) -> Rows:
        return [unit_rows(self.stack(tests))]
