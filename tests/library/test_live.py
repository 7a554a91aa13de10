"""A stream gives a file's result, however its bytes arrive."""

import numpy as np
import pytest

from helpers import SAMPLES, audio, call, encode, silence, speech
from voxllr.audio import read_audio
from voxllr.live import Stream
from voxllr.live.speech import VoiceWindow, release_old_samples

KNOWN = SAMPLES / "john-1.ogg"
WIDE = {"encoding": "pcm_s16le", "sample_rate": 16000}


def pcm(samples):
    return (samples.T * 32767).astype("<i2").tobytes()


def streamed(recognizer, content, size=1 << 30, **options):
    stream = Stream(recognizer, **{"language": False, "enroll": KNOWN, **options})
    updates = [update for first in range(0, len(content), size) for update in stream.feed(content[first:][:size])]
    return [*updates, stream.finish()]


@pytest.mark.parametrize(
    ("encoding", "container", "codec", "rate"),
    [("mulaw", "mulaw", "pcm_mulaw", 8000), ("alaw", "alaw", "pcm_alaw", 8000), ("g722", "g722", "g722", 16000)],
)
def test_the_result_is_the_files_in_frames_of_any_size(recognizer, encoding, container, codec, rate):
    content = encode(speech("john-2"), container, codec, rate)
    whole, framed = (streamed(recognizer, content, size, encoding=encoding) for size in (1 << 30, 157))
    assert whole == framed and [update.type for update in whole] == ["update"] * (len(whole) - 1) + ["final"]
    assert len(whole) >= 6
    expected = recognizer.verify(KNOWN, read_audio(content, encoding=encoding))
    assert whole[-1].verify.llr == pytest.approx(expected.llr, abs=0.5)


def test_the_language_comes_early_and_ends_as_the_files(recognizer):
    updates = streamed(recognizer, pcm(speech()), enroll=None, language=True, **WIDE)
    assert {update.language.language for update in updates if update.seconds >= 4} == {"en"}
    expected = recognizer.language(KNOWN).scores[0].llr
    assert updates[-1].language.scores[0].llr == pytest.approx(expected, abs=0.5)


def test_the_verdict_leaves_a_speaker_who_has_handed_over(recognizer):
    content = pcm(np.concatenate([speech(name) for name in ("john-2", "ljspeech-1", "ljspeech-2")]))
    decisions = [update.verify.decision for update in streamed(recognizer, content, **WIDE)]
    assert "same" in decisions and decisions[-1] == "different"


def test_two_channels_need_a_choice(recognizer):
    content, options = pcm(call("john-2", "ljspeech-2")), {**WIDE, "channels": 2}
    assert streamed(recognizer, content, **options)[-1].verify.status == "multiple_speakers"
    for choice in ({"channel": "A"}, {"ignore": SAMPLES / "ljspeech-1.ogg"}):
        assert streamed(recognizer, content, **options, **choice)[-1].verify.decision == "same"


@pytest.mark.parametrize("known", ["audio", "voiceprint"])
def test_a_copy_of_the_enrollment_is_shared_audio_in_every_window(recognizer, known):
    """Its pauses are cut from the windows, and it is longer than the first one."""
    parts = [part for name in ("john-1", "john-2") for part in np.array_split(speech(name), 6)]
    samples = np.concatenate([signal for part in parts for signal in (part, silence(0.73))])
    enroll = audio(samples) if known == "audio" else recognizer.enrol(audio(samples))
    content = encode(samples[1234:], "mulaw", "pcm_mulaw", 8000)
    results = [update.verify for update in streamed(recognizer, content, enroll=enroll, encoding="mulaw")]
    assert {result.decision for result in results} == {"inconclusive"}
    assert results[-1].status == "shared_audio"


def test_a_shared_passage_is_set_aside_and_the_rest_is_scored(recognizer):
    passage, own = speech()[:48_000], speech("john-2")
    result = streamed(recognizer, pcm(np.concatenate([passage, own])), **WIDE)[-1].verify
    expected = recognizer.verify(KNOWN, audio(np.concatenate([passage, own])))
    assert result.decision == "same"
    assert result.test_speech_seconds == pytest.approx(expected.test_speech_seconds, abs=0.7)


def test_a_voice_retains_the_samples_of_its_latest_windows_only():
    window = VoiceWindow(None, 0, 0, np.zeros(250), np.arange(500), np.ones(500, bool), np.zeros((500, 160)))
    assert [item.samples is not None for item in release_old_samples([window] * 5)] == [False] * 2 + [True] * 3
