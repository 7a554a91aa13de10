"""A fusion of speaker systems: the linear fusion of BOSARIS (Brümmer and de Villiers, 2011), with limits.

    fused = offset + sum over systems of weight * score
    llr = reliability * saturate(fused + sum over quality measures of (value - mean) * (scale * fused + offset))

Reliability is 1 unless an input is far outside its training range, or many scores of one system are.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, NegativeFloat, PositiveFloat

from voxllr.arrays import Floats
from voxllr.errors import CodedWarning, InputError
from voxllr_training.fusion.limits import InputRange, saturate_llrs
from voxllr_training.fusion.regularization import build_training_warnings
from voxllr_training.fusion.schema import Schema
from voxllr_training.fusion.validation import convert_array, convert_numbers, validate_system_count

type Quality = Mapping[str, ArrayLike]  # (N,) values of each measure, by name


def convert_scores(scores: ArrayLike) -> Floats:
    """Return (N, S) scores of S systems from an (N, S) or, for one system, an (N,) array."""
    array = convert_array("scores", scores, np.float64)
    return convert_numbers("scores", array[:, None] if array.ndim == 1 else array, None, None)


def convert_quality(quality: Quality, names: Sequence[str], trial_count: int) -> list[Floats]:
    """Return the (N,) values of each of the measures `names`."""
    if set(quality) != set(names):
        raise InputError(
            f"the model needs the quality measures {list(names)}, not {list(quality)}",
            code="wrong_quality_measures",
            expected=list(names),
            measures=list(quality),
        )
    return [convert_numbers(f"quality[{name!r}]", quality[name], trial_count) for name in names]


class SystemTerm(Schema):
    name: str
    weight: float
    range: InputRange


class QualityTerm(Schema):
    name: str
    mean: float
    scale: float
    offset: float
    range: InputRange


class SpeakerTraining(Schema):
    """How a model was trained. `cross_validation` has figures on held-out speakers, if there were enough."""

    target_count: int
    nontarget_count: int
    target_speaker_count: int
    outlier_count: int
    prior: float
    penalty: float
    quality_penalty: float | None
    cross_validation: dict[str, float] | None


class SpeakerFusion(Schema):
    version: Literal[1] = 1
    task: Literal["speaker"] = "speaker"
    systems: Annotated[tuple[SystemTerm, ...], Field(min_length=1)]
    offset: float
    quality: tuple[QualityTerm, ...] = ()
    quality_columns: dict[str, tuple[str, ...] | None] = Field(default={})  # of a table: categories, or None if numeric
    bounds: tuple[NegativeFloat, PositiveFloat]
    training: SpeakerTraining

    @property
    def warnings(self) -> list[str]:
        warnings = build_training_warnings(self.training.target_speaker_count, self.training.outlier_count)
        figures = self.training.cross_validation
        if figures and figures["cllr"] > 0.95:
            message = f"the held-out Cllr is {figures['cllr']:.3f}: the scores say little about the key's labels"
            warnings.append(CodedWarning(message, code="uninformative_llrs", cllr=figures["cllr"]))
        return warnings

    def _convert_inputs(self, scores: ArrayLike, quality: Quality | None) -> tuple[Floats, list[Floats]]:
        matrix = convert_scores(scores)
        validate_system_count(matrix.shape[1], [system.name for system in self.systems])
        return matrix, convert_quality(quality or {}, [term.name for term in self.quality], len(matrix))

    def compute_reliability(self, scores: ArrayLike, quality: Quality | None = None) -> Floats:
        """Return the (N,) factors in [0, 1] by which `apply` shrinks the LLRs of inputs outside the training range."""
        matrix, measures = self._convert_inputs(scores, quality)
        ranges = [system.range for system in self.systems] + [term.range for term in self.quality]
        reliability = np.ones(len(matrix))
        for input_range, values in zip(ranges, [*matrix.T, *measures], strict=True):
            reliability *= input_range.compute_reliability(values)
        for system, values in zip(self.systems, matrix.T, strict=True):
            reliability *= system.range.compute_set_reliability(values)
        return reliability

    def apply(self, scores: ArrayLike, quality: Quality | None = None) -> Floats:
        """Return (N,) natural-log LLRs for (N, S) `scores`, whose columns are in the order of `systems`."""
        matrix, measures = self._convert_inputs(scores, quality)
        fused = np.full(len(matrix), self.offset)
        for system, values in zip(self.systems, matrix.T, strict=True):
            fused += system.weight * system.range.clip(values)
        llrs = fused.copy()
        for term, values in zip(self.quality, measures, strict=True):
            llrs += (term.range.clip(values, margin=0) - term.mean) * (term.scale * fused + term.offset)
        return self.compute_reliability(matrix, quality) * saturate_llrs(llrs, self.bounds)
