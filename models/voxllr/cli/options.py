"""Command-line options that several commands share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from voxllr.errors import InputError
from voxllr.excerpt import STORED_VOICES, Excerpt

if TYPE_CHECKING:
    from voxllr.runtime.parallel import Executor
    from voxllr.tasks.speaker.selection import SpeakerInput

Bundle = Annotated[Path | None, Option(envvar="VOXLLR_BUNDLE", help="A bundle folder. Default: the embedded one.")]
Threads = Annotated[int | None, Option(min=1, envvar="VOXLLR_THREADS", help="Default: the CPU quota.")]
Scheduler = Annotated[str | None, Option(envvar="VOXLLR_SCHEDULER", help="A Dask scheduler's address.")]
OwnSessions = Annotated[bool, Option("--each-file-a-session", help="Files without a session were recorded apart.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Ignore = Annotated[list[Path] | None, Option(help="A recording or a voiceprint of a voice to leave out. Repeatable.")]


def recordings(paths: list[Path] | None) -> list[SpeakerInput]:
    """Files of audio, or of a voiceprint's text."""
    from voxllr.audio.files import AudioFile
    from voxllr.tasks.speaker.voiceprint import Voiceprint, is_voiceprint_text

    def read(path: Path) -> SpeakerInput:
        if path.is_file():
            with path.open("rb") as file:
                if is_voiceprint_text(head := file.read(64)):
                    return Voiceprint.from_text(head + file.read())
        elif str(path).startswith(STORED_VOICES):
            raise InputError(
                f"{path} is in the speaker store, which this does not read; give a file of that voice",
                code="store_required",
                id=str(path),
            )
        return AudioFile(str(path), path.absolute())

    return list(map(read, paths or ()))


def with_excerpts(command: Callable[..., None]) -> Callable[..., None]:
    """Turn each `Excerpt` parameter into a flag for each field: `test_excerpt` gives --test-channel, and so on."""
    given = signature(command).parameters
    prefixes = {name: name.removesuffix("excerpt") for name, item in given.items() if item.annotation is Excerpt}
    flags = [
        Parameter(
            prefix + item.name,
            Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[item.type, Option(help=item.metadata["description"])],
        )
        for prefix in prefixes.values()
        for item in fields(Excerpt)
    ]

    @wraps(command)
    def run(**values: Any) -> None:
        for name in (f"{prefix}segments" for prefix in prefixes.values()):
            if values[name] is not None:
                from voxllr.formats.label_files import read_segments

                values[name] = read_segments(values[name])
        excerpts = {name: Excerpt.among(values, prefix) for name, prefix in prefixes.items()}
        command(**{name: (values | excerpts)[name] for name in given})

    vars(run)["__signature__"] = Signature([*(item for name, item in given.items() if name not in prefixes), *flags])
    return run


@contextmanager
def open_workers(scheduler: str | None, threads: int | None) -> Iterator[Executor]:
    """The executor that --scheduler and --threads ask for."""
    from voxllr.runtime.parallel import open_executor
    from voxllr.runtime.settings import RuntimeSettings

    with open_executor(scheduler, threads or RuntimeSettings().threads) as executor:
        yield executor
