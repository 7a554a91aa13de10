"""Limit what speaker trials conclude from raw audio that is not what was declared."""

from collections.abc import Sequence

import numpy as np

from voxllr.arrays import Floats, Ints
from voxllr.errors import CodedWarning, InputError
from voxllr.tasks.speaker.takes import Side

_MISMATCH_CODES = "encoding_mismatch", "sample_rate_mismatch"


def find_mismatch(side: Side) -> CodedWarning | None:
    """Return the first warning of `side` that says that its audio was misdeclared."""
    warnings = (warning for take in side for warning in take.warnings if isinstance(warning, CodedWarning))
    return next((warning for warning in warnings if warning.code in _MISMATCH_CODES), None)


def withhold_mismatched_llrs(llrs: Floats, enrollments: Sequence[Side], tests: Sequence[Side], pairs: Ints) -> None:
    """Set to 0 the (N,) `llrs` of those (2, N) `pairs` that have a misdeclared side.

    A test whose sample rate alone is in doubt keeps a positive LLR, so that an unusual voice can still be verified.
    """
    for sides, indices in zip((enrollments, tests), pairs, strict=True):
        for index, side in enumerate(sides):
            if warning := find_mismatch(side):
                keeps_positive = sides is tests and warning.code == "sample_rate_mismatch"
                trial_mask = indices == index
                llrs[trial_mask] = np.maximum(llrs[trial_mask], 0) if keeps_positive else 0


def reject_mismatched_takes(takes: Side) -> None:
    """Raise if any of `takes` is misdeclared, since a stored voiceprint does not keep its warnings."""
    if warning := find_mismatch(takes):
        raise InputError(f"{warning}. Set `force` to enroll it as it is", code=warning.code, **warning.parameters)
