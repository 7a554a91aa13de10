"""Raw audio that is not what was declared gets a warning, and no verdict against the speaker."""

import numpy as np
import pytest

from error_codes import raises_code
from helpers import SAMPLES, encode, speech
from voxllr.audio import read_audio
from voxllr.live import Stream

KNOWN = SAMPLES / "john-1.ogg"


def encode_raw(samples, encoding, rate):
    raw_format = encoding.removeprefix("pcm_")
    return encode(samples, raw_format, f"pcm_{raw_format}", rate)


@pytest.mark.parametrize("name", ["john-2", "ljspeech-1", "cori-1"])
@pytest.mark.parametrize(("encoding", "rate"), [("mulaw", 8000), ("alaw", 8000), ("pcm_s16le", 16000)])
def test_correctly_declared_speech_has_no_warning(name, encoding, rate):
    for gain in (1, 0.01):
        content = encode_raw(speech(name) * gain, encoding, rate)
        assert not read_audio(content, encoding=encoding, sample_rate=rate).warnings


@pytest.mark.parametrize("encoding", ["mulaw", "alaw", "pcm_s16le"])
def test_correctly_declared_tones_noise_and_8_bit_speech_have_no_warning(encoding, rng):
    phases = np.arange(80_000) * 2 * np.pi / 16000
    ringing = 0.2 * (np.sin(440 * phases) + np.sin(480 * phases))
    for signal in (ringing, 0.3 * np.sin(400 * phases), rng.normal(0, 0.1, 80_000), 0 * phases):
        assert not read_audio(encode_raw(signal, encoding, 8000), encoding=encoding, sample_rate=8000).warnings
    coarse = encode_raw(np.round(speech() * 128) / 128, encoding, 16000)
    assert not read_audio(coarse, encoding=encoding, sample_rate=16000).warnings


@pytest.mark.parametrize(
    ("actual", "declared"),
    [
        ("alaw", "mulaw"),
        ("mulaw", "alaw"),
        ("pcm_s16le", "mulaw"),
        ("mulaw", "g722"),
        *((name, "pcm_s16le") for name in ("mulaw", "pcm_s16be", "pcm_u8", "pcm_s24le", "pcm_s32le", "pcm_f32le")),
    ],
)
def test_wrong_encoding_is_named(actual, declared):
    (warning,) = read_audio(encode_raw(speech(), actual, 8000), encoding=declared, sample_rate=8000).warnings
    assert (warning.code, warning.parameters["detected_encoding"]) == ("encoding_mismatch", actual)


def test_two_channels_declared_as_one_are_named():
    content = encode_raw(np.stack([speech()[:64_000], speech("ljspeech-1")[:64_000]]), "pcm_s16le", 16000)
    (warning,) = read_audio(content, encoding="pcm_s16le", sample_rate=16000).warnings
    assert (warning.code, warning.parameters["detected_channels"]) == ("encoding_mismatch", 2)


@pytest.mark.parametrize("name", ["john-2", "ljspeech-1"])
@pytest.mark.parametrize(("actual", "declared"), [(24000, 16000), (16000, 8000), (8000, 16000), (48000, 16000)])
def test_wrong_rate_is_reported_in_the_right_direction(name, actual, declared):
    content = encode_raw(speech(name), "pcm_s16le", actual)
    (warning,) = read_audio(content, encoding="pcm_s16le", sample_rate=declared).warnings
    assert warning.code == "sample_rate_mismatch"
    assert (warning.parameters["estimated_sample_rate"] > declared) == (actual > declared)


@pytest.mark.parametrize(
    ("actual", "declared", "code"),
    [
        (("pcm_s16le", 24000), ("pcm_s16le", 16000), "sample_rate_mismatch"),
        (("pcm_s16le", 8000), ("pcm_s16le", 16000), "sample_rate_mismatch"),
        (("alaw", 8000), ("mulaw", 8000), "encoding_mismatch"),
    ],
)
def test_misdeclared_audio_is_never_different_and_is_not_stored(recognizer, actual, declared, code):
    content = encode_raw(speech("john-2"), *actual)
    options = {"encoding": declared[0], "sample_rate": declared[1]}
    stream = Stream(recognizer, language=False, enroll=KNOWN, **options)
    updates = [*stream.feed(content), stream.finish()]
    audio = read_audio(content, **options)
    file_results = recognizer.verify(KNOWN, audio), recognizer.verify(audio, KNOWN, force=True)
    assert [warning.code for warning in updates[-1].warnings] == [code]
    assert all(code in result.warning_codes for result in (updates[-1].verify, *file_results))
    assert min(result.llr for result in (*(update.verify for update in updates), *file_results)) >= 0
    with raises_code(code):
        recognizer.enrol(audio)
    assert [warning.code for warning in recognizer.enrol(audio, force=True).warnings] == [code]
