"""Language front-ends on fixed-length vectors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxllr.arrays import Floats, check_shape
from voxllr.model import Stage


@dataclass(frozen=True, eq=False)
class Classifier(Stage):
    """A stage that yields one raw score for each of its `languages`."""

    languages: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class GaussianClassifier(Classifier):
    """Gaussians with unit covariance, after a `Projection` has whitened the variation within languages.

    Scores are relative to a Gaussian at the origin (mitll-lre2011 equation 8).
    """

    means: Floats  # (L, D)

    def validate(self) -> None:
        check_shape("means", self.means, len(self.languages), None)

    @cached_property
    def _offsets(self) -> Floats:
        return -(self.means**2).sum(axis=1) / 2

    def __call__(self, vector: Floats) -> Floats:
        return (vector @ self.means.T + self._offsets).astype(np.float32)


@dataclass(frozen=True, eq=False)
class LinearClassifier(Classifier):
    """With unit vectors and unit weights this is von Mises-Fisher scoring (mitll-lre2011 equation 6)."""

    weights: Floats  # (L, D)
    offsets: Floats  # (L,)

    def validate(self) -> None:
        check_shape("weights", self.weights, len(self.languages), None)
        check_shape("offsets", self.offsets, len(self.languages))

    def __call__(self, vector: Floats) -> Floats:
        return (vector @ self.weights.T + self.offsets).astype(np.float32)


@dataclass(frozen=True, eq=False)
class MeanScores(Classifier):
    """Several classifiers of the same languages as one system."""

    def __call__(self, *scores: Floats) -> Floats:
        return np.mean(scores, axis=0)
