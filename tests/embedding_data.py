"""Embeddings drawn from a known two-covariance model, and files that hold them."""

import numpy as np

DIMENSION = 16
BETWEEN_VARIANCES = np.r_[np.full(10, 3.0), np.full(6, 0.01)]
_DEVIATIONS = np.r_[np.ones(10), np.full(6, 3.0)]  # the last directions hold only noise, which LDA must suppress
_MEAN = np.full(DIMENSION, 10.0)


def draw_embeddings(speaker_count, seed, session_count=4):
    """Return (N, D) vectors, and the speaker and session index of each."""
    rng = np.random.default_rng(seed)
    speakers, sessions = np.divmod(np.arange(speaker_count * session_count), session_count)
    centres = rng.normal(size=(speaker_count, DIMENSION)) * np.sqrt(BETWEEN_VARIANCES)
    latent = centres[speakers] + rng.normal(size=(len(speakers), DIMENSION))
    return (_MEAN + latent * _DEVIATIONS).astype(np.float32), speakers, sessions


def compute_true_llrs(enrollments, tests):
    """Return the (E, N) LLRs under the model that `draw_embeddings` samples."""
    first, second = ((vectors - _MEAN) / _DEVIATIONS for vectors in (enrollments, tests))
    gain = BETWEEN_VARIANCES / (BETWEEN_VARIANCES + 1)
    same = (second - gain * first[:, None]) ** 2 / (1 + gain) + np.log(1 + gain)
    different = second**2 / (1 + BETWEEN_VARIANCES) + np.log(1 + BETWEEN_VARIANCES)
    return (different - same).sum(axis=2) / 2


def write_text(path, text):
    path.write_text(text)
    return path
