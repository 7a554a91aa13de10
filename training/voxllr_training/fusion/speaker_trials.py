"""Labelled trials for training a speaker fusion: their effective size, a sample, and speaker-disjoint splits."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from voxllr.arrays import Bools, Floats, Ints
from voxllr_training.fusion.limits import compute_llr_bound, count_independent
from voxllr_training.fusion.regularization import FOLD_COUNT

_SAMPLE_SIZE = 20_000  # trials of each class


@dataclass(frozen=True, eq=False)
class TrainingTrials:
    scores: Floats  # (S + 1, N) the last row is 1
    quality: Floats  # (K, N)
    targets: Bools  # (N,)
    speakers: Ints | None  # (2, N) non-negative; None if the trials are independent

    def select(self, row_indices: Ints) -> TrainingTrials:
        speakers = None if self.speakers is None else self.speakers.take(row_indices, axis=1)
        scores, quality = self.scores.take(row_indices, axis=1), self.quality.take(row_indices, axis=1)
        return TrainingTrials(scores, quality, self.targets[row_indices], speakers)

    @cached_property
    def target_count(self) -> int:
        return int(np.count_nonzero(self.targets))

    @cached_property
    def target_speaker_count(self) -> int:
        return self.target_count if self.speakers is None else len(np.unique(self.speakers[0, self.targets]))

    @cached_property
    def independent_counts(self) -> tuple[int, int]:
        """The numbers of target and non-target trials that count as independent."""
        if self.speakers is None:
            return self.target_count, len(self.targets) - self.target_count
        pair_codes = np.minimum(*self.speakers).astype(np.int64) << 32 | np.maximum(*self.speakers)
        return count_independent(pair_codes[self.targets]), count_independent(pair_codes[~self.targets])

    @property
    def effective_count(self) -> float:
        """The size of a balanced set that estimates the difference between the classes equally well."""
        return 4 / sum(1 / count for count in self.independent_counts)

    @property
    def bounds(self) -> tuple[float, float]:
        target_count, nontarget_count = self.independent_counts
        return -compute_llr_bound(nontarget_count, target_count), compute_llr_bound(target_count, nontarget_count)

    def draw_sample(self) -> TrainingTrials:
        """Return a copy with at most `_SAMPLE_SIZE` trials of each class."""
        rng = np.random.default_rng(0)
        class_rows = np.flatnonzero(self.targets), np.flatnonzero(~self.targets)
        chosen = [rng.choice(rows, min(len(rows), _SAMPLE_SIZE), replace=False) for rows in class_rows]
        return self.select(np.sort(np.concatenate(chosen)))

    def iter_splits(self) -> Iterator[tuple[Ints, Ints]]:
        """Yield the indices of training and held-out trials that share no speaker. Each trial is held out once."""
        speakers = np.tile(np.arange(len(self.targets)), (2, 1)) if self.speakers is None else self.speakers
        speakers = np.unique(speakers, return_inverse=True)[1].reshape(2, -1)
        has_targets = np.bincount(speakers[0, self.targets], minlength=speakers.max() + 1) > 0
        order = np.lexsort([np.random.default_rng(0).random(len(has_targets)), has_targets])
        folds = np.sort((order.argsort() % FOLD_COUNT)[speakers], axis=0)
        for first, second in combinations_with_replacement(range(FOLD_COUNT), 2):
            held_out_mask = (folds[0] == first) & (folds[1] == second)
            if held_out_mask.any():
                training_mask = ((folds != first) & (folds != second)).all(axis=0)
                yield np.flatnonzero(training_mask), np.flatnonzero(held_out_mask)
