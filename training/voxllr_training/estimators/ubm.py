"""Gaussian mixtures by splitting and EM."""

from collections.abc import Callable, Iterator

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from voxllr.arrays import Floats
from voxllr.frontends.frames import Statistics
from voxllr.maths.gmm import Gmm
from voxllr_training.data.sets import Batch
from voxllr_training.errors import TooLittleDataError
from voxllr_training.estimators.job import Job, Sums

_VARIANCE_FLOOR = 0.01  # of the data's variance
_FRAMES_A_COMPONENT = 400  # while the mixture is still growing
_SPLIT_PASSES = 2

Expectation = Callable[[Gmm, int], tuple[Floats, float]]  # moments and log-likelihood of about that many frames


def maximise(moments: Floats, floor: Floats, previous: Gmm) -> Gmm:
    """The M-step. A component with almost no frames keeps its parameters."""
    counts = moments[:, :1]
    first, second = np.split(moments[:, 1:] / np.maximum(counts, 1e-9), 2, axis=1)
    seen = counts > 3
    weights = np.maximum(counts[:, 0], 1e-3)
    means, variances = (np.where(seen, first, previous.means), np.where(seen, second - first**2, previous.variances))
    return Gmm(*(part.astype(np.float32) for part in (weights / weights.sum(), means, np.maximum(variances, floor))))


def split(gmm: Gmm, size: int, rng: np.random.Generator) -> Gmm:
    """Halve the heaviest components until there are `size`, or twice as many."""
    chosen = np.argsort(-gmm.weights)[: size - len(gmm.weights)]
    step = np.zeros_like(gmm.means)
    step[chosen] = gmm.deviations[chosen] * rng.normal(0, 0.25, step[chosen].shape)
    weights = gmm.weights.copy()
    weights[chosen] /= 2
    means = np.vstack([gmm.means + step, (gmm.means - step)[chosen]])
    return Gmm(np.append(weights, weights[chosen]), means, np.vstack([gmm.variances, gmm.variances[chosen]]))


def grow(
    expect: Expectation,
    features: int,
    components: int,
    passes: int,
    frames: int,
    rng: np.random.Generator,
    share: float = _VARIANCE_FLOOR,
) -> tuple[Gmm, list[float]]:
    """A mixture, and the log-likelihood a frame before each full-size pass."""
    gmm = Gmm(np.ones(1), np.zeros((1, features)), np.ones((1, features)))
    gmm = maximise(expect(gmm, frames)[0], np.full(features, 1e-8), gmm)
    floor, history = max(share, 1e-6) * gmm.variances[0], []
    while len(gmm.weights) < components:
        gmm = split(gmm, components, rng)
        for _ in range(_SPLIT_PASSES):
            gmm = maximise(expect(gmm, min(frames, _FRAMES_A_COMPONENT * max(64, len(gmm.weights))))[0], floor, gmm)
    for _ in range(passes):
        moments, log_likelihood = expect(gmm, frames)
        history.append(float(log_likelihood / moments[:, 0].sum()))
        gmm = maximise(moments, floor, gmm)
    return gmm, history


def thin(frames: Floats, share: float) -> Floats:
    """That share of the frames, evenly spread."""
    return frames if share >= 1 else frames[np.arange(0, len(frames) - 0.5, 1 / share).astype(int)]


def fit_gmm(frames: Floats, components: int, passes: int, rng: np.random.Generator) -> tuple[Gmm, list[float]]:
    """The same for (T, F) frames in memory."""

    def expect(gmm: Gmm, count: int) -> tuple[Floats, float]:
        return gmm.moments(thin(frames, count / len(frames)))

    return grow(expect, frames.shape[1], components, passes, len(frames), rng)


def _count(_: None, batches: Iterator[Batch]) -> Floats:
    return sum((np.array([frames.size, len(frames)]) for batch in batches for frames in batch.values), np.zeros(2))


def _expect(shared: tuple[Gmm, float], batches: Iterator[Batch]) -> Sums:
    gmm, share = shared
    parts = (gmm.moments(thin(np.concatenate(batch.values), share)) for batch in batches)
    return sum(map(Sums, parts), Sums((0, 0)))


def fit_ubm(
    job: Job,
    *,
    components: PositiveInt = 256,
    passes: PositiveInt = 8,
    frames: PositiveInt = 500_000,
    order: int = 1,
    variance_floor: NonNegativeFloat = _VARIANCE_FLOOR,
) -> Statistics:
    """A universal background model on about `frames` frames. `order` 2 adds second-order statistics."""
    data = job.data.thinned(frames // 120)
    values, total = data.accumulate(_count, None, job.input)
    if total < 20 * components:
        raise TooLittleDataError(
            f"{components} Gaussians need {20 * components} frames of speech; there are {total:.0f}",
            code="too_few_frames",
            limit=20 * components,
            value=int(total),
        )

    def expect(gmm: Gmm, count: int) -> tuple[Floats, float]:
        moments, log_likelihood = data.accumulate(_expect, (gmm, count / total), job.input)
        return moments, log_likelihood

    ubm, history = grow(expect, round(values / total), components, passes, frames, job.rng, variance_floor)
    job.report("log-likelihood a frame", history)
    return Statistics(ubm, order)
