"""Detect speech that plays too fast or too slowly, because raw audio was declared at the wrong sample rate.

A wrong rate scales pitch, formants and tempo by one factor, which no voice does. A small network classifies each
second of audio as non-speech or as speech at one of `SPEEDS`. Seconds of one voice are not independent, so their
evidence is averaged and not summed. `voxllr_training.networks.speed` trains the network.
"""

from functools import cache
from importlib.resources import files

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import load

from voxllr.arrays import Floats
from voxllr.audio.samples import SAMPLE_RATE

SPEEDS = 1, 1 / 6, 1 / 3, 1 / 2, 2 / 3, 3 / 2, 2, 3  # the declared rate over the true one; the last class is non-speech
STACKED_FRAMES = 1, 3, 2  # consecutive input frames that each hidden layer concatenates
_FRAME_COUNT, _FRAME_SAMPLES, _HOP_SAMPLES = 48, 512, 320
_TAPER = np.hanning(_FRAME_SAMPLES).astype(np.float32)
_BINS = slice(2, 122)  # 60 to 3,800 Hz, so that the bandwidth of the declared rate does not matter
_TILT = np.arange(_BINS.start, _BINS.stop, dtype=np.float32)
_DYNAMIC_RANGE = 1e-6
_MIN_SPEECH_POSTERIOR = 0.8
_MAX_SPEECH_SECONDS, _MAX_SECONDS = 30, 600  # after either of which the result is final
_MAX_LOG_ODDS = 12.0  # of one second
_PRIOR_SECONDS = 2  # without evidence, added to the average so that little speech needs strong evidence
# For each wrong speed, chosen on `dev`. Children sound like fast adults, so a fast speed needs more.
_MIN_LOG_ODDS = np.where(np.array(SPEEDS[1:]) > 1, 1.5, 0.75)


def compute_features(second: Floats) -> Floats:
    """Compute (T, F) log spectra, about -1 to 1 and relative to their peak, of (SAMPLE_RATE,) samples."""
    frames = sliding_window_view(second, _FRAME_SAMPLES)[::_HOP_SAMPLES][:_FRAME_COUNT]
    frames = frames / max(float(np.abs(second).max()), 1e-30)
    frames -= frames.mean(axis=1, keepdims=True)
    power = np.abs(scipy.fft.rfft(frames * _TAPER)[:, _BINS]) ** 2 * _TILT
    return np.log(power / (power.max() + 1e-20) + _DYNAMIC_RANGE) / 6 + 1.3


def split_seconds(samples: Floats) -> Floats:
    """Return an (N, SAMPLE_RATE) view of the whole seconds of `samples`."""
    return samples[: len(samples) // SAMPLE_RATE * SAMPLE_RATE].reshape(-1, SAMPLE_RATE)


@cache
def _load_weights() -> dict[str, Floats]:
    arrays = load((files("voxllr") / "assets/speed.safetensors").read_bytes())
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def compute_logits(features: Floats) -> Floats:
    """Compute the logits of `SPEEDS` and of non-speech from (T, F) `features`."""
    weights = _load_weights()
    for index, frame_count in enumerate(STACKED_FRAMES):
        stacked = features.reshape(len(features) // frame_count, -1)
        features = np.maximum(stacked @ weights[f"hidden.{index}.weight"].T + weights[f"hidden.{index}.bias"], 0)
    return weights["output.weight"] @ features.mean(axis=0) + weights["output.bias"]


class SpeedEstimator:
    """Accumulates the evidence of one recording, until the result is final."""

    def __init__(self) -> None:
        self._remainder: Floats | None = None  # (samples, channels) short of a second
        self._log_odds_sum = np.zeros(len(SPEEDS) - 1)  # of each wrong speed against the declared one
        self._speech_seconds = self._audible_seconds = 0
        self.speed: float = 1  # unless the speech plainly has another of `SPEEDS`

    def add_samples(self, samples: Floats) -> None:
        """Add (samples, channels) audio at 16 kHz."""
        if self._remainder is not None:
            samples = np.concatenate([self._remainder, samples])
        whole_count = len(samples) // SAMPLE_RATE * SAMPLE_RATE
        self._remainder = samples[whole_count:].copy()
        for start in range(0, whole_count, SAMPLE_RATE):
            for second in samples[start : start + SAMPLE_RATE].T:
                if self._speech_seconds < _MAX_SPEECH_SECONDS and self._audible_seconds < _MAX_SECONDS and second.any():
                    self._add_second(second)

    def _add_second(self, second: Floats) -> None:
        self._audible_seconds += 1
        logits = compute_logits(compute_features(second))
        likelihoods = np.exp(logits - logits.max())
        if likelihoods[:-1].sum() < _MIN_SPEECH_POSTERIOR * likelihoods.sum():
            return
        self._speech_seconds += 1
        self._log_odds_sum += (logits[1:-1] - logits[0]).clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)
        # A result is withdrawn at lower odds than it needed, so that it does not alternate.
        threshold = _MIN_LOG_ODDS if self.speed == 1 else _MIN_LOG_ODDS / 2
        margins = self._log_odds_sum / (self._speech_seconds + _PRIOR_SECONDS) - threshold
        self.speed = SPEEDS[1 + int(margins.argmax())] if margins.max() >= 0 else 1
