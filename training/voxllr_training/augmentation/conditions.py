"""The copies of a data set that a recipe can ask for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.random import Generator
from pydantic import ConfigDict, PositiveInt

from voxllr.arrays import Floats
from voxllr.audio import SAMPLE_RATE
from voxllr.runtime.files import digest
from voxllr_training.augmentation.chains import Chain
from voxllr_training.augmentation.codecs import telephone, transcode
from voxllr_training.augmentation.signals import add_noise, change_speed, colour, reverberate
from voxllr_training.augmentation.sounds import read_sounds

_CHAINS = {"chain": Chain.draw, "denoised": Chain.denoised, "surprise": Chain.surprise}


def random_room(samples: Floats, rng: Generator, babble: Sequence[Floats] = ()) -> Floats:
    """Another microphone, often in another room and with noise, sometimes through a lossy codec."""
    if rng.random() < 0.5:
        samples = reverberate(samples, rng)
    if rng.random() < 0.7:
        samples = add_noise(samples, rng, rng.uniform(6, 25), babble)
    samples = colour(samples, rng)
    return transcode(samples, "libmp3lame", SAMPLE_RATE, 24_000) if rng.random() < 0.1 else samples


@dataclass(frozen=True)
class Condition:
    """One copy of a data set.

    `channel` is `clean`; `mulaw` (plain 8 kHz mu-law); `room` (`random_room`); `telephone` (a random line, half
    the time after a random room); `chain` (a random chain of effects, which several speakers share);
    `denoised` (the same with noise suppression alone); or `surprise` (the same with effects that are kept for
    calibration). Chains draw on the real `sounds`, if any, and take at `most` that many clips of a session.

    `speed` other than 1 makes new speakers. `seconds` keeps a random excerpt of that length, after `join` has made
    one recording of each session's clips. Copies that differ only in `take` draw different random channels.
    """

    __pydantic_config__ = ConfigDict(extra="forbid")

    channel: Literal["clean", "mulaw", "room", "telephone", "chain", "denoised", "surprise"] = "clean"
    speed: float = 1.0
    seconds: float | None = None
    join: bool = False
    take: int = 0
    most: PositiveInt | None = None
    sounds: Path | None = None

    def __post_init__(self) -> None:
        if not 0.5 <= self.speed <= 2 or (self.seconds is not None and self.seconds < 0.5):
            raise ValueError("speed must be 0.5 to 2, and seconds at least 0.5")
        if self.most and not self.chained:
            raise ValueError("most is a setting of the channels chain, denoised and surprise")

    @property
    def chained(self) -> bool:
        return self.channel in _CHAINS

    def generator(self, *subject: object) -> Generator:
        """Seeded by this condition and `subject`, wherever the files lie."""
        return np.random.default_rng(
            int(digest(self.channel, self.speed, self.seconds, self.join, self.take, *subject), 16)
        )

    def apply(self, samples: Floats, rng: Generator, babble: Sequence[Floats] = (), line: int = 0) -> Floats:
        """`babble` is other people's speech to mix in. `line` chooses the chain."""
        if self.seconds and (spare := len(samples) - round(self.seconds * SAMPLE_RATE)) > 0:
            first = int(rng.integers(spare))
            samples = samples[first : first + len(samples) - spare]
        if len(samples) < SAMPLE_RATE // 10:
            return samples
        if self.speed != 1:
            samples = change_speed(samples, self.speed)
        if self.chained:
            samples = chain_of(self, line)(samples, rng)
        if self.channel == "room" or (self.channel == "telephone" and rng.random() < 0.5):
            samples = random_room(samples, rng, babble)
        if self.channel in ("mulaw", "telephone"):
            samples = telephone(samples, rng if self.channel == "telephone" else None)
        return np.asarray(samples, np.float32)


@lru_cache(maxsize=32)
def chain_of(condition: Condition, line: int) -> Chain:
    return _CHAINS[condition.channel](condition.generator(line), read_sounds(condition.sounds))
