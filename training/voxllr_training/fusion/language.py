"""A multiclass fusion of language systems, as in FoCal Multi-class, with a Gaussian back-end for each system.

    x = a system's scores for one segment, minus their mean
    log_likelihoods = offsets + sum over systems of (scale * x[languages] + x @ gaussian)

The difference from the best language saturates at `bound`, and shrinks if the spread of x is far outside its training
range. Each row is normalized to log posteriors under a flat prior.
"""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, PositiveFloat, model_validator

from voxllr.arrays import Floats, log_softmax
from voxllr_training.fusion.limits import InputRange, saturate_llrs
from voxllr_training.fusion.regularization import build_training_warnings
from voxllr_training.fusion.schema import Schema
from voxllr_training.fusion.validation import convert_numbers, validate_system_count


def center_scores(scores: Sequence[ArrayLike], column_counts: Sequence[int]) -> list[Floats]:
    """Return each system's (N, K) `scores` minus their row means. `column_counts` has each system's K."""
    matrices: list[Floats] = []
    for index, (values, column_count) in enumerate(zip(scores, column_counts, strict=True)):
        matrix = convert_numbers(f"scores[{index}]", values, len(matrices[0]) if matrices else None, column_count)
        matrices.append(matrix - matrix.mean(axis=1, keepdims=True))
    return matrices


def bound_log_likelihoods(log_likelihoods: Floats, bound: float) -> Floats:
    """Return (N, L) `log_likelihoods` relative to each row's maximum, and at most `bound` below it."""
    return saturate_llrs(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True), (-bound, bound))


class LanguageSystem(Schema):
    name: str
    columns: Annotated[tuple[str, ...], Field(min_length=2)]
    scale: float  # 0 unless `columns` has every language
    gaussian: tuple[tuple[float, ...], ...]  # (K, L) the back-end's weights times its fusion weight
    spread: InputRange  # of a row's highest score minus its lowest


class LanguageTraining(Schema):
    """How a model was trained. `cross_validation` has figures on held-out speakers."""

    segment_count: int
    min_speaker_count: int  # of any language
    outlier_count: int
    penalty: float
    cross_validation: dict[str, float]


class LanguageFusion(Schema):
    version: Literal[1] = 1
    task: Literal["language"] = "language"
    languages: Annotated[tuple[str, ...], Field(min_length=2)]
    systems: Annotated[tuple[LanguageSystem, ...], Field(min_length=1)]
    offsets: tuple[float, ...]  # (L,)
    bound: PositiveFloat
    training: LanguageTraining

    @model_validator(mode="after")
    def _validate_shapes(self) -> Self:
        if len(self.offsets) != len(self.languages):
            raise ValueError(f"offsets must have {len(self.languages)} values, not {len(self.offsets)}")
        for system in self.systems:
            if list(map(len, system.gaussian)) != [len(self.languages)] * len(system.columns):
                raise ValueError(f"gaussian of {system.name} must have a row per column and a value per language")
            if system.scale and not set(self.languages) <= set(system.columns):
                raise ValueError(f"scale of {system.name} must be 0, since its columns lack a language")
        return self

    @property
    def warnings(self) -> list[str]:
        return build_training_warnings(self.training.min_speaker_count, self.training.outlier_count)

    def _convert_inputs(self, scores: Sequence[ArrayLike]) -> list[Floats]:
        validate_system_count(len(scores), [system.name for system in self.systems])
        return center_scores(scores, [len(system.columns) for system in self.systems])

    def compute_reliability(self, scores: Sequence[ArrayLike]) -> Floats:
        """Return the (N,) factors in [0, 1] by which `apply` shrinks rows outside the training range."""
        spreads = [np.ptp(matrix, axis=1) for matrix in self._convert_inputs(scores)]
        factors = [
            system.spread.compute_reliability(values) * system.spread.compute_set_reliability(values)
            for system, values in zip(self.systems, spreads, strict=True)
        ]
        return np.prod(factors, axis=0)

    def apply(self, scores: Sequence[ArrayLike]) -> Floats:
        """Return (N, L) log-likelihoods of `languages` from each system's (N, K) `scores`, in its `columns` order.

        A segment for which every system's scores are flat gets flat log-likelihoods.
        """
        matrices = self._convert_inputs(scores)
        log_likelihoods = np.tile(self.offsets, (len(matrices[0]), 1))
        for system, matrix in zip(self.systems, matrices, strict=True):
            log_likelihoods += matrix @ np.array(system.gaussian)
            if system.scale:
                log_likelihoods += system.scale * matrix[:, [system.columns.index(name) for name in self.languages]]
        has_evidence = np.any([np.ptp(matrix, axis=1) > 0 for matrix in matrices], axis=0)
        reliability = self.compute_reliability(scores) * has_evidence
        return log_softmax(reliability[:, None] * bound_log_likelihoods(log_likelihoods, self.bound))
