"""Transforms of (T, F) feature tracks. Each repeats the first and last frames where it needs context."""

from functools import cache

import numpy as np
import scipy.ndimage
import scipy.special

from voxllr.arrays import Floats

_VARIANCE_FLOOR = 1e-8


def with_deltas(frames: Floats, order: int = 2, reach: int = 2) -> Floats:
    """Append regression derivatives up to `order`, as Kaldi's `add-deltas` does."""
    slope = np.arange(-reach, reach + 1) / np.sum(np.arange(-reach, reach + 1) ** 2)
    kernels = [slope]
    while len(kernels) < order:
        kernels.append(np.convolve(kernels[-1], slope))
    derived = [scipy.ndimage.correlate1d(frames, kernel, axis=0, mode="nearest") for kernel in kernels[:order]]
    return np.hstack([frames, *derived])


def with_shifted_deltas(frames: Floats, spread: int = 1, shift: int = 3, blocks: int = 7) -> Floats:
    """Append c(t + iP + d) - c(t + iP - d) for each block i. On 7 cepstra the defaults are SDC 7-1-3-7."""
    padded = np.pad(frames, ((spread, spread + shift * (blocks - 1)), (0, 0)), "edge")
    slopes = padded[2 * spread :] - padded[: -2 * spread]
    return np.hstack([frames, *(slopes[block * shift :][: len(frames)] for block in range(blocks))])


def rasta(log_energies: Floats, pole: float = 0.97) -> Floats:
    """The band-pass filter 0.1 (2 + z^-1 - z^-3 - 2 z^-4) / (1 - pole z^-1), without its delay.

    It starts as if the track had rested at its mean, so a short clip has no start-up transient.
    """
    from scipy.signal import lfilter  # slow to import, and the default bundle does not need it

    centred = np.pad(log_energies - log_energies.mean(axis=0), ((0, 2), (0, 0)), "edge")
    return lfilter([0.2, 0.1, 0, -0.1, -0.2], [1, -pole], centred, axis=0)[2:].astype(np.float32)


def _starts(count: int, width: int) -> np.ndarray:
    """Where each frame's centred window begins, when windows slide to stay inside the track."""
    return np.clip(np.arange(count) - width // 2, 0, count - width)


def normalise(frames: Floats, width: int | None = None, variance: bool = True) -> Floats:
    """Remove the mean, and scale to unit variance, over the whole track or a window of `width` frames."""
    centred = frames - frames.mean(axis=0)
    if width is None or width >= len(frames):
        return centred / np.sqrt((centred**2).mean(axis=0) + _VARIANCE_FLOOR) if variance else centred
    starts = _starts(len(frames), width)

    def sliding_mean(values: Floats) -> Floats:
        sums = np.pad(np.cumsum(values, axis=0, dtype=np.float64), ((1, 0), (0, 0)))
        return (sums[starts + width] - sums[starts]) / width

    mean = sliding_mean(centred)
    spread = np.sqrt((sliding_mean(centred**2) - mean**2).clip(0) + _VARIANCE_FLOOR) if variance else 1.0
    return ((centred - mean) / spread).astype(np.float32)


@cache
def _quantiles(width: int) -> Floats:
    return scipy.special.ndtri((np.arange(width) + 0.5) / width).astype(np.float32)


def gaussianise(frames: Floats, width: int = 300) -> Floats:
    """Replace each value by the normal quantile of its rank within `width` frames (feature warping)."""
    count = len(frames)
    width = min(width, count)
    half = width // 2
    # Ranks in the whole track order values as the values do, and compare four times as fast.
    order = frames.argsort(axis=0, kind="stable").argsort(axis=0).astype(np.min_scalar_type(count))
    ranks = np.zeros(frames.shape, np.uint16)
    inner = count - width + 1
    for offset in range(width):
        ranks[half : half + inner] += order[offset : offset + inner] < order[half : half + inner]
    ranks[:half] = (order[:width, None] < order[:half]).sum(axis=0)
    ranks[half + inner :] = (order[-width:, None] < order[half + inner :]).sum(axis=0)
    return _quantiles(width)[ranks]
