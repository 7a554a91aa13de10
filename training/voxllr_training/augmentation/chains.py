"""Random chains of effects. One chain can be put on many recordings, as one telephone line is on many calls."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from voxllr.arrays import Floats
from voxllr_training.augmentation import acoustics, codecs, processing, surprises
from voxllr_training.augmentation.signals import Effect, level
from voxllr_training.augmentation.sounds import Sounds

Family = Callable[[Generator, Sounds], Effect]

# How often each family is drawn, in the order in which a real recording would meet them.
FAMILIES: dict[Family, float] = {
    processing.vocoder: 0.35,
    acoustics.room: 2.0,
    acoustics.noise: 2.2,
    acoustics.music: 0.9,
    acoustics.device: 1.8,
    processing.suppression: 1.2,
    processing.dynamics: 0.7,
    processing.distortion: 1.0,
    processing.spectral_damage: 0.4,
    processing.modulation: 0.4,
    processing.tempo: 0.25,
    acoustics.echo: 0.4,
    acoustics.band: 1.6,
    codecs.resampling: 0.8,
    processing.few_bits: 0.3,
    codecs.codec: 2.4,
    processing.frame_loss: 0.9,
}
# The probability of each family in a chain of only the effects that most real recordings have.
_COMMON_FAMILIES: dict[Family, float] = {
    acoustics.room: 0.45,
    acoustics.noise: 0.45,
    acoustics.music: 0.12,
    acoustics.device: 0.35,
    processing.dynamics: 0.12,
    codecs.draw_telephone_line: 0.35,
    codecs.codec: 0.12,
}
SURPRISES: tuple[Family, ...] = (
    surprises.pitch,
    surprises.frequency_shift,
    surprises.smear,
    surprises.tangle,
    surprises.chop,
    surprises.warp,
)
_LENGTHS = 0.36, 0.32, 0.19, 0.09, 0.04  # the shares of chains with one to five effects
_SHUFFLED = 0.15  # the share of chains whose effects come in any order
_PEAK = 0.7


@dataclass(frozen=True, eq=False)
class Chain:
    effects: Mapping[str, Effect]  # by family, in order

    @classmethod
    def draw(cls, rng: Generator, sounds: Sounds) -> Chain:
        shares, count = np.array(list(FAMILIES.values())), 1 + rng.choice(len(_LENGTHS), p=_LENGTHS)
        places = rng.choice(len(shares), count, replace=False, p=shares / shares.sum())
        families = [list(FAMILIES)[place] for place in (places if rng.random() < _SHUFFLED else sorted(places))]
        return cls({family.__name__: family(rng, sounds) for family in families})

    @classmethod
    def draw_common(cls, rng: Generator, sounds: Sounds) -> Chain:
        """Draw at least one of the `_COMMON_FAMILIES`."""
        families = [family for family, probability in _COMMON_FAMILIES.items() if rng.random() < probability]
        return cls({family.__name__: family(rng, sounds) for family in families or [acoustics.noise]})

    @classmethod
    def surprise(cls, rng: Generator, sounds: Sounds) -> Chain:
        """One of the `SURPRISES`, sometimes followed by an ordinary codec."""
        families = [SURPRISES[rng.integers(len(SURPRISES))], *[codecs.codec] * (rng.random() < 0.2)]
        return cls({family.__name__: family(rng, sounds) for family in families})

    @classmethod
    def denoised(cls, rng: Generator, sounds: Sounds) -> Chain:
        """Noise suppression alone. It is common on real calls, and at its harshest rare among random chains."""
        return cls({"suppression": processing.suppression(rng, sounds, harsh=rng.random() < 0.5)})

    def __call__(self, samples: Floats, rng: Generator) -> Floats:
        for effect in self.effects.values():
            samples = np.asarray(effect(samples / np.float32(level(samples)), rng), np.float32)
        return samples * np.float32(_PEAK / (np.abs(samples).max() + 1e-9))
