"""The embedded bundle on recordings that share a channel, and what replies say of their quality."""

from itertools import combinations

import numpy as np
import pytest
import scipy.signal

from helpers import audio, encode, silence, speech

VOICES = "john-1", "ljspeech-1", "cori-1"


def steep_band(samples, _):
    return scipy.signal.fftconvolve(samples, scipy.signal.firwin(801, (300, 3400), pass_zero=False, fs=16000), "same")


def gated(samples, rng):
    noise = rng.normal(0, 0.3 * samples.std(), len(samples))
    spectra, gate = scipy.signal.stft(samples + noise)[2], 2 * np.abs(scipy.signal.stft(noise)[2]).mean()
    return scipy.signal.istft(spectra * (np.abs(spectra) > gate))[1]


def clipped(samples, _):
    return (20 * samples / np.abs(samples).max()).clip(-1, 1)


def lost_frames(samples, rng):
    return samples * (rng.random(len(samples)) > 0.15).repeat(320)[: len(samples)]


def held_samples(samples, _):
    """No model is fitted on this."""
    return scipy.signal.resample_poly(samples, 1, 6).repeat(6)


@pytest.mark.parametrize("effect", [steep_band, gated, clipped, lost_frames, held_samples])
def test_strangers_on_one_channel_are_not_the_same(effect, recognizer, rng):
    for first, second in combinations([audio(effect(speech(name), rng)) for name in VOICES], 2):
        result = recognizer.verify(first, second)
        assert result.status == "ok" and result.llr < result.threshold


def test_recorded_pairs_of_strangers_are_not_the_same(recognizer, faults):
    firsts = [
        path for kind in ("strangers_*", "one_word", "baby_cry", "dog_bark") for path in faults.glob(f"{kind}_a.*")
    ]
    assert len(firsts) >= 18
    seconds = (path.with_stem(f"{path.stem[:-1]}b") for path in firsts)
    assert [a.name for a, b in zip(firsts, seconds, strict=True) if recognizer.verify(a, b).decision == "same"] == []


def test_quality_describes_each_side(recognizer, rng):
    clean = speech("john-2")
    narrow = encode(clean + rng.normal(0, 0.1 * clean.std(), len(clean)), codec="pcm_mulaw", rate=8000)
    quality = recognizer.verify(audio(speech()), narrow).quality
    assert quality.enroll.bandwidth_hz > 6000 and 3500 < quality.test.bandwidth_hz < 4400
    assert quality.enroll.snr_db > 30 > quality.test.snr_db > 15
    assert quality.enroll.familiar and quality.test.familiar
    assert recognizer.verify(audio(speech()), audio(silence(2))).quality.test is None
