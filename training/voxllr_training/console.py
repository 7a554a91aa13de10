"""Progress and notes on standard error, which leaves standard output to results."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import Progress

_console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)


def note(text: str) -> None:
    _console.print(text)


def progress[Item](items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    with Progress(console=_console, transient=True, disable=not _console.is_terminal) as bar:
        yield from bar.track(items, total, description=description)
