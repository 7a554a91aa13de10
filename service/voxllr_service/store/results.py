"""What the store tells of enrolled speakers."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from voxllr_service.store.scope import Action

Time = Annotated[datetime, AfterValidator(lambda time: time.replace(tzinfo=UTC))]
Next = Annotated[str | None, Field(description="Pass this as `after` for the next page.")]


class Speaker(BaseModel):
    id: str = Field(examples=["customer-1042"])
    status: Literal["ok", "enrol_again"] = Field(description="Whether this bundle can score the enrolment.")
    recordings: int
    speech_seconds: Annotated[float, AfterValidator(lambda seconds: round(seconds, 2))]
    groups: list[str]
    created_at: Time
    updated_at: Time


class SpeakerPage(BaseModel):
    speakers: list[Speaker]
    total: int = Field(description="Of all pages.")
    next: Next


class Group(BaseModel):
    name: str = Field(examples=["watchlist"])
    speakers: int


class Groups(BaseModel):
    groups: list[Group]


class AuditEntry(BaseModel):
    id: str
    time: Time
    key: str = Field(description="The key's id, as `voxllr keys list` shows it.")
    action: Action
    speaker: str | None = Field(description="Null if none was concerned, or if the speaker has been erased.")
    detail: str | None = Field(description="The group, the decision or the key that was concerned.")


class AuditPage(BaseModel):
    entries: list[AuditEntry] = Field(description="From the oldest.")
    next: Next
