"""Calibration on the few speakers of one case's validation, tested by leaving out each trial's speakers.

    llr = clip(slope * clip(score, score range) + offset, bounds)

The slope and offset come from logistic regression with equal priors. Trials of one speaker are not independent, so
each of the n speakers with target trials has the same weight, as has each of the m speaker pairs with non-target
trials. By Laplace's rule of succession, a new speaker's target score is like the observed non-target scores with
probability a = 1 / (n + 2), and a new pair's score like the observed target scores with probability b = 1 / (m + 2):

    p(score | same) = (1 - a) T + a N        p(score | different) = b T + (1 - b) N

where T and N are the observed distributions. Fitting these mixtures shrinks the slope, even if the trials are
separable. Their ratio lies between a / (1 - b) and (1 - a) / b, which are the bounds.
"""

import math
from dataclasses import dataclass

import numpy as np

from voxllr.arrays import Bools, Floats, Ints
from voxllr_training.estimators.logistic import fit_binary

MAX_FOLDS = 30  # more speakers are left out in groups, since the number of fits is quadratic in this


@dataclass(frozen=True)
class PopulationCalibrator:
    slope: float
    offset: float
    score_range: tuple[float, float]
    bounds: tuple[float, float]
    speaker_count: int  # n
    speaker_pair_count: int  # m

    def compute_llrs(self, scores: Floats) -> Floats:
        return np.clip(self.slope * np.clip(scores, *self.score_range) + self.offset, *self.bounds)


def _encode_pairs(indices: Ints) -> Ints:
    """Return (N,) codes of the unordered pairs in (2, N) `indices`."""
    lower, higher = np.sort(indices, axis=0).astype(np.int64)
    return higher * (higher + 1) // 2 + lower


def _compute_distribution(pair_codes: Ints, class_mask: Bools) -> tuple[Floats, int]:
    """Return (N,) weights that sum to 1 over `class_mask` and are equal for each pair code, and the number of codes."""
    _, inverse, counts = np.unique(pair_codes[class_mask], return_inverse=True, return_counts=True)
    weights = np.zeros(len(class_mask))
    weights[class_mask] = 1 / (counts[inverse] * len(counts))
    return weights, len(counts)


def fit_calibrator(scores: Floats, target_mask: Bools, speakers: Ints) -> PopulationCalibrator | None:
    """Fit on (N,) `scores` of trials between (2, N) `speakers`. Return None unless both kinds of trial occur."""
    if target_mask.all() or not target_mask.any():
        return None
    pair_codes = _encode_pairs(speakers)
    target_weights, speaker_count = _compute_distribution(pair_codes, target_mask)
    nontarget_weights, pair_count = _compute_distribution(pair_codes, ~target_mask)
    a = 1 / (speaker_count + 2)
    b = 1 / (pair_count + 2)
    same_weights = (1 - a) * target_weights + a * nontarget_weights
    different_weights = b * target_weights + (1 - b) * nontarget_weights
    mean_score = float(scores.mean())
    features = np.tile(np.stack([scores - mean_score, np.ones(len(scores))]), 2)
    labels = np.repeat([True, False], len(scores))
    slope, offset = fit_binary(features, labels, np.concatenate([same_weights, different_weights]), prior=0.5)
    if slope <= 0:  # a higher score must never give weaker evidence for the same speaker
        slope = offset = 0.0
    return PopulationCalibrator(
        float(slope),
        float(offset - slope * mean_score),
        (float(scores.min()), float(scores.max())),
        (math.log(a / (1 - b)), math.log((1 - a) / b)),
        speaker_count,
        pair_count,
    )


def cross_validate_llrs(scores: Floats, target_mask: Bools, speakers: Ints) -> Floats:
    """Return (N,) LLRs, each calibrated without any trial of its own speakers; 0 where too few trials remain."""
    folds = np.unique(speakers, return_inverse=True)[1].reshape(speakers.shape) % MAX_FOLDS
    fold_pair_codes = _encode_pairs(folds)
    llrs = np.zeros(len(scores))
    for code, index in zip(*np.unique(fold_pair_codes, return_index=True), strict=True):
        training_mask = ((folds != folds[0, index]) & (folds != folds[1, index])).all(axis=0)
        if calibrator := fit_calibrator(scores[training_mask], target_mask[training_mask], speakers[:, training_mask]):
            test_mask = fold_pair_codes == code
            llrs[test_mask] = calibrator.compute_llrs(scores[test_mask])
    return llrs
