"""Where a command may write, and how it ends when some of its input failed."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

import typer

from voxllr.errors import InputError

HTML = ".html", ".htm"


def check_out(out: Path | None, *inputs: Path | None, flag: str = "--out", suffixes: Sequence[str] = ()) -> None:
    if out is None:
        return
    if out.is_dir() or not out.parent.is_dir():
        raise InputError(
            f"{flag} must be a file in a folder that exists, not {out}",
            code="invalid_output_path",
            flag=flag,
            path=str(out),
        )
    if suffixes and out.suffix.lower() not in suffixes:
        raise InputError(
            f"{flag} must end in {' or '.join(suffixes)}, but is {out}",
            code="invalid_output_suffix",
            flag=flag,
            path=str(out),
            suffixes=suffixes,
        )
    if out.exists() and any(path and path.exists() and out.samefile(path) for path in inputs):
        raise InputError(
            f"{flag} would overwrite the input {out}", code="output_overwrites_input", flag=flag, path=str(out)
        )


def report_problems(problems: Sequence[str], partial: bool) -> None:
    for problem in problems:
        print(f"error: {problem}", file=sys.stderr)
    if problems and not partial:
        raise typer.Exit(1)


def command_line() -> str:
    """What was typed, for a report to record."""
    return shlex.join(["voxllr", *sys.argv[1:]])
