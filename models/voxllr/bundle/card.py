"""The model card: what a bundle was made from, and what was measured while making it."""

from typing import TypedDict

from pydantic import BaseModel, Field

from voxllr.maths.metrics import DetectionFigures, LanguageFigures
from voxllr.runtime.files import digest


class DataUse(BaseModel):
    corpus: str
    split: str
    recordings: int
    speakers: int
    languages: int


class Results(TypedDict, total=False):
    speaker: DetectionFigures
    language: LanguageFigures


class Card(BaseModel):
    description: str = ""
    data: list[DataUse] = Field([], description="The rows that parameters were fitted on.")
    credits: list[str] = []
    results: Results = Field(Results(), description="Cross-validated on the calibration data; rates are fractions.")
    uncalibrated_languages: list[str] = Field([], description="Languages that had no calibration data.")


class BundleInfo(Card):
    """The card, with what the bundle can do."""

    id: str = Field(description="Changes with any parameter.")
    format: int
    extractor: str | None = Field(description="Bundles that share it can score each other's voiceprints.")
    languages: list[str]
    language_systems: list[str]
    speaker_systems: list[str]
    llr_bounds: tuple[float, float] | None = Field(description="Speaker LLRs stay within these.")
    pretrained: list[str] = Field(description="Third-party weights that are fetched, not held.")


def speaker_tag(speaker: str) -> str:
    """Lets evaluation recognise a speaker that a bundle was fitted on, without the bundle listing names."""
    return digest(speaker)[:10]
