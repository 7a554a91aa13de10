"""Score normalisation against a cohort of other speakers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from voxllr.arrays import Floats, Ints
from voxllr.model import Model
from voxllr.pipeline.graph import Values
from voxllr.tasks.speaker.scorers.scorer import Rows, Scorer


@dataclass(frozen=True, eq=False)
class Cohort(Model):
    """One recording each of many speakers: for each stage, their values end to end along the first axis."""

    values: dict[str, Floats]
    lengths: dict[str, Ints]

    @classmethod
    def of(cls, recordings: Sequence[Values], inputs: Sequence[str]) -> Cohort:
        return cls(
            {name: np.concatenate([values[name] for values in recordings], dtype=np.float16) for name in inputs},
            {name: np.array([len(values[name]) for values in recordings]) for name in inputs},
        )

    @cached_property
    def recordings(self) -> list[Values]:
        columns = [np.split(self.values[name], np.cumsum(lengths)[:-1]) for name, lengths in self.lengths.items()]
        return [dict(zip(self.lengths, values, strict=True)) for values in zip(*columns, strict=True)]


def _spread(scores: Floats) -> Floats:
    """(N, 2) mean and deviation of each row."""
    return np.stack([scores.mean(axis=1), scores.std(axis=1) + 1e-9], axis=1)


def _standard(scores: Floats, spread: Floats) -> Floats:
    return (scores - spread[:, :1]) / spread[:, 1:]


@dataclass(frozen=True, eq=False)
class Normalised(Scorer):
    """`s`: the mean of a trial's z-scores among each side's `top` cohort scores (adaptive s-norm).
    `shift`: the same without dividing by their deviation, which would swell the scores of unusual audio.
    `zt`: z-norm by the enrolment, then t-norm by the test recording's scores on z-normalised cohort models.
    """

    scorer: Scorer
    cohort: Cohort
    method: Literal["s", "shift", "zt"] = "s"
    top: int = 200

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.scorer.inputs

    @cached_property
    def _models(self) -> Rows:
        return self.scorer.enrol([[values] for values in self.cohort.recordings])

    @cached_property
    def _tests(self) -> Rows:
        return self.scorer.prepare(self.cohort.recordings)

    @cached_property
    def _model_spread(self) -> Floats:
        scores = self.scorer.score(self._models, self._tests)
        return _spread(scores[~np.eye(len(scores), dtype=bool)].reshape(len(scores), -1))

    def _best(self, scores: Floats) -> Floats:
        top = min(self.top, scores.shape[1])
        spread = _spread(np.partition(scores, -top, axis=1)[:, -top:])
        if self.method == "shift":
            spread[:, 1] = 1
        return spread

    def enrol(self, enrolments: Sequence[Sequence[Values]]) -> Rows:
        rows = self.scorer.enrol(enrolments)
        scores = self.scorer.score(rows, self._tests)
        return [*rows, _spread(scores) if self.method == "zt" else self._best(scores)]

    def prepare(self, tests: Sequence[Values]) -> Rows:
        rows = self.scorer.prepare(tests)
        scores = self.scorer.score(self._models, rows)
        zt = self.method == "zt"
        return [*rows, _spread(_standard(scores, self._model_spread).T) if zt else self._best(scores.T)]

    def score(self, enrolled: Rows, prepared: Rows) -> Floats:
        scores = self.scorer.score(enrolled[:-1], prepared[:-1])
        by_model = _standard(scores, enrolled[-1])
        if self.method == "zt":
            return _standard(by_model.T, prepared[-1]).T
        return (by_model + _standard(scores.T, prepared[-1]).T) / 2
