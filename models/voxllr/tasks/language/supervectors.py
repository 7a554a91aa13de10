"""Language front-ends on Baum-Welch statistics."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxllr.arrays import Floats, Ints, check_shape
from voxllr.maths.gmm import split_statistics
from voxllr.maths.subspace import Subspace
from voxllr.tasks.language.classifiers import Classifier


def gaussian_weights(means: Floats, variances: Floats) -> Floats:
    """(..., C, 1 + 2F) weights of second-order statistics, which give the log-likelihood ratio to the UBM of
    Gaussians with these standardised (..., C, F) means and variances.
    """
    constant = -(np.log(variances) + means**2 / variances).sum(axis=-1, keepdims=True) / 2
    return np.concatenate([constant, means / variances, (1 - 1 / variances) / 2], axis=-1)


@dataclass(frozen=True, eq=False)
class StatisticsClassifier(Classifier):
    """Under the UBM's alignment, a model's score a frame is linear in the statistics.

    That covers linear scoring of MAP means, MMI-trained mixtures and pushed SVMs. A language with several
    models takes the best. `nuisance` is estimated against the UBM, and removed from the first moments.
    """

    weights: Floats  # (K, C, 1 + F) or (K, C, 1 + 2F)
    owners: Ints  # (K,) each model's language
    nuisance: Subspace | None = None

    def validate(self) -> None:
        check_shape("weights", self.weights, len(self.owners), None, None)

    @cached_property
    def _matrix(self) -> Floats:
        return self.weights.reshape(len(self.weights), -1).astype(np.float32)

    def __call__(self, statistics: Floats) -> Floats:
        used = statistics[:, : self.weights.shape[2]].copy()
        if self.nuisance:
            counts, sums = split_statistics(used[None], self.nuisance.loadings.shape[1])
            sums[:] = self.nuisance.remove(counts, sums)
        scores = np.full(len(self.languages), -np.inf, np.float32)
        np.maximum.at(scores, self.owners, self._matrix @ used.ravel() / used[:, 0].sum())
        return scores
