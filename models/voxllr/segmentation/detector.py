"""Which 10 ms frames are speech.

Detectors see log-mel energies below 4 kHz, relative to the loudest moment nearby, so neither level nor
bandwidth matters to them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from voxllr.arrays import Bools, Floats
from voxllr.maths.gmm import Gmm
from voxllr.maths.spectral import HOP, Filterbank, cepstra, hop_power
from voxllr.maths.transforms import with_deltas
from voxllr.model import Model, OnnxModel
from voxllr.runtime.progress import checkpoint

FILTERBANK = Filterbank(bands=48, low=100.0, high=3800.0, frame_ms=32, preemphasis=0.9, stride=2)
_STEP = FILTERBANK.stride * HOP
_REACH = 100  # steps of 20 ms on each side, over which the loudest moment is sought
_RANGE = 1e-6  # of the energies that are told apart
_BLOCK, _CONTEXT = 6000, 200  # steps analysed at a time, and shared with each neighbouring block
_BRIEF = 750  # steps in a stretch for which one sure moment is enough
_FAINT_DB = 40  # speech this far below the rest is an echo or a bystander


def relative_log_mel(energies: Floats) -> Floats:
    """(T, F) band energies as logarithms, about -1 to 1, relative to the loudest moment nearby."""
    peak = maximum_filter1d(energies.sum(axis=1), 2 * _REACH + 1)[:, None]
    return np.log(energies / (peak + 1e-20) + _RANGE) / 6 + 1.2


def nearby_peaks(power: Floats) -> Floats:
    return maximum_filter1d(power, 21)


def audible(peaks: Floats, of_speech: Floats) -> Bools:
    """Which `nearby_peaks` are not faint beside those of the recording's speech."""
    return peaks > np.quantile(of_speech, 0.8) * 10 ** (-_FAINT_DB / 10)


def wiener_filter(energies: Floats) -> Floats:
    """Attenuate steady noise, estimated from the quietest fifth of the (T, F) frames."""
    quiet = energies[np.argsort(energies.sum(axis=1))[: max(1, len(energies) // 5)]].mean(axis=0)
    gain = 1 - quiet / np.maximum(uniform_filter1d(energies, 3, axis=0), quiet + 1e-20)
    return energies * np.maximum(gain, 0.2) ** 2


@dataclass(frozen=True, eq=False, kw_only=True)
class Detector(Model):
    """Speech has log odds above `threshold`, and lies within a second of 0.4 s that average above `sure`.

    `wiener` filters the signal for detection only. With `crosstalk_db`, a party's frames are dropped where
    the other channel of a call is that much louder (both from but-sre2008 section 3).
    """

    threshold: float = -1.75  # below zero, since noise buries the weak frames of speech
    sure: float = 2.5
    wiener: bool = False
    crosstalk_db: float | None = None

    def log_odds(self, features: Floats) -> Floats:
        """(T,) evidence of speech in (T, F) relative log-mel frames."""
        raise NotImplementedError

    def __call__(self, samples: Floats) -> Bools:
        """(len(samples) // HOP,) flags for a whole recording, without speech that is faint beside the rest."""
        power = hop_power(samples)
        voiced = np.zeros(len(power), bool)
        if not power.any():
            return voiced
        for first in range(0, len(samples) // _STEP, _BLOCK):
            checkpoint()
            start = max(0, first - _CONTEXT)
            piece = samples[start * _STEP : (first + _BLOCK + _CONTEXT) * _STEP]
            flags = self.detect(piece)[first - start :][:_BLOCK].repeat(FILTERBANK.stride)
            voiced[first * FILTERBANK.stride :][: len(flags)] = flags
        if voiced.any():
            peaks = nearby_peaks(power)
            voiced &= audible(peaks, peaks[voiced])
        return voiced

    def detect(self, samples: Floats) -> Bools:
        """A flag for each 20 ms of any stretch of audio, from the few seconds around it."""
        peak = np.abs(samples).max()
        energies = FILTERBANK.energies(samples / peak if peak else samples)
        if not len(energies):
            return np.zeros(0, bool)
        odds = self.log_odds(relative_log_mel(wiener_filter(energies) if self.wiener else energies))
        smooth = uniform_filter1d(odds, 20)
        # Minutes of music have many chances to sound like speech once, so there the best moment must be surer.
        spoken = smooth.max() > self.sure + max(0, np.log(len(odds) / _BRIEF) / 2)
        return (odds > self.threshold) & maximum_filter1d(smooth > self.sure, _REACH + 1) & spoken


@dataclass(frozen=True, eq=False, kw_only=True)
class NetworkDetector(Detector, OnnxModel):
    """A small ONNX network from [1, F, T] frames to [1, T] log odds."""

    graph: bytes

    def onnx(self) -> bytes:
        return self.graph

    def log_odds(self, features: Floats) -> Floats:
        return self.session.run(None, {"features": features.T[None]})[0][0]


def gmm_detector_features(features: Floats) -> Floats:
    """Cepstra with slow deltas, and how much they vary within half a second."""
    frames = with_deltas(cepstra(features, 10, lifter=0), order=1)
    return np.hstack([frames, np.log(uniform_filter1d(frames[:, 10:] ** 2, 25, axis=0).clip(0) + 1e-4)])


@dataclass(frozen=True, eq=False, kw_only=True)
class GmmDetector(Detector):
    """The smoothed likelihood ratio of a speech and a non-speech mixture (mitll-lre2011 section 3.1.1)."""

    speech: Gmm
    other: Gmm

    def log_odds(self, features: Floats) -> Floats:
        frames = gmm_detector_features(features)
        ratio = self.speech.log_likelihoods(frames) - self.other.log_likelihoods(frames)
        return uniform_filter1d(ratio.clip(-5, 5), 9)
