"""The `voxllr` command. Each command imports what it needs when it runs, so that help appears at once."""

import io
import sys
from typing import Annotated

import typer
from typer import Option

import voxllr
from voxllr.cli import bundles, exports, extensions, scoring
from voxllr.cli.group import RootGroup
from voxllr.errors import VoxllrError

app = typer.Typer(
    cls=RootGroup,
    help=voxllr.__doc__,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        print(voxllr.__version__)
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    pass


app.add_typer(scoring.commands)
app.add_typer(exports.commands)
app.add_typer(bundles.commands)
for added in extensions.installed():
    app.add_typer(added)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # ids are echoed unchanged, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        app()
    except (VoxllrError, OSError) as error:
        sys.exit(f"error: {error}")
