"""Two-covariance PLDA by EM, and its adaptation to new data."""

import numpy as np
from pydantic import NonNegativeInt

from voxllr.arrays import Floats
from voxllr.tasks.speaker.scorers.plda import Plda
from voxllr_training.estimators.job import Job
from voxllr_training.estimators.scatter import Scatter, Share, diagonalise, measure, shrink, stored


def estimate_covariances(scatter: Scatter, passes: int = 8) -> tuple[Floats, Floats, list[float]]:
    """Between- and within-speaker covariances, and the log-likelihood a vector before each pass."""
    between, within, history = scatter.between, shrink(scatter.within, 0), []
    counts, total = scatter.counts[:, None], scatter.counts.sum()
    about_means = scatter.within * (total - len(counts))
    for _ in range(passes):
        variances, transform = diagonalise(between, within)
        back = within @ transform  # the inverse of the transform, transposed
        means = (scatter.means - scatter.mean) @ transform
        doubt = variances / (1 + counts * variances)  # of each speaker's centre
        centres = counts * doubt * means
        misfit = (np.log1p(counts * variances) + counts * means**2 / (1 + counts * variances)).sum()
        misfit += np.einsum("ij,ij", transform, about_means @ transform)
        history.append(float(np.linalg.slogdet(transform)[1] - misfit / total / 2))
        between = back @ (centres.T @ centres + np.diag(doubt.sum(axis=0))) @ back.T / len(counts)
        missed = (counts * (means - centres)).T @ (means - centres) + np.diag((counts * doubt).sum(axis=0))
        within = shrink((about_means + back @ missed @ back.T) / total, 0)
    return between, within, history


def make_plda(input_: str, mean: Floats, between: Floats, within: Floats) -> Plda:
    variances, transform = diagonalise(between, within)
    return Plda(input_, mean.astype(np.float32), stored(transform), variances.astype(np.float32))


def fit_plda(job: Job, *, passes: NonNegativeInt = 8, shrinkage: Share = 0.0) -> Plda:
    """`shrinkage` pulls both covariances toward the identity, and so the scores toward cosines."""
    scatter = measure(job, "speaker")[1]
    between, within, history = estimate_covariances(scatter, passes)
    job.report("log-likelihood a vector", history[:: max(1, passes - 1)])
    return make_plda(job.input, scatter.mean, shrink(between, shrinkage), shrink(within, shrinkage))


def adapt_plda(plda: Plda, scatter: Scatter, relevance: float) -> Plda:
    """Interpolate toward new data, as if the model rested on `relevance` speakers for each dimension."""
    back = np.linalg.inv(plda.transform.astype(np.float64))
    speakers = len(scatter.counts)
    share = speakers / (speakers + relevance * len(plda.mean))
    between = (1 - share) * (back.T * plda.between) @ back + share * scatter.between
    within = (1 - share) * back.T @ back + share * scatter.within
    return make_plda(
        plda.input, plda.mean + (scatter.mean - plda.mean) * speakers / (speakers + 20 * relevance), between, within
    )
