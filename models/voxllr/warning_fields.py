"""The `warning_codes` and `warning_parameters` that results have beside `warnings`."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

WarningCodes = Annotated[tuple[str, ...], Field(description="The stable code of each of `warnings`.")]
WarningParameters = Annotated[
    tuple[dict[str, Any], ...], Field(description="The values in each of `warnings`, by name.")
]


def build_warning_fields(warnings: Sequence[str]) -> dict[str, Any]:
    """Return `warning_codes` and `warning_parameters` for `warnings`. A plain string has the code `warning`."""
    return {
        "warning_codes": tuple(getattr(warning, "code", "warning") for warning in warnings),
        "warning_parameters": tuple(getattr(warning, "parameters", {}) for warning in warnings),
    }


class WarningFields:
    """The base of a frozen dataclass that declares all three fields. It derives the other two from `warnings`."""

    warnings: tuple[str, ...]

    def __post_init__(self) -> None:
        vars(self).update(build_warning_fields(self.warnings))
