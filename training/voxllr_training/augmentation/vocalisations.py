"""Synthetic laughter and coughs, resynthesised from a vowel of a real recording.

Linear prediction splits the vowel into a glottal residual and a vocal tract filter. Each burst resamples the residual,
mixes it with aspiration noise and filters it again. So the voice is real, and only the articulation differs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.linalg import solve_toeplitz
from scipy.ndimage import uniform_filter1d
from scipy.signal import firwin, lfilter

from voxllr.arrays import Floats
from voxllr.audio import SAMPLE_RATE
from voxllr_training.augmentation.signals import colour, excerpt, level, log_uniform

_VOWEL_SIZE = 1920
_LPC_ORDER = 18
_PREEMPHASIS = 1.0, -0.9
_VOWEL_BAND = firwin(31, 1500, fs=SAMPLE_RATE)  # excludes fricatives
_ANTI_ALIASING = firwin(31, 4000, fs=SAMPLE_RATE)
_PERIODIC = 0.4  # the share of vowels whose residual is replaced by a pulse train, as clear laughter has


@dataclass(frozen=True, eq=False)
class Vowel:
    residual: Floats  # (_VOWEL_SIZE,), at a constant unit level
    polynomial: Floats  # (_LPC_ORDER + 1,) denominator of the vocal tract filter
    noise_pole: float  # 0 to 1: how much the aspiration falls with frequency

    @classmethod
    def extract(cls, samples: Floats, rng: Generator) -> Self:
        """Analyse the loudest 120 ms of a random 1.5 s of `samples`."""
        segment = excerpt(samples, 12 * _VOWEL_SIZE, rng).astype(float)
        centre = int(uniform_filter1d(lfilter(_VOWEL_BAND, 1, segment) ** 2, _VOWEL_SIZE).argmax())
        window = segment.take(centre - _VOWEL_SIZE // 2 + np.arange(_VOWEL_SIZE), mode="wrap")
        window = lfilter(_PREEMPHASIS, 1, window / level(window)) + rng.normal(0, 1e-3, _VOWEL_SIZE)
        tapered = window * np.hanning(_VOWEL_SIZE)
        correlation = np.array([tapered[lag:] @ tapered[: _VOWEL_SIZE - lag] for lag in range(_LPC_ORDER + 1)])
        polynomial = np.append(1, -solve_toeplitz(correlation[:-1], correlation[1:]))
        residual = lfilter(polynomial, 1, window)
        if rng.random() < _PERIODIC:
            period = rng.choice([64, 96, 120, 128])  # each divides _VOWEL_SIZE
            residual = (np.arange(_VOWEL_SIZE) % period == period // 2) - 1 / period
        residual = np.convolve(residual, _ANTI_ALIASING, "same")
        residual /= np.sqrt(uniform_filter1d(residual**2, 400).clip(1e-12))
        return cls(residual, polynomial, rng.uniform(0.4, 0.95))

    def synthesise_voicing(self, pitch_factors: Floats) -> Floats:
        """The vowel at unit level, with its pitch multiplied by one factor for each sample."""
        positions = np.cumsum(pitch_factors) % _VOWEL_SIZE
        source = np.interp(positions, np.arange(_VOWEL_SIZE), self.residual)
        voicing = lfilter([1], np.convolve(self.polynomial, _PREEMPHASIS), source)
        return voicing / level(voicing)

    def synthesise_aspiration(self, size: int, damping: float, rng: Generator) -> Floats:
        """Noise through the vocal tract, at unit level. A `damping` below 1 widens the formants."""
        polynomial = np.convolve(self.polynomial * damping ** np.arange(_LPC_ORDER + 1), [1, -self.noise_pole])
        noise = lfilter([1], polynomial, rng.normal(size=size))
        return noise / level(noise)


_BoutGenerator = Callable[[list[Vowel], float, Generator], Floats]


def _make_envelope(size: int, start: float, peak: float, end: float, exponent: float = 1) -> Floats:
    """A gain that rises from 0 to 1 and falls again, at these fractions of `size`."""
    return np.interp(np.linspace(0, 1, size), [start, peak, end], [0, 1, 0]) ** exponent


def _make_contour(size: int, point_count: int, deviation: float, rng: Generator) -> Floats:
    """A random factor around 1, interpolated between `point_count` log-normal values."""
    points = rng.lognormal(0, deviation, point_count)
    return np.interp(np.linspace(0, point_count - 1, size), np.arange(point_count), points)


def _make_inhalation(vowel: Vowel, rng: Generator) -> Floats:
    """A breath between two bouts, sometimes with a high-pitched voiced part."""
    size = int(rng.uniform(0.15, 0.6) * SAMPLE_RATE)
    breath = vowel.synthesise_aspiration(size, rng.uniform(0.9, 1), rng)
    if rng.random() < 0.35:
        breath += log_uniform(rng, 0.5, 4) * vowel.synthesise_voicing(
            rng.uniform(1.3, 3) * _make_contour(size, 4, 0.15, rng)
        )
    return breath / level(breath) * _make_envelope(size, 0, rng.uniform(0.3, 0.8), 1) * log_uniform(rng, 0.02, 0.5)


def _make_laughter_bout(vowels: list[Vowel], pitch: float, rng: Generator) -> Floats:
    """2 to 11 aspirated bursts at 3.5 to 7 Hz, whose pitch and level tend to fall."""
    period, duty = SAMPLE_RATE / rng.uniform(3.5, 7), rng.uniform(0.35, 0.9)
    pitch_decay, level_decay = rng.uniform(0.93, 1.02), rng.uniform(0.8, 1.03)
    breathiness, glide = log_uniform(rng, 0.015, 0.7), rng.normal(-0.12, 0.2)
    jitter, damping = log_uniform(rng, 0.003, 0.05), rng.uniform(0.93, 1)
    arch = rng.uniform(0, 0.4)
    voicing_floor = rng.choice([0, 0, rng.uniform(0, 0.3)])
    vowel, bursts = vowels[0], []
    for index in range(rng.integers(2, 12)):
        if rng.random() < 0.15:
            vowel = vowels[rng.integers(len(vowels))]
        prolongation = rng.uniform(1.3, 3) if rng.random() < (0.3 if index == 0 else 0.05) else 1
        size = int(period * prolongation * rng.lognormal(0.015 * index, 0.1))
        contour = _make_contour(size, 4, 0.08, rng) * _make_contour(size, size // 120, jitter, rng)
        contour *= np.exp(glide * np.linspace(-0.5, 0.5, size)) * pitch * pitch_decay**index * rng.lognormal(0, 0.07)
        onset = (1 - np.clip(duty * rng.lognormal(0, 0.15), 0.2, 0.95)) / prolongation
        contour *= 1 + arch * (_make_envelope(size, onset - 0.1, (1 + onset) / 2, 1.1, 0.6) - 0.7)
        peak = onset + (1 - onset) * rng.uniform(0.1, 0.5)
        voicing_gain = _make_envelope(size, onset, peak, 1, rng.uniform(0.5, 2)) + voicing_floor
        noise_gain = breathiness * (0.15 + _make_envelope(size, 0, onset, 1, 1.5))
        burst = voicing_gain * vowel.synthesise_voicing(contour)
        burst += noise_gain * vowel.synthesise_aspiration(size, damping, rng)
        bursts.append(burst * level_decay**index * rng.lognormal(0, 0.3))
    return np.concatenate(bursts)


def _make_cough_bout(vowels: list[Vowel], pitch: float, rng: Generator) -> Floats:
    """1 to 5 coughs, each an explosive onset, decaying turbulence and a rough voiced phase."""
    duration, voicing = rng.uniform(0.18, 0.5), log_uniform(rng, 0.15, 3)
    damping, jitter = rng.uniform(0.9, 1), log_uniform(rng, 0.008, 0.15)
    coughs = []
    for index in range(rng.integers(1, 6)):
        vowel = vowels[rng.integers(len(vowels))]
        size = int(duration * rng.lognormal(0, 0.2) * SAMPLE_RATE)
        contour = pitch * _make_contour(size, size // 80, jitter, rng) * np.linspace(1, rng.uniform(0.6, 1.1), size)
        turbulence_gain = _make_envelope(size, 0, rng.uniform(0.01, 0.08), 1, rng.uniform(1, 5))
        voicing_gain = log_uniform(rng, 0.15, 3) * _make_envelope(size, 0, 0.04, rng.uniform(0.15, 0.5))
        onset = rng.uniform(0.25, 0.65)
        voicing_gain += voicing * _make_envelope(size, onset, onset + 0.1, 1, rng.uniform(0.7, 2))
        cough = turbulence_gain * vowel.synthesise_aspiration(size, damping, rng)
        cough += voicing_gain * vowel.synthesise_voicing(contour)
        cough *= _make_contour(size, size // 200, 0.25, rng) * 0.85**index * rng.lognormal(0, 0.25)
        coughs.append(np.pad(cough, (0, int(log_uniform(rng, 0.01, 0.25) * SAMPLE_RATE))))
    return np.concatenate(coughs)


def _join_bouts(voice: Floats, size: int, make_bout: _BoutGenerator, rng: Generator) -> Floats:
    vowels = [Vowel.extract(voice, rng) for _ in range(3)]
    pitch = log_uniform(rng, 0.9, 2.2)
    sound = np.zeros(0)
    while len(sound) < size:
        vowels.append(vowels.pop(0))
        parts = [sound, make_bout(vowels, pitch * rng.lognormal(0, 0.12), rng)]
        if rng.random() < 0.6:
            parts.append(_make_inhalation(vowels[-1], rng))
        sound = np.concatenate([*parts, np.zeros(int(log_uniform(rng, 0.02, 0.7) * SAMPLE_RATE))])
    return colour(sound[:size].astype(np.float32), rng, 3)


def synthesise_laughter(voice: Floats, size: int, rng: Generator) -> Floats:
    """`size` samples of laughter in the voice of the recording `voice`."""
    return _join_bouts(voice, size, _make_laughter_bout, rng)


def synthesise_coughs(voice: Floats, size: int, rng: Generator) -> Floats:
    """`size` samples of coughing in the voice of the recording `voice`."""
    return _join_bouts(voice, size, _make_cough_bout, rng)
