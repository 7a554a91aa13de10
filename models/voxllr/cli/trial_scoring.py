"""The two inputs of `voxllr score`: audio, and precomputed embeddings."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import voxllr
from voxllr.batch.columns import Column
from voxllr.batch.embedding_trials import score_embedding_trials
from voxllr.batch.results import TrialResults
from voxllr.batch.sources import list_audio
from voxllr.batch.trials import TrialScorer
from voxllr.bundle.packing import content_id
from voxllr.cli import options
from voxllr.errors import InputError
from voxllr.excerpt import Excerpt
from voxllr.formats.embeddings import read_embeddings
from voxllr.formats.kaldi import is_kaldi_directory
from voxllr.formats.tables import read_bytes
from voxllr.runtime.parallel import Executor
from voxllr.tasks.speaker.systems import check_system, validate_system

ScoreOutput = tuple[TrialResults[Any], Column, str]  # the last is the bundle's id


def validate_sources(
    audio: Path | None,
    embeddings: list[Path] | None,
    bundle: Path | None,
    excerpt: Excerpt,
    ignore: list[Path] | None,
    force: bool,
) -> None:
    """Raise unless exactly one of `audio` and `embeddings` is given, with flags that apply to it."""
    if not embeddings:
        if not audio:
            raise InputError("give --audio or --embeddings", code="missing_flag", flags=["--audio", "--embeddings"])
        return
    for name, value in {"audio": audio, "ignore": ignore, "force": force or None, **asdict(excerpt)}.items():
        if value not in (None, []):
            flag = f"--{name.replace('_', '-')}"
            message = f"{flag} does not go with --embeddings"
            raise InputError(message, code="conflicting_flags", flags=[flag, "--embeddings"])
    if not bundle:
        message = "--embeddings needs a --bundle that `voxllr backend train` wrote"
        raise InputError(message, code="missing_flag", flags=["--bundle"])


def score_audio(
    trials: Path,
    enrollments: Path | None,
    directory: Path,
    bundle: Path | None,
    system: str | None,
    excerpt: Excerpt,
    ignore: list[Path] | None,
    force: bool,
    executor: Executor,
) -> ScoreOutput:
    recognizer = voxllr.load(bundle, threads=1)
    check_system(recognizer.speakers, system)
    selector = recognizer.selector(options.recordings(ignore))
    files = list_audio(directory, excerpt)
    scorer = TrialScorer(selector, files, force=force, fixed_channels=is_kaldi_directory(directory))
    models = (read_bytes(enrollments), str(enrollments)) if enrollments else None
    scored = scorer.score((read_bytes(trials), str(trials)), models, executor)
    column = Column.of_system(scored, recognizer.speakers, system) if system else Column.of(scored)
    return scored, column, recognizer.bundle.id


def score_embeddings(
    trials: Path,
    enrollments: Path | None,
    embedding_files: list[Path],
    bundle: Path,
    system: str | None,
    independent_trials: bool,
) -> ScoreOutput:
    backend = voxllr.load_backend(bundle)
    if system:
        validate_system(backend.systems, system)
    table = read_embeddings(*embedding_files)
    independent_trials = independent_trials or bool(system)  # raw scores are never corrected
    scored = score_embedding_trials(backend, table, trials, enrollments, independent_trials=independent_trials)
    column = Column.from_raw_scores(scored, scored.raw_scores[system], system) if system else Column.of(scored)
    return scored, column, content_id(backend)
