"""Bandwidth and noise level, measured from the signal and not from its header."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.fft

from voxllr.arrays import Floats
from voxllr.audio import SAMPLE_RATE
from voxllr.maths.spectral import decibels, hop_power
from voxllr.model import Stage
from voxllr.segmentation.windows import Window

QUALITY, SECONDS = "quality", "seconds"  # the names that every graph has for these stages
_SIZE = 256
_TAPER = np.kaiser(_SIZE, 10).astype(np.float32)
_EMPTY_DB = 55  # a band this far below the whole signal's mean density holds little but the dither
_CLIFF_DB = 31  # and one this far below the top of the telephone band, little but a codec's noise
_TOP = slice(2000 * _SIZE // SAMPLE_RATE, 3400 * _SIZE // SAMPLE_RATE)


def bandwidth(window: Window) -> float:
    """How many Hz of the spectrum hold signal."""
    frames = window.samples[: len(window.samples) // _SIZE * _SIZE].reshape(-1, _SIZE)
    spectrum: Floats = (np.abs(scipy.fft.rfft(frames * _TAPER)) ** 2).mean(axis=0)
    floor = max(spectrum.mean() * 10 ** (-_EMPTY_DB / 10), np.median(spectrum[_TOP]) * 10 ** (-_CLIFF_DB / 10))
    filled = spectrum > floor
    return float(filled.mean()) * SAMPLE_RATE / 2


def signal_to_noise(window: Window) -> float:
    """0 to 50 dB. Noise is the level of the quietest 50 ms pieces, which margins and closures supply."""
    power = hop_power(window.samples)
    pieces = decibels(power[: len(power) // 5 * 5].reshape(-1, 5).mean(axis=1))
    low, high = np.quantile(pieces, [0.05, 0.85])
    return float(np.clip(high - low, 0, 50))


class Measures(NamedTuple):
    """The values of a quality stage by name: of one recording, or as columns of many."""

    seconds: Any  # of speech
    narrow: Any  # 1 for telephone bandwidth, 0 for wideband
    snr_db: Any
    bandwidth_hz: Any = None  # bundles of version 0.1 do not measure it

    @classmethod
    def of(cls, sums: Floats) -> Measures:
        seconds = sums[..., 0].clip(1e-3)
        return cls(seconds, *(sums.T[1:] / seconds))


def seconds_of(values: Mapping[str, Floats]) -> float:
    """The speech behind a recording's values."""
    return float(Measures.of(values[QUALITY]).seconds)


@dataclass(frozen=True, eq=False)
class QualityAndBandwidth(Stage):
    """The `Measures` of a window, all but the first multiplied by its seconds, so that windows add."""

    pooling = "sum"

    def __call__(self, window: Window) -> Floats:
        narrow = np.interp(hertz := bandwidth(window), (4400, 5400), (1, 0))
        return window.seconds * np.array([1, narrow, signal_to_noise(window), hertz], np.float32)


@dataclass(frozen=True, eq=False)
class Quality(QualityAndBandwidth):
    """The same without the bandwidth, as bundles of version 0.1 hold it."""

    def __call__(self, window: Window) -> Floats:
        return super().__call__(window)[:3]


@dataclass(frozen=True, eq=False)
class Seconds(Stage):
    """(1,) seconds of speech."""

    pooling = "sum"

    def __call__(self, window: Window) -> Floats:
        return np.array([window.seconds], np.float32)
