"""Commands for back-ends on precomputed embeddings."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from voxllr.cli import options
from voxllr_training.commands.common import Corpus, extra

commands = typer.Typer(help="Back-ends for precomputed embeddings.", no_args_is_help=True)


@commands.command()
def train(
    embeddings: Annotated[list[Path], Option(help="An .npz, .ark or .scp file of embeddings. Repeatable.")],
    data: Annotated[Path, Option(help="The labels: a manifest, a Kaldi data directory, or one folder a speaker.")],
    out: Annotated[Path, Option(help="The bundle folder to write.")],
    corpus: Corpus = None,
    own_sessions: options.OwnSessions = False,
    lda_dimension: Annotated[int | None, Option(help="Default: that of the embeddings, up to 200.")] = None,
    cohort_top: Annotated[int, Option(help="The number of highest cohort scores that AS-norm uses.")] = 200,
    as_json: options.Json = False,
) -> None:
    """Train LDA, PLDA, AS-norm and calibration on labelled embeddings, without audio."""
    with extra():
        from voxllr.bundle.folder import check_destination, write_bundle
        from voxllr.formats.embeddings import read_embeddings
        from voxllr_training.corpora.clips import select, with_own_sessions
        from voxllr_training.corpora.datasets import read_speaker_labels
        from voxllr_training.reports.tables import align, tabulate
        from voxllr_training.tasks.speaker.embedding_backend import fit_embedding_bundle, match_labels

    clips = select(read_speaker_labels(data), corpus=corpus)
    vectors, clips = match_labels(read_embeddings(*embeddings), with_own_sessions(clips) if own_sessions else clips)
    check_destination(out)
    bundle = fit_embedding_bundle(vectors, clips, lda_dimension, cohort_top)
    write_bundle(bundle, out)
    figures = bundle.card.model_dump()["results"]["speaker"]
    if as_json:
        print(json.dumps({"speaker": figures, "bundle": bundle.id}, indent=2))
        return
    print(align(tabulate({"speaker, cross-validated on dev": figures})))
    print(f"wrote bundle {bundle.id} to {out}")
