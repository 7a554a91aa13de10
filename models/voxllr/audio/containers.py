"""Open a file for FFmpeg, by its content.

FFmpeg believes the first header that it meets. So files that were joined with `cat` are opened part by part, and the
length in a WAV header is ignored if more audio follows it.
"""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import av

from voxllr.audio.headers import DEMUXERS, FRAMED_DEMUXERS, HEAD_BYTES, MATROSKA_SIGNATURE, detect_container
from voxllr.errors import AudioError, UnsupportedAudioError
from voxllr.excerpt import ENCODINGS, Excerpt
from voxllr.runtime.files import FilePart
from voxllr.runtime.progress import checkpoint

_HEAD = 1 << 16
_MAX_PADDING_BYTES = 1 << 20  # before the first frame; FFmpeg probes no further


def _read_at(file: BinaryIO, position: int, size: int) -> bytes:
    file.seek(position)
    return file.read(size)


def _next_ogg(file: BinaryIO) -> int | None:
    """A chain's next link begins at a first page of a stream that follows other pages."""
    position, begun = 0, False
    while len(page := _read_at(file, position, 282)) > 26 and page.startswith(b"OggS"):
        if page[5] & 2 and begun:
            return position
        begun = not page[5] & 2
        position += 27 + page[26] + sum(page[27 : 27 + page[26]])
    return None


def _next_mp4(file: BinaryIO) -> int | None:
    position = 0
    while len(box := _read_at(file, position, 16)) == 16:
        if position and box[4:8] == b"ftyp":
            return position
        if not 8 <= (size := int.from_bytes(box[8:] if box[:4] == b"\0\0\0\1" else box[:4])) < 1 << 48:
            break
        checkpoint()
        position += size
    return None


def _next_like(file: BinaryIO, magic: bytes, header: bytes) -> int | None:
    """Where `magic` next begins a match of the pattern `header`. Writers that stream state no lengths to follow."""
    position = 1
    while len(block := _read_at(file, position, _HEAD + 64)) > 64:
        at = -1
        while 0 <= (at := block.find(magic, at + 1)) < _HEAD:
            if re.match(header, block[at + len(magic) : at + 64], re.S):
                return position + at
        position += _HEAD
    return None


def _next_part(file: BinaryIO) -> int | None:
    head = _read_at(file, 0, 8)
    if head.startswith(b"OggS"):
        return _next_ogg(file)
    if head[4:] == b"ftyp":
        return _next_mp4(file)
    if head.startswith(b"RIFF"):
        return _next_like(file, b"RIFF", rb"....WAVE")
    return (
        _next_like(file, MATROSKA_SIGNATURE, rb".{1,8}\x42\x86\x81\x01")
        if head.startswith(MATROSKA_SIGNATURE)
        else None
    )


def parts(file: BinaryIO) -> Iterator[BinaryIO]:
    """The file, or each of the files that were joined to make it."""
    start, size = 0, file.seek(0, io.SEEK_END)
    if not size:
        raise AudioError("the file is empty", code="empty_file")

    def part(length: int) -> BinaryIO:
        return io.BufferedReader(FilePart(lambda at, count: _read_at(file, at, count), start, length))

    while start < size:
        yield part(length := min(_next_part(part(size - start)) or size, size - start))
        start += length


def _understates_length(file: BinaryIO, head: bytes) -> bool:
    """Whether samples, and not a tag or another chunk, follow the data that a WAV header counts."""
    position = 12
    while len(chunk := _read_at(file, position, 8)) == 8 and head[8:12] == b"WAVE" and position < 16 * _HEAD:
        size = int.from_bytes(chunk[4:], "little")
        position += 8 + size + size % 2
        if chunk.startswith(b"data"):
            left, after = file.seek(0, io.SEEK_END) - position, _read_at(file, position - size % 2, 9)
            # Some writers leave out the byte that pads an odd size.
            return left > 8 and not any(_is_chunk(after[at:], left) for at in {0, size % 2})
    return False


def _is_chunk(start: bytes, room: int) -> bool:
    named = re.match(rb"[\w ]{4}", start) and int.from_bytes(start[4:8], "little") <= room
    return bool(named) or start.startswith((b"ID3", b"TAG", b"APETAG"))


def _refuse_misread_codings(head: bytes) -> None:
    """FFmpeg decodes these without complaint, but to the wrong samples."""
    if head.startswith(b"RIFX"):
        raise UnsupportedAudioError(
            "big-endian WAV (RIFX) is not supported; convert it with `sox in.wav -L out.wav`",
            code="unsupported_big_endian_wav",
        )
    if head.startswith(b"NIST_1A") and b"law,embedded-shorten" in head:
        raise UnsupportedAudioError(
            "mu-law shorten SPHERE is not supported; convert it with `sph2pipe -f wav -p in.sph out.wav`",
            code="unsupported_shorten_sphere",
        )


def has_header(file: BinaryIO) -> bool:
    return detect_container(_read_at(file, 0, HEAD_BYTES)) is not None


def _has_late_frames(file: BinaryIO) -> bool:
    """Whether frames follow a start that is padded or damaged."""
    size = min(file.seek(0, io.SEEK_END), _MAX_PADDING_BYTES)
    return any(detect_container(_read_at(file, start, HEAD_BYTES)) for start in range(0, size, HEAD_BYTES // 4))


@contextmanager
def open_container(file: BinaryIO, excerpt: Excerpt) -> Iterator[Any]:
    """A header wins over the excerpt's `encoding`, so one batch may hold files with and without."""
    head = _read_at(file, 0, HEAD_BYTES)
    _refuse_misread_codings(head[:1024])
    options = {"format_whitelist": ",".join(DEMUXERS), "protocol_whitelist": "none", "max_probe_packets": "1"}
    detected, raw_format = detect_container(head), None
    if excerpt.encoding and not detected:
        raw_format = excerpt.encoding.removeprefix("pcm_")
        rate, channels = excerpt.layout
        options |= {"format_whitelist": raw_format, "sample_rate": str(rate), "ch_layout": f"{channels}c"}
    elif head.startswith(b"RIFF") and _understates_length(file, head):
        options["ignore_length"] = "1"
    elif detected == "mpegts":  # M2TS may not name its codec, which FFmpeg then finds in the first packets
        options["max_probe_packets"] = "16"
    elif not (detected or _has_late_frames(file)):  # FFmpeg would take some raw audio for one of these
        options["format_whitelist"] = ",".join(DEMUXERS - FRAMED_DEMUXERS)
    file.seek(0)
    try:
        container = av.open(file, "r", format=raw_format, options=options)
    except (av.FFmpegError, OSError, ValueError) as error:
        raise AudioError(
            "the file is not audio in a known container, or its header is damaged; send WAV, FLAC, MP3, Ogg, WebM, "
            f"MP4, AMR or SPHERE. For audio without a header, set `encoding` to {', '.join(ENCODINGS)}",
            code="unknown_container",
            encodings=ENCODINGS,
        ) from error
    with container:
        yield container
