"""What language scoring returns. The HTTP schema is made from these classes."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from voxllr.errors import InputError
from voxllr.segmentation.turns import Channel, PartySummary, Warnings
from voxllr.warning_fields import WarningCodes, WarningFields, WarningParameters

OTHER = "other"

LanguageStatus = Literal["ok", "insufficient_speech"]
Posterior = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class LanguageScore:
    language: str
    log_likelihood: Annotated[float, Field(description="Natural log, up to a constant of the recording.")]
    llr: Annotated[float, Field(description="Against the prior-weighted mean likelihood of the other candidates.")]
    posterior: Posterior


@dataclass(frozen=True)
class TimelineEntry:
    """A stretch of one language. Times are seconds from the start of the file."""

    start: float
    end: float
    channel: Channel
    language: str
    posterior: Posterior


@dataclass(frozen=True)
class Spoken:
    language: str
    seconds: float


@dataclass(frozen=True)
class PartyLanguage(PartySummary):
    language: Annotated[str, Field(description="The one that the party speaks most.")]


@dataclass(frozen=True)
class LanguageResult(WarningFields):
    status: LanguageStatus
    language: Annotated[str | None, Field(description="The most probable candidate, which may be `other`.")]
    speech_seconds: float
    scores: Annotated[tuple[LanguageScore, ...], Field(description="By falling posterior. Absent without speech.")] = ()
    timeline: tuple[TimelineEntry, ...] | None = None
    spoken: Annotated[tuple[Spoken, ...] | None, Field(description="With the timeline, by falling seconds.")] = None
    parties: Annotated[tuple[PartyLanguage, ...] | None, Field(description="With the timeline.")] = None
    scored_seconds: Annotated[float, Field(description="The speech that was scored before the answer was sure.")] = 0.0
    warnings: Warnings = ()
    warning_codes: WarningCodes = ()
    warning_parameters: WarningParameters = ()

    def pairwise_llr(self, first: str, second: str) -> float:
        """Evidence for one candidate against another, free of priors (mitll-lre2011 equation 11)."""
        if self.status != "ok":
            return 0.0
        known = {score.language: score.log_likelihood for score in self.scores}
        if missing := [name for name in (first, second) if name not in known]:
            raise InputError(
                f"{missing[0]!r} was not among this result's candidates",
                code="language_not_candidate",
                language=missing[0],
            )
        return known[first] - known[second]
