"""What the training and service packages add to the command line. The library finds them, and never imports them."""

from collections.abc import Callable
from importlib.metadata import distribution
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from voxllr.cli.casework import Casework
    from voxllr.reports.case import Case
    from voxllr.reports.validation import Validation

Validator = Callable[["Casework", "Case", int | None], "Validation"]  # the last is a number of threads


class ValidatingCommands(typer.Typer):
    """Commands whose package can also validate a case."""

    def __init__(self, validate: Validator) -> None:
        super().__init__()
        self.validate = validate


def installed() -> list[typer.Typer]:
    return [entry.load() for entry in distribution("voxllr").entry_points.select(group="voxllr.commands")]


def validator() -> Validator:
    return next(commands.validate for commands in installed() if isinstance(commands, ValidatingCommands))
