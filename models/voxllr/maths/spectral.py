"""Log-mel filterbanks and MFCC, as Kaldi computes them without dither.

Each frame loses its mean, is pre-emphasised, windowed and zero-padded to a power of two. Triangles that
are linear in mel weigh its power spectrum. Frames lie wholly inside the signal (Kaldi's `snip-edges`).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from voxllr.arrays import Floats
from voxllr.audio import SAMPLE_RATE
from voxllr.model import Model

HOP = SAMPLE_RATE // 100
FRAME_RATE = SAMPLE_RATE // HOP
_FFT = 512
_BLOCK = 256  # frames transformed at a time, so that they stay in the cache
_FLOOR = np.finfo(np.float32).eps


def hops(samples: Floats) -> Floats:
    """A (T, HOP) view of the whole 10 ms steps of a signal."""
    return samples[: len(samples) // HOP * HOP].reshape(-1, HOP)


def hop_power(samples: Floats) -> Floats:
    """(T,) variance of each 10 ms step, without a copy of the signal."""
    steps = hops(samples)
    return np.maximum(np.einsum("ij,ij->i", steps, steps) / HOP - steps.mean(axis=1) ** 2, 0)


def decibels(power: Floats) -> Floats:
    """Relative to the peak, and floored 100 dB below it."""
    return 10 * np.log10(power / max(float(power.max(initial=0)), 1e-30) + 1e-10)


def mel(hertz: Floats | float) -> Floats:
    return 1127.0 * np.log1p(np.asarray(hertz) / 700.0)


@dataclass(frozen=True, eq=False)
class Filterbank(Model):
    """Log-mel analysis of 16 kHz samples, which are multiplied by `scale` first."""

    bands: int = 80
    low: float = 20.0
    high: float = 8000.0
    frame_ms: int = 25
    window: Literal["povey", "hamming"] = "povey"
    preemphasis: float = 0.97
    scale: float = 32768.0
    stride: int = 1  # in hops of 10 ms

    def validate(self) -> None:
        if not (0 <= self.low < self.high <= SAMPLE_RATE / 2 and 10 <= self.frame_ms <= 32 and self.bands > 1):
            raise ValueError("a filterbank needs 0 <= low < high <= 8000, frames of 10 to 32 ms and 2 bands")

    @cached_property
    def _taper(self) -> Floats:
        size = self.frame_ms * SAMPLE_RATE // 1000
        taper = np.hamming(size) if self.window == "hamming" else np.hanning(size) ** 0.85
        return (taper * self.scale).astype(np.float32)

    @cached_property
    def edges(self) -> Floats:
        """(bands + 2,) corners of the triangles, in mel."""
        return np.linspace(mel(self.low), mel(self.high), self.bands + 2)

    @cached_property
    def triangles(self) -> Floats:
        """(257, bands) weights of the power spectrum's bins."""
        return mel_triangles(self.edges)

    def power(self, samples: Floats) -> Floats:
        """(T, 257) power spectra."""
        return self._analyse(samples, None)

    def energies(self, samples: Floats) -> Floats:
        """(T, bands) band energies."""
        return self._analyse(samples, self.triangles)

    def log_mel(self, samples: Floats) -> Floats:
        """(T, bands) natural-log band energies."""
        return floored_log(self.energies(samples))

    def _analyse(self, samples: Floats, weights: Floats | None) -> Floats:
        size, hop = len(self._taper), self.stride * HOP
        count = max(0, (len(samples) - size) // hop + 1)
        out = np.empty((count, _FFT // 2 + 1 if weights is None else weights.shape[1]), np.float32)
        padded = np.zeros((min(count, _BLOCK), _FFT), np.float32)
        for first in range(0, count, _BLOCK):
            piece = np.asarray(samples[first * hop : (first + _BLOCK - 1) * hop + size], np.float32)
            raw = sliding_window_view(piece, size)[::hop]
            # Pre-emphasis is linear, so it is applied once to the signal and not to each overlapping frame.
            emphasised = np.append(piece[:1], piece[1:] - self.preemphasis * piece[:-1])
            means = raw.mean(axis=1, keepdims=True)
            frames = padded[: len(raw), :size]
            np.subtract(sliding_window_view(emphasised, size)[::hop], (1 - self.preemphasis) * means, out=frames)
            frames[:, :1] = (1 - self.preemphasis) * (raw[:, :1] - means)
            frames *= self._taper
            power = np.abs(scipy.fft.rfft(padded[: len(raw)]))
            power *= power
            out[first : first + len(raw)] = power if weights is None else power @ weights
        return out


def mel_triangles(edges: Floats) -> Floats:
    """(257, bands) triangular weights with the given (bands + 2,) corners in mel."""
    bins = mel(np.fft.rfftfreq(_FFT, 1 / SAMPLE_RATE))[:, None]
    rising = (bins - edges[:-2]) / (edges[1:-1] - edges[:-2])
    falling = (edges[2:] - bins) / (edges[2:] - edges[1:-1])
    return np.maximum(0, np.minimum(rising, falling)).astype(np.float32)


def floored_log(energies: Floats) -> Floats:
    return np.log(np.maximum(energies, _FLOOR))


def cepstra(log_mel: Floats, count: int, lifter: float = 22.0) -> Floats:
    """(T, count) liftered cepstra of (T, bands) log energies, starting with C0."""
    bands = log_mel.shape[1]
    if not 0 < count <= bands:
        raise ValueError(f"{count} cepstra cannot come from {bands} bands")
    order = np.arange(count)
    basis = np.sqrt(2 / bands) * np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, order))
    basis[:, 0] /= np.sqrt(2)
    if lifter:
        basis *= 1 + lifter / 2 * np.sin(np.pi * order / lifter)
    return log_mel @ basis.astype(np.float32)
