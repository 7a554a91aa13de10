"""Array types and boundary checks.

Shapes use one alphabet throughout: T frames, F features, C components, R subspace rank,
D embedding size, N recordings, E enrolments, L languages. Rows are observations.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def check_shape(name: str, array: NDArray[Any], *expected: int | None) -> None:
    """Raise unless `array` has the expected shape, in which None matches any size."""
    if array.ndim != len(expected) or any(
        want not in (None, got) for want, got in zip(expected, array.shape, strict=True)
    ):
        raise ValueError(f"{name}: expected shape {expected}, got {array.shape}")


def unit_rows(vectors: Floats) -> Floats:
    """Length normalisation of (..., D) vectors. A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def log_sum_exp(values: Floats) -> Floats:
    """log(sum(exp(values))) over the last axis; on short vectors many times faster than scipy's."""
    peak = values.max(axis=-1, keepdims=True)
    return np.log(np.exp(values - peak).sum(axis=-1)) + peak[..., 0]


def log_softmax(values: Floats) -> Floats:
    """Normalise log-probabilities over the last axis."""
    return values - log_sum_exp(values)[..., None]
