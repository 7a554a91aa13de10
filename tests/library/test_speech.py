from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from helpers import audio, call, encode, silence, speech
from voxllr.audio import read_audio
from voxllr.frontends.quality import Quality
from voxllr.segmentation.channels import spoken_channels
from voxllr.segmentation.repeats import drop_repeats
from voxllr.segmentation.windows import find_spans, speech_seconds
from voxllr.tasks.speaker.scorers.gender import PitchVotes
from voxllr_training.augmentation.codecs import telephone
from voxllr_training.augmentation.nonspeech import music
from voxllr_training.augmentation.signals import add_noise

TIME = np.arange(8 * 16000) / 16000


def tone(*pitches):
    return sum(np.sin(2 * np.pi * pitch * TIME) for pitch in pitches) / len(pitches)


SOUNDS = {
    "silence": 0 * TIME,
    "offset": 0 * TIME + 0.3,
    "hiss": np.random.default_rng(1).normal(0, 0.1, len(TIME)),
    "hum": tone(50, 100, 150, 250),
    "ringback": tone(440, 480) * (TIME % 6 < 2),
    "busy": tone(425) * (TIME % 1 < 0.5),
    "keypad": np.where(TIME % 0.6 < 0.3, tone(697, 1209), tone(852, 1477)) * (TIME % 0.3 < 0.15),
    "music": 0.1 * music(len(TIME), np.random.default_rng(12345)),
    "click": np.eye(1, len(TIME), 999)[0],
    "one sample": np.ones(1),
}


@pytest.fixture(scope="module")
def segmenter(recognizer):
    return recognizer.bundle.segmenter


def seconds(segmenter, samples):
    return speech_seconds(segmenter(audio(samples))[0].spans)


@pytest.mark.parametrize("name", SOUNDS)
def test_sounds_that_are_not_speech_are_no_evidence(name, recognizer):
    sound = audio(SOUNDS[name])
    language, verified = recognizer.language(sound), recognizer.verify(sound, sound)
    assert (language.status, language.language, language.scores) == ("insufficient_speech", None, ())
    assert (verified.status, verified.llr, verified.decision) == ("insufficient_speech", 0, "inconclusive")


def test_real_hold_music_is_not_speech(recognizer):
    if not (tracks := sorted(Path("/usr/share/asterisk/moh").glob("*.wav"))):
        pytest.skip("Debian's asterisk-moh-opsound-wav is not installed")
    assert {recognizer.language(track).status for track in tracks} == {"insufficient_speech"}


def test_quiet_noisy_and_telephone_speech_is_kept(segmenter, rng):
    clean = seconds(segmenter, speech())
    assert seconds(segmenter, 1e-5 * speech()) == pytest.approx(clean, abs=0.05)
    assert seconds(segmenter, telephone(add_noise(speech(), rng, 5))) == pytest.approx(clean, rel=0.25)
    wiener = replace(segmenter, detector=replace(segmenter.detector, wiener=True))
    assert seconds(wiener, add_noise(speech(), rng, 5)) == pytest.approx(clean, rel=0.25)


def test_speech_is_found_alike_across_the_blocks_of_a_long_recording(segmenter):
    found = segmenter.detector(np.concatenate([silence(117), speech(), silence(5)]))
    assert not found[:11_680].any()
    assert found.sum() == pytest.approx(segmenter.detector(speech()).sum(), rel=0.05)


@pytest.mark.parametrize(("frames", "sizes"), [(1500, [1500]), (1502, [751] * 2), (3000, [1000] * 3)])
def test_speech_is_one_window_if_it_fits_and_otherwise_shorter_equal_ones(frames, sizes):
    spans = find_spans(np.zeros(160 * frames), np.ones(frames, bool), 15)
    assert [len(span.frames) for span in spans] == sizes
    assert np.concatenate([span.frames for span in spans]).tolist() == list(range(frames))


@pytest.mark.parametrize("codec", [("wav", "pcm_s16le"), ("mp3", "libmp3lame")])
def test_a_loop_counts_once(codec, segmenter):
    looped = read_audio(encode(np.tile(speech()[:50_037], 20), *codec)).samples[0]
    assert seconds(segmenter, looped) == pytest.approx(seconds(segmenter, speech()[:50_037]), rel=0.2)


def test_speech_that_does_not_repeat_is_untouched(segmenter):
    samples = np.concatenate([speech("john-1"), speech("john-2")])
    assert (drop_repeats(samples, voiced := segmenter.detector(samples)) == voiced).all()


@pytest.mark.parametrize("kind", ["copy", "anti-phase", "silent", "quiet and late", "noisy", "music"])
def test_ordinary_stereo_is_one_voice(kind, segmenter, rng):
    left = speech()
    right = {
        "copy": left,
        "anti-phase": -left,
        "silent": 0 * left,
        "quiet and late": 0.1 * np.roll(left, 300),
        "noisy": add_noise(left, rng, 8),
        "music": np.resize(SOUNDS["music"], len(left)),
    }[kind]
    for channels in ((left, right), (right, left)):
        (voice,) = spoken_channels(audio(*channels), segmenter.detector)
        assert voice.number is None and voice.voiced.sum() > 0.8 * segmenter.detector(left).sum()


def test_a_call_has_two_parties_despite_crosstalk_which_can_be_removed(segmenter):
    channels = np.array([[1, 0.1], [0.1, 1]]) @ call()
    assert [voice.number for voice in spoken_channels(audio(*channels), segmenter.detector)] == [1, 2]
    first, _ = spoken_channels(audio(*channels), replace(segmenter.detector, crosstalk_db=6))
    assert first.voiced[: len(speech()) // 160].sum() > 300 and not first.voiced[len(speech()) // 160 + 20 :].any()


def test_a_party_who_only_talks_over_the_other_is_still_a_party(segmenter):
    over = np.concatenate([silence(1), speech("ljspeech-1")[:32000], silence(9)])[: len(speech())]
    assert [voice.number for voice in spoken_channels(audio(speech(), over), segmenter.detector)] == [1, 2]


def test_bandwidth_noise_and_pitch_come_from_the_signal(segmenter, rng):
    def window(samples):
        return segmenter(audio(samples))[0].spans[0].cut()

    copies = speech(), telephone(speech()), add_noise(speech(), rng, 5)
    clean, narrow, noisy = (values[1:] / values[0] for values in map(Quality(), map(window, copies)))
    assert (clean[0], narrow[0]) == (0, 1) and noisy[1] < clean[1] - 10
    assert PitchVotes()(window(speech("john-1"))) < 0 < PitchVotes()(window(speech("ljspeech-1")))
