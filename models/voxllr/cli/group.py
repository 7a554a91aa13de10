"""The root command group: the flag validation and the JSON errors that apply to every command."""

import json
from collections import Counter
from typing import TYPE_CHECKING, Any

from typer.core import TyperGroup, TyperOption

from voxllr.errors import InputError, VoxllrError

if TYPE_CHECKING:
    from typer._click import Command, Context

_JSON_REQUESTED = "voxllr.json_requested"  # a key of the context's `meta`


def _parse_flags(command: Command, parent: Context, arguments: list[str]) -> list[tuple[TyperOption, Any]]:
    """Return each occurrence of a flag of `command` or of its subcommand, with the flag's final value."""
    context = command.context_class(command, parent=parent, resilient_parsing=True)
    values, remaining, occurrences = command.make_parser(context).parse_args(list(arguments))
    flags = [(option, values.get(option.name or "")) for option in occurrences if isinstance(option, TyperOption)]
    if isinstance(command, TyperGroup) and remaining and (subcommand := command.get_command(context, remaining[0])):
        flags += _parse_flags(subcommand, context, remaining[1:])
    return flags


def _validate_not_repeated(options: list[TyperOption]) -> None:
    """The parser would keep the last value of a single-valued flag, and drop the others."""
    for option, count in Counter(options).items():
        if count > 1 and not option.multiple:
            flag = "/".join([*option.opts, *option.secondary_opts])
            message = f"{flag} takes one value, but is given {count} times"
            raise InputError(message, code="repeated_flag", flag=flag, count=count)


class RootGroup(TyperGroup):
    def resolve_command(self, ctx: Context, args: list[str]) -> tuple[str | None, Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        flags = _parse_flags(command, ctx, arguments) if command else []
        values = {option.opts[0]: value for option, value in flags}
        output_format = values.get("--format")
        ctx.meta[_JSON_REQUESTED] = "--json" in values or output_format == "json"
        _validate_not_repeated([option for option, _ in flags])
        if "--json" in values and output_format not in (None, "json"):
            message = f"--json does not go with --format {output_format}"
            raise InputError(message, code="conflicting_flags", flags=["--json", "--format"])
        return name, command, arguments

    def invoke(self, ctx: Context) -> Any:
        """Run the command. If it fails and JSON was requested, also print the error as JSON."""
        try:
            return super().invoke(ctx)
        except VoxllrError as error:
            if ctx.meta.get(_JSON_REQUESTED):
                print(json.dumps({"detail": str(error), "code": error.code, "parameters": error.parameters}))
            raise
