"""The models of a bundle."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from voxllr.bundle.card import BundleInfo, Card
from voxllr.bundle.extractor import extractor_id
from voxllr.bundle.packing import content_id
from voxllr.frontends.networks.weights import Weights
from voxllr.model import Model
from voxllr.pipeline.graph import Graph
from voxllr.segmentation.segmenter import Segmenter
from voxllr.tasks.language.backend import LanguageBackend
from voxllr.tasks.speaker.backend import SpeakerBackend

FORMAT = 1


@dataclass(frozen=True, eq=False)
class Bundle:
    segmenter: Segmenter
    graph: Graph
    speaker: SpeakerBackend | None
    language: LanguageBackend | None
    card: Card = field(default_factory=Card)
    fitted_speakers: frozenset[str] = frozenset()  # as `speaker_tag`s

    def __post_init__(self) -> None:
        needed = [*(self.language.inputs if self.language else ()), *(self.speaker.inputs if self.speaker else ())]
        if self.speaker and self.speaker.pieces:
            needed.append(self.speaker.pieces)
        object.__setattr__(self, "graph", self.graph.upto(needed))

    @property
    def models(self) -> tuple[Model | None, ...]:
        return self.segmenter, self.graph, self.speaker, self.language

    @cached_property
    def id(self) -> str:
        return content_id(self.models)

    @cached_property
    def extractor(self) -> str:
        """Names what makes voiceprints. Calibration and scorers may change without changing it."""
        inputs = (self.speaker.search, *self.speaker.inputs) if self.speaker else ()
        return extractor_id(self.segmenter, inputs, self.graph.upto(inputs))

    def describe(self) -> BundleInfo:
        weights = {f"{found.source}/{found.file} at {found.revision or found.sha256}" for found in _weights(self.graph)}
        return BundleInfo(
            **self.card.model_dump(),
            id=self.id,
            format=FORMAT,
            extractor=self.extractor if self.speaker else None,
            languages=list(self.language.languages) if self.language else [],
            language_systems=list(self.language.systems) if self.language else [],
            speaker_systems=list(self.speaker.systems) if self.speaker else [],
            llr_bounds=self.speaker.calibration.bounds if self.speaker else None,
            pretrained=sorted(weights),
        )


def _weights(value: Any) -> Iterator[Weights]:
    if isinstance(value, Weights):
        yield value
    elif isinstance(value, Model):
        yield from _weights(value.__getstate__())
    elif isinstance(value, dict):
        for item in value.values():
            yield from _weights(item)
