"""Gaussian back-ends on score vectors (but-lre2009 section 4.1, mitll-lre2011 section 3.3)."""

import numpy as np
import scipy.optimize

from voxllr.arrays import Floats, Ints, log_softmax
from voxllr.tasks.language.backend import OutOfSetGaussian
from voxllr_training.estimators.logistic import balanced
from voxllr_training.estimators.scatter import Scatter, diagonalise, shrink

_MMI_PENALTY = 2.0  # on moving a mean, in whitened units


def _whitened(scores: Floats, labels: Ints) -> tuple[Scatter, Floats, Floats]:
    scatter = Scatter.of(scores, labels)
    between, whitener = diagonalise(scatter.between, shrink(scatter.within, min(0.9, scores.shape[1] / len(scores))))
    return scatter, whitener, between


def refine_means(points: Floats, labels: Ints, means: Floats, penalty: float = _MMI_PENALTY) -> Floats:
    """Move the (L, R) means of unit Gaussians to raise the mutual information of points and labels."""
    weights, rows, stiffness = balanced(labels), np.arange(len(labels)), penalty / len(means)

    def cost(flat: Floats) -> tuple[float, Floats]:
        moved = means + (step := flat.reshape(means.shape))
        posteriors = log_softmax(points @ moved.T - (moved**2).sum(axis=1) / 2)
        errors = np.exp(posteriors)
        errors[rows, labels] -= 1
        errors *= weights[:, None]
        slope = errors.T @ points - errors.sum(axis=0)[:, None] * moved + stiffness * step
        return float(-weights @ posteriors[rows, labels] + stiffness * (flat @ flat) / 2), slope.ravel()

    found = scipy.optimize.minimize(cost, np.zeros(means.size), jac=True, method="L-BFGS-B", options={"maxiter": 15})
    return means + found.x.reshape(means.shape)


def fit_gaussian_backend(scores: Floats, labels: Ints, classes: int, mmi: bool) -> tuple[Floats, Floats]:
    """(K, L) weights and (L,) offsets that give log-likelihoods. A language without examples lies at the centre."""
    scatter, whitener, between = _whitened(scores, labels)
    noise = np.mean(1 / scatter.counts)  # of an estimated mean, which inflates `between`
    signal = (between - noise).clip(0)
    present, truth = np.unique(labels, return_inverse=True)
    seen = (scatter.means - scatter.mean) @ whitener * signal / (signal + 1 / scatter.counts[:, None])
    means = np.zeros((classes, whitener.shape[1]))
    means[present] = refine_means((scores - scatter.mean) @ whitener, truth, seen) if mmi else seen
    weights = whitener @ means.T
    return weights, -scatter.mean @ weights - (means**2).sum(axis=1) / 2


def fit_out_of_set(input_: str, scores: Floats, labels: Ints) -> OutOfSetGaussian:
    scatter, whitener, between = _whitened(scores, labels)
    parts = scatter.mean, whitener, (scatter.means - scatter.mean) @ whitener, between
    return OutOfSetGaussian(input_, *(part.astype(np.float32) for part in parts))
