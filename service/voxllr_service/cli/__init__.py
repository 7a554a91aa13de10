"""The service's commands. Each imports what it needs when it runs, so that help appears at once."""

import typer

from voxllr_service.cli import administration, scoring, serving

commands = typer.Typer()
for module in (serving, scoring, administration):
    commands.add_typer(module.commands)
