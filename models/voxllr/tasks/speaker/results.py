"""What speaker scoring returns. The HTTP schema is made from these classes."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from voxllr.segmentation.turns import PartySummary, Warnings
from voxllr.warning_fields import WarningCodes, WarningFields, WarningParameters

SpeakerStatus = Literal["ok", "insufficient_speech", "multiple_speakers", "shared_audio"]
Decision = Literal["same", "different", "inconclusive"]
Bound = Literal["lower", "upper"]
Llr = Annotated[float, Field(description="Natural-log likelihood ratio: same speaker against different.")]
ChosenParty = Annotated[int | None, Field(description="The party that was scored; with `party=any`, the likeliest.")]
Parties = Annotated[tuple[PartySummary, ...], Field(description="Of the test recording, if several people speak.")]


@dataclass(frozen=True)
class Speechless:
    """An enrolment recording that was left out, because it holds too little speech."""

    recording: Annotated[int, Field(description="Its place among the recordings of the enrolment, from 1.")]
    name: Annotated[str | None, Field(description="Its file name.")]


@dataclass(frozen=True)
class AudioQuality:
    """Of the speech that was scored. A value is null if the bundle does not measure it."""

    bandwidth_hz: Annotated[int | None, Field(description="How much of 0 to 8,000 Hz holds signal.")]
    snr_db: Annotated[float, Field(description="Of the speech over the noise, from 0 to 50.")]
    familiar: Annotated[bool | None, Field(description="Whether calibration has seen much of the like.")]


@dataclass(frozen=True)
class TrialQuality:
    """Null for a side that has no speech to score."""

    enroll: AudioQuality | None
    test: AudioQuality | None


@dataclass(frozen=True)
class VerifyResult(WarningFields):
    """Each side's seconds of speech are those left after a shared passage has been set aside."""

    status: SpeakerStatus
    llr: Llr
    threshold: Annotated[float, Field(description="The Bayes threshold of the prior and costs.")]
    decision: Decision
    enroll_speech_seconds: float
    test_speech_seconds: float
    quality: TrialQuality
    enroll_without_speech: tuple[Speechless, ...]
    at_bound: Annotated[Bound | None, Field(description="The bound that holds the LLR back, if one does.")] = None
    party: ChosenParty = None
    parties: Parties = ()
    warnings: Warnings = ()
    warning_codes: WarningCodes = ()
    warning_parameters: WarningParameters = ()
