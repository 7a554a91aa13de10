"""A multipart form, read under the service's limits into one unnamed temporary file.

Starlette's parser gives every file a buffer and a descriptor of its own, which a form of thousands exhausts.
"""

import asyncio
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.requests import Request

from voxllr.errors import LimitError
from voxllr.runtime.files import FilePart
from voxllr_service.api.problems import HttpError
from voxllr_service.errors import UnavailableError
from voxllr_service.settings import MEGABYTE, ServiceSettings

_IN_MEMORY = MEGABYTE
_MOST_FIELDS = 100
_LONGEST_HEADER = 4096


class Spool:
    """Appended to by one thread; read by any."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._lock = threading.Lock()
        self.size = 0

    def append(self, content: bytes | memoryview) -> None:
        try:
            with self._lock:
                self._file.seek(self.size)
                self.size += self._file.write(content)
                self._file.flush()
        except OSError as error:
            raise UnavailableError(
                f"the upload cannot be held: {error.strerror}", code="upload_storage_failed", reason=error.strerror
            ) from error

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)

    def close(self) -> None:
        with self._lock, suppress(OSError):
            self._file.close()


@dataclass(frozen=True)
class Upload:
    """One part of a form. `name` is its file name, or None for a plain field."""

    name: str | None
    spool: Spool
    start: int
    size: int

    def read(self) -> bytes:
        return self.spool.read(self.start, self.size)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        yield io.BufferedReader(FilePart(self.spool.read, self.start, self.size))


def decoded_name(written: bytes, legacy: str = "latin-1") -> str:
    """In UTF-8, or else in a legacy encoding that gives each byte a character of its own."""
    try:
        return written.decode()
    except UnicodeDecodeError:
        return written.decode(legacy)


class _Collector:
    def __init__(self, spool: Spool, most_files: int) -> None:
        self.parts: list[tuple[str, Upload]] = []
        self.complete = False
        self._spool, self._most_files = spool, most_files
        self._header, self._value, self._disposition, self._start, self._files = b"", b"", b"", 0, 0

    def on_header_field(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]
        if len(self._value) > _LONGEST_HEADER:
            raise LimitError(
                f"a header of the form is longer than {_LONGEST_HEADER} bytes",
                code="form_header_too_long",
                limit=_LONGEST_HEADER,
            )

    def on_header_end(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition = self._value
        self._header = self._value = b""

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        self._spool.append(memoryview(data)[start:end])

    def on_part_end(self) -> None:
        options = {key: decoded_name(value) for key, value in parse_options_header(self._disposition)[1].items()}
        name = options.get(b"filename") or None
        self.parts.append(
            (options.get(b"name", ""), Upload(name, self._spool, self._start, self._spool.size - self._start))
        )
        self._start, self._disposition, self._files = self._spool.size, b"", self._files + bool(name)
        if self._files > self._most_files or len(self.parts) > self._most_files + _MOST_FIELDS:
            raise LimitError(
                f"the form has more than the limit of {self._most_files:,} files; send an archive",
                code="too_many_files",
                limit=self._most_files,
            )

    def on_end(self) -> None:
        self.complete = True


async def read_parts(request: Request, spool: Spool, settings: ServiceSettings) -> list[tuple[str, Upload]]:
    """Each field's name and content, in order."""
    kind, options = parse_options_header(request.headers.get("content-type"))
    too_large = LimitError(
        f"the request is larger than the limit of {settings.max_upload_mb:g} MB; split it",
        code="upload_too_large",
        limit_mb=settings.max_upload_mb,
    )
    most, received = settings.max_upload_mb * MEGABYTE, 0
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    if kind.lower() != b"multipart/form-data" or not options.get(b"boundary"):
        raise HttpError(415, "send a multipart form, as `curl -F audio=@call.wav` does", code="multipart_required")
    collector = _Collector(spool, settings.max_files)
    callbacks: Any = {name: getattr(collector, name) for name in vars(_Collector) if name.startswith("on_")}
    try:
        parser = MultipartParser(options[b"boundary"], callbacks)
        async with asyncio.timeout(settings.upload_idle_seconds) as timeout:
            async for chunk in request.stream():
                timeout.reschedule(asyncio.get_running_loop().time() + settings.upload_idle_seconds)
                if (received := received + len(chunk)) > most:
                    raise too_large
                parser.write(chunk)
    except TimeoutError:
        raise HttpError(
            408,
            f"the upload stalled for {settings.upload_idle_seconds:g} s",
            code="upload_timeout",
            timeout_seconds=settings.upload_idle_seconds,
        ) from None
    except FormParserError as error:
        raise HttpError(
            400, f"the multipart form is malformed: {error}", code="form_malformed", reason=str(error)
        ) from error
    if received and not collector.complete:
        raise HttpError(400, "the multipart form is cut short", code="form_truncated")
    return collector.parts
