"""Rows of a text table as people save them: any common encoding, line ending, separator and quoting."""

import csv
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from voxllr.errors import InputError, LimitError, Parameter

SEPARATORS = "\t", ",", ";", "|", " "
LONGEST_LINE = 2 << 20  # bytes; a line of spk2utt may name tens of thousands of recordings
_PREAMBLE = 50  # rows within which a header must lie
_CHUNK = 1 << 20  # characters split into lines at a time
_UNCLOSED = 'a quote (") is not closed within its row; close it or remove it'

Row = tuple[int, list[str]]  # a line number and its cells


def locate_error(error: InputError, file_name: str, line: int) -> InputError:
    """Return a copy of `error` that names its line, in the message and in the parameters `file_name` and `line`."""
    parameters: dict[str, Parameter] = {**error.parameters, "file_name": file_name, "line": line}
    return type(error)(f"{file_name}, line {line}: {error}", code=error.code, **parameters)


@contextmanager
def locate_errors(file_name: str | Path, line: int) -> Iterator[None]:
    """Apply `locate_error` to an `InputError` that the block raises."""
    try:
        yield
    except InputError as error:
        raise locate_error(error, str(file_name), line) from error


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"cannot open {path}: {error.strerror}", code="cannot_open_file", file_name=str(path), reason=error.strerror
        ) from error


def _check_lines(content: bytes, name: str) -> None:
    start = 0
    while len(content) - start > LONGEST_LINE:
        end = max(content.rfind(ending, start, start + LONGEST_LINE + 1) for ending in (b"\n", b"\r"))
        if end < 0:
            line = 1 + max(content.count(ending, 0, start) for ending in (b"\n", b"\r"))
            raise LimitError(
                f"{name}, line {line}: the line is longer than the limit of {LONGEST_LINE >> 20} MB",
                code="line_too_long",
                file_name=name,
                line=line,
                limit=LONGEST_LINE,
            )
        start = end + 1


def decode(content: bytes, name: str) -> str:
    """Text with a byte-order mark, in UTF-8, or else in Windows-1252, with its lines ended by newlines."""
    from bs4 import UnicodeDammit

    if not content:
        return ""
    _check_lines(content, name)
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    if "\0" in text or decoded.contains_replacement_characters:
        raise InputError(
            f"{name} is not plain text; save it as CSV or tab-separated text in UTF-8",
            code="not_plain_text",
            file_name=name,
        )
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "")


def column_key(cell: str) -> str:
    """A header cell without its case, spaces and punctuation."""
    return "".join(filter(str.isalnum, cell.lower()))


@dataclass(frozen=True, eq=False)
class Table:
    """Iterates over the rows that are not blank, without surrounding space or trailing empty cells.

    A quoted cell may run over several lines. Two stray quotes look the same, so none of those lines may be a row.
    """

    text: str
    separator: str
    name: str
    is_row: Callable[[list[str]], bool] = lambda _: False
    quoted: bool = True

    def error(self, line: int, problem: str, *, code: str = "invalid_row", **parameters: Parameter) -> InputError:
        return locate_error(InputError(problem, code=code, **parameters), self.name, line)

    def _lines(self) -> Iterator[str]:
        start = 0
        while start < len(self.text):
            end = self.text.find("\n", start + _CHUNK) + 1 or len(self.text)
            chunk = self.text[start:end]
            if not self.quoted:
                chunk = chunk.replace('"', "")
            if self.separator == " ":
                chunk = chunk.replace("\t", " ").replace("\xa0", " ")
            yield from io.StringIO(chunk)
            start = end

    @cached_property
    def _dialect(self) -> Any:
        return csv.reader((), delimiter=self.separator, skipinitialspace=True).dialect

    def _split(self, text: str) -> list[str]:
        cells = text.split(self.separator)
        return list(filter(None, cells)) if self.separator == " " else cells

    def _continued(self, line: int, taken: list[str], later: Iterator[tuple[int, str]]) -> Iterator[str]:
        """A row's first line, and as many more as its open quote needs. They are added to `taken`."""
        yield taken[0]
        size = len(taken[0])
        for _, text in later:
            size += len(text)
            if size > LONGEST_LINE or self.is_row([cell.strip('" \n') for cell in self._split(text)]):
                break
            taken.append(text)
            yield text
        raise self.error(line, _UNCLOSED, code="unclosed_quote")

    def _split_quoted(self, line: int, text: str, later: Iterator[tuple[int, str]]) -> list[str]:
        """Takes from `later` the further lines of a cell."""
        taken = [text]
        try:
            cells = next(csv.reader((text.rstrip("\n") + "\n",), self._dialect))
            if not cells[-1].endswith("\n") or text.lstrip().startswith("#"):
                return cells
            cells = next(csv.reader(self._continued(line, taken, later), self._dialect))
            next(csv.reader(taken, self._dialect, strict=True))  # the closing quote must end its cell
        except csv.Error as error:
            if len(taken) > 1:
                raise self.error(line, _UNCLOSED, code="unclosed_quote") from error
            raise LimitError(
                f"{self.name}, line {line}: a cell is longer than the limit of {csv.field_size_limit():,} characters",
                code="cell_too_long",
                file_name=self.name,
                line=line,
                limit=csv.field_size_limit(),
            ) from error
        return cells

    def __iter__(self) -> Iterator[Row]:
        lines = enumerate(self._lines(), 1)
        for line, text in lines:
            cells = list(map(str.strip, self._split_quoted(line, text, lines) if '"' in text else self._split(text)))
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield line, cells


def open_headed(path: Path, is_header: Callable[[list[str]], bool], wanted: str) -> tuple[Table, Row, Iterator[Row]]:
    """A table that must have a header, that row, and the rows below it. The header settles the separator."""
    text = decode(read_bytes(path), str(path))
    for table in (Table(text, separator, str(path)) for separator in SEPARATORS):
        with suppress(InputError):
            for row in islice(rows := iter(table), _PREAMBLE):
                if is_header(row[1]):
                    return table, row, rows
    raise InputError(f"{path} needs a header row with {wanted}", code="missing_header", file_name=str(path))
