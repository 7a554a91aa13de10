"""Validation of the arguments of the Python interface."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxllr.arrays import Floats
from voxllr.errors import InputError

MIN_PENALTY = 1e-12
MAX_PENALTY = 1e6
MIN_PRIOR = 1e-6
_MAX_MAGNITUDE = 1e100  # squares and their sums stay finite


def convert_array(name: str, values: ArrayLike, dtype: type | None = None) -> NDArray[Any]:
    """Return the argument `name` as an array of `dtype`."""
    try:
        return np.asarray(values, dtype)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} is not a valid array: {error}", code="invalid_array", name=name) from error


def validate_shape(name: str, array: NDArray[Any], *expected: int | None) -> None:
    """Raise unless the argument `name` has the shape `expected`, in which None matches any positive size."""
    size_pairs = zip(expected, array.shape, strict=False)
    if array.ndim != len(expected) or not all(actual and size in (None, actual) for size, actual in size_pairs):
        sizes = ", ".join("any" if size is None else str(size) for size in expected)
        raise InputError(
            f"{name} must be non-empty and have the shape ({sizes}), not {array.shape}",
            code="invalid_array_shape",
            name=name,
            expected=expected,
            shape=array.shape,
        )


def convert_numbers(name: str, values: ArrayLike, *shape: int | None) -> Floats:
    """Return the argument `name` as finite float64 values of the given `shape`."""
    array = convert_array(name, values, np.float64)
    validate_shape(name, array, *shape)
    if array.min() >= -_MAX_MAGNITUDE and array.max() <= _MAX_MAGNITUDE:
        return array
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0].tolist()
        value = str(array[*index])
        raise InputError(
            f"{name}{index} must be a finite number, not {value}",
            code="invalid_score",
            name=name,
            index=index,
            value=value,
        )
    return array.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)


def validate_interval(name: str, value: float | None, minimum: float, maximum: float) -> None:
    """Raise unless the option `name` is None or lies between `minimum` and `maximum`."""
    if value is not None and not minimum <= value <= maximum:
        raise InputError(
            f"{name} must be between {minimum:g} and {maximum:g}, not {value:g}",
            code="option_out_of_range",
            name=name,
            value=str(value),
            minimum=minimum,
            maximum=maximum,
        )


def validate_system_count(system_count: int, names: Sequence[str]) -> None:
    """Raise unless there is one system's scores for each of `names`."""
    if system_count != len(names) or not names:
        raise InputError(
            f"expected the scores of {len(names) or 'one or more'} systems ({', '.join(names)}), not {system_count}",
            code="wrong_system_count",
            system_count=system_count,
            expected=list(names),
        )


def build_system_names(system_count: int, names: Sequence[str] | None) -> list[str]:
    """Return `names`, by default `system 1`, `system 2` and so on."""
    names = [f"system {index + 1}" for index in range(system_count)] if names is None else list(names)
    validate_system_count(system_count, names)
    return names
