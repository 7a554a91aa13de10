"""The replies. Every log-likelihood and LLR is a natural logarithm."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from voxllr.batch.failures import TrialFailureStatus
from voxllr.batch.languages import NamedFailure, NamedLanguage
from voxllr.maths.metrics import DetectionFigures
from voxllr.segmentation.turns import Diarization
from voxllr.tasks.language.results import LanguageResult
from voxllr.tasks.speaker.results import AudioQuality, ChosenParty, Llr, SpeakerStatus, Speechless, VerifyResult
from voxllr_service.speakers.results import BulkResult, Enrolled, Identification, Recording, WarningModel
from voxllr_service.store.results import Speaker

BundleId = Annotated[str, Field(description="The id of the bundle that scored this.")]
Detail = Annotated[str | None, Field(description="Why a file cannot be used.")]


class Reply(BaseModel):
    bundle: BundleId


@dataclass(frozen=True, kw_only=True)
class LanguageReply(LanguageResult):
    bundle: BundleId


class LanguageBatchReply(Reply):
    results: list[NamedLanguage | NamedFailure]


WithoutSpeech = Annotated[
    list[Speechless], Field(description="The enrolment recordings that were left out, for too little speech.")
]


@dataclass(frozen=True, kw_only=True)
class VerifyReply(VerifyResult):
    bundle: BundleId


class Trial(BaseModel):
    enroll: str
    test: str
    side: str | None = None
    segments: str | None = None
    party: ChosenParty = None
    llr: Llr | None
    status: SpeakerStatus | TrialFailureStatus
    detail: Detail = None
    code: str | None = Field(None, description="The stable code of `detail`.")
    parameters: dict[str, Any] | None = Field(None, description="The values in `detail`, by name.")


@dataclass(frozen=True)
class ModelSpeechless(Speechless):
    enroll: Annotated[str, Field(description="The model that it was given for.")]


class TrialsReply(WarningModel, Reply):
    metrics: DetectionFigures | None = Field(description="If the list has labels of both kinds. Rates are fractions.")
    enroll_without_speech: list[ModelSpeechless] = Field(description="What was left out of models of several files.")
    trials: list[Trial]


class VoiceprintReply(WarningModel, Reply):
    status: Literal["ok"] = "ok"
    voiceprint: str = Field(description="Opaque text. It is biometric data.")
    extractor: str = Field(description="Names the speaker model that made it, and that scores it.")
    speech_seconds: float
    quality: AudioQuality
    without_speech: WithoutSpeech


class SpeakerReply(Speaker, Reply):
    pass


class IdentifyReply(Identification, Reply):
    pass


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Readiness(Health, Reply):
    store: Literal["ok", "full", "unavailable"] = Field(description="Only the enrolment endpoints need it.")


@dataclass(frozen=True, kw_only=True)
class DiarizeReply(Diarization):
    bundle: BundleId


class EnrolledReply(Enrolled, Reply):
    pass


class BulkReply(Reply):
    results: list[BulkResult] = Field(description="In the order of the map.")


class RecordingsReply(Reply):
    recordings: list[Recording]
