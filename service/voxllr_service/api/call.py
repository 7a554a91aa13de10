"""What routes depend on."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated
from urllib.parse import quote

from fastapi import Depends, Request
from starlette.requests import HTTPConnection

from voxllr.audio import Audio
from voxllr.audio.files import AudioFile
from voxllr.errors import InputError
from voxllr.excerpt import STORED_VOICES, WHOLE, Excerpt
from voxllr.recognizer import Recognizer
from voxllr.tasks.speaker.results import VerifyResult
from voxllr.tasks.speaker.selection import Selector, SpeakerInput
from voxllr.tasks.speaker.voiceprint import Voiceprint, is_voiceprint_text
from voxllr_service.api.archives import expand
from voxllr_service.api.forms import Form, field_text
from voxllr_service.api.replies import IdentifyReply, VerifyReply
from voxllr_service.api.streams import OpenStreams
from voxllr_service.api.uploads import Spool, Upload, read_parts
from voxllr_service.errors import RoleError
from voxllr_service.jobs import JobQueue, Kind
from voxllr_service.monitoring.metrics import Metrics
from voxllr_service.settings import ServiceSettings
from voxllr_service.speakers.directory import Directory
from voxllr_service.speakers.enrolments import Enrolments
from voxllr_service.speakers.index import SearchIndex
from voxllr_service.speakers.results import Identification
from voxllr_service.store.anonymous import ANONYMOUS_KEY, DeniedDatabase
from voxllr_service.store.keys import Key
from voxllr_service.store.scope import Scope

_REFERENCES = tuple(prefix.encode() for prefix in STORED_VOICES)
_LONGEST_NAME = 200  # bytes; text in `ignore` that is no longer was meant as a name
_SHOWN = 500  # characters of warnings in a header, which proxies limit


@dataclass(frozen=True)
class Service:
    settings: ServiceSettings
    recognizer: Recognizer
    directory: Directory
    jobs: JobQueue
    streams: OpenStreams
    metrics: Metrics


@dataclass(frozen=True, kw_only=True)
class _MeteredAudio(AudioFile):
    metrics: Metrics

    def read(self) -> Audio:
        with self.metrics.timing("decode"):
            audio = super().read()
        self.metrics.audio.inc(audio.seconds)
        return audio


class Call:
    """One request's or stream's use of the service, as the tenant of its key."""

    def __init__(self, connection: HTTPConnection) -> None:
        self._connection = connection
        self.service: Service = connection.app.state.service
        self.key: Key = connection.scope["key"]
        self.recognizer, self.metrics, self.settings = (
            self.service.recognizer,
            self.service.metrics,
            self.service.settings,
        )
        self.bundle = self.recognizer.bundle.id
        self._abandoned = threading.Event()

    @cached_property
    def enrolments(self) -> Enrolments:
        directory = self.service.directory
        database = DeniedDatabase() if self.key is ANONYMOUS_KEY else directory.database
        scope = Scope(database, self.key.tenant, self.key.id, can_list_speakers=self.key.role == "manage")
        return Enrolments(self.recognizer, scope, directory.trail)

    @property
    def index(self) -> SearchIndex:
        return self.service.directory.index(self.key.tenant)

    async def form[Fields: Form](self, fields: type[Fields]) -> Fields:
        assert isinstance(self._connection, Request)
        self.service.jobs.check_room(self.key.tenant)
        self._connection.scope["cleanup"].callback((spool := Spool()).close)
        with self.metrics.timing("upload"):
            parts = await read_parts(self._connection, spool, self.settings)
        self._connection.scope["confirm_key"]()  # it may have been revoked during the upload
        return fields.parse(parts, self._connection.query_params.multi_items())

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """Hold a place in the queue, and stop the jobs of this block if the client leaves."""

        async def watch() -> None:
            assert isinstance(self._connection, Request)
            while (await self._connection.receive())["type"] != "http.disconnect":
                pass
            self._abandoned.set()

        with self.service.jobs.admitted(self.key.tenant):
            watcher = asyncio.create_task(watch())
            try:
                yield
            finally:
                watcher.cancel()

    async def job[Result](self, work: Callable[[], Result], kind: Kind) -> Result:
        """Do CPU work off the event loop."""
        queued = time.monotonic()

        def timed() -> Result:
            self.metrics.stages.labels("queue").observe(time.monotonic() - queued)
            with self.metrics.timing("work"):
                return work()

        return await self.service.jobs.run(timed, self._abandoned, self.key.tenant, kind)

    async def run[Result](self, work: Callable[[], Result], kind: Kind = "short") -> Result:
        async with self.working():
            return await self.job(work, kind)

    def audio(self, upload: Upload, excerpt: Excerpt, field: str = "audio") -> AudioFile:
        name = upload.name or f"{field} (sent as text, not as a file)"
        return _MeteredAudio(name, upload.open, excerpt, self.settings.max_seconds, metrics=self.metrics)

    def files(self, uploads: Sequence[Upload], archive: Upload | None, excerpt: Excerpt = WHOLE) -> list[AudioFile]:
        if not uploads and not archive:
            raise InputError(
                "send the recordings as `audio` files or as an `archive`", code="missing_field", field="audio"
            )
        return [
            self.audio(upload, excerpt) for upload in (*uploads, *(expand(archive, self.settings) if archive else ()))
        ]

    def recording(self, upload: Upload, excerpt: Excerpt, field: str = "audio") -> AudioFile | Voiceprint:
        """Audio, or a voiceprint that was sent in its place."""
        if field == "voiceprint" or is_voiceprint_text(_head(upload)):
            return Voiceprint.from_text(upload.read())
        return self.audio(upload, excerpt, field)

    def voices(self, given: Sequence[Upload | str]) -> list[SpeakerInput]:
        """What `ignore` names."""
        found: list[SpeakerInput] = []
        for item in given:
            if name := reference(item):
                found += self.enrolments.voices(name)
            elif isinstance(item, Upload) and (item.name or item.size > _LONGEST_NAME):
                found.append(self.recording(item, WHOLE, "ignore"))
            else:
                raise InputError(
                    "as text, `ignore` takes `speaker:ID` or `group:NAME`; in a form, also a voiceprint",
                    code="invalid_ignore",
                )
        return found

    def selector(self, ignore: Sequence[Upload | str]) -> Selector:
        return self.recognizer.selector(self.voices(ignore))

    def counted(self, task: str, status: str, llrs: list[float]) -> None:
        self.metrics.outcomes.labels(task, status).inc()
        self.metrics.observe(task, llrs)

    def verified(self, result: VerifyResult) -> VerifyReply:
        self.counted("speaker", result.status, [result.llr] if result.status == "ok" else [])
        return VerifyReply(bundle=self.bundle, **vars(result))

    def identified(self, result: Identification) -> IdentifyReply:
        self.counted("identify", result.status, [match.llr for match in result.speakers[:1] if match.status == "ok"])
        return IdentifyReply(bundle=self.bundle, **vars(result))


def _head(upload: Upload) -> bytes:
    with upload.open() as file:
        return file.read(64)


def reference(item: Upload | str) -> str:
    """The `speaker:ID` or `group:NAME` that a value of `ignore` holds, or else nothing."""
    if isinstance(item, str):
        return item if item.startswith(STORED_VOICES) else ""
    return field_text("ignore", item) if not item.name and _head(item).lstrip().startswith(_REFERENCES) else ""


async def _scorer(request: Request) -> Call:
    return Call(request)


async def _manager(request: Request) -> Call:
    if (call := Call(request)).key.role != "manage":
        raise RoleError(call.key.role, "manage")
    return call


Scorer = Annotated[Call, Depends(_scorer)]
Manager = Annotated[Call, Depends(_manager)]


def warning_header(layout: str, warnings: Sequence[str]) -> dict[str, str]:
    """A text layout has no place for warnings, so a header counts them and quotes the first."""
    if layout == "json" or not warnings:
        return {}
    first = quote(warnings[0], safe=" /:;,()=`", errors="backslashreplace")
    return {"Voxllr-Warnings": f"{len(warnings)}; {first[:_SHOWN].rstrip()}"}


def media_type(layout: str) -> str:
    return "application/json" if layout == "json" else "text/plain"
