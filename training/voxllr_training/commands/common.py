"""Options for labelled data, and the guard for a missing extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from voxllr.errors import InputError, SettingsError

if TYPE_CHECKING:
    from voxllr_training.corpora.clips import Clip

DATA_HELP = "A manifest, a Kaldi data directory, or one folder a label."
Data = Annotated[str, Option(help=DATA_HELP)]
Split = Annotated[str | None, Option(help="Only rows of these splits. Default: every row.")]
Corpus = Annotated[str | None, Option(help="Only rows of these corpora.")]
Label = Annotated[Literal["speaker", "language"] | None, Option(help="What folder names mean. Default: guessed.")]
Task = Annotated[Literal["speaker", "language"] | None, Option(help="Only this task.")]


@contextmanager
def extra(name: str = "train") -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise SettingsError(
            f"this command needs {error.name}: pip install 'voxllr[{name}]'",
            code="missing_extra",
            extra=name,
            module=error.name,
        ) from error


def refuse_flags(reason: str, **flags: Any) -> None:
    """Raise with `reason` for the first of `flags` that is set."""
    if given := [name for name, value in flags.items() if value]:
        flag = "--" + given[0].replace("_", "-")
        raise InputError(f"{flag} {reason}", code="inapplicable_flag", flag=flag)


def read_clips(
    data: str,
    label: Label,
    own_sessions: bool,
    split: str | None = None,
    corpus: str | None = None,
    keyed: bool = False,
) -> list[Clip]:
    """If a key tells who speaks, a plain folder needs no labels, and has none unless `label` says so."""
    from voxllr.formats.names import audio_files
    from voxllr_training.corpora import datasets, public
    from voxllr_training.corpora.clips import Clip, select, with_own_sessions

    source = Path(data)
    if data in public.DATASETS and not source.exists():
        clips = public.fetch(data)
    elif keyed and not label and datasets.is_plain_folder(source):
        clips = [Clip(path.absolute()) for _, path in audio_files(source)]
    else:
        clips = datasets.read_dataset(source, label)
    clips = select(clips, split=split, corpus=corpus)
    return with_own_sessions(clips) if own_sessions else clips
