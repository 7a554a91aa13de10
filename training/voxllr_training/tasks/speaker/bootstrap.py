"""Intervals from resampling speakers, since trials that share a speaker are not independent."""

import numpy as np

from voxllr.arrays import Bools, Floats, Ints
from voxllr.maths.metrics import Detection

FEWEST_SPEAKERS = 10  # with same-speaker trials; resampling fewer says little of the speakers who were not recorded
_FIGURES = "eer", "cllr", "min_cllr"
_RESAMPLES = 200
_MOST_TRIALS = 100_000  # of each kind


def resample(scores: Floats, targets: Bools, speakers: Ints) -> dict[str, Floats]:
    """Each figure for each draw. The draws depend only on the trials, so two systems' can be subtracted."""
    rng, speakers = np.random.default_rng(0), np.unique(speakers, return_inverse=True)[1]
    count = speakers.max() + 1
    rows = np.concatenate([rng.permutation(np.flatnonzero(kind))[:_MOST_TRIALS] for kind in (targets, ~targets)])
    rows = rows[scores[rows].argsort()]
    (first, second), scores, targets = speakers[:, rows], scores[rows], targets[rows]
    figures = []
    for _ in range(_RESAMPLES):
        drawn = np.bincount(rng.integers(count, size=count), minlength=count).astype(float)
        weights = drawn[first] * np.where(first == second, 1, drawn[second])
        if weights[targets].any() and weights[~targets].any():
            detection = Detection(scores, targets, weights)
            figures.append([getattr(detection, name) for name in _FIGURES])
    return dict(zip(_FIGURES, np.transpose(figures), strict=True))


def interval(draws: Floats) -> list[float]:
    """95%."""
    return np.quantile(draws, [0.025, 0.975]).tolist()
