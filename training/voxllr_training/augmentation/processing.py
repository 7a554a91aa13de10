"""What equipment and software do to a signal: distortion, gain control, noise suppression and lost frames.

Each function draws the settings of one effect of its family. Effects expect speech of about unit level.
"""

from collections.abc import Callable

import numpy as np
import scipy.fft
from numpy.random import Generator
from scipy.ndimage import uniform_filter, uniform_filter1d

from voxllr.arrays import Floats
from voxllr.audio import SAMPLE_RATE
from voxllr_training.augmentation import acoustics
from voxllr_training.augmentation.signals import (
    Effect,
    change_tempo,
    from_spectra,
    level,
    log_uniform,
    seconds,
    spectra,
)
from voxllr_training.augmentation.sounds import Sounds


def distortion(rng: Generator, _: Sounds) -> Effect:
    """Hard, soft or one-sided clipping, or the dead zone of a poor amplifier."""
    limit, other = log_uniform(rng, 0.08, 3), log_uniform(rng, 0.2, 5)
    curves: tuple[Callable[[Floats], Floats], ...] = (
        lambda samples: samples.clip(-limit, limit),
        lambda samples: np.tanh(samples / limit),
        lambda samples: samples.clip(-limit, limit * other),
        lambda samples: samples - samples.clip(-other / 15, other / 15),
    )
    curve = curves[rng.choice(4, p=[0.55, 0.25, 0.12, 0.08])]
    return lambda samples, _: curve(samples)


def few_bits(rng: Generator, _: Sounds) -> Effect:
    step = log_uniform(rng, 0.03, 1.0)
    return lambda samples, _: np.round(samples / step) * step


def dynamics(rng: Generator, _: Sounds) -> Effect:
    """A compressor or automatic gain control, or else an expander or a noise gate."""
    width, threshold = round(log_uniform(rng, 0.005, 0.4) * SAMPLE_RATE), log_uniform(rng, 0.02, 0.5)
    compress, strength = rng.random() < 0.6, rng.uniform(0.5, 1)

    def apply(samples: Floats, _: Generator) -> Floats:
        ratio = np.sqrt(uniform_filter1d(samples**2, width).clip(1e-12)) / threshold
        return samples * (ratio.clip(1) ** -strength if compress else ratio.clip(1e-3, 1) ** (8 * strength - 3))

    return apply


def suppression(rng: Generator, sounds: Sounds, harsh: bool = False) -> Effect:
    """Noise, usually, and then a spectral gate, spectral subtraction or a Wiener filter.

    A `harsh` one has no floor and no smoothing.
    """
    noisy = acoustics.noise(rng, sounds) if rng.random() < 0.85 else None
    size, floor = int(rng.choice([256, 512, 1024])), float(rng.choice([0, log_uniform(rng, 0.01, 0.3)]))
    rule, over, quantile = rng.integers(3), log_uniform(rng, 1.5, 16), rng.uniform(0.15, 0.5)
    smoothing = (1, 1) if rng.random() < 0.4 else (rng.integers(1, 6), rng.integers(1, 16))
    if harsh:
        floor, smoothing = 0, (1, 1)

    def apply(samples: Floats, rng: Generator) -> Floats:
        frames = spectra(noisy(samples, rng) if noisy else samples, size)
        power = np.abs(frames) ** 2 + 1e-12
        ratio = power / (over * np.quantile(power[:: 1 + len(power) // 200], quantile, axis=0).astype(np.float32))
        gain = ratio > 1 if rule == 0 else np.sqrt((1 - 1 / ratio).clip(0)) if rule == 1 else ratio / (1 + ratio)
        return from_spectra(frames * uniform_filter(gain.astype(np.float32), smoothing).clip(floor), len(samples))

    return apply


def spectral_damage(rng: Generator, _: Sounds) -> Effect:
    """Holes in the spectrogram, a change of its contrast, or lost phase: the marks of enhancers and vocoders."""
    size, kind = int(rng.choice([128, 256, 512, 1024])), rng.integers(3)
    amount, width = rng.uniform(0.2, 1), rng.integers(1, 12)

    def apply(samples: Floats, rng: Generator) -> Floats:
        frames = spectra(samples, size)
        chance = rng.random(frames.shape, np.float32)
        if kind == 0:
            frames *= chance.repeat(width, axis=1)[:, : frames.shape[1]] > amount / 2
        elif kind == 1:
            frames *= (np.abs(frames) + 1e-3) ** np.float32(amount - 0.5)
        else:
            frames *= np.cos(turn := np.float32(2 * np.pi * amount) * chance) + 1j * np.sin(turn)
        return from_spectra(frames, len(samples))

    return apply


def frame_loss(rng: Generator, _: Sounds) -> Effect:
    """Frames lost singly or in bursts, and replaced by silence, by faint noise or by the last good frame."""
    size, share = int(rng.choice([10, 20, 20, 20, 30, 40, 60])) * SAMPLE_RATE // 1000, rng.uniform(0.02, 0.3)
    burst, filling = rng.choice([1, 1, 1, 2, 3]), rng.choice(["silence", "noise", "repeat"], p=[0.55, 0.1, 0.35])

    def apply(samples: Floats, rng: Generator) -> Floats:
        frames = np.resize(samples, (count := len(samples) // size + 1, size))
        lost = (rng.random(count) < share).repeat(burst)[:count]
        if filling == "repeat":
            frames = frames[np.maximum.accumulate(np.where(lost, 0, np.arange(count)))]
        else:
            frames[lost] = rng.normal(0, 0.03 if filling == "noise" else 0, (lost.sum(), size))
        return frames.ravel()[: len(samples)]

    return apply


def modulation(rng: Generator, _: Sounds) -> Effect:
    """A gain or a delay that wavers: tremolo, a tape's flutter, or, mixed with the original, a flanger or chorus."""
    kind, depth = rng.integers(3), rng.uniform(0.3, 1)
    hertz = log_uniform(rng, *((2, 30), (1, 12), (0.2, 3))[kind])
    swing = depth * SAMPLE_RATE * (0.012 / hertz if kind == 1 else log_uniform(rng, 0.0005, 0.004))
    lag = rng.choice([0, rng.uniform(0, 0.04) * SAMPLE_RATE])

    def apply(samples: Floats, rng: Generator) -> Floats:
        wave = np.sin((2 * np.pi * (hertz * seconds(len(samples)) + rng.random())).astype(np.float32))
        if kind == 0:
            return samples * (1 + depth * wave)
        places = np.arange(len(samples))
        return np.interp(places - lag - swing * (1 + wave), places, samples) + (samples if kind == 2 else 0)

    return apply


def tempo(rng: Generator, _: Sounds) -> Effect:
    factor, size = log_uniform(rng, 0.7, 1.45), int(rng.choice([256, 512, 1024]))
    return lambda samples, _: change_tempo(samples, factor, size)


def _envelopes(power: Floats, order: int) -> Floats:
    """(T, bins) amplitudes of the all-pole model of each power spectrum, by the Levinson recursion."""
    lags = scipy.fft.irfft(power)[:, : order + 1].astype(np.float64)
    error, filters = lags[:, 0] * 1.0001 + 1e-12, np.zeros_like(lags)
    filters[:, 0] = 1
    for step in range(1, order + 1):
        reflection = -(filters[:, :step] * lags[:, step:0:-1]).sum(axis=1) / error
        filters[:, : step + 1] += reflection[:, None] * filters[:, step::-1].copy()
        error *= 1 - reflection**2
    responses = np.abs(scipy.fft.rfft(filters.astype(np.float32), 2 * power.shape[1] - 2))
    return np.sqrt(error.clip(0), dtype=np.float32)[:, None] / (responses + 1e-6)


def vocoder(rng: Generator, _: Sounds) -> Effect:
    """The vocal tract's resonances on another source: noise, which whispers, or a buzz of one pitch."""
    order, size = int(rng.integers(10, 28)), int(rng.choice([320, 512]))
    period = None if rng.random() < 0.7 else round(SAMPLE_RATE / rng.uniform(80, 240))

    def apply(samples: Floats, rng: Generator) -> Floats:
        source = rng.standard_normal(len(samples), np.float32)
        if period:
            source[::period] += 60
        envelopes = _envelopes(np.abs(spectra(samples, size)) ** 2, order)
        return from_spectra(spectra(source / level(source), size) * envelopes, len(samples))

    return apply
