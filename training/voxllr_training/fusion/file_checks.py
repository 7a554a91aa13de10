"""Checks and warnings that the files of both tasks share."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from voxllr.arrays import Bools, Floats
from voxllr.errors import CodedWarning, InputError
from voxllr_training.fusion.validation import validate_system_count

type OutputFormat = Literal["kaldi", "nist", "json"]

_LOW_RELIABILITY = 0.9


def validate_distinct_files(paths: Sequence[Path]) -> None:
    resolved_paths = [path.resolve() for path in paths]
    for path in paths:
        if resolved_paths.count(path.resolve()) > 1:
            raise InputError(f"--scores {path} is given twice", code="duplicate_score_file", file_name=str(path))


def _find_distinguishing_words(names: Sequence[str]) -> list[list[str]]:
    """Return the sorted words of each of `names` that are not in all of them."""
    words = [set(re.findall(r"[^\W_]+", name.lower())) for name in names]
    return [sorted(own_words - set.intersection(*words)) for own_words in words]


def validate_system_files(paths: Sequence[Path], trained_names: Sequence[str]) -> None:
    """Raise unless `paths` has one file for each of `trained_names`, or if their names show another order."""
    validate_system_count(len(paths), trained_names)
    validate_distinct_files(paths)
    actual, expected = _find_distinguishing_words(list(map(str, paths))), _find_distinguishing_words(trained_names)
    if actual != expected and sorted(actual) == sorted(expected):
        raise InputError(
            f"--scores must be in the order of training: {', '.join(trained_names)}",
            code="wrong_system_order",
            expected=list(trained_names),
            file_names=list(map(str, paths)),
        )


def check_complete_rows(complete_mask: Bools) -> list[str]:
    """Return the warning for the rows that `complete_mask` leaves out. Raise if it leaves out all of them."""
    if not complete_mask.any():
        raise InputError("no row has a score in every file; check that their ids agree", code="no_common_trials")
    if not (missing_count := int((~complete_mask).sum())):
        return []
    message = f"{missing_count:,} rows lack a score and are left out"
    return [CodedWarning(message, code="trials_without_score", trial_count=missing_count)]


def build_range_warnings(reliability: Floats) -> list[str]:
    if not (row_count := int((reliability < _LOW_RELIABILITY).sum())):
        return []
    message = (
        f"{row_count:,} of {len(reliability):,} LLRs are shrunk toward 0, because inputs lie far outside the "
        "training range; check that the files come from the model's systems, in the same order"
    )
    return [CodedWarning(message, code="outside_training_range", row_count=row_count)]
