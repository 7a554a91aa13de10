"""What the enrolment endpoints and a search among enrolled speakers return."""

from typing import Any, Literal

from pydantic import BaseModel, Field, SkipValidation

from voxllr.segmentation.turns import Warnings
from voxllr.tasks.language.results import Posterior
from voxllr.tasks.speaker.results import AudioQuality, ChosenParty, Decision, Llr, Parties, SpeakerStatus
from voxllr.warning_fields import WarningCodes, WarningParameters, build_warning_fields
from voxllr_service.store.results import Speaker, Time


class WarningModel(BaseModel):
    """The base of a reply that has warnings."""

    warnings: SkipValidation[Warnings] = ()  # validation would convert each `CodedWarning` to a plain string
    warning_codes: WarningCodes = ()
    warning_parameters: WarningParameters = ()

    def model_post_init(self, context: object, /) -> None:
        vars(self).update(build_warning_fields(self.warnings))


class Enrolled(WarningModel, Speaker):
    pass


class Recording(BaseModel):
    id: str
    audio: bool = Field(description="Whether the store keeps its audio.")
    speech_seconds: float = Field(description="0 if this bundle cannot use it.")
    label: str | None = Field(None, description="The `label` that it was enrolled with, or else its file name.")
    created_at: Time | None = Field(None, description="Null if it was enrolled before version 0.3.0.")


class BulkResult(WarningModel):
    id: str
    status: Literal["enrolled", "replaced", "updated", "unchanged", "exists", "failed"]
    detail: str | None = Field(None, description="Why the speaker was not enrolled.")
    code: str | None = Field(None, description="The stable code of `detail`.")
    parameters: dict[str, Any] | None = Field(None, description="The values in `detail`, by name.")


class Match(BaseModel):
    id: str
    status: SpeakerStatus = Field(description="As verification against this speaker would give.")
    llr: Llr
    posterior: Posterior
    party: ChosenParty = None


class Identification(WarningModel):
    status: SpeakerStatus
    decision: Decision = Field(description="`same` if there are `matches`; `different` means none of those searched.")
    speaker: str | None = Field(description="The id of the first of `matches`.")
    speech_seconds: float
    quality: AudioQuality | None = Field(description="Null if there is no speech to score.")
    threshold: float = Field(description="The LLR from which a speaker matches, given how many were searched.")
    matches: list[Match] = Field(description="Every speaker who passes by themselves, whatever `top`, by falling LLR.")
    speakers: list[Match] = Field(description="The best `top`, by falling LLR.")
    nobody_posterior: Posterior = Field(description="That the voice is none of those searched.")
    enrolled: int = Field(description="How many speakers were searched.")
    pending: int = Field(description="How many were not, because their voiceprints are still being derived.")
    enrol_again: int = Field(description="How many were not, because they must be enrolled again.")
    parties: Parties = ()
