"""A bundle that scores precomputed embeddings, and has no models for audio."""

from dataclasses import dataclass
from functools import cached_property

from voxllr.bundle.card import BundleInfo, Card
from voxllr.bundle.contents import FORMAT
from voxllr.bundle.packing import content_id
from voxllr.tasks.speaker.embedding_backend import EmbeddingBackend


@dataclass(frozen=True, eq=False)
class EmbeddingBundle:
    models: EmbeddingBackend
    card: Card
    fitted_speakers: frozenset[str]  # as `speaker_tag`s

    @cached_property
    def id(self) -> str:
        return content_id(self.models)

    def describe(self) -> BundleInfo:
        return BundleInfo(
            **self.card.model_dump(),
            id=self.id,
            format=FORMAT,
            extractor=None,
            languages=[],
            language_systems=[],
            speaker_systems=list(self.models.systems),
            llr_bounds=self.models.calibration.bounds,
            pretrained=[],
        )
