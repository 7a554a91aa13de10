"""Frame-level features as stages. Each yields one (T, F) row for every 10 ms of the window."""

from dataclasses import dataclass

import numpy as np

from voxllr.arrays import Floats
from voxllr.audio import SAMPLE_RATE
from voxllr.maths import transforms
from voxllr.maths.gmm import Gmm
from voxllr.maths.spectral import HOP, Filterbank, cepstra
from voxllr.model import Stage
from voxllr.segmentation.windows import Window


def centred(window: Window, filterbank: Filterbank) -> Floats:
    """The window's samples, extended so that one analysis frame is centred on each of its 10 ms steps."""
    spare = filterbank.frame_ms * SAMPLE_RATE // 1000 - HOP
    return np.pad(window.samples, (spare // 2, spare - spare // 2), "symmetric")


@dataclass(frozen=True, eq=False)
class Frames(Stage):
    pooling = "concatenate"


@dataclass(frozen=True, eq=False)
class LogMel(Frames, Filterbank):
    def __call__(self, window: Window) -> Floats:
        return self.log_mel(centred(window, self))


@dataclass(frozen=True, eq=False)
class Rasta(Frames):
    """Drops the lowest `skip` bands, which hold line signalling, and filters the rest."""

    skip: int = 0

    def __call__(self, log_mel: Floats) -> Floats:
        return transforms.rasta(log_mel[:, self.skip :])


@dataclass(frozen=True, eq=False)
class Cepstra(Frames):
    count: int = 20

    def __call__(self, log_mel: Floats) -> Floats:
        return cepstra(log_mel, self.count)


@dataclass(frozen=True, eq=False)
class Deltas(Frames):
    order: int = 2

    def __call__(self, frames: Floats) -> Floats:
        return transforms.with_deltas(frames, self.order)


@dataclass(frozen=True, eq=False)
class ShiftedDeltas(Frames):
    spread: int = 1
    shift: int = 3
    blocks: int = 7

    def __call__(self, frames: Floats) -> Floats:
        return transforms.with_shifted_deltas(frames, self.spread, self.shift, self.blocks)


@dataclass(frozen=True, eq=False)
class Normalise(Frames):
    width: int | None = None
    variance: bool = True

    def __call__(self, frames: Floats) -> Floats:
        return transforms.normalise(frames, self.width, self.variance)


@dataclass(frozen=True, eq=False)
class Gaussianise(Frames):
    width: int = 300

    def __call__(self, frames: Floats) -> Floats:
        return transforms.gaussianise(frames, self.width)


@dataclass(frozen=True, eq=False)
class Voiced(Frames):
    """Drops the margins around speech, and keeps one frame in `every`. Its second input is the window."""

    every: int = 1

    def __call__(self, frames: Floats, window: Window) -> Floats:
        return frames[window.voiced][:: self.every]


@dataclass(frozen=True, eq=False)
class Statistics(Stage):
    """Baum-Welch statistics against a universal background model."""

    pooling = "sum"

    ubm: Gmm
    order: int = 1

    @property
    def costly(self) -> bool:
        return True

    def __call__(self, frames: Floats) -> Floats:
        return self.ubm.statistics(frames, self.order)


@dataclass(frozen=True, eq=False)
class Moments(Stage):
    """The sums of [1, x, x^2] over (T, F) frames."""

    pooling = "sum"

    @property
    def costly(self) -> bool:
        return True

    def __call__(self, frames: Floats) -> Floats:
        return np.concatenate([[len(frames)], frames.sum(axis=0), (frames**2).sum(axis=0)], dtype=np.float32)
