"""A speaker back-end for precomputed embeddings, which reads no audio.

    x = embedding / |embedding|
    ratio = exp(calibration(score of each system on its projection of x))
    llr = trust * bound(log(min(ratio, 1 + (ratio - 1) * exp(-excess))))
    trust = min(1, (2 / d) ** 4)

d is the squared Mahalanobis distance of x from the training embeddings, divided by `reference_distance`, for the
furthest embedding of the trial. Calibration says nothing about vectors far outside its data. A mere change of domain
gives d up to about 1.7, and shrinking those LLRs would reorder trials and raise the error rate.

An unseen channel that both sides share raises their score, although each embedding alone looks normal. Only other
embeddings of that channel reveal it. An embedding's background LLR is the 80th percentile of its LLRs against a
population, and the excess is the mean over the two sides of how far that is above `max_background_llr`. A population
of one or two speakers has an excess too, so the correction moves an LLR toward 0 and never changes its sign.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from voxllr.arrays import Floats, Ints, check_shape, unit_rows
from voxllr.errors import InputError
from voxllr.formats.embeddings import convert_vectors
from voxllr.frontends.vectors import Projection
from voxllr.model import Model
from voxllr.pipeline.graph import Values
from voxllr.tasks.speaker.backend import raw_scores
from voxllr.tasks.speaker.calibration import SCALARS, Calibration, SideInformation
from voxllr.tasks.speaker.scorers.scorer import Scorer
from voxllr.tasks.speaker.systems import validate_system

MAX_TRUSTED_DISTANCE = 2.0
_TRUST_DECAY = 4.0
_CHUNK_TRIALS = 1 << 15
_CHUNK_EMBEDDINGS = 1 << 12
_MIN_POPULATION_SIZE = 10  # embeddings
_MAX_POPULATION_SIZE = 100


class EmbeddingScores(NamedTuple):
    llrs: Floats  # (N,)
    raw_scores: Floats  # (systems, N)
    distances: Floats  # d, for each embedding
    excesses: Floats  # (N,) in nats


def project_vectors(projections: Mapping[str, Projection], vectors: Floats) -> list[Values]:
    """Return the value of each of `projections` for each of the (N, D) `vectors`, after length normalisation."""
    unit_vectors = unit_rows(vectors)
    columns = [projection(unit_vectors) for projection in projections.values()]
    return [dict(zip(projections, row, strict=True)) for row in zip(*columns, strict=True)]


def compute_distances(whitening: Projection, vectors: Floats) -> Floats:
    """Return the (N,) squared Mahalanobis distances of the (N, D) `vectors`, after length normalisation."""
    return (whitening(unit_rows(vectors)) ** 2).sum(axis=1)


def build_side_information(recording_counts: Sequence[int]) -> Floats:
    """Return a row in the layout of `SideInformation` for each side. Only its number of recordings is known."""
    columns = np.zeros((SCALARS, len(recording_counts)), np.float32)
    SideInformation.of(columns).several[:] = np.log(recording_counts)
    return columns.T


def discount_positive_llrs(llrs: Floats, excesses: Floats) -> Floats:
    """Mix each likelihood ratio above 1 with a ratio of 1. A large LLR falls by its excess, and none changes sign."""
    return np.minimum(llrs, np.log1p(np.expm1(llrs.clip(0, 300)) * np.exp(-excesses)))


@dataclass(frozen=True, eq=False)
class EmbeddingBackend(Model):
    projections: dict[str, Projection]  # by the input names of the systems
    systems: dict[str, Scorer]
    calibration: Calibration
    whitening: Projection
    reference_distance: float  # exceeded by 1% of the calibration embeddings
    max_background_llr: float  # exceeded by at most 10% of them

    def validate(self) -> None:
        check_shape("calibration weights", self.calibration.weights, len(self.systems) + 1, None)

    @property
    def dimension(self) -> int:
        return len(self.whitening.mean)

    def _convert_vectors(self, vectors: ArrayLike) -> Floats:
        array = convert_vectors(vectors)
        if array.shape[1] != self.dimension:
            raise InputError(
                f"the embeddings have {array.shape[1]} values, but the bundle was trained on {self.dimension}",
                code="embedding_dimension_mismatch",
                expected=self.dimension,
                value=array.shape[1],
            )
        return array

    def compute_background_llrs(self, values: Sequence[Values], population_vectors: Floats) -> Floats:
        """Return the 80th percentile of the unbounded LLRs of each of `values` against `population_vectors`.

        Same-speaker pairs inflate the upper half, so the percentile is at most the 20th reflected about the median.
        """
        order = compute_distances(self.whitening, population_vectors).argsort()  # independent of the order of rows
        positions = np.linspace(0, len(order) - 1, min(len(order), _MAX_POPULATION_SIZE)).round().astype(int)
        sample = [[item] for item in project_vectors(self.projections, population_vectors[order[positions]])]
        columns = self.calibration.clip(build_side_information([1]))
        background_llrs = np.empty(len(values))
        for start in range(0, len(values), _CHUNK_EMBEDDINGS):
            chunk = slice(start, start + _CHUNK_EMBEDDINGS)
            pairs = np.indices((len(sample), len(values[chunk]))).reshape(2, -1)
            scores = raw_scores(self.systems, sample, values[chunk], pairs)
            llrs = self.calibration.unbounded(scores, columns, columns).reshape(len(sample), -1)
            lower, median, upper = np.quantile(llrs, [0.2, 0.5, 0.8], axis=0)
            background_llrs[chunk] = np.minimum(upper, 2 * median - lower)
        return background_llrs

    def _compute_excesses(
        self, vectors: Floats, values: Sequence[Values], enrollments: Sequence[Sequence[int]], tests: Sequence[int]
    ) -> Floats:
        """Return the excess of each of `vectors`.

        The population is `tests` and one row of each enrollment. If those are too few, it includes the unused rows.
        """
        used_rows = sorted({row for rows in (*enrollments, tests) for row in rows})
        population_rows = {*tests, *(min(rows) for rows in enrollments)}
        if len(population_rows) < _MIN_POPULATION_SIZE:
            population_rows |= set(range(len(vectors))).difference(used_rows)
        excesses = np.zeros(len(vectors))
        if len(population_rows) >= _MIN_POPULATION_SIZE:
            population_vectors = vectors[sorted(population_rows)]
            background_llrs = self.compute_background_llrs([values[row] for row in used_rows], population_vectors)
            excesses[used_rows] = (background_llrs - self.max_background_llr).clip(0)
        return excesses

    def score_pairs(
        self,
        vectors: ArrayLike,
        enrollments: Sequence[Sequence[int]],
        tests: Sequence[int],
        pairs: Ints,
        *,
        independent_trials: bool = False,
    ) -> EmbeddingScores:
        """Score the (2, N) `pairs` of indices into `enrollments` and `tests`, which hold row indices of `vectors`.

        With `independent_trials`, an LLR depends only on its own two sides, and an unseen channel is not corrected.
        """
        array = self._convert_vectors(vectors)
        values = project_vectors(self.projections, array)
        enrolled_values = [[values[row] for row in rows] for rows in enrollments]
        scores = raw_scores(self.systems, enrolled_values, [values[row] for row in tests], pairs)

        distances = compute_distances(self.whitening, array) / self.reference_distance
        trust = (MAX_TRUSTED_DISTANCE / np.maximum(distances, MAX_TRUSTED_DISTANCE)) ** _TRUST_DECAY
        enrollment_trust = np.array([trust[list(rows)].min() for rows in enrollments])
        llrs = np.minimum(enrollment_trust[pairs[0]], trust[list(tests)][pairs[1]], dtype=np.float64)

        row_excesses: Floats = np.zeros(len(array))
        if not independent_trials:
            row_excesses = self._compute_excesses(array, values, enrollments, tests)
        enrollment_excesses = np.array([row_excesses[list(rows)].mean() for rows in enrollments])
        excesses = (enrollment_excesses[pairs[0]] + row_excesses[list(tests)][pairs[1]]) / 2

        enrollment_columns = self.calibration.clip(build_side_information([len(rows) for rows in enrollments]))
        test_columns = self.calibration.clip(build_side_information([1] * len(tests)))
        for start in range(0, len(llrs), _CHUNK_TRIALS):
            chunk = slice(start, start + _CHUNK_TRIALS)
            sides = enrollment_columns[:, pairs[0, chunk]], test_columns[:, pairs[1, chunk]]
            unbounded_llrs = self.calibration.unbounded(scores[:, chunk], *sides)
            llrs[chunk] *= self.calibration.bound(discount_positive_llrs(unbounded_llrs, excesses[chunk]))
        return EmbeddingScores(llrs, scores, distances, excesses)

    def score_matrix(
        self,
        enrollments: Sequence[ArrayLike],
        tests: ArrayLike,
        system: str | None = None,
        *,
        independent_trials: bool = False,
    ) -> Floats:
        """Return the (E, N) LLRs, or the raw scores of `system`.

        Each of `enrollments` is a (D,) vector, or a (recordings, D) matrix of one speaker. `tests` is (N, D).
        """
        if system is not None:
            validate_system(self.systems, system)
        groups = [self._convert_vectors(np.atleast_2d(vectors)) for vectors in (*enrollments, tests)]
        ends = np.cumsum([len(group) for group in groups]).tolist()
        *enrollment_rows, test_rows = (range(end - len(group), end) for group, end in zip(groups, ends, strict=True))
        shape = len(enrollment_rows), len(test_rows)
        pairs = np.indices(shape).reshape(2, -1)
        scores = self.score_pairs(
            np.vstack(groups), enrollment_rows, test_rows, pairs, independent_trials=independent_trials or bool(system)
        )
        return (scores.raw_scores[list(self.systems).index(system)] if system else scores.llrs).reshape(shape)
