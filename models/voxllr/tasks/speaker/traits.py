"""What a recording's sound tells of how far its speaker scores can be trusted.

An effect that the models never met moves every voice the same way, which a scorer reads as likeness. The embedding
does not show this, but the network's hidden layers do: their mean, the texture, leaves its usual range.
"""

from dataclasses import dataclass

import numpy as np

from voxllr.arrays import Floats, check_shape, unit_rows
from voxllr.frontends.quality import Measures
from voxllr.model import Model, Stage

COUNT = 3  # of the traits that come before the channel's direction
_LONGEST = 15.0  # seconds, past which a texture is taken to be as steady as it gets
_UNIT = 4.0  # of logarithms, chosen so that traits span about as much as other side information


def length_basis(seconds: Floats) -> Floats:
    """(..., 3). A short recording's texture strays further by chance, and these terms describe how much."""
    return np.minimum(seconds, _LONGEST)[..., None] ** np.array([0, -0.5, -1])


@dataclass(frozen=True, eq=False)
class Reference(Model):
    """The textures of one kind of audio, as a Gaussian."""

    mean: Floats  # (D,)
    whitening: Floats  # (D, D)
    usual: Floats  # (3,) coefficients of `length_basis`, for the logarithm of a clean recording's distance

    def validate(self) -> None:
        check_shape("whitening", self.whitening, len(self.mean), len(self.mean))
        check_shape("usual", self.usual, 3)

    def excess(self, textures: Floats, seconds: Floats) -> Floats:
        """The log Mahalanobis distance, less that of a clean recording of the same length."""
        distances = np.linalg.norm((textures - self.mean) @ self.whitening, axis=-1)
        return np.log(distances + 1e-6) - length_basis(seconds) @ self.usual


@dataclass(frozen=True, eq=False)
class Traits(Stage):
    """Damage, novelty, strength, and then the direction of the channel, from `VoiceAndChannel` and the quality.

    Damage is the distance from clean training audio, and novelty that from all of it, simulated channels included.
    Strength is the log length of the embedding, which is short for a voice that the network can barely make out.
    """

    clean: Reference
    everything: Reference

    def __call__(self, textures: Floats, strengths: Floats, channels: Floats, quality: Floats) -> Floats:
        texture = textures.mean(axis=0)
        excesses = [
            reference.excess(texture, Measures.of(quality).seconds) for reference in (self.clean, self.everything)
        ]
        traits = _UNIT * np.array([*excesses, strengths.mean()])
        return np.concatenate([traits, unit_rows(channels.sum(axis=0))], dtype=np.float32)
