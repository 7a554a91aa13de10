"""Commands about a bundle."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument

import voxllr
from voxllr.cli import options

commands = typer.Typer()


@commands.command()
def pull(bundle: options.Bundle = None) -> None:
    """Download and convert a bundle's pretrained models, so that scoring needs no network."""
    recognizer = voxllr.load(bundle)
    recognizer.warm()
    print(f"bundle {recognizer.bundle.id} is ready")


@commands.command()
def inspect(
    folder: Annotated[Path | None, Argument(help="The same as --bundle.")] = None,
    bundle: options.Bundle = None,
    as_json: options.Json = False,
) -> None:
    """Show a bundle's model card."""
    from voxllr.bundle.folder import read_any_bundle
    from voxllr.runtime.settings import RuntimeSettings

    card: dict[str, Any] = read_any_bundle(folder or bundle, RuntimeSettings()).describe().model_dump()
    if as_json:
        print(json.dumps(card, indent=2))
        return
    for name, value in card.items():
        if isinstance(value, dict) or (name in ("data", "credits", "pretrained") and value):
            rows = (
                [f"{key}: {_plain(item)}" for key, item in value.items()]
                if isinstance(value, dict)
                else map(_plain, value)
            )
            print(f"{name}:", *rows, sep="\n  ")
        else:
            print(f"{name}: {_plain(value)}")


def _plain(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_plain(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return " ".join(map(_plain, value)) or "none"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
