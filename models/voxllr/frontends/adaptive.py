"""Feature stages that were fitted to data: vocal tract length, channel compensation and RDLT."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxllr.arrays import Floats, check_shape
from voxllr.frontends.frames import Frames, centred
from voxllr.maths.gmm import Gmm, split_statistics
from voxllr.maths.spectral import Filterbank, cepstra, floored_log, mel, mel_triangles
from voxllr.maths.subspace import Subspace
from voxllr.maths.transforms import normalise
from voxllr.segmentation.windows import Window

_VTLN_CEPSTRA = 12


@dataclass(frozen=True, eq=False)
class Vtln(Frames):
    """Log-mel frames under whichever frequency warp a mixture of normalised speech finds likeliest."""

    filterbank: Filterbank
    warps: tuple[float, ...]
    gmm: Gmm | None  # None while it is being trained: no warp

    @property
    def costly(self) -> bool:
        return True

    @cached_property
    def _triangles(self) -> Floats:
        """(warps, 257, bands). A warp is linear up to a knee, and leaves both ends of the band in place."""
        low, high = self.filterbank.low, self.filterbank.high
        hertz, knee = 700 * np.expm1(self.filterbank.edges / 1127), low + 0.8 * (high - low)
        edges = (np.interp(hertz, (low, knee, high), (low, low + (knee - low) * warp, high)) for warp in self.warps)
        return np.stack([mel_triangles(mel(corners)) for corners in edges])

    def choose(self, window: Window) -> tuple[float, Floats, Floats]:
        """The warp, its log-mel frames, and the normalised cepstra of their speech."""
        power = self.filterbank.power(centred(window, self.filterbank))
        trials = [
            normalise(cepstra(frames, _VTLN_CEPSTRA))
            for frames in floored_log(power[window.voiced][::2] @ self._triangles)
        ]
        merits = (
            [self.gmm.log_likelihoods(frames).sum() for frames in trials] if self.gmm else -np.abs(np.log(self.warps))
        )
        best = int(np.argmax(merits))
        return self.warps[best], floored_log(power @ self._triangles[best]), trials[best]

    def __call__(self, window: Window) -> Floats:
        return self.choose(window)[1]


@dataclass(frozen=True, eq=False)
class Compensation(Frames):
    """x - sum_c p(c | x) (U w)_c, for the window's own nuisance factors w: feature-domain NAP or eigenchannels."""

    ubm: Gmm
    nuisance: Subspace

    def __call__(self, frames: Floats) -> Floats:
        factors = self.nuisance.estimate(*split_statistics(self.ubm.statistics(frames)[None], frames.shape[1]))
        return frames - self.ubm.posteriors(frames) @ (self.nuisance.offsets(factors)[0] * self.ubm.deviations)


def by_region(posteriors: Floats, frames: Floats) -> Floats:
    """(T, C (F + 1)) copies of [x, 1], each weighted by a region's posterior."""
    extended = np.pad(frames, ((0, 0), (0, 1)), constant_values=1)
    return (posteriors[:, :, None] * extended[:, None, :]).reshape(len(frames), -1)


@dataclass(frozen=True, eq=False)
class Rdlt(Frames):
    """Region-dependent linear transforms: x + sum_c p(c | x) [x, 1] A_c (but-lre2009 section 6.2)."""

    regions: Gmm
    transforms: Floats  # (C (F + 1), F)

    def validate(self) -> None:
        count, size = self.regions.means.shape
        check_shape("transforms", self.transforms, count * (size + 1), size)

    def __call__(self, frames: Floats) -> Floats:
        return frames + by_region(self.regions.posteriors(frames), frames) @ self.transforms
