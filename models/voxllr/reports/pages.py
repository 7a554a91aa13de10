"""HTML pages that need no network and run no script. Every value is escaped, unless its template says `safe`."""

import math
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from voxllr.runtime.files import replacing


def _visible(text: str) -> str:
    """Spell out the characters that would hide or reorder part of a name, and the bytes that are not text."""
    return "".join(mark if mark.isprintable() else mark.encode("unicode_escape").decode() for mark in text)


def _two_digits(number: float) -> str:
    return f"{float(f'{number:.2g}'):,g}"


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("voxllr.reports")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(visible=_visible, two_digits=_two_digits, log10=lambda llr: llr / math.log(10))
    return environment


def render(package: str, template: str, **values: Any) -> str:
    """Fill a template from the package's `templates` folder."""
    return _environment(package).get_template(template).render(values)


def write_page(path: Path, page: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="backslashreplace")
