"""Commands that hear audio and use the speaker store."""

import sys
from contextlib import ExitStack, suppress
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer
from typer import Argument, Option

import voxllr
from voxllr.cli import options
from voxllr.cli.output import report_problems
from voxllr.cli.scoring import Force, warn
from voxllr.errors import InputError
from voxllr.excerpt import STORED_VOICES, WHOLE, Encoding, Excerpt
from voxllr_service.cli.store import DatabaseUrl, Tenant, open_store

if TYPE_CHECKING:
    from voxllr.tasks.speaker.selection import SpeakerInput
    from voxllr_service.speakers.enrolments import Enrolments

commands = typer.Typer()

Ignore = Annotated[list[str] | None, Option(help="A voice to leave out: a file, speaker:ID or group:NAME. Repeatable.")]
_READ = 1 << 16  # bytes


def _voices(ignore: list[str] | None, enrolments: Enrolments | None) -> list[SpeakerInput]:
    stored = [name for name in ignore or () if enrolments and name.startswith(STORED_VOICES)]
    found = [voice for name in stored if enrolments for voice in enrolments.voices(name)]
    return [*found, *options.recordings([Path(name) for name in ignore or () if name not in stored])]


@commands.command()
@options.with_excerpts
def enrol(
    enrollments: Annotated[Path, Argument(help="A map from speakers' ids to their recordings.")],
    audio: Annotated[Path, Option(help="The folder that holds the recordings.")],
    tenant: Tenant = "default",
    group: Annotated[str | None, Option(help="A group for these speakers to join.")] = None,
    overwrite: Annotated[bool, Option("--replace", help="Overwrite existing enrolments.")] = False,
    keep_audio: Annotated[bool, Option(envvar="VOXLLR_KEEP_AUDIO", help="Whether to store the speech.")] = True,
    excerpt: Excerpt = WHOLE,
    ignore: Ignore = None,
    force: Force = False,
    as_json: options.Json = False,
    database_url: DatabaseUrl = None,
    bundle: options.Bundle = None,
    threads: options.Threads = None,
) -> None:
    """Enrol every speaker of a map. If the run is cut off, start it again."""
    from voxllr.audio.files import AudioFile
    from voxllr.formats.names import audio_files
    from voxllr.formats.tables import read_bytes
    from voxllr.runtime.parallel import Executor
    from voxllr_service.speakers.bulk import BulkEnrolment
    from voxllr_service.speakers.directory import Directory
    from voxllr_service.speakers.enrolments import Policy
    from voxllr_service.speakers.names import checked_name

    files = [AudioFile(name, path, excerpt) for name, path in audio_files(audio)]
    listing, policy, problems = (read_bytes(enrollments), str(enrollments)), Policy(keep_audio, force, overwrite), []
    with open_store(database_url, tenant) as scope, options.open_workers(None, threads) as cores, ExitStack() as stack:
        directory = Directory(voxllr.load(bundle, threads=1), scope.database)
        stack.callback(directory.trail.flush)
        enrolments = directory.enrolments(scope.tenant, scope.key)
        selector = directory.recognizer.selector(_voices(ignore, enrolments))
        directory.trail.flush()
        bulk = BulkEnrolment(enrolments, selector, files, listing, policy, group and checked_name(group))
        # One thread more, since one is usually waiting for the store.
        for result in Executor(cores.workers + 1).map(BulkEnrolment.enrol, bulk, bulk.models):
            print(result.model_dump_json() if as_json else f"{result.id}  {result.status}", flush=True)
            warn(result.warnings)
            problems += [f"{result.id}: {result.detail}"] if result.detail else []
    report_problems(problems, partial=False)


@commands.command()
def stream(
    encoding: Annotated[Encoding, Option(help="The coding of the audio.")],
    sample_rate: Annotated[int | None, Option(help="Default: 8000, or 16000 for g722.")] = None,
    channels: Annotated[int | None, Option(help="Default: 1.")] = None,
    channel: Annotated[str | None, Option(help="Hear only this one.")] = None,
    language: Annotated[bool, Option(help="Whether to tell the language.")] = True,
    languages: Annotated[str | None, Option(help="Candidates, such as de,nl.")] = None,
    priors: Annotated[str | None, Option(help="Such as de:0.7,nl:0.3.")] = None,
    open_set: Annotated[bool, Option("--open-set/--closed-set", help="Whether `other` competes.")] = True,
    enroll: Annotated[list[Path] | None, Option(help="Verify against this recording or voiceprint.")] = None,
    speaker: Annotated[str | None, Option(help="Verify against this enrolled speaker.")] = None,
    prior: Annotated[float, Option(help="That the speakers are the same.")] = 0.05,
    cost_miss: float = 1.0,
    cost_false_alarm: Annotated[float | None, Option(help="Default: 1 to verify, and 10 to identify.")] = None,
    identify: Annotated[bool, Option("--identify", help="Search the enrolled speakers.")] = False,
    group: Annotated[str | None, Option(help="Search this group.")] = None,
    top: Annotated[int, Option(min=1, max=1000, help="How many speakers a search lists.")] = 5,
    prior_nobody: Annotated[float, Option(min=1e-9, max=1 - 1e-9, help="That the voice is none of them.")] = 0.5,
    ignore: Ignore = None,
    tenant: Tenant = "default",
    database_url: DatabaseUrl = None,
    bundle: options.Bundle = None,
) -> None:
    """Score raw audio from standard input as it arrives, and print each result as a line of JSON."""
    from voxllr.live import Stream
    from voxllr_service.speakers.directory import Directory
    from voxllr_service.speakers.identification import Question
    from voxllr_service.speakers.live import EnrolledStream, stream_message

    if enroll and speaker:
        raise InputError("give either --enroll or --speaker", code="conflicting_flags", flags=["--enroll", "--speaker"])
    recognizer = voxllr.load(bundle, threads=1)
    costs = {"cost_miss": cost_miss} | ({} if cost_false_alarm is None else {"cost_false_alarm": cost_false_alarm})
    settings: dict[str, Any] = {
        "encoding": encoding,
        "sample_rate": sample_rate,
        "channels": channels,
        "channel": channel,
    }
    settings["language"] = language and recognizer.candidates(languages, priors, open_set)
    settings |= {"enroll": options.recordings(enroll), "costs": costs | {"prior": prior}}
    with ExitStack() as stack:
        if speaker or identify or group or any(name.startswith(STORED_VOICES) for name in ignore or ()):
            scope = stack.enter_context(open_store(database_url, tenant))
            stack.callback((directory := Directory(recognizer, scope.database)).trail.flush)
            enrolments = directory.enrolments(scope.tenant, scope.key)
            if identify or group:
                directory.derive_pending(scope.tenant)
            search = Question(group, top, prior_nobody, **costs) if identify or group else None
            settings["ignore"] = _voices(ignore, enrolments)
            live = EnrolledStream(enrolments, directory.index(scope.tenant), speaker, search, **settings)
            heard, message = live.stream, live.message
        else:
            heard = Stream(recognizer, ignore=_voices(ignore, None), **settings)
            message = partial(stream_message, bundle=recognizer.bundle.id)
        with suppress(KeyboardInterrupt):  # which is how a microphone's stream ends
            while content := cast(BufferedIOBase, sys.stdin.buffer).read1(_READ):
                heard.decoder.add(content)
                for update in heard.updates():
                    print(message(update), flush=True)
        print(message(heard.finish()))
