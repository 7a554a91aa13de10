"""Damaged, odd and costly requests for the soak, each with the statuses that it may get."""

import io
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import av
import numpy as np
from tests.serving import sample

from benchmarks.common import MANIFEST

FAULTS_DIRECTORY = MANIFEST.parents[1] / "faults"  # of further files, if it exists
REFUSED = 413, 415, 422


@dataclass(frozen=True)
class Fault:
    name: str
    request: str  # the method and the path
    files: list[Any] = field(default_factory=list)
    statuses: tuple[int, ...] = REFUSED
    copies: int = 1  # that are sent at once
    timeout_seconds: float | None = None  # seconds after which the client leaves


def silence(seconds: int, stated: bool) -> bytes:
    """A FLAC file. Unless its length is `stated`, only decoding reveals it."""
    out = io.BytesIO()
    with av.open(out, "w", format="flac") as container:
        stream = container.add_stream("flac", 8000, layout="mono", options={"frame_size": "65535"})
        assert isinstance(stream, av.AudioStream)
        for _ in range(seconds // 60):
            frame = av.AudioFrame.from_ndarray(np.zeros((1, 480_000), np.int16), "s16", "mono")
            frame.sample_rate = 8000
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    content = out.getvalue()
    return content if stated else content[:22] + bytes(4) + content[26:]  # the count of samples in STREAMINFO


def _tar(files: dict[str, bytes], compression: Any = "w") -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=compression) as archive:
        for name, content in files.items():
            (entry := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return out.getvalue()


def _zip(files: dict[str, bytes], method: int = zipfile.ZIP_STORED) -> bytes:
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return out.getvalue()


def _archives(speech: bytes) -> Iterator[Fault]:
    plain, packed = _tar({"a.ogg": speech, "b.ogg": speech}), bytearray(_tar({"a.ogg": speech}, "w:gz"))
    packed[len(packed) // 2] ^= 1
    zeros, size = _zip({"a.wav": bytes(20_000_000)}, zipfile.ZIP_BZIP2), (20_000_000).to_bytes(4, "little")
    for name, content, statuses in (
        ("a tar cut in a header", plain[: plain.index(b"b.ogg") + 100], REFUSED),
        ("a tar with a damaged header", plain.replace(b"b.ogg", b"c.ogg"), REFUSED),
        ("a tar.gz with a flipped bit", bytes(packed), REFUSED),
        ("a tar that starts with PK", _tar({"PK.ogg": speech}), (200,)),
        ("a zip entry without a name", _zip({"": speech}), REFUSED),
        ("a path 70,000 folders deep", _tar({"a/" * 70_000 + "a.ogg": speech}, "w:gz"), REFUSED),
        ("a zip that understates its size", zeros.replace(size, (1000).to_bytes(4, "little")), REFUSED),
        ("a batch of 20", _tar({f"{number}.ogg": speech for number in range(20)}), (200,)),
    ):
        yield Fault(name, "POST /v1/language/batch", [("archive", ("archive", content))], statuses)


def _lists() -> Iterator[Fault]:
    for name, content, statuses in (
        ("a line of 50 MB", b"john-1 " + b"a" * 50_000_000, REFUSED),
        ("an unclosed quote", b'enroll,test\njohn-1,"john-2\njohn-2,john-1\n', REFUSED),
        ("a mistyped label", b"john-1 john-2 targt\njohn-2 john-1 target\n", REFUSED),
        ("a spreadsheet's labels", b"enroll,test,same\njohn-1,john-2,1.0\n", (200,)),
        ("100,000 trials", b"john-1 john-2\n" * 100_000, (200,)),
    ):
        yield Fault(
            name, "POST /v1/trials", [("trials", ("list", content)), sample("john-1"), sample("john-2")], statuses
        )


def faults() -> list[Fault]:
    speech, language = sample("john-1")[1][1], "POST /v1/language"
    stated, hidden = ([("audio", silence(10_800, stated))] for stated in (True, False))
    found = [
        *_archives(speech),
        *_lists(),
        Fault("an id that is not UTF-8", "PUT /v1/speakers/Jos%E9", [sample("john-1")]),
        Fault("an empty file", language, [("audio", b"")]),
        Fault("half a file", language, [("audio", speech[: len(speech) // 2])], (200,)),
        Fault("two files joined", language, [("audio", speech + sample("cori-1")[1][1])], (200,)),
        Fault("three hours of silence, 60 times", language, stated, copies=60),
        Fault("the same with no stated length", language, hidden),
        Fault("the same 30 times, abandoned", language, hidden, copies=30, timeout_seconds=3),
        Fault("an abandoned batch", "POST /v1/language/batch", [sample("john-1")] * 500, (200,), timeout_seconds=2),
    ]
    for path in sorted(FAULTS_DIRECTORY.glob("*.*")):
        if not path.name.startswith(("strangers", "README", "manifest")):
            upload = "archive" if path.suffix == ".zip" else "audio", (path.name, path.read_bytes())
            found.append(Fault(path.name, "POST /v1/language/batch", [upload], (200, *REFUSED)))
    return found
