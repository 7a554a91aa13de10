"""From the language scores of windows to those of a recording, which may hold several languages.

A recording is a mixture: EM finds each language's share of the speech, and how far each window belongs to each. The
windows of the largest share then decide. Were all windows averaged, three languages would elect a fourth that is
everyone's second choice.
"""

import numpy as np

from voxllr.arrays import Floats, log_softmax

_PASSES = 10
_FAVOUR = 4  # a window counts by its language's share, relative to the largest, to this power
_STRAY = 0.05  # the least likelihood of a window, relative to its mean over the languages, so that none has a veto
_MOST_WINDOWS = 8  # beyond which more speech of the same voice and channel is no further evidence


def combine_windows(log_likelihoods: Floats, seconds: Floats) -> Floats:
    """One recording's log-likelihoods, from those of its (N, L) windows.

    Windows share a speaker and a channel, and their errors with them, so evidence grows with the root of their number.
    """
    if len(seconds) == 1:
        return log_likelihoods[0]
    count = log_likelihoods.shape[1]
    likelihoods, shares = np.exp(log_softmax(log_likelihoods).clip(-100)), np.ones(count)
    for _ in range(_PASSES):
        belonging = likelihoods * shares / (likelihoods @ shares)[:, None]
        shares = seconds @ belonging + 1e-30
    weights = seconds * (belonging @ (shares / shares.max()) ** _FAVOUR)
    windows = min(weights.sum() ** 2 / (weights @ weights), _MOST_WINDOWS)
    combined = weights @ np.log(likelihoods + _STRAY / count) / weights.sum() * np.sqrt(windows)
    return log_softmax(combined) + np.log(count)
