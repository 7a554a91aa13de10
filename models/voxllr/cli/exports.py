"""Commands that hand voxllr's vectors to other tools."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import voxllr
from voxllr.cli import options
from voxllr.cli.output import check_out, report_problems
from voxllr.cli.scoring import warn
from voxllr.errors import InputError
from voxllr.excerpt import WHOLE, Excerpt

commands = typer.Typer()


@commands.command()
@options.with_excerpts
def embed(
    files: Annotated[list[Path], Argument(help="Audio files, folders of them, or Kaldi data directories.")],
    out: Annotated[Path, Option(help="The file to write: .npz, Kaldi's .ark, or .scp with an .ark beside it.")],
    system: Annotated[str | None, Option(help="Whose vectors. Default: those that the bundle searches by.")] = None,
    excerpt: Excerpt = WHOLE,
    ignore: options.Ignore = None,
    force: Annotated[bool, Option("--force", help="Also embed recordings that hold several voices.")] = False,
    partial: Annotated[bool, Option("--partial", help="Leave out the files that give no embedding.")] = False,
    bundle: options.Bundle = None,
    threads: options.Threads = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Write a speaker embedding for each recording."""
    from voxllr.batch.embeddings import Embeddings
    from voxllr.batch.sources import collect_audio_by_id
    from voxllr.formats.kaldi_archives import write_kaldi_vectors
    from voxllr.formats.output_ids import validate_output_ids
    from voxllr.runtime.files import replacing
    from voxllr.tasks.speaker.systems import Embedder

    if force and ignore:
        raise InputError(
            "--force takes all the voices as one, so it does not go with --ignore",
            code="conflicting_flags",
            flags=["--force", "--ignore"],
        )
    for_kaldi = out.suffix.lower() != ".npz"
    check_out(out, *files, *(source / "wav.scp" for source in files), suffixes=(".npz", ".ark", ".scp"))
    audio = collect_audio_by_id(files, excerpt)
    if for_kaldi:
        validate_output_ids(audio, "ark")
    recognizer = voxllr.load(bundle, threads=threads if len(audio) == 1 else 1)
    selector = recognizer.selector(options.recordings(ignore))
    embedder = replace(Embedder.of(recognizer.speakers, system, force), selector=selector)
    with options.open_workers(scheduler, threads) as executor:
        made = Embeddings.of(embedder, audio, executor)
    warn(made.warnings)
    if made.problems and not (partial and made.ids):
        remedy = "; set --partial to leave such files out" if made.ids else ""
        report_problems([*made.problems, f"nothing was written{remedy}"], partial=False)
    if for_kaldi:
        write_kaldi_vectors(out, dict(zip(made.ids, made.vectors, strict=True)))
    else:
        with replacing(out) as scratch, scratch.open("wb") as file:
            made.write_npz(file, embedder.system, recognizer.bundle.id)
    report_problems(made.problems, partial)
    print(f"wrote {len(made.ids):,} x {made.vectors.shape[1]} values of the system {embedder.system} to {out}")
