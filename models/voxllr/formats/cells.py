"""What a cell means, as people, spreadsheets and pandas spell it."""

import math
import re

from voxllr.errors import InputError

_TARGETS = "target", "tgt", "1", "true", "t", "same", "yes", "y"
_OTHERS = (
    "nontarget", "non-target", "non_target", "non target", "imp", "impostor", "imposter", "0", "false", "f",
    "different", "no", "n",
)  # fmt: skip
LABELS = dict.fromkeys(_TARGETS, 1) | dict.fromkeys(_OTHERS, 0)
_SIDES = "a", "b", "1", "2"


def number(cell: str) -> float | None:
    """A finite number, perhaps with a decimal comma or a typographic minus."""
    try:
        value = float(cell.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def whole(cell: str) -> str:
    """`1` for `1.0`, which pandas writes in a column that has gaps. Any other cell is unchanged."""
    return match[1] if (match := re.fullmatch(r"([0-9]+)(?:\.0+|,00?)", cell)) else cell


def label_of(cell: str) -> int | None:
    """1 for a target and 0 for a non-target."""
    return LABELS.get(whole(cell).lower())


def side_of(cell: str) -> str | None:
    """A, B, 1 or 2, in the case that it was written in."""
    return side if (side := whole(cell)).lower() in _SIDES else None


def party_of(cell: str) -> str | None:
    """A positive whole number, or `any`."""
    party = whole(cell).lower()
    return party.lstrip("0") if re.fullmatch(r"any|0*[1-9][0-9]{0,8}", party) else None


def parse_seconds(text: str) -> float | None:
    if (seconds := number(text)) is None and text:
        raise InputError(f"{text!r} is not a time in seconds", code="invalid_time", value=text)
    return seconds
