"""`voxllr eval`, and the validation behind `voxllr verify --validation`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import voxllr
from voxllr.cli import options
from voxllr.cli.casework import Casework
from voxllr.cli.output import HTML, check_out, command_line
from voxllr.errors import InputError
from voxllr_training.commands.common import DATA_HELP, Corpus, Label, Split, Task, extra, read_clips, refuse_flags

if TYPE_CHECKING:
    from voxllr.reports.case import Case
    from voxllr.reports.validation import Validation
    from voxllr_training.corpora.clips import Clip
    from voxllr_training.tasks.speaker.design import Design


def _design(clips: list[Clip], key: Path | None, enrollments: Path | None, known: int | None) -> Design:
    from voxllr_training.tasks.speaker.design import Design
    from voxllr_training.tasks.speaker.keys import read_design

    design = read_design(clips, key, enrollments) if key else Design.of(clips, known)
    if key or not design.stated:
        refuse_flags("needs a manifest with a `role` column, and no --key", known_recordings=known)
    return design


def measure(
    data: Annotated[str | None, Option(help=DATA_HELP)] = None,
    split: Split = None,
    corpus: Corpus = None,
    bundle: options.Bundle = None,
    key: Annotated[Path | None, Option(help="A labelled trial list: the speaker trials to measure.")] = None,
    enrollments: Annotated[Path | None, Option(help="A map from the key's models to their recordings.")] = None,
    known_recordings: Annotated[
        int | None, Option(min=1, help="With roles, how many make an enrolment. Default: all of a speaker's.")
    ] = None,
    scores: Annotated[list[Path] | None, Option(help="Speaker scores, in place of --data. Repeat to compare.")] = None,
    score_kind: Annotated[
        list[str] | None, Option(help="llr (natural log), log10, similarity or distance. Once, or for each file.")
    ] = None,
    partial: Annotated[bool, Option("--partial", help="Leave out the trials that a file of scores lacks.")] = False,
    rttm: Annotated[
        Path | None, Option(help="Reference turns, or a folder of them. Measures diarization of the folder --data.")
    ] = None,
    collar: Annotated[float, Option(min=0, help="With --rttm, seconds left out on each side of a turn's edge.")] = 0,
    as_json: options.Json = False,
    report: Annotated[Path | None, Option(help="An HTML validation report to write.")] = None,
    sweep: Annotated[
        bool, Option("--sweep", help="Also try subsets of language systems, and per-pair back-ends.")
    ] = False,
    task: Task = None,
    label: Label = None,
    own_sessions: options.OwnSessions = False,
    threads: options.Threads = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Measure a bundle on labelled audio, or compare files of speaker scores."""
    if rttm:
        others = {"split": split, "corpus": corpus, "key": key, "scores": scores, "report": report, "task": task}
        refuse_flags(
            "does not go with --rttm",
            **others,
            enrollments=enrollments,
            sweep=sweep,
            label=label,
            partial=partial,
            score_kind=score_kind,
            known_recordings=known_recordings,
            each_file_a_session=own_sessions,
        )
        if not data:
            raise InputError("give the folder of the recordings as --data", code="missing_flag", flag="--data")
        with options.open_workers(scheduler, threads) as executor:
            from voxllr_training.tasks.speaker.der import diarization_text, evaluate_diarization

            recognizer = voxllr.load(bundle, threads=1)
            found = evaluate_diarization(recognizer, Path(data), rttm, collar, executor)
        print(
            json.dumps({"diarization": found, "bundle": recognizer.bundle.id}, indent=2)
            if as_json
            else diarization_text(found)
        )
        return
    refuse_flags("goes with --rttm", collar=collar)
    if not data and not scores:
        raise InputError("give --data, or --scores with --key", code="missing_flag", flag="--data")
    if data and scores:
        raise InputError("give either --data or --scores", code="conflicting_flags", flags=["--data", "--scores"])
    if scores:
        refuse_flags(
            "goes with --data",
            split=split,
            corpus=corpus,
            enrollments=enrollments,
            known_recordings=known_recordings,
            label=label,
            each_file_a_session=own_sessions,
            sweep=sweep,
        )
    else:
        refuse_flags("goes with --scores", score_kind=score_kind, partial=partial)
    if not key:
        refuse_flags("goes with --key", enrollments=enrollments)
    if task == "language":
        refuse_flags("is for speaker trials, not --task language", key=key, known_recordings=known_recordings)
    check_out(report, key, enrollments, *(scores or ()), flag="--report", suffixes=HTML)
    with extra():
        from voxllr.reports.pages import write_page
        from voxllr.reports.provenance import Provenance
        from voxllr_training.augmentation.conditions import Condition
        from voxllr_training.data.shards import make_recordings
        from voxllr_training.evaluate import evaluate
        from voxllr_training.reports import sources, tables
        from voxllr_training.reports.evaluation import Evaluation
        from voxllr_training.tasks.speaker.score_files import ScoreFiles

        with options.open_workers(scheduler, threads) as executor:
            if scores:
                evaluation = Evaluation.of_files(ScoreFiles.read(scores, key, score_kind or (), partial))
                read = sources.file_sources({f"scores_{place}": path for place, path in enumerate(scores, 1)})
            else:
                recognizer = voxllr.load(bundle, threads=1)
                clips = read_clips(str(data), label, own_sessions, split, corpus, keyed=bool(key))
                design = None if task == "language" else _design(clips, key, enrollments, known_recordings)
                recordings = list(make_recordings(used := design.clips if design else clips, Condition()))
                evaluation = evaluate(recognizer, recordings, executor, task, design)
                name = " ".join(filter(None, [data, corpus, split]))
                read = {"bundle": recognizer.bundle.id} | sources.data_sources(
                    name, used, sources.audio_checksums(used)
                )
            read |= sources.file_sources({"key": key, "enrollments": enrollments})
            summary = evaluation.summary(sweep) | {"provenance": asdict(Provenance(command_line())) | read}
        if report:
            from voxllr_training.reports.page import evaluation_page

            write_page(report, evaluation_page(evaluation, summary))
    print(json.dumps(summary, indent=2) if as_json else tables.as_text(summary))


def validate_case(asked: Casework, case: Case, threads: int | None) -> Validation:
    with extra(), options.open_workers(None, threads) as executor:
        from voxllr_training.validate import validate

        data = str(asked.validation)
        return validate(case, read_clips(data, "speaker", asked.own_sessions), data, executor, asked.calibrate)
