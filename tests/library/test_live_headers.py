"""A stream's decoder follows WAV headers, refuses other containers and buffers little."""

import io
import tracemalloc
import wave

import numpy as np
import pytest

from error_codes import raises_code
from helpers import encode, speech
from voxllr.audio import read_audio
from voxllr.excerpt import Excerpt
from voxllr.live.decoding import LiveDecoder

SAMPLES = speech()[:40_000]
PCM = (SAMPLES * 32767).astype("<i2").tobytes()


def wrap_in_wav(content, rate=16000):
    output = io.BytesIO()
    with wave.open(output, "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(content)
    return output.getvalue()


def decode_stream(content, frame_size=1 << 30, **declared):
    """Return the (samples, channels) and the warnings."""
    decoder = LiveDecoder(Excerpt(**{"encoding": "pcm_s16le", **declared}))
    seconds = []
    for start in range(0, len(content), frame_size):
        decoder.add(content[start : start + frame_size])
        seconds += decoder.iter_seconds()
    decoder.flush_input()
    return np.concatenate([*seconds, *decoder.iter_seconds(), decoder.decode_rest()]), decoder.build_warnings()


@pytest.mark.parametrize(
    ("codec", "rate"),
    [("pcm_s16le", 16000), ("pcm_s24le", 96000), ("pcm_f32le", 44100), ("pcm_u8", 11025), ("pcm_alaw", 8000)],
)
def test_initial_header_overrides_declared_format(codec, rate):
    content = encode(np.stack([SAMPLES, SAMPLES / 2]), "wav", codec, rate)
    samples, (warning,) = decode_stream(content, frame_size=333, encoding="mulaw")
    np.testing.assert_allclose(samples.T, read_audio(content).samples, atol=1e-4)
    assert warning.code == "header_overrides_settings"
    assert (warning.parameters["sample_rate"], warning.parameters["channels"]) == (rate, 2)


@pytest.mark.parametrize("frame_size", [7, 684, 1 << 30])
@pytest.mark.parametrize("tag", [b"", b"LIST\x05\0\0\0INFOx\0"])
def test_header_on_every_frame_gives_the_raw_samples(frame_size, tag):
    content = b"".join(wrap_in_wav(PCM[start : start + 640]) + tag for start in range(0, len(PCM), 640))
    samples, warnings = decode_stream(content, frame_size, sample_rate=16000)
    np.testing.assert_array_equal(samples, decode_stream(PCM, sample_rate=16000)[0])
    assert not warnings


def test_padding_of_odd_data_chunk_is_dropped():
    content = encode(SAMPLES[:322], "wav", "pcm_mulaw", 8000)  # 161 samples
    assert len(decode_stream(content * 10, frame_size=5, encoding="mulaw")[0]) == 3220


def test_samples_that_resemble_a_header_are_kept():
    content = PCM[:1000] + b"RIFF" + PCM[1000:2000] + b"LIST"
    assert len(decode_stream(content, frame_size=3, sample_rate=16000)[0]) == len(content) // 2


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (wrap_in_wav(PCM) + wrap_in_wav(PCM, 8000), "stream_format_changed"),
        (wrap_in_wav(PCM, 100), "unsupported_layout"),
        (b"RIFF\0\0\0\0WAVE" + bytes(99), "invalid_wav_header"),
        (encode(SAMPLES, "wav", "adpcm_ms"), "unsupported_wav_format"),
        (encode(SAMPLES * np.nan), "non_finite_samples"),
        (encode(SAMPLES, "webm", "libopus"), "unsupported_stream_container"),
        (encode(SAMPLES, "adts", "aac"), "unsupported_stream_container"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_header_raises_its_code(content, code):
    with raises_code(code):
        decode_stream(content)


def test_a_second_at_the_highest_rate_is_not_buffered_whole():
    decoder = LiveDecoder(Excerpt(encoding="pcm_s16le", sample_rate=768_000, channels=8))
    frame = bytes(768 * 16 * 5)
    seconds = []
    tracemalloc.start()
    try:
        for _ in range(200):
            decoder.add(frame)
            seconds += decoder.iter_seconds()
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(seconds) == 1
    assert peak_bytes < 4 << 20  # the second has 12 MB
