"""Decide from its first bytes whether audio is in a container or raw.

FFmpeg's probe is no test of that: quiet mu-law and PCM are full of MPEG sync words, which it may accept. Here a
container has a signature that raw audio does not have by chance, or a chain of frames, each of which states where the
next starts.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

HEAD_BYTES = 1 << 15  # that `detect_container` needs
MATROSKA_SIGNATURE = b"\x1a\x45\xdf\xa3"

# By FFmpeg's name of the demuxer.
_SIGNATURES = {
    "aiff": rb"FORM....AIF",
    "amr": rb"#!AMR",
    "ape": rb"MAC .[\x0e\x0f]",
    "asf": rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",
    "au": rb"\.snd\0\0",
    "avi": rb"RIFF....AVI",
    "caf": rb"caff\0\x01",
    "flac": rb"fLaC[\0\x80]\0\0",
    "flv": rb"FLV\x01.\0\0\0",
    "ircam": rb"\x64\xa3[\x01-\x04]\0",
    "matroska": MATROSKA_SIGNATURE,
    "mov": rb"\0...(?:ftyp|styp|moov|moof|free|skip|wide)|[\0-\x1f]...mdat",
    "mp3": rb"ID3[\x02-\x04]\0",
    "mpeg": rb"\0\0\x01\xba[\x21-\x7f].{7,16}\0\0\x01[\xbb-\xef]",
    "mxf": rb"\x06\x0e\x2b\x34\x02\x05\x01\x01",
    "nistsphere": rb"NIST_1A",
    "nut": rb"nut/multimedia",
    "ogg": rb"OggS\0",
    "rm": rb"\.RMF\0|\.ra\xfd\0",
    "sox": rb"\.SoX..\0\0",
    "tta": rb"TTA1[\x01\x02]\0",
    "voc": rb"Creative Voice File",
    "w64": rb"riff\x2e\x91\xcf\x11",
    "wav": rb"(?:RIF[FX]|RF64|BW64)....WAVE",
    "wv": rb"wvpk...\0",
}
_MAX_FIRST_FRAME_OFFSET = 1 << 13  # a capture may start within a frame
_MIN_FRAME_COUNT, _MIN_SHORT_FILE_FRAME_COUNT = 8, 3
_MIN_FRAME_BYTES = 8
_ID3V1_BYTES = 128
_AC3_KBPS = 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 448, 512, 576, 640
_MPEG2_KBPS = 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160
_MPEG1_KBPS = {2: (32, *_AC3_KBPS[2:15]), 3: _AC3_KBPS[:14]}  # by layer


def _parse_mpeg_audio_size(header: bytes) -> int:
    """Layers II and III of MPEG-1, 2 and 2.5."""
    version, layer = header[1] >> 3 & 3, 4 - (header[1] >> 1 & 3)
    bitrate_index, rate_index = header[2] >> 4, header[2] >> 2 & 3
    if bitrate_index in (0, 15) or rate_index == 3:
        return 0
    is_mpeg1 = version == 3
    kbps = (_MPEG1_KBPS[layer] if is_mpeg1 else _MPEG2_KBPS)[bitrate_index - 1]
    sample_rate = (44_100, 48_000, 32_000)[rate_index] // {3: 1, 2: 2, 0: 4}[version]
    sample_count = 1152 if is_mpeg1 or layer == 2 else 576
    return sample_count * kbps * 125 // sample_rate + (header[2] >> 1 & 1)


def _parse_ac3_size(header: bytes) -> int:
    rate_index, size_code = header[4] >> 6, header[4] & 63
    if rate_index == 3 or size_code >= 2 * len(_AC3_KBPS):
        return 0
    word_count = _AC3_KBPS[size_code // 2] * 96_000 // (48_000, 44_100, 32_000)[rate_index]
    return 2 * (word_count + (size_code & 1 if rate_index == 1 else 0))


class _Framing(NamedTuple):
    demuxer: str
    sync: bytes  # the pattern of a frame's start
    parse_size: Callable[[bytes], int]  # from a frame's first 8 bytes; 0 if they are invalid


_FRAMINGS = (
    _Framing("mpegts", rb"\x47[\0-\x7f].[\x10-\x3f]", lambda _: 188),
    _Framing("mpegts", rb"\x47[\0-\x7f].[\x10-\x3f]", lambda _: 192),  # M2TS has a timestamp before each packet
    _Framing("mp3", rb"\xff[\xe2-\xe5\xf2-\xf5\xfa-\xfd]", _parse_mpeg_audio_size),
    _Framing("aac", rb"\xff[\xf0\xf1\xf8\xf9]", lambda header: int.from_bytes(header[3:6]) >> 5 & 0x1FFF),
    _Framing("loas", rb"\x56[\xe0-\xff]", lambda header: (int.from_bytes(header[1:3]) & 0x1FFF) + 3),
    _Framing("ac3", rb"\x0b\x77...[\0-\x57]", _parse_ac3_size),
    _Framing("eac3", rb"\x0b\x77...[\x58-\x87]", lambda header: 2 * (int.from_bytes(header[2:4]) & 0x7FF) + 2),
    _Framing("dts", rb"\x7f\xfe\x80\x01", lambda header: (int.from_bytes(header[5:8]) >> 4 & 0x3FFF) + 1),
)
FRAMED_DEMUXERS = frozenset(framing.demuxer for framing in _FRAMINGS)
# Self-contained formats only: playlists and scripts (hls, concat, dash) can name other files and URLs.
DEMUXERS = FRAMED_DEMUXERS | _SIGNATURES.keys()


def _has_frame_chain(head: bytes, framing: _Framing) -> bool:
    sync = re.compile(framing.sync, re.DOTALL)
    for match in sync.finditer(head, 0, _MAX_FIRST_FRAME_OFFSET):
        start = position = match.start()
        frame_count = 0
        while (
            frame_count < _MIN_FRAME_COUNT and position + _MIN_FRAME_BYTES <= len(head) and sync.match(head, position)
        ):
            if (size := framing.parse_size(head[position : position + _MIN_FRAME_BYTES])) < _MIN_FRAME_BYTES:
                break
            position += size
            frame_count += 1
        is_whole_file = not start and position >= len(head) - _ID3V1_BYTES
        if frame_count < (_MIN_SHORT_FILE_FRAME_COUNT if is_whole_file else _MIN_FRAME_COUNT):
            continue
        # In silence and tones the first bytes also recur within the supposed frames.
        if head.count(head[start : start + 3], start, position) < 2 * frame_count:
            return True
    return False


def detect_container(head: bytes) -> str | None:
    """Return the demuxer for audio whose first `HEAD_BYTES` are `head`, or None if it has no header."""
    for demuxer, signature in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return demuxer
    return next((framing.demuxer for framing in _FRAMINGS if _has_frame_chain(head, framing)), None)
