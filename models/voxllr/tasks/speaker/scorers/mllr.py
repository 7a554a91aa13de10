"""Adaptation transforms as speaker features (but-sre2008 section 5).

Against a mixture for each phone, aligned by a tokeniser, we estimate one CMLLR transform of the features
and on top of it one MLLR transform of the means for each class of phones. Each transform is (F, F + 1), with
the offset last. Both add `prior` frames drawn from the model itself, which pull a short clip's transforms
toward the identity. Phone 0 is silence and takes no part.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxllr.arrays import Floats, Ints, check_shape, log_softmax
from voxllr.maths.gmm import Gmm
from voxllr.model import Model, Stage

_PASSES = 4


def align(count: int, path: Ints, ends: Floats) -> Ints:
    """The phone of each of `count` frames."""
    return path[np.searchsorted(ends, (np.arange(count) + 0.5) / count)]


def _extend(values: Floats) -> Floats:
    return np.pad(values, ((0, 0), (0, 1)), constant_values=1)


@dataclass(frozen=True, eq=False)
class PhoneGmm(Model):
    gmm: Gmm
    phones: Ints  # (C,) of each Gaussian
    classes: Ints  # (C,)

    def validate(self) -> None:
        check_shape("phones", self.phones, len(self.gmm.weights))
        check_shape("classes", self.classes, len(self.gmm.weights))

    def statistics(self, frames: Floats, aligned: Ints) -> tuple[Floats, Floats]:
        """(C, F + 1) sums of [x, 1], and for each feature i the (F + 1, F + 1) sum of [x, 1]'[x, 1] / v_i."""
        modelled = np.isin(aligned, self.phones)
        frames, aligned = frames[modelled], aligned[modelled]
        posteriors = np.exp(log_softmax(np.where(aligned[:, None] == self.phones, self.gmm.joint(frames), -np.inf)))
        extended = _extend(frames)
        squares = (extended[:, :, None] * extended[:, None, :]).reshape(len(frames), extended.shape[1] ** 2)
        return posteriors.T @ extended, ((posteriors @ (1 / self.gmm.variances)).T @ squares).reshape(
            -1, *2 * extended.shape[1:]
        )

    @cached_property
    def expected(self) -> tuple[Floats, Floats]:
        """The statistics of one frame drawn from the model."""
        means, weights = _extend(self.gmm.means.astype(np.float64)), self.gmm.weights[:, None]
        squares = means[:, :, None] * means[:, None, :] + np.pad(self.gmm.variances, ((0, 0), (0, 1)))[
            :, None
        ] * np.eye(means.shape[1])
        return weights * means, np.einsum("ci,cjk->ijk", weights / self.gmm.variances, squares)

    def cmllr(self, sums: Floats, squares: Floats) -> Floats:
        """Gales's row-by-row maximisation."""
        size, count = len(squares), sums[:, -1].sum()
        inverses, targets = np.linalg.inv(squares), (self.gmm.means / self.gmm.variances).T @ sums
        transform = np.eye(size, size + 1)
        for row in np.tile(np.arange(size), _PASSES):
            cofactors = np.append(np.linalg.inv(transform[:, :-1])[:, row], 0)
            direction = inverses[row] @ cofactors
            a, b = direction @ cofactors, direction @ targets[row]
            transform[row] = (np.sqrt(b * b + 4 * a * count) - b) / (2 * a) * direction + inverses[row] @ targets[row]
        return transform

    def mllr(self, counts: Floats, sums: Floats) -> Floats:
        """(classes, F, F + 1) from (C,) counts and (C, F) sums."""
        transforms = []
        for members in (self.classes == index for index in np.unique(self.classes)):
            means, precisions = _extend(self.gmm.means[members]), 1 / self.gmm.variances[members]
            ridge = 1e-3 * np.eye(means.shape[1])  # for a class with fewer Gaussians than features
            normal = ((counts[members, None] * precisions).T[:, None, :] * means.T) @ means + ridge
            transforms.append(
                np.linalg.solve(normal, ((sums[members] * precisions).T @ means + ridge[:-1])[..., None])[..., 0]
            )
        return np.stack(transforms)


@dataclass(frozen=True, eq=False)
class PhoneStatistics(Stage):
    """From frames and a tokeniser's path and ends to `PhoneGmm.statistics`, flattened."""

    pooling = "sum"

    model: PhoneGmm

    def __call__(self, frames: Floats, path: Ints, ends: Floats) -> Floats:
        return np.concatenate([part.ravel() for part in self.model.statistics(frames, align(len(frames), path, ends))])


@dataclass(frozen=True, eq=False)
class MllrTransforms(Stage):
    model: PhoneGmm
    prior: float

    @property
    def costly(self) -> bool:
        return True

    def __call__(self, statistics: Floats) -> Floats:
        usual_sums, usual_squares = (self.prior * part for part in self.model.expected)
        sums = statistics[: usual_sums.size].reshape(usual_sums.shape)
        constrained = self.model.cmllr(
            sums + usual_sums, statistics[usual_sums.size :].reshape(usual_squares.shape) + usual_squares
        )
        by_class = self.model.mllr(sums[:, -1] + usual_sums[:, -1], sums @ constrained.T + usual_sums[:, :-1])
        return np.concatenate([constrained.ravel(), by_class.ravel()], dtype=np.float32)
