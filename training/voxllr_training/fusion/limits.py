"""The limits of what training data supports: the range of each input, and the magnitude of an LLR."""

from typing import Self

import numpy as np
from pydantic import model_validator

from voxllr.arrays import Bools, Floats, Ints
from voxllr_training.fusion.schema import Schema

MAX_TRIALS_PER_PAIR = 5  # trials of one pair of speakers that count as independent
_MARGIN = 0.5  # range widths outside a range within which a value has full reliability
_FADE_WIDTH = 0.25  # further range widths over which reliability falls to 1 / e
_OUTLIER_WIDTHS = 10  # widths of the central 90% outside it, beyond which a value is an outlier
_MIN_OUTLIER_SET_SIZE = 8  # fewer values do not define a central range
_MISMATCH_FRACTIONS = 0.1, 0.3  # of scores beyond the margin, between which the reliability of all falls to 0
_MIN_MISMATCH_COUNT = 10  # distinct scores beyond the margin


class InputRange(Schema):
    """The lowest and highest value of one input in training."""

    minimum: float
    maximum: float

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if self.minimum > self.maximum:
            raise ValueError(f"minimum {self.minimum} exceeds maximum {self.maximum}")
        return self

    @classmethod
    def from_values(cls, values: Floats) -> Self:
        return cls(minimum=float(values.min()), maximum=float(values.max()))

    @property
    def width(self) -> float:
        return max(self.maximum - self.minimum, 1e-9 * abs(self.maximum), 1e-50)

    def clip(self, values: Floats, margin: float = _MARGIN) -> Floats:
        """Return `values`, limited to `margin` widths outside the range."""
        return values.clip(self.minimum - margin * self.width, self.maximum + margin * self.width)

    def compute_reliability(self, values: Floats) -> Floats:
        """Return the factor on the LLR for each of `values`: 1 within the margin, and a Gaussian decay beyond it."""
        outside_indices = np.flatnonzero((values < self.minimum) | (values > self.maximum))
        outside = values[outside_indices]
        distances = np.abs(outside - self.clip(outside)) / (_FADE_WIDTH * self.width)
        reliability = np.ones(len(values))
        reliability[outside_indices] = np.exp(-(distances.clip(max=30) ** 2))
        return reliability

    def compute_set_reliability(self, scores: Floats) -> float:
        """Return the factor on every LLR of `scores`. If many are beyond the margin, all are likely of another system.

        Equal scores count once, so a sentinel for failed trials does not affect the others.
        """
        outside_count = len(np.unique(scores[scores != self.clip(scores)]))
        if outside_count < _MIN_MISMATCH_COUNT:
            return 1.0
        return float(np.interp(outside_count / len(scores), _MISMATCH_FRACTIONS, (1, 0)))


def compute_inlier_range(*class_values: Floats) -> tuple[float, float]:
    """Return the limits outside which a value is an outlier, such as the sentinel -1e10 of a failed system.

    The central range covers 90% of each of `class_values`, so a small, well separated class is no outlier.
    """
    pooled = np.concatenate(class_values)
    lowest = min(np.quantile(values, 0.05, method="higher") for values in (pooled, *class_values))
    highest = max(np.quantile(values, 0.95, method="lower") for values in (pooled, *class_values))
    if highest <= lowest or len(pooled) < _MIN_OUTLIER_SET_SIZE:
        return -np.inf, np.inf
    distance = _OUTLIER_WIDTHS * (highest - lowest)
    return float(lowest - distance), float(highest + distance)


def count_independent(group_codes: Ints) -> int:
    """Return the number of trials, counting at most `MAX_TRIALS_PER_PAIR` for each distinct one of `group_codes`."""
    codes = np.sort(group_codes)
    is_excess: Bools = codes[MAX_TRIALS_PER_PAIR:] == codes[:-MAX_TRIALS_PER_PAIR]
    return len(codes) - int(np.count_nonzero(is_excess))


def compute_llr_bound(supported_count: int, opposing_count: int) -> float:
    """Return the largest LLR in favor of a class with `supported_count` independent trials.

    An error rate below 1 / `opposing_count` cannot be observed. Few trials of the supported class also limit the bound.
    """
    return float(np.log1p(min(opposing_count, supported_count**2)))


def saturate_llrs(llrs: Floats, bounds: tuple[float, float]) -> Floats:
    """Return `llrs` within `bounds`. The order is preserved, and only the last nat before a bound is compressed."""
    lower_width, upper_width = min(1, -bounds[0] / 2), min(1, bounds[1] / 2)
    linear = llrs.clip(bounds[0] + lower_width, bounds[1] - upper_width)
    excess = llrs - linear
    return linear + excess / (1 + np.abs(excess) / np.where(excess > 0, upper_width, lower_width))
