"""Which ids the text output formats can hold. None of them has quoting, and other tools need the ids unchanged."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

from voxllr.errors import InputError
from voxllr.formats.names import normalize_id

OutputFormat = Literal["ark", "kaldi", "nist", "rttm"]

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_WHITESPACE = re.compile(r"\s")
_CELL_SEPARATOR = re.compile("[,;]")  # a spreadsheet may also split a row at these
_SIGNS = "+", "-", "\u2212"
# A sign may start a telephone number, as in +15550100.wav. In the formats that are separated by spaces, which
# spreadsheets do not split, it may also start a video id, as in -5KQ66-BWC4. Neither can hold a function call.
_SIGNED_NUMBER = re.compile(r".[0-9][\w.]*")
_SIGNED_NAME = re.compile(r".(?=.*[^\W\d])[\w./-]+")


def _is_spreadsheet_syntax(cell: str, output_format: OutputFormat) -> bool:
    """Return whether a spreadsheet would evaluate `cell` as a formula, or read it as the start of a quoted cell."""
    if cell.startswith(_SIGNS):
        is_signed_name = output_format != "nist" and _SIGNED_NAME.fullmatch(cell)
        return not (is_signed_name or _SIGNED_NUMBER.fullmatch(cell))
    return cell.startswith(("=", "@", '"'))


def _is_writable(identifier: str, output_format: OutputFormat) -> bool:
    if _CONTROL_CHARACTER.search(identifier):
        return False
    if output_format != "nist" and _WHITESPACE.search(identifier):
        return False
    if output_format == "ark":  # binary
        return True
    folded = unicodedata.normalize("NFKC", normalize_id(identifier))  # spreadsheets accept full-width operators
    return not any(_is_spreadsheet_syntax(cell.strip(), output_format) for cell in _CELL_SEPARATOR.split(folded))


def replace_spaces(name: str) -> str:
    """Return `name` with `_` for each whitespace character, as RTTM spells a recording's id."""
    return _WHITESPACE.sub("_", name)


def validate_output_ids(ids: Iterable[str], output_format: OutputFormat) -> None:
    """Raise for an id that would break a row of `output_format`, or that a spreadsheet would not read as text."""
    for identifier in ids:
        if not _is_writable(identifier, output_format):
            alternative = ".npz" if output_format == "ark" else "json"
            raise InputError(
                f"the id {identifier!r} cannot be written safely in the {output_format} format; "
                f"rename it, or use {alternative}",
                code="unsafe_output_id",
                id=identifier,
                format=output_format,
            )
