"""Fitted feature transforms: VTLN and HLDA."""

import numpy as np
from pydantic import PositiveInt

from voxllr.arrays import Floats
from voxllr.frontends.adaptive import Vtln
from voxllr.frontends.frames import Statistics
from voxllr.frontends.vectors import FrameProjection
from voxllr.maths.spectral import Filterbank
from voxllr.pipeline.graph import WINDOW, Node
from voxllr_training.data.sets import Batch
from voxllr_training.estimators.job import Job
from voxllr_training.estimators.scatter import diagonalise, shrink
from voxllr_training.estimators.ubm import fit_gmm


def fit_vtln(
    job: Job,
    *,
    bands: PositiveInt = 24,
    low: float = 20.0,
    high: float = 4000.0,
    frame_ms: int = 20,
    warps: tuple[float, ...] = (0.88, 0.92, 0.96, 1.0, 1.04, 1.08, 1.12),
    components: PositiveInt = 64,
    rounds: PositiveInt = 3,
    most: PositiveInt = 600,
) -> Vtln:
    """Alternate between choosing each window's warp and fitting the mixture to the warped speech."""
    windows = job.data.thinned(most).windows(WINDOW).values[: 2 * most]
    stage, history = Vtln(Filterbank(bands, low, high, frame_ms), warps, None), []
    for _ in range(rounds):
        gmm, likelihoods = fit_gmm(np.vstack([stage.choose(window)[2] for window in windows]), components, 4, job.rng)
        stage = Vtln(stage.filterbank, warps, gmm)
        history.append(likelihoods[-1])
    job.report("log-likelihood a frame", history)
    return stage


def estimate_hlda(
    shares: Floats, within: Floats, total: Floats, size: int, passes: int = 10
) -> tuple[Floats, list[float]]:
    """(F, size) directions in which classes with (C, F, F) covariances differ, and the likelihood of each pass.

    The rejected directions share the `total` covariance. Rows are updated in turn, from LDA (Gales, 1999).
    """
    pooled = np.tensordot(shares, within, 1)
    rows, history = diagonalise(total - pooled, pooled)[1].T.copy(), []
    for _ in range(passes):
        spread = 0.0
        for index, row in enumerate(rows):
            covariances, weights = (within, shares) if index < size else (total[None], np.ones(1))
            cofactors = np.linalg.inv(rows)[:, index]
            direction = np.linalg.solve(np.tensordot(weights / (covariances @ row @ row), covariances, 1), cofactors)
            row[:] = direction / np.sqrt(direction @ cofactors)
            spread += weights @ np.log(covariances @ row @ row)
        history.append(float(np.linalg.slogdet(rows)[1] - spread / 2))
    return rows[:size].T, history


def fit_hlda(job: Job, *, size: PositiveInt = 39, most: PositiveInt = 800) -> Node:
    """The inputs are frames, and a UBM on them whose Gaussians are the classes."""
    ubm = job.model(1, Statistics).ubm
    frames = np.vstack(Batch.join(job.data.thinned(most).batches(job.input)).values)
    nearest = np.concatenate(
        [ubm.joint(part).argmax(axis=1) for part in np.array_split(frames, len(frames) // 4096 + 1)]
    )
    groups = [members for index in np.unique(nearest) if len(members := frames[nearest == index]) > 2 * frames.shape[1]]
    counts = np.array([len(group) for group in groups])
    within = np.stack([shrink(np.cov(group.T), 1e-4) for group in groups])
    matrix, history = estimate_hlda(counts / counts.sum(), within, np.cov(frames.T), size)
    job.report("log-likelihood a frame", history[::3])
    return Node(FrameProjection(frames.mean(axis=0), matrix.astype(np.float32)), (job.input,))
