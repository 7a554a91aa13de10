"""The speech network's training examples, its import from ONNX, and what the shipped weights accept."""

from pathlib import Path

import numpy as np
import pytest

from helpers import speech
from voxllr.errors import InputError
from voxllr.maths.spectral import FRAME_RATE
from voxllr.runtime.sessions import ASSETS
from voxllr.segmentation.detector import FILTERBANK, NetworkDetector, relative_log_mel
from voxllr.segmentation.windows import MIN_SPEECH_SECONDS
from voxllr_training.augmentation.signals import change_tempo
from voxllr_training.augmentation.speech_examples import SpeechMixer, interpolate_rows, slow_down
from voxllr_training.augmentation.vocalisations import synthesise_coughs, synthesise_laughter
from voxllr_training.corpora.clips import Clip

torch = pytest.importorskip("torch")

from voxllr_training.networks.speech import import_network, select_speech_clips  # noqa: E402


@pytest.fixture(scope="module")
def detector():
    return NetworkDetector(graph=(ASSETS / "speech.onnx").read_bytes())


@pytest.mark.parametrize("synthesise", [synthesise_laughter, synthesise_coughs])
def test_synthetic_vocalisations_are_seldom_speech(synthesise, detector, rng):
    voice = speech("ljspeech-1")
    sounds = [synthesise(voice, 64_000, rng) for _ in range(50)]
    assert all(sound.std() > 0 for sound in sounds)
    accepted_count = sum(detector(sound).sum() >= MIN_SPEECH_SECONDS * FRAME_RATE for sound in sounds)
    assert accepted_count <= 7  # about 6% of such laughs are accepted; the weights of 0.2.0 accepted 29%


@pytest.mark.parametrize("synthesise", [synthesise_laughter, synthesise_coughs])
def test_a_silent_voice_gives_finite_samples(synthesise, rng):
    sound = synthesise(np.zeros(100, np.float32), 16_000, rng)
    assert np.isfinite(sound).sum() == 16_000


def test_speech_at_half_tempo_is_detected(detector):
    samples = speech("ljspeech-1")
    assert detector(change_tempo(samples, 0.5)).sum() == pytest.approx(2 * detector(samples).sum(), rel=0.1)


def test_interpolated_rows_wrap_around():
    rows = interpolate_rows(np.array([[0.0], [4.0]]), np.array([0.25, 1, 1.5, 2]))
    assert rows.ravel().tolist() == [1, 4, 2, 0]


def test_labels_follow_slowed_speech(rng):
    labels = np.arange(200) % 100 >= 50
    energies, slowed_labels = slow_down(2.0 * labels[:, None], labels, rng)
    assert len(energies) > len(labels)
    assert np.mean((energies[:, 0] > 0.5) == slowed_labels) > 0.97


def test_sounds_are_drawn_forwards_in_time(rng):
    mixer = SpeechMixer((), 0, rng)
    mixer._sounds = [np.arange(250.0)[:, None]]
    slopes = [np.median(np.diff(mixer._sound(50)[:, 0])) for _ in range(20)]
    assert min(slopes) > 0


def test_an_imported_network_computes_the_exported_function(detector):
    features = relative_log_mel(FILTERBANK.energies(speech())).astype(np.float32)
    batch = torch.from_numpy(features).T[None]
    network = import_network(ASSETS / "speech.onnx", batch).train()
    # In training mode, batch normalisation divides the variance by N, and the import by N - 1.
    np.testing.assert_allclose(network(batch)[0].detach(), detector.log_odds(features), atol=0.3)
    network = import_network(ASSETS / "speech.onnx", batch)
    np.testing.assert_allclose(network(batch)[0].detach(), detector.log_odds(features), atol=1e-3)


@pytest.mark.parametrize(("name", "code"), [("phones.onnx", "incompatible_network"), ("none", "unreadable_network")])
def test_importing_another_file_is_an_input_error(name, code):
    with pytest.raises(InputError) as error:
        import_network(ASSETS / name, torch.zeros(1, FILTERBANK.bands, 50))
    assert error.value.code == code


def test_a_small_corpus_gets_more_than_its_proportional_share():
    clips = [Clip(Path(f"{index}.wav"), corpus="small" if index < 50 else "large") for index in range(1000)]
    selected = select_speech_clips(clips, 100)
    assert len(set(selected)) == 100
    assert sum(clip.corpus == "small" for clip in selected) == 26
