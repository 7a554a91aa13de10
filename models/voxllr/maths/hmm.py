"""A hidden Markov model in which a state either stays, or is drawn afresh from a prior.

    P(j at t | i at t - 1) = stay_t [i = j] + (1 - stay_t) prior_j

That form takes O(S) a step for S states, where a full matrix would take O(S^2).
"""

from itertools import pairwise

import numpy as np

from voxllr.arrays import Floats, Ints


def forward_backward(log_emissions: Floats, prior: Floats, stay: Floats) -> tuple[Floats, Floats, float]:
    """From (T, S) emissions and (T,) `stay`: (T, S) posteriors, (S,) expected draws, and the log-likelihood."""
    peaks = log_emissions.max(axis=1, keepdims=True)
    emissions = np.exp((log_emissions - peaks).clip(-200), dtype=np.float64)
    stay = np.append(0, stay[1:])
    kept, drawn = emissions * stay[:, None], emissions * (1 - stay)[:, None] * prior
    forward, backward, totals = np.empty_like(kept), np.ones_like(kept), np.empty(len(kept))
    state = prior
    for step in range(len(kept)):
        state = state * kept[step] + drawn[step]
        totals[step] = total = state.sum()
        forward[step] = state = state / total
    kept, drawn, state = kept / totals[:, None], drawn / totals[:, None], backward[-1]
    for step in range(len(kept) - 1, 0, -1):
        backward[step - 1] = state = kept[step] * state + drawn[step] @ state
    return forward * backward, (drawn * backward).sum(axis=0), float(np.log(totals).sum() + peaks.sum())


def viterbi(log_emissions: Floats, penalties: Floats) -> Ints:
    """The (T,) best states, when a change costs (T,) `penalties`, or (T, S) by the state that it leads to."""
    scores, stayed = log_emissions[0], np.ones(log_emissions.shape, bool)
    leaders, path = np.zeros((2, len(log_emissions)), int)
    for step in range(1, len(path)):
        leaders[step] = leader = scores.argmax()
        changed = scores[leader] - penalties[step]
        stayed[step] = scores >= changed
        scores = np.maximum(scores, changed) + log_emissions[step]
    state = scores.argmax()
    for step in range(len(path) - 1, -1, -1):
        path[step] = state
        state = state if stayed[step, state] else leaders[step]
    return path


def runs(labels: Ints) -> list[tuple[int, int]]:
    """The start and the end of each stretch of equal labels."""
    edges = [0, *(np.flatnonzero(labels[1:] != labels[:-1]) + 1).tolist(), len(labels)]
    return list(pairwise(edges)) if len(labels) else []
