import numpy as np
import pytest

from error_codes import raises_code
from helpers import audio, silence, speech
from voxllr.runtime.sessions import ASSETS
from voxllr.segmentation.detector import FILTERBANK, NetworkDetector
from voxllr.segmentation.segmenter import Segmenter
from voxllr.segmentation.windows import speech_seconds
from voxllr_training.augmentation.nonspeech import calls, glides
from voxllr_training.augmentation.signals import change_speed, seconds
from voxllr_training.augmentation.sounds import Sounds
from voxllr_training.augmentation.speech_examples import VariedMixer, align_labels

WHISTLE = np.sin(2 * np.pi * 1000 * seconds(32_000)).astype(np.float32)


@pytest.fixture(scope="module")
def segmenter():
    return Segmenter(NetworkDetector(graph=(ASSETS / "speech.onnx").read_bytes()))


def found(segmenter, samples):
    return speech_seconds(segmenter(audio(samples.astype(np.float32)))[0].spans)


@pytest.mark.parametrize(("stretch", "delay"), [(1, 0), (1, 3), (2, 0)])
def test_labels_follow_a_channel_that_stretches_or_delays(stretch, delay):
    labels = np.arange(100) % 40 < 15
    moved = np.pad(labels.repeat(stretch), (delay, 0))[: 100 * stretch]
    assert align_labels(labels, 1.0 * labels[:, None], 1.0 * moved[:, None]).tolist() == moved.tolist()


@pytest.mark.parametrize("sounds", [Sounds(), Sounds({"event": [WHISTLE], "babble": [speech()]})])
def test_the_mixer_draws_speech_and_other_sounds(sounds, rng):
    mixer = VariedMixer([speech()], sounds, 12, rng)
    features, labels = map(np.stack, zip(*(mixer.draw(50) for _ in range(300)), strict=True))
    assert features.shape == (300, 50, FILTERBANK.bands)
    assert np.abs(features).max() < 1.21
    assert labels.any(axis=1).mean() == pytest.approx(0.6, abs=0.12)


def test_the_hardest_sounds_get_a_quarter_of_the_draws(rng):
    mixer, scores = VariedMixer([speech()], Sounds(), 6, rng), iter([0, 9, 1, 2, 3, 4])
    hardest = mixer._sounds[1]
    mixer.favour_hard_sounds(lambda _: next(scores))
    assert [sound is hardest for sound in mixer._sounds] == [False, True, False, False, False, False] + [True] * 2


def test_the_mixer_needs_speech(rng):
    with raises_code("no_clips_with_pauses"):
        VariedMixer([silence(2) + WHISTLE], Sounds(), 1, rng)


@pytest.mark.parametrize("make", [calls, glides])
def test_cries_and_sirens_are_not_speech(make, segmenter, rng):
    sounds = [make(48_000, rng) for _ in range(20)]
    assert {(len(sound), bool(sound.any())) for sound in sounds} == {(48_000, True)}
    assert sum(found(segmenter, sound / np.abs(sound).max()) >= 0.5 for sound in sounds) <= 1


def test_a_high_voice_is_speech(segmenter):
    spoken = speech("ljspeech-1")
    assert 1.3 * found(segmenter, change_speed(spoken, 1.3)) == pytest.approx(found(segmenter, spoken), rel=0.1)


@pytest.mark.parametrize("frames", [1, 2, 51])
def test_the_network_answers_for_every_frame(frames, segmenter):
    assert segmenter.detector.log_odds(np.zeros((frames, FILTERBANK.bands), np.float32)).shape == (frames,)


def test_one_sure_moment_in_a_sound_costs_more_than_its_frames():
    torch = pytest.importorskip("torch")
    from voxllr_training.networks.speech import detection_loss

    odds = torch.full((1, 200), -30.0)
    odds[0, 50:70] = 2.5
    expected = 0.1 * np.logaddexp(0, 2.5) + 0.3 * np.log(2)
    assert detection_loss(odds, torch.zeros(1, 200)).item() == pytest.approx(expected, rel=1e-4)


def test_a_missed_frame_costs_more_than_a_false_one():
    torch = pytest.importorskip("torch")
    from voxllr_training.networks.speech import detection_loss

    labels = (torch.arange(100) < 10).float()[None]  # too little speech to be judged as a stretch
    assert detection_loss(0 * labels, labels).item() == pytest.approx((0.9 + 0.1 * 3) * np.log(2), rel=1e-4)
