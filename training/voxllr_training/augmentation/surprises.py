"""Effects that only calibration hears.

No network, subspace or cohort is trained on these. From them calibration learns how little a score is worth
when the audio is of a kind that the models have never met.
"""

import numpy as np
import scipy.signal
from numpy.random import Generator

from voxllr.arrays import Floats
from voxllr.audio import SAMPLE_RATE
from voxllr_training.augmentation.signals import (
    Effect,
    change_speed,
    change_tempo,
    convolve,
    from_spectra,
    level,
    log_uniform,
    seconds,
    spectra,
)
from voxllr_training.augmentation.sounds import Sounds


def pitch(rng: Generator, _: Sounds) -> Effect:
    """A voice changer, or playback at the wrong rate: 3 to 12 semitones up or down."""
    factor, keep_tempo = 2 ** (rng.choice([-1, 1]) * log_uniform(rng, 3, 12) / 12), rng.random() < 0.5
    return lambda samples, _: change_speed(change_tempo(samples, 1 / factor) if keep_tempo else samples, factor)


def frequency_shift(rng: Generator, _: Sounds) -> Effect:
    """A mistuned single-sideband radio, or a ring modulator."""
    hertz, one_side = rng.choice([-1, 1]) * log_uniform(rng, 30, 700), rng.random() < 0.5

    def apply(samples: Floats, _: Generator) -> Floats:
        carrier = np.exp(2j * np.pi * hertz * seconds(len(samples)))
        return ((scipy.signal.hilbert(samples) if one_side else samples) * carrier).real

    return apply


def smear(rng: Generator, _: Sounds) -> Effect:
    """Each spectrum is held for several frames, or each band of it is delayed by its own amount."""
    size, hold, staggered = int(rng.choice([128, 256, 512])), rng.integers(2, 7), rng.random() < 0.5
    bins = np.arange(size // 2 + 1)
    delays = rng.integers(2 * hold, size=len(bins)).repeat(rng.integers(1, 16))[bins]

    def apply(samples: Floats, _: Generator) -> Floats:
        frames = spectra(samples, size)
        times = np.arange(len(frames))
        moved = frames[(times[:, None] - delays).clip(0), bins] if staggered else frames[times // hold * hold]
        return from_spectra(moved, len(samples))

    return apply


def tangle(rng: Generator, _: Sounds) -> Effect:
    """Random filters around rectifiers and wave folders: distortion like that of no real device."""
    curves = np.abs, np.sin, np.sign, np.square
    branches = [
        (rng.normal(size=(2, round(log_uniform(rng, 2, 60)))), curves[rng.integers(4)], log_uniform(rng, 0.5, 4))
        for _ in range(rng.integers(1, 4))
    ]
    dry = rng.choice([0, rng.uniform(0, 2)])

    def apply(samples: Floats, _: Generator) -> Floats:
        total = dry * samples
        for (before, after), curve, drive in branches:
            bent = curve(drive * (filtered := convolve(samples, before)) / level(filtered))
            total = total + (bent := convolve(bent - bent.mean(), after)) / level(bent)
        return total

    return apply


def chop(rng: Generator, _: Sounds) -> Effect:
    """Short pieces in a shuffled order or with random signs and gains, as from a broken buffer."""
    size, reach = round(log_uniform(rng, 0.002, 0.06) * SAMPLE_RATE), rng.choice([0, rng.uniform(2, 6)])

    def apply(samples: Floats, rng: Generator) -> Floats:
        pieces = np.resize(samples, (count := len(samples) // size + 1, size))
        order = np.argsort(np.arange(count) + reach * rng.random(count))
        return (pieces[order] if reach else pieces * rng.normal(size=(count, 1))).ravel()[: len(samples)]

    return apply


def warp(rng: Generator, _: Sounds) -> Effect:
    """The spectrum, stretched unevenly along frequency or cut to a comb of narrow bands."""
    size, uneven = int(rng.choice([256, 512, 1024])), rng.random() < 0.6
    bins = np.arange(size // 2 + 1)
    factors = np.exp(np.interp(np.sqrt(bins / bins[-1]), np.linspace(0, 1, 6), rng.normal(0, 0.35, 6)))
    sources = (bins * factors).astype(int).clip(0, bins[-1]) if uneven else bins
    gains = 1 if uneven else np.sin(bins * log_uniform(rng, 10, 200) / bins[-1]) > rng.uniform(-0.3, 0.7)
    return lambda samples, _: from_spectra(spectra(samples, size)[:, sources] * gains, len(samples))
