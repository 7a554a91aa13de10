"""What a case report says of a validation. The training package, which reads labelled data, measures it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from voxllr.tasks.speaker.results import Bound


@dataclass(frozen=True)
class Coverage:
    """One property of the case, beside the same property of the validation."""

    name: str
    case: str
    validated: str
    covered: bool


@dataclass(frozen=True)
class CaseCalibration:
    """The case's ratio after a calibration on the validation's trials. LLRs are natural logarithms."""

    llr: float
    system_llr: float
    slope: float
    offset: float
    bounds: tuple[float, float]
    at_bound: Bound | None
    is_extrapolated: bool  # whether `system_llr` lay outside the validation's values, and was clipped to them
    speaker_count: int  # with same-speaker trials
    speaker_pair_count: int  # with different-speaker trials
    figures: Mapping[str, Any]  # as in `Validation`, with each trial's speakers left out of its calibration
    tippett: str  # SVG
    limitations: Sequence[str]  # why the calibration may not hold for this case

    @property
    def is_inconclusive(self) -> bool:
        """Whether the two LLRs have opposite signs and `limitations` prevent a choice. The report then gives 0."""
        return bool(self.limitations) and self.llr * self.system_llr < 0

    @property
    def reported_llr(self) -> float:
        if self.is_inconclusive:
            return 0.0
        return self.llr if self.is_reported else self.system_llr

    @property
    def is_reported(self) -> bool:
        """Whether the report stands on `llr`. A calibration with limitations may only weaken the evidence."""
        return not self.limitations or (abs(self.llr) <= abs(self.system_llr) and not self.is_inconclusive)


@dataclass(frozen=True)
class Validation:
    sources: Mapping[str, str]  # names and checksums of what was measured
    figures: Mapping[str, Any]  # as under `speaker` in `voxllr eval --json`
    warnings: Sequence[str]
    coverage: Sequence[Coverage]
    tippett: str  # SVG
    calibration: CaseCalibration | None = None

    @property
    def outside(self) -> list[Coverage]:
        return [item for item in self.coverage if not item.covered]
