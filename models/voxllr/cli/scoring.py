"""Commands that score audio."""

import json
import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import voxllr
from voxllr.cli import casework, options
from voxllr.cli.output import check_out, report_problems
from voxllr.errors import InputError
from voxllr.excerpt import WHOLE, Excerpt
from voxllr.reports.details import CaseDetails

commands = typer.Typer()
Partial = Annotated[bool, Option("--partial", help="In a text format, leave out what cannot be scored.")]
Force = Annotated[bool, Option("--force", help="Accept enrolment recordings that do not sound like one person.")]
Out = Annotated[Path | None, Option(help="A file to write. Default: standard output.")]


def _emit(pieces: Iterable[str], out: Path | None) -> None:
    from voxllr.runtime.files import replacing

    if out is None:
        sys.stdout.writelines(pieces)
        return
    with replacing(out) as scratch, scratch.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        file.writelines(pieces)


def _audio_paths(files: list[Path]) -> list[Path]:
    from voxllr.formats.names import audio_files

    paths = [
        path for given in files for path in ([path for _, path in audio_files(given)] if given.is_dir() else [given])
    ]
    if not paths:
        raise InputError(f"there is no audio in {files[0]}", code="no_audio_files", path=str(files[0]))
    return paths


@commands.command()
@options.with_excerpts
def language(
    files: Annotated[list[Path], Argument(help="Audio files, or folders of them.")],
    languages: Annotated[str | None, Option(help="Candidates, such as de,nl. Default: all.")] = None,
    priors: Annotated[str | None, Option(help="Such as de:0.7,nl:0.3.")] = None,
    open_set: Annotated[bool, Option("--open-set/--closed-set", help="Whether `other` competes.")] = True,
    timeline: Annotated[bool, Option("--timeline", help="Add the stretches of each language.")] = False,
    exhaustive: Annotated[
        bool, Option("--exhaustive", help="Score all the speech, though the answer is sure.")
    ] = False,
    ignore: options.Ignore = None,
    excerpt: Excerpt = WHOLE,
    layout: Annotated[Literal["text", "json", "kaldi", "nist"], Option("--format")] = "text",
    as_json: options.Json = False,
    partial: Partial = False,
    out: Out = None,
    bundle: options.Bundle = None,
    threads: options.Threads = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Tell which language each recording is in."""
    from voxllr.audio.files import AudioFile
    from voxllr.batch.failures import Failure
    from voxllr.batch.languages import identify_languages
    from voxllr.batch.outputs import describe_language, write_languages

    check_out(out, *files, *(ignore or ()))
    paths = _audio_paths(files)
    recognizer = voxllr.load(bundle, threads=threads if len(paths) == 1 else 1)
    candidates = recognizer.candidates(languages, priors, open_set).names
    settings: dict[str, Any] = {"languages": languages, "priors": priors, "open_set": open_set, "timeline": timeline}
    settings |= {"exhaustive": exhaustive, "ignore": options.recordings(ignore)}
    names, layout = list(map(str, paths)), "json" if as_json else layout
    with options.open_workers(scheduler, threads) as executor:
        audio = [AudioFile(str(path), path.absolute(), excerpt) for path in paths]
        results = list(identify_languages(recognizer, audio, executor, **settings))
    if layout == "text":
        _emit(
            (
                describe_language(name, result)
                for name, result in zip(names, results, strict=True)
                if not isinstance(result, Failure)
            ),
            out,
        )
    else:
        _emit(write_languages(names, results, candidates, layout, recognizer.bundle.id, partial), out)
    warn(text for result in results if not isinstance(result, Failure) for text in result.warnings)
    report_problems([result.detail for result in results if isinstance(result, Failure)], partial)


def warn(texts: Iterable[str]) -> None:
    sys.stderr.writelines(f"warning: {text}\n" for text in texts)


def _warn_of_silence(recording: str | None, enrolment: str) -> None:
    print(f"warning: {recording} holds too little speech, and adds nothing to {enrolment}", file=sys.stderr)


@commands.command()
@options.with_excerpts
def verify(
    files: Annotated[list[Path], Argument(metavar="ENROLL... TEST")],
    prior: Annotated[float, Option(help="That the speakers are the same.")] = 0.05,
    cost_miss: float = 1.0,
    cost_false_alarm: float = 1.0,
    enroll_excerpt: Excerpt = WHOLE,
    test_excerpt: Excerpt = WHOLE,
    party: Annotated[str | None, Option(help="The same as --test-party.")] = None,
    ignore: options.Ignore = None,
    force: Force = False,
    report: casework.Report = None,
    population: casework.Population = None,
    validation: casework.ValidationData = None,
    own_sessions: options.OwnSessions = False,
    calibrate: casework.Calibrate = True,
    case_number: casework.CaseNumber = None,
    examiner: casework.Examiner = None,
    enroll_exhibit: casework.EnrollExhibits = None,
    test_exhibit: casework.TestExhibit = None,
    notes: casework.Notes = None,
    as_json: options.Json = False,
    bundle: options.Bundle = None,
    threads: options.Threads = None,
) -> None:
    """Weigh whether the last recording has the same speaker as those before it."""
    from voxllr.audio.files import AudioFile, with_party

    if len(files) < 2:
        raise InputError(
            "give an enrolment recording and a test recording", code="too_few_recordings", minimum=2, value=len(files)
        )
    test_excerpt = with_party(test_excerpt, party)
    known = [AudioFile(str(path), path, enroll_excerpt) for path in files[:-1]]
    questioned = AudioFile(str(files[-1]), files[-1], test_excerpt)
    details = CaseDetails(case_number, examiner, enroll_exhibit or (), test_exhibit, notes)
    case = casework.Casework(report, population, validation, own_sessions, calibrate, details)
    case.check([*known, questioned], ignore or ())
    recognizer = voxllr.load(bundle, threads=threads)
    result = recognizer.verify(
        known,
        questioned,
        prior=prior,
        cost_miss=cost_miss,
        cost_false_alarm=cost_false_alarm,
        force=force,
        ignore=options.recordings(ignore),
    )
    warn(result.warnings)
    case.write(recognizer, [*known, questioned], ignore or (), result, threads)
    for left_out in result.enroll_without_speech:
        _warn_of_silence(left_out.name, "the enrolment")
    for side, quality in (("enrolment", result.quality.enroll), ("test recording", result.quality.test)):
        if quality and quality.familiar is False:
            print(f"warning: the {side} is unlike most audio that the bundle was calibrated on", file=sys.stderr)
    if as_json:
        print(json.dumps({**asdict(result), "bundle": recognizer.bundle.id}))
    else:
        status = "" if result.status == "ok" else f"  {result.status}"
        status += f"  party {result.party}" if result.party else ""
        print(f"{result.decision}  llr {result.llr:.4f}  threshold {result.threshold:.4f}{status}")


@commands.command()
@options.with_excerpts
def score(
    trials: Annotated[Path, Argument(help="A trial list in the Kaldi, VoxCeleb or NIST layout.")],
    audio: Annotated[Path | None, Option(help="A folder of recordings, or a Kaldi data directory.")] = None,
    embeddings: Annotated[
        list[Path] | None, Option(help="An .npz, .ark or .scp file, for a bundle of `backend train`. Repeatable.")
    ] = None,
    enrollments: Annotated[Path | None, Option(help="A map from models to their recordings.")] = None,
    layout: Annotated[Literal["kaldi", "nist", "json"], Option("--format")] = "kaldi",
    excerpt: Excerpt = WHOLE,
    ignore: options.Ignore = None,
    system: Annotated[str | None, Option(help="Give this system's raw scores in place of the fused LLRs.")] = None,
    independent_trials: Annotated[
        bool,
        Option("--independent-trials", help="Do not use other --embeddings to lower the LLRs of an unseen channel."),
    ] = False,
    force: Force = False,
    partial: Partial = False,
    out: Out = None,
    bundle: options.Bundle = None,
    threads: options.Threads = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Score a list of speaker trials."""
    from voxllr.batch.outputs import write_trials
    from voxllr.cli.trial_scoring import score_audio, score_embeddings, validate_sources

    validate_sources(audio, embeddings, bundle, excerpt, ignore, force)
    check_out(out, trials, enrollments, *(ignore or ()), *(embeddings or ()))
    if audio:
        with options.open_workers(scheduler, threads) as executor:
            scored, column, bundle_id = score_audio(
                trials, enrollments, audio, bundle, system, excerpt, ignore, force, executor
            )
    else:
        assert embeddings
        assert bundle
        scored, column, bundle_id = score_embeddings(
            trials, enrollments, embeddings, bundle, system, independent_trials
        )
    _emit(write_trials(scored, layout, bundle_id, partial, column), out)
    warn(scored.warnings)
    for model, left_out in scored.without_speech:
        _warn_of_silence(left_out.name, model)
    if layout != "json" and column.metrics:
        print("  ".join(f"{name} {value:.6g}" for name, value in column.metrics.items()), file=sys.stderr)
    report_problems([failure.detail for failure in scored.failures], partial)


@commands.command()
@options.with_excerpts
def diarize(
    files: Annotated[list[Path], Argument(help="Audio files, or folders of them.")],
    excerpt: Excerpt = WHOLE,
    layout: Annotated[Literal["json", "rttm"], Option("--format", help="json has a line for each file.")] = "json",
    as_json: options.Json = False,
    out: Out = None,
    bundle: options.Bundle = None,
    threads: options.Threads = None,
) -> None:
    """Tell who spoke when."""
    from voxllr.audio.files import AudioFile
    from voxllr.batch.diarization import check_everyone, diarize_files
    from voxllr.batch.failures import Failure
    from voxllr.batch.outputs import check_rttm_ids, write_rttm

    check_out(out, *files)
    check_everyone(excerpt)
    audio = [AudioFile(str(path), path, excerpt) for path in _audio_paths(files)]
    if as_rttm := layout == "rttm":
        check_rttm_ids([file.name for file in audio])
    recognizer = voxllr.load(bundle, threads=threads if len(audio) == 1 else 1)
    with options.open_workers(None, threads) as executor:
        results = list(diarize_files(recognizer, audio, executor))
    found = [
        (file.name, result) for file, result in zip(audio, results, strict=True) if not isinstance(result, Failure)
    ]
    if as_rttm:
        _emit((write_rttm(*item, excerpt.channel) for item in found), out)
    else:
        _emit(
            (
                json.dumps({"name": file.name, **asdict(result), "bundle": recognizer.bundle.id}) + "\n"
                for file, result in zip(audio, results, strict=True)
            ),
            out,
        )
    warn(text for _, result in found for text in result.warnings)
    report_problems([result.detail for result in results if isinstance(result, Failure)], False)
