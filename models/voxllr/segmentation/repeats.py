"""Find looped audio, so that repetition is not counted as evidence.

The level contour's autocorrelation proposes a period. The waveform must confirm it: a person who says the
same thing twice never repeats that.
"""

import numpy as np
import scipy.fft
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from voxllr.arrays import Bools, Floats
from voxllr.maths.spectral import HOP, decibels, hop_power

_SHORTEST = 20  # frames in a period
_PROBE = 20  # frames of waveform compared
_CONTOUR_MATCH, _WAVE_MATCH = 0.9, 0.8  # correlations; lossy coding after the looping stays above them
_SAME_DB = 3


def drop_repeats(samples: Floats, voiced: Bools) -> Bools:
    """Unflag the frames that repeat those one period earlier."""
    frames = np.flatnonzero(voiced)
    if len(frames) < 2 * _SHORTEST:
        return voiced
    first, last = frames[0], frames[-1] + 1
    samples = samples[first * HOP : last * HOP]
    contour = decibels(uniform_filter1d(hop_power(samples).astype(np.float64), 5).clip(0)).clip(-40)
    period = _period(contour)
    if period is None or not _waveform_repeats(
        samples, int(contour[: min(period, len(contour) - period)].argmax()), period
    ):
        return voiced
    repeated = uniform_filter1d(np.abs(contour[period:] - contour[:-period]), 51) < _SAME_DB
    kept = voiced.copy()
    kept[first + period : last] &= ~maximum_filter1d(repeated, 11)
    return kept


def _correlate(first: Floats, second: Floats) -> Floats:
    """sum(first[lag + t] * second[t]) for every lag from 0."""
    size = scipy.fft.next_fast_len(len(first) + len(second), real=True)
    return scipy.fft.irfft(scipy.fft.rfft(first, size) * scipy.fft.rfft(second, size).conj(), size)[: len(first)]


def _period(contour: Floats) -> int | None:
    centred = contour - contour.mean()
    energy = np.cumsum(centred**2), np.cumsum(centred[::-1] ** 2)
    match = (_correlate(centred, centred) / np.sqrt(energy[0] * energy[1] + 1e-9)[::-1])[: int(0.7 * len(contour))]
    # The first peak after the contour has once ceased to match itself.
    apart = np.maximum.accumulate(match < 0.5) & (np.arange(len(match)) >= _SHORTEST)
    peaks = np.flatnonzero(apart & (match > _CONTOUR_MATCH) & (match == maximum_filter1d(match, 11)))
    return int(peaks[0]) if len(peaks) else None


def _waveform_repeats(samples: Floats, frame: int, period: int) -> bool:
    start = max(0, min(frame - _PROBE // 2, len(samples) // HOP - period - _PROBE - 2)) * HOP
    probe = samples[start : start + _PROBE * HOP].astype(np.float64)
    later = samples[start + (period - 2) * HOP : start + (period + _PROBE + 2) * HOP].astype(np.float64)
    return bool(_correlate(later, probe).max() > _WAVE_MATCH * np.linalg.norm(probe) * np.linalg.norm(later))
