"""Prior-weighted logistic regression, for two classes and for many."""

import numpy as np
import scipy.optimize
import scipy.special

from voxllr.arrays import Bools, Floats, Ints, log_softmax

PRIOR = 0.25  # between the operating points of Cllr and of the usual detection costs
_HIGHEST_FLOOR = -2.5
_TRUST = 2.0  # the logit of trust before any evidence
_BLOCK_SIZE = 1 << 13  # examples whose intermediate arrays fit in the CPU cache


def _by_prior(weights: Floats, targets: Bools, prior: float) -> Floats:
    return weights * np.where(targets, prior / weights[targets].sum(), (1 - prior) / weights[~targets].sum())


def _compute_cross_entropy(
    features: Floats, targets: Bools, weights: Floats, point: Floats, shift: float
) -> tuple[float, Floats, Floats]:
    """Return the weighted cross-entropy of the logits `point @ features + shift`, its gradient and its Hessian."""
    cost, gradient, hessian = 0.0, np.zeros(len(point)), np.zeros((len(point), len(point)))
    for first_index in range(0, len(targets), _BLOCK_SIZE):
        rows = slice(first_index, first_index + _BLOCK_SIZE)
        block, block_weights = features[:, rows], weights[rows]
        logits = point @ block + shift
        tails = np.exp(-np.abs(logits))
        larger_posteriors = 1 / (1 + tails)
        cost += block_weights @ (np.log1p(tails) + np.maximum(logits, 0) - logits * targets[rows])
        posteriors = 0.5 + np.copysign(larger_posteriors - 0.5, logits)
        gradient += block @ (block_weights * (posteriors - targets[rows]))
        hessian += (block * (block_weights * tails * larger_posteriors**2)) @ block.T
    return cost, gradient, hessian


def fit_binary(
    features: Floats,
    targets: Bools,
    weights: Floats | None = None,
    start: Floats | None = None,
    penalty: float = 1e-5,
    prior: float = PRIOR,
    initial_point: Floats | None = None,
    tolerance: float = 1e-9,
) -> Floats:
    """(J,) coefficients that make (J, N) features a log-likelihood ratio, by Newton's method.

    The penalty is on each coefficient's move from `start`, in units of its feature's size. The iteration begins at
    `initial_point`, by default `start`, and ends when the squared Newton decrement is below `tolerance`.
    """
    if weights is None:
        target_count = np.count_nonzero(targets)
        weights = np.where(targets, np.divide(prior, target_count), np.divide(1 - prior, len(targets) - target_count))
    else:
        weights = _by_prior(weights, targets, prior)
    features = features.astype(np.float64, copy=False)
    start = np.zeros(len(features)) if start is None else start
    stiffness = penalty * (np.einsum("jn,jn,n->j", features, features, weights) + 1e-6)
    shift = np.log(prior / (1 - prior))

    def compute_objective(point: Floats) -> tuple[float, Floats, Floats]:
        cost, gradient, hessian = _compute_cross_entropy(features, targets, weights, point, shift)
        move = point - start
        return cost + stiffness @ move**2 / 2, gradient + stiffness * move, hessian + np.diag(stiffness)

    point = start if initial_point is None else initial_point
    cost, gradient, hessian = compute_objective(point)
    for _ in range(50):
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < tolerance:
            break
        while (objective := compute_objective(point - step))[0] > cost:
            step /= 2
        point = point - step
        cost, gradient, hessian = objective
    return point


def fit_bounded(
    features: Floats,
    doubts: Floats,
    targets: Bools,
    weights: Floats,
    start: Floats,
    penalty: float,
    bounds: tuple[float, float],
) -> tuple[Floats, Floats, float]:
    """The w, v and floor of llr = sigmoid(v z) * bound(w x) with the least Cllr. The floor is at least `bounds[0]`.

    The x are the (J, N) `features`. The z are the (K, N) `doubts`, the first of them constant; with none, the
    sigmoid is left out.
    """
    weights, signs = _by_prior(weights, targets, 0.5), np.where(targets, -1.0, 1.0)
    both, count = np.vstack([features, doubts], dtype=np.float64), len(start)
    sizes = np.sqrt(both**2 @ weights + 1e-6)
    origin = np.append(start, _TRUST * np.eye(1, len(doubts)))
    base, scaled = start @ features, both / sizes[:, None]

    def cost(point: Floats) -> tuple[float, Floats]:
        move, linear = point[:-1], base + point[:count] @ scaled[:count]
        trust = scipy.special.expit(_TRUST + move[count:] @ scaled[count:]) if len(doubts) else 1.0
        floored, over = np.logaddexp(linear, point[-1]), np.logaddexp(0, linear - bounds[1])
        llrs, above = trust * (floored - over), np.exp(linear - floored)
        errors = weights * (scipy.special.expit(llrs) - targets)
        by_weight = scaled[:count] @ (errors * trust * (above + np.expm1(-over)))
        slope = np.append(by_weight, scaled[count:] @ (errors * llrs * (1 - trust))) + penalty * move
        value = weights @ np.logaddexp(0, signs * llrs) + penalty * (move @ move) / 2
        return float(value), np.append(slope, errors @ (trust * (1 - above)))

    limits = [(None, None)] * len(origin) + [(bounds[0], max(bounds[0], _HIGHEST_FLOOR))]
    first = np.append(0 * origin, max(bounds[0], -4.0))
    found = scipy.optimize.minimize(cost, first, jac=True, method="L-BFGS-B", bounds=limits, options={"ftol": 1e-7}).x
    coefficients = origin + found[:-1] / sizes
    return coefficients[:count], coefficients[count:], float(found[-1])


def balanced(labels: Ints) -> Floats:
    """(N,) weights that sum to 1 and give each language the same total."""
    counts = np.bincount(labels)
    return 1 / counts[labels] / np.count_nonzero(counts)


def fit_multiclass(
    terms: Floats, basis: Floats, labels: Ints, offset_penalty: float, start: Floats, penalty: float
) -> tuple[Floats, Floats]:
    """(J,) scales of (J, N, L) terms, and (G, L) offsets over an (N, G) basis, under a flat prior.

    A language without examples takes no part, and keeps offsets of zero.
    """
    present, truth = np.unique(labels, return_inverse=True)
    languages = terms.shape[2]
    terms = np.ascontiguousarray(terms[:, :, present], np.float32)
    terms -= terms.mean(axis=2, keepdims=True)
    count, rows, flat = len(terms), np.arange(len(labels)), terms.reshape(len(terms), -1)
    # Terms are often nearly collinear; in whitened coordinates the optimiser needs few steps.
    moments = (flat @ flat.T).astype(np.float64) / flat.shape[1]
    stiffness = penalty * (moments.diagonal() + 1e-9)
    whiten = np.linalg.inv(np.linalg.cholesky(moments + 10 * np.diag(stiffness))).T
    weights, spread = balanced(truth), np.sqrt(len(present))

    def unfold(point: Floats) -> tuple[Floats, Floats]:
        return start + whiten @ point[:count], spread * point[count:].reshape(basis.shape[1], len(present))

    def cost(point: Floats) -> tuple[float, Floats]:
        scales, offsets = unfold(point)
        posteriors = log_softmax((scales.astype(np.float32) @ flat).reshape(terms.shape[1:]) + basis @ offsets)
        errors = np.exp(posteriors.clip(-40))
        errors[rows, truth] -= 1
        errors *= weights[:, None]
        shrink = offset_penalty / len(present)
        value = (
            -weights @ posteriors[rows, truth] + (stiffness @ (scales - start) ** 2 + shrink * (offsets**2).sum()) / 2
        )
        by_scale = whiten.T @ (flat @ errors.ravel().astype(np.float32) + stiffness * (scales - start))
        return value, np.append(by_scale, spread * (basis.T @ errors + shrink * offsets))

    origin = np.zeros(count + basis.shape[1] * len(present))
    found = scipy.optimize.minimize(cost, origin, jac=True, method="L-BFGS-B", options={"maxiter": 200, "ftol": 1e-7})
    scales, offsets = unfold(found.x)
    full = np.zeros((basis.shape[1], languages))
    full[:, present] = offsets
    return scales, full
