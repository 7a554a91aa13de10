"""Best paths and expected n-gram counts of a phone loop without a grammar.

A lattice is a (T, D, P) array: the likelihood that phone p covers frames t to t + d. With no grammar, what
follows a boundary is independent of what came before it. So an n-gram's expected count is a sum over
boundaries of P(its first half ends here) P(its second half follows | a boundary here): one matrix product.

An n-gram's code is its phones, each plus 1, as the digits of a number in base `BASE`.
"""

import numpy as np

from voxllr.arrays import Floats, Ints

BASE = 4096  # four digits fit a float64 exactly
_TINY = 1e-300


def decode_ngrams(codes: Ints, order: int) -> Ints:
    """(N, order) phones, oldest first; -1 pads a shorter n-gram."""
    return codes[:, None] // BASE ** np.arange(order - 1, -1, -1) % BASE - 1


def orders_of(codes: Ints) -> Ints:
    return np.searchsorted(BASE ** np.arange(5), codes, "right")


def hmm_lattice(log_emissions: Floats, longest: int, penalty: float) -> Floats:
    """The lattice of left-to-right HMMs with (T, P, S) emissions. Each phone costs `penalty`, in log units."""
    count, phones, states = log_emissions.shape
    relative = log_emissions - log_emissions.max(axis=(1, 2), keepdims=True)
    emissions = np.pad(
        np.exp(relative.clip(-600 / longest), dtype=np.float64).transpose(2, 0, 1), ((0, 0), (0, longest), (0, 0))
    )
    lattice, paths = np.empty((count, longest, phones)), np.zeros((states, count, phones))
    paths[0] = np.exp(-penalty)
    for length in range(longest):
        paths *= emissions[:, length : length + count]
        lattice[:, length] = paths[-1]
        for state in range(states - 1, 0, -1):
            paths[state] += paths[state - 1]
    return lattice


def _ending_at(values: Floats, boundaries: Ints) -> tuple[Ints, Floats]:
    """For each boundary and duration, where a segment that ends there starts, and its value."""
    durations = np.arange(values.shape[1])
    starts = boundaries[:, None] - durations - 1
    found = values[starts.clip(0), durations]
    found[starts < 0] = 0
    return starts.clip(0), found


def _sweep(steps: Floats, combine: np.ufunc) -> Floats:
    """(T + 1,) log totals over all ways to reach each boundary, from (T, D) log steps into boundary t + 1."""
    count, longest = steps.shape
    totals, backwards = np.full(longest + count, -np.inf), steps[:, ::-1]
    totals[longest - 1] = 0
    for index in range(count):
        totals[longest + index] = combine.reduce(totals[index : index + longest] + backwards[index])
    return totals[longest - 1 :]


def best_path(lattice: Floats) -> tuple[Ints, Ints]:
    """The likeliest phones, and how many frames each lasts."""
    starts, steps = _ending_at(lattice.max(axis=2), np.arange(1, len(lattice) + 1))
    steps = np.log(steps + _TINY)
    choices = (_sweep(steps, np.maximum)[starts] + steps).argmax(axis=1)
    phones, durations, end = [], [], len(lattice)
    while end > 0:
        durations.append(min(end, choices[end - 1] + 1))
        end -= durations[-1]
        phones.append(lattice[end, durations[-1] - 1].argmax())
    return np.array(phones[::-1]), np.array(durations[::-1])


def segment_posteriors(lattice: Floats) -> Floats:
    """(T, D, P), by forward-backward over boundaries."""
    count, longest, _ = lattice.shape
    totals = lattice.sum(axis=2)
    forward = _sweep(np.log(_ending_at(totals, np.arange(1, count + 1))[1] + _TINY), np.logaddexp)
    backward = np.append(_sweep(np.log(totals[::-1] + _TINY), np.logaddexp)[::-1], np.full(longest, -np.inf))
    ends = np.arange(count)[:, None] + np.arange(1, longest + 1)
    posteriors = lattice * np.exp((forward[:-1, None] + backward[ends] - forward[-1]).clip(None, 690))[..., None]
    return np.maximum(posteriors, 1e-12).astype(np.float32)  # smaller ones would multiply to denormals


def expected_counts(lattice: Floats, order: int, floor: float = 0.01) -> Floats:
    """(M, 2) codes and expected counts of the n-grams up to `order`, leaving out counts under `floor`."""
    posteriors = segment_posteriors(lattice)
    longest = posteriors.shape[1]
    unigrams = posteriors.sum(axis=(0, 1))
    active = np.flatnonzero(unigrams >= floor)
    posteriors, digits = posteriors[:, :, active], active + 1
    starting = posteriors.sum(axis=1)
    mass = starting.sum(axis=1, keepdims=True)
    boundaries = np.flatnonzero(mass[1:, 0] >= floor / 10) + 1
    following = np.pad(starting / mass, ((0, longest), (0, 0)))
    starts, arriving = _ending_at(posteriors, boundaries)
    ended = np.zeros_like(starting)
    ended[boundaries] = arriving.sum(axis=1)
    bigrams = ended[boundaries].T @ following[boundaries]
    pair_codes, likely = np.add.outer(digits * BASE, digits).ravel(), np.flatnonzero(bigrams >= floor)
    found: list[tuple[Ints, Floats]] = [(digits, unigrams[active]), (pair_codes, bigrams)]
    if order > 2:
        left = ((ended / mass)[starts].transpose(0, 2, 1) @ arriving).reshape(len(boundaries), bigrams.size)[:, likely]
        found.append((np.add.outer(pair_codes[likely] * BASE, digits), left.T @ following[boundaries]))
    if order > 3:
        leaving = (posteriors[boundaries] / mass[boundaries, None]).transpose(0, 2, 1)
        right = (leaving @ following[boundaries[:, None] + np.arange(1, longest + 1)]).reshape(
            len(boundaries), bigrams.size
        )[:, likely]
        found.append((np.add.outer(pair_codes[likely] * BASE**2, pair_codes[likely]), left.T @ right))
    kept = [(codes.ravel(), counts.ravel(), counts.ravel() >= floor) for codes, counts in found[:order]]
    return np.concatenate([np.column_stack([codes[keep], counts[keep]]) for codes, counts, keep in kept])
