"""Classifiers made from each language's mean vector."""

import numpy as np

from voxllr.arrays import unit_rows
from voxllr.tasks.language.classifiers import GaussianClassifier, LinearClassifier
from voxllr_training.estimators.job import Job
from voxllr_training.estimators.scatter import measure


def fit_gaussian(job: Job, *, relevance: float = 0.0) -> GaussianClassifier:
    """Language means of whitened vectors, as if each also had `relevance` examples at the centre."""
    languages, scatter = measure(job, "language")
    gain = (scatter.counts / (scatter.counts + relevance))[:, None]
    return GaussianClassifier(languages, (gain * scatter.means + (1 - gain) * scatter.mean).astype(np.float32))


def fit_von_mises(job: Job) -> LinearClassifier:
    """Each language's mean direction (mitll-lre2011 equation 4)."""
    languages, scatter = measure(job, "language")
    return LinearClassifier(
        languages, unit_rows(scatter.means).astype(np.float32), np.zeros(len(languages), np.float32)
    )
