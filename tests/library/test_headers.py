"""A header wins over `encoding`, and raw audio is never taken for a container."""

import numpy as np
import pytest

from error_codes import raises_code
from helpers import encode, speech
from voxllr.audio import read_audio
from voxllr.audio.headers import HEAD_BYTES, detect_container

TONE = (0.5 * np.sin(np.arange(32000) * 2 * np.pi * 440 / 16000)).astype(np.float32)
CONTAINERS = [
    ("w64", "pcm_s16le", 16000), ("caf", "pcm_s16le", 16000), ("mpegts", "aac", 48000), ("mpegts", "mp2", 48000),
    ("adts", "aac", 16000), ("mp2", "mp2", 16000), ("mp2", "mp2", 44100), ("ac3", "ac3", 44100), ("ac3", "ac3", 48000),
    ("eac3", "eac3", 48000), ("latm", "aac", 48000), ("mpeg", "mp2", 32000), ("vob", "mp2", 48000),
    ("asf", "pcm_s16le", 16000), ("avi", "pcm_s16le", 16000), ("flv", "aac", 44100), ("wv", "wavpack", 16000),
    ("mov", "aac", 16000), ("au", "pcm_s16be", 16000), ("aiff", "pcm_s16be", 16000), ("flac", "flac", 16000),
    ("ogg", "libopus", 48000), ("webm", "libopus", 48000), ("mxf_opatom", "pcm_s16le", 48000), ("rm", "ac3", 44100),
    ("nut", "pcm_s16le", 16000), ("tta", "tta", 16000), ("voc", "pcm_s16le", 16000), ("sox", "pcm_s32le", 16000),
    ("ircam", "pcm_s16le", 16000),
]  # fmt: skip
RAW_CODECS = {"mulaw": "pcm_mulaw", "alaw": "pcm_alaw", "s16le": "pcm_s16le"}


def measure_frequency(content, **options):
    return np.abs(np.fft.rfft(read_audio(content, **options).samples[0, 4000:12000], 16000)).argmax()


def encode_bare_mp3(rate):
    content = encode(TONE, "mp3", "libmp3lame", rate)
    return content[content.index(b"\xff") :]


@pytest.mark.parametrize(("container", "codec", "rate"), CONTAINERS)
@pytest.mark.parametrize("options", [{}, {"encoding": "mulaw"}])
def test_container_decodes_with_and_without_encoding(container, codec, rate, options):
    assert measure_frequency(encode(TONE, container, codec, rate), **options) == 440


@pytest.mark.parametrize("rate", [8000, 22050, 44100])
@pytest.mark.parametrize("offset", [0, 101])
def test_mp3_without_tag_wins_over_encoding_from_any_offset(rate, offset):
    assert measure_frequency(encode_bare_mp3(rate)[offset:], encoding="pcm_s16le") == 440


def test_mp3_after_long_padding_decodes():
    assert measure_frequency(bytes(50_000) + encode_bare_mp3(44100)) == 440


def test_rf64_wins_over_encoding():
    wav = encode(TONE, codec="pcm_s16le")
    sizes = b"ds64\x1c\0\0\0" + np.array([len(wav) + 28, 2 * len(TONE), len(TONE)], "<u8").tobytes() + bytes(4)
    assert measure_frequency(b"RF64\xff\xff\xff\xffWAVE" + sizes + wav[12:], encoding="mulaw") == 440


@pytest.mark.parametrize("raw_format", RAW_CODECS)
def test_raw_speech_noise_and_tones_have_no_container(raw_format, rng):
    tones = [np.sin(np.arange(32000) * 2 * np.pi * hertz / 16000) for hertz in (50, 100, 400, 425, 1000)]
    for signal in (speech()[:64_000], rng.normal(0, 0.3, 64_000), *tones):
        for gain in (1, 0.03, 0.003, 0.0005, 0):
            content = encode(signal * gain, raw_format, RAW_CODECS[raw_format], 8000)
            assert detect_container(content[:HEAD_BYTES]) is None


@pytest.mark.parametrize(
    "period", [b"\xff\xfb\x94\0", b"\xff\xe3\x18\xc4", b"\x47\0\0\x10", b"\x47\x30", b"fLaC", b"\xff"]
)
def test_repeated_sync_word_is_raw_audio(period):
    content = period * (16_000 // len(period))
    assert read_audio(content, encoding="mulaw").seconds == 2
    with raises_code("unknown_container"):
        read_audio(content)
