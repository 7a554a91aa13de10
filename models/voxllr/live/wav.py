"""Separate WAV headers from the samples of a stream, wherever they occur and however the bytes are framed."""

import re
import struct
from typing import NamedTuple

from voxllr.errors import AudioError, UnsupportedAudioError
from voxllr.excerpt import check_layout

_WAV_HEADER = rb"(?:RIFF|RF64|BW64)....WAVE"
_TRAILING_CHUNK = rb"LIST...\0(?:INFO|adtl)|(?:id3|ID3) ...\0ID3."  # the tags that writers put after the samples
_MARKER = re.compile(_WAV_HEADER + b"|" + _TRAILING_CHUNK, re.DOTALL)
_MARKER_BYTES = 12
_MARKER_STARTS = b"RIFF", b"RF64", b"BW64", b"LIST", b"id3 ", b"ID3 "
_CHUNK_HEADER = struct.Struct("<4sI")
_FORMAT_CHUNK = struct.Struct("<HHI6xH")  # format tag, channels, sample rate, bits per sample
_MAX_CHUNK_BYTES = 1 << 20  # of a chunk other than the samples
_MIN_PLACEHOLDER_SIZE = 0x7FFF0000  # of `data`, as writers state it that do not know the size
_EXTENSIBLE_TAG, _SUBFORMAT_OFFSET = 0xFFFE, 24
_ENCODINGS_BY_TAG_AND_BITS = {
    (1, 8): "pcm_u8",
    (1, 16): "pcm_s16le",
    (1, 24): "pcm_s24le",
    (1, 32): "pcm_s32le",
    (3, 32): "pcm_f32le",
    (3, 64): "pcm_f64le",
    (6, 8): "alaw",
    (7, 8): "mulaw",
}
SAMPLE_BYTES = {encoding: bits // 8 for (_, bits), encoding in _ENCODINGS_BY_TAG_AND_BITS.items()}


class StreamFormat(NamedTuple):
    encoding: str
    sample_rate: int
    channel_count: int

    def __str__(self) -> str:
        return f"{self.encoding} at {self.sample_rate} Hz with {self.channel_count} channel(s)"


def _build_damage_error() -> AudioError:
    return AudioError("a WAV header in the stream is damaged; send the samples alone", code="invalid_wav_header")


def _parse_format(chunk: bytes) -> StreamFormat:
    if len(chunk) < _FORMAT_CHUNK.size:
        raise _build_damage_error()
    tag, channel_count, sample_rate, bit_count = _FORMAT_CHUNK.unpack_from(chunk)
    if tag == _EXTENSIBLE_TAG:
        tag = int.from_bytes(chunk[_SUBFORMAT_OFFSET:][:2], "little")
    if not (encoding := _ENCODINGS_BY_TAG_AND_BITS.get((tag, bit_count))):
        raise UnsupportedAudioError(
            f"a stream cannot decode WAV with format tag {tag} and {bit_count} bits; send PCM, mu-law or A-law",
            code="unsupported_wav_format",
            format_tag=tag,
            bits=bit_count,
        )
    check_layout(channel_count, sample_rate)
    return StreamFormat(encoding, sample_rate, channel_count)


def _count_undecided_bytes(content: bytearray) -> int:
    """Count the last bytes of `content` that may be the start of a marker."""
    for count in range(min(len(content), _MARKER_BYTES - 1), 0, -1):
        if any(start.startswith(content[-count:][:4]) for start in _MARKER_STARTS):
            return count
    return 0


class WavFilter:
    """Give it bytes with `add_bytes`, and call `take_item` until that returns None."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._is_in_header = False
        self._bytes_to_padding: int | None = None  # a `data` chunk of odd size is followed by a zero

    def add_bytes(self, content: bytes) -> None:
        self._buffer += content

    def take_item(self) -> bytes | StreamFormat | None:
        """Return samples, which may be empty, or the format that a header states."""
        if self._is_in_header:
            return self._take_chunk()
        marker = _MARKER.search(self._buffer)
        if size := marker.start() if marker else len(self._buffer) - _count_undecided_bytes(self._buffer):
            return self._take_samples(size)
        if not marker:
            return None
        if not re.match(_WAV_HEADER, self._buffer, re.DOTALL):
            return self._take_chunk()
        del self._buffer[:_MARKER_BYTES]
        self._is_in_header = True
        return b""

    def take_rest(self) -> bytes:
        """Return the samples that were held back, at the end of the stream."""
        return b"" if self._is_in_header or _MARKER.match(self._buffer) else self._take_samples(len(self._buffer))

    def _take_samples(self, size: int) -> bytes:
        samples = self._buffer[:size]
        del self._buffer[:size]
        if (index := self._bytes_to_padding) is not None:
            self._bytes_to_padding = index - size if index >= size else None
            if samples[index : index + 1] == b"\0":
                del samples[index]
        return bytes(samples)

    def _take_chunk(self) -> bytes | StreamFormat | None:
        if len(self._buffer) < _CHUNK_HEADER.size:
            return None
        name, size = _CHUNK_HEADER.unpack_from(self._buffer)
        if name == b"data":  # writers that stream do not know the size, so the samples last until the next marker
            del self._buffer[: _CHUNK_HEADER.size]
            self._is_in_header = False
            self._bytes_to_padding = size if size % 2 and size < _MIN_PLACEHOLDER_SIZE else None
            return b""
        if size > _MAX_CHUNK_BYTES or not re.fullmatch(rb"[ -~]{4}", name):
            raise _build_damage_error()
        if len(self._buffer) < (end := _CHUNK_HEADER.size + size + size % 2):
            return None
        chunk = bytes(self._buffer[_CHUNK_HEADER.size : end])
        del self._buffer[:end]
        return _parse_format(chunk) if name == b"fmt " else b""
