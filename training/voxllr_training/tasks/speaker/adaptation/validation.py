"""Speaker trials scored by models that saw neither of their speakers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from voxllr.arrays import Bools, Floats, Ints
from voxllr.pipeline.graph import Values
from voxllr.tasks.speaker.backend import raw_scores
from voxllr.tasks.speaker.scorers.scorer import Scorer
from voxllr_training.corpora.folds import codes, folds_of
from voxllr_training.tasks.speaker.adaptation.systems import Adapter, Fixed
from voxllr_training.tasks.speaker.trials import Trials

_FOLDS = 5


def sides_of(trials: Trials, recordings: Sequence[Values]) -> tuple[list[list[Values]], list[Values], Ints]:
    """The enrolments, tests and pairs that score these trials, without the recordings that are in none."""
    (first, rows), (second, columns) = (np.unique(side, return_inverse=True) for side in trials.pairs)
    members = (trials.groups[at - len(recordings)] if at >= len(recordings) else (at,) for at in first.tolist())
    enrolments = [[recordings[at] for at in indices] for indices in members]
    return enrolments, [recordings[at] for at in second], np.stack([rows, columns])


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """Each model leaves out two folds of speakers, and each trial is scored once, by a model that left out its own.

    A trial within one fold goes at random to one of the models that left that fold out. Were such trials given a
    model of their own, it would score every target, and its scale and offset alone would tell targets from the rest.
    """

    trials: Trials
    recordings: Sequence[Values]
    teaching: Bools  # (clips of the trials,) those that an adapter may learn from

    @cached_property
    def speakers(self) -> Ints:
        return codes([clip.speaker for clip in self.trials.clips])

    @cached_property
    def _folds(self) -> Ints:
        teaches = np.isin(self.speakers, self.speakers[self.teaching])
        strata = [f"{flag} {clip.corpus} {clip.gender}" for flag, clip in zip(teaches, self.trials.clips, strict=True)]
        return folds_of([clip.speaker for clip in self.trials.clips], strata, _FOLDS)

    def splits(self) -> Iterator[tuple[Bools, Bools, Bools]]:
        """The recordings to fit on, the trials among them, and the trials to test."""
        first, second = self._folds[self.trials.pairs]
        another = (first + np.random.default_rng(0).integers(1, _FOLDS, len(first))) % _FOLDS
        low, high = np.sort([first, np.where(first == second, another, second)], axis=0)
        for left_out in combinations(range(_FOLDS), 2):
            seen = ~np.isin(self._folds, left_out)
            if (tested := (low == left_out[0]) & (high == left_out[1])).any():
                yield seen, self.trials.within(seen), tested

    def fit(self, adapter: Adapter, seen: Bools | bool = True) -> Scorer:
        rows = np.flatnonzero(self.teaching & seen)
        return adapter([self.recordings[index] for index in rows.tolist()], self.speakers[rows])

    def scores(self, adapter: Adapter) -> Floats:
        """(N,) held-out raw scores."""
        if isinstance(adapter, Fixed):
            return self._scores(adapter.scorer, self.trials)
        scores = np.zeros(len(self.trials), np.float32)
        for seen, _, tested in self.splits():
            scores[tested] = self._scores(self.fit(adapter, seen), self.trials.only(tested))
        return scores

    def _scores(self, scorer: Scorer, trials: Trials) -> Floats:
        return raw_scores({"": scorer}, *sides_of(trials, self.recordings))[0]


def outer_folds(trials: Trials) -> Iterator[Bools]:
    """The recordings to hide from each of at most nine runs of a whole procedure.

    A fold needs about four speakers to hold non-target trials. Few speakers make few folds, so they are dealt again.
    """
    speakers = codes(names := [clip.speaker for clip in trials.clips])
    with_targets = np.unique(trials.speakers[0][trials.targets])
    count = int(np.clip(len(with_targets) // 4, 3, _FOLDS))
    for seed in range(9 // count):
        folds = folds_of(names, list(map(str, np.isin(speakers, with_targets))), count, seed + 1)
        yield from (folds == fold for fold in range(count))
