"""Choosing the L2 penalty by cross-validation.

A strength is a penalty times the number of independent trials: the precision of a Gaussian prior on standardized
weights. So a strength that is chosen on folds of a sample also suits the whole set.
"""

from collections.abc import Callable, Sequence

from voxllr.arrays import Floats
from voxllr.errors import CodedWarning

FOLD_COUNT = 5
STRENGTHS = 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 1000.0  # the first keeps separable weights finite
MIN_RELIABLE_SPEAKERS = 10


def select_strength(
    predict_held_out: Callable[[float], Floats],
    compute_cost: Callable[[Floats], float],
    strengths: Sequence[float] = STRENGTHS,
) -> tuple[float, Floats]:
    """Return the one of `strengths` whose held-out predictions have the lowest cost, and those predictions.

    The search follows the order of `strengths`, and ends after two that do not lower the cost.
    """
    predictions, costs = [], []
    best_index = 0
    for index, strength in enumerate(strengths):
        predictions.append(predict_held_out(strength))
        costs.append(compute_cost(predictions[-1]))
        if costs[index] < costs[best_index]:
            best_index = index
        if index == best_index + 2:
            break
    return strengths[best_index], predictions[best_index]


def build_training_warnings(speaker_count: int, outlier_count: int) -> list[str]:
    """Return the warnings for a training set whose smallest class has `speaker_count` speakers."""
    warnings: list[str] = []
    if speaker_count < MIN_RELIABLE_SPEAKERS:
        message = (
            f"a class of the training set has only {speaker_count} speakers, so the LLRs are tightly bounded; "
            f"calibration needs at least {MIN_RELIABLE_SPEAKERS}"
        )
        warnings.append(
            CodedWarning(
                message, code="few_target_speakers", speaker_count=speaker_count, minimum=MIN_RELIABLE_SPEAKERS
            )
        )
    if outlier_count:
        message = f"{outlier_count:,} training rows have a value far from all the others, and are left out"
        warnings.append(CodedWarning(message, code="training_outliers", row_count=outlier_count))
    return warnings
