"""The commands that need the `train` extra."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

import voxllr
from voxllr.cli import options
from voxllr.cli.extensions import ValidatingCommands
from voxllr.errors import InputError
from voxllr_training.commands import backend, evaluation, fusion
from voxllr_training.commands.common import DATA_HELP, Corpus, Data, Label, Task, extra, read_clips, refuse_flags

if TYPE_CHECKING:
    from voxllr_training.data.cache import Workshop

commands = ValidatingCommands(evaluation.validate_case)

Out = Annotated[Path, Option(help="The bundle folder to write.")]
SoundsTable = Annotated[
    Path | None,
    Option("--sounds", help="A table of real noises, music and impulse responses. Default: synthetic ones."),
]
Cache = Annotated[Path | None, Option(help="Where stages are kept. Default: OUT.cache, removed on success.")]


@contextmanager
def _workshop(cache: Path | None, out: Path, scheduler: str | None, threads: int | None) -> Iterator[Workshop]:
    from voxllr.bundle.folder import check_destination
    from voxllr.runtime.settings import RuntimeSettings
    from voxllr_training.data.cache import Workshop, cache_folder

    check_destination(out)
    with cache_folder(cache, out) as folder, options.open_workers(scheduler, threads) as executor:
        yield Workshop(folder, executor, RuntimeSettings())


@commands.command()
def train(
    recipe: Annotated[str, Argument(help="A built-in recipe, such as default, or a TOML file.")],
    data: Data,
    out: Out,
    sounds: SoundsTable = None,
    language_from: Annotated[
        Path | None, Option(help="Copy the language task from this bundle instead of training it.")
    ] = None,
    label: Label = None,
    own_sessions: options.OwnSessions = False,
    cache: Cache = None,
    threads: options.Threads = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Train a bundle from labelled audio."""
    with extra():
        from voxllr.bundle.folder import read_bundle, write_bundle
        from voxllr_training.recipes.recipe import read_recipe
        from voxllr_training.reports.tables import align, tabulate
        from voxllr_training.train import train

        plan, clips = read_recipe(recipe), read_clips(data, label, own_sessions)
        plan = plan.with_sounds(sounds.resolve()) if sounds else plan
        with _workshop(cache, out, scheduler, threads) as workshop:
            language_source = read_bundle(language_from, workshop.runtime) if language_from else None
            bundle = train(plan, clips, workshop, language_source)
            write_bundle(bundle, out)
    for task, figures in bundle.card.model_dump()["results"].items():
        print(align(tabulate({f"{task}, cross-validated on dev": figures})))
    print(f"wrote bundle {bundle.id} to {out}")


@commands.command()
def adapt(
    data: Annotated[str, Option(help=f"{DATA_HELP} Or librispeech-dev, which is downloaded.")],
    out: Out,
    split: Annotated[str | None, Option(help="Only rows of these splits. Default: all but test rows.")] = None,
    corpus: Corpus = None,
    bundle: options.Bundle = None,
    embedding: Annotated[str | None, Option(help="A speaker embedding to add: a hub name or an ONNX file.")] = None,
    preset: Annotated[Literal["wespeaker", "3dspeaker"] | None, Option(help="The embedding's family.")] = None,
    quantise: Annotated[bool, Option(help="Run the embedding in int8 if that hardly moves its scores.")] = True,
    keep_embedding: Annotated[
        bool, Option("--keep-embedding", help="Keep the embedding even if it does not clearly help.")
    ] = False,
    task: Task = None,
    label: Label = None,
    own_sessions: options.OwnSessions = False,
    as_json: options.Json = False,
    cache: Cache = None,
    threads: options.Threads = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Fit a bundle to your own labelled audio, and show what that gains."""
    with extra():
        from voxllr.bundle.folder import EMBEDDED, read_bundle, write_bundle
        from voxllr.runtime.settings import RuntimeSettings
        from voxllr_training.adapt import adapt, format_figures
        from voxllr_training.corpora.splits import without_test_rows
        from voxllr_training.estimators.networks import open_network

        if out.resolve() == (bundle or EMBEDDED).resolve():
            raise InputError(
                "--out would overwrite the bundle being adapted; choose another folder",
                code="output_is_input",
                path=str(out),
            )
        start = read_bundle(bundle, runtime := RuntimeSettings())
        network = open_network(embedding, preset, runtime) if embedding else None
        clips = read_clips(data, label, own_sessions, split, corpus)
        clips = clips if split else without_test_rows(clips)
        with _workshop(cache, out, scheduler, threads) as workshop:
            adapted, figures = adapt(start, clips, network, task, workshop, quantise, keep_embedding)
            write_bundle(adapted, out)
    print(format_figures(figures, as_json, adapted.id))
    if not as_json:
        print(f"wrote bundle {adapted.id} to {out}")


commands.command("eval")(evaluation.measure)
commands.add_typer(fusion.commands, name="fuse")
commands.add_typer(backend.commands, name="backend")


@commands.command()
def check(
    data: Data,
    bundle: options.Bundle = None,
    threshold: Annotated[float | None, Option(help="The LLR from which two clips count as one speaker.")] = None,
    label: Label = None,
    as_json: options.Json = False,
    threads: options.Threads = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Look for voices that are in two splits, and for two labels of one language."""
    with extra():
        from voxllr_training.checks import check_dataset

        with options.open_workers(scheduler, threads) as executor:
            findings = check_dataset(
                voxllr.load(bundle, threads=1), read_clips(data, label, False), threshold, executor
            )
    print(json.dumps(vars(findings), indent=2) if as_json else findings.as_text())
    raise typer.Exit(int(findings.any()))


@commands.command()
def train_network(
    name: Annotated[Literal["speech", "speaker", "phones"], Argument(help="Which of the shipped networks.")],
    data: Data,
    out: Annotated[Path, Option(help="The ONNX file to write.")],
    corpus: Corpus = None,
    sounds: SoundsTable = None,
    steps: Annotated[int | None, Option(min=1, help="Default: about as for the shipped network.")] = None,
    initial_weights: Annotated[
        Path | None, Option(help="Go on from these: the speech network's ONNX file, or the speaker's .safetensors.")
    ] = None,
    teacher: Annotated[Path | None, Option(help="Speaker: the .safetensors of a network to learn from.")] = None,
    cache: Annotated[
        Path | None, Option(help="Speaker: keeps the packed corpus and checkpoints. Default: OUT.cache, until done.")
    ] = None,
    pack_only: Annotated[bool, Option("--pack-only", help="Speaker: stop once the corpus is packed.")] = False,
) -> None:
    """Train one of voxllr's own small networks on the train rows."""
    reason = f"does not apply to the {name} network"
    if name != "speaker":
        refuse_flags(reason, teacher=teacher, cache=cache, pack_only=pack_only)
    if name == "phones":
        refuse_flags(reason, initial_weights=initial_weights)
    if not out.parent.is_dir():
        raise InputError(f"there is no directory {out.parent}", code="directory_not_found", path=str(out.parent))
    with extra("networks"):
        import torch

        from voxllr_training.augmentation.sounds import read_sounds
        from voxllr_training.corpora.splits import assign_splits, training_rows
        from voxllr_training.data.cache import cache_folder
        from voxllr_training.networks import commands as networks
        from voxllr_training.networks.speaker.packing import pack_corpus
        from voxllr_training.networks.speaker.trainer import TrainingOptions

    torch.set_flush_denormal(True)
    clips = assign_splits(read_clips(data, None, False, corpus=corpus))
    if not (training_clips := training_rows(clips)):
        raise InputError(
            "there are no train rows to learn from; rows with use=calibration do not count", code="no_training_rows"
        )
    if name == "speech":
        networks.train_speech(training_clips, read_sounds(sounds), out, steps, initial_weights)
    elif name == "phones":
        networks.train_phones(training_clips, out, steps)
    else:
        with cache_folder(cache, out, () if pack_only else ("corpus", "run")) as directory:
            with options.open_workers(None, None) as executor:
                dev_clips = [clip for clip in clips if clip.split == "dev"]
                pack_corpus([*training_clips, *dev_clips], read_sounds(sounds), directory / "corpus", executor)
            if pack_only:
                print(f"packed the corpus in {directory / 'corpus'}")
                return
            training_options = TrainingOptions(executor.workers - 1, steps, None, initial_weights, teacher)
            networks.train_speaker(directory / "corpus", directory / "run", out, training_options)
    print(f"wrote {out}")
