"""The speaker models of other extractors than the current bundle's, each loaded when a voiceprint first needs it."""

import logging
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from voxllr.bundle.contents import Bundle
from voxllr.bundle.folder import EMBEDDED, deserialize_bundle, read_bundle
from voxllr.errors import BundleError
from voxllr.pipeline.flow import Pipeline
from voxllr.runtime.parallel import Executor
from voxllr.runtime.settings import RuntimeSettings
from voxllr.tasks.speaker.engine import SpeakerEngine

# The speaker models of earlier releases, each in a directory named for its extractor.
RETIRED_DIRECTORY = EMBEDDED.with_name("retired")
_EXTRACTOR_PATTERN = re.compile("[0-9a-f]{24}")


def get_speaker_model(bundle: Bundle) -> Bundle:
    """Return `bundle` without its language models."""
    return replace(bundle, language=None)


def list_retired_extractors() -> list[str]:
    return sorted(path.name for path in RETIRED_DIRECTORY.iterdir())


def load_retired_model(extractor: str, settings: RuntimeSettings) -> Bundle | None:
    return read_bundle(RETIRED_DIRECTORY / extractor, settings) if extractor in list_retired_extractors() else None


class SpeakerModels:
    """Finds a model by its extractor: through `read_stored`, which returns a serialized bundle, or in the package."""

    def __init__(
        self, settings: RuntimeSettings | None = None, read_stored: Callable[[str], bytes | None] | None = None
    ) -> None:
        self.settings = settings or RuntimeSettings()
        self._read_stored = read_stored
        self._bundles: dict[str, Bundle] = {}
        self._engines: dict[str, SpeakerEngine] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker has its own settings, and no store."""
        return SpeakerModels, ()

    def _load_stored_model(self, extractor: str) -> Bundle | None:
        if not (self._read_stored and (content := self._read_stored(extractor))):
            return None
        try:
            return deserialize_bundle(content, self.settings)
        except BundleError as error:
            logging.getLogger("voxllr").error("the stored speaker model %s cannot be loaded: %s", extractor, error)
            return None

    def find_bundle(self, extractor: str) -> Bundle | None:
        """Return None also if this version of the code would make other voiceprints with the model."""
        if extractor not in self._bundles and _EXTRACTOR_PATTERN.fullmatch(extractor):
            bundle = self._load_stored_model(extractor) or load_retired_model(extractor, self.settings)
            if bundle and bundle.extractor == extractor:
                self._bundles.setdefault(extractor, bundle)
        return self._bundles.get(extractor)

    def find_engine(self, extractor: str) -> SpeakerEngine | None:
        if extractor not in self._engines and (bundle := self.find_bundle(extractor)) and bundle.speaker:
            pipeline = Pipeline(bundle.segmenter, bundle.graph, Executor())
            self._engines.setdefault(extractor, SpeakerEngine(pipeline, bundle.speaker, extractor))
        return self._engines.get(extractor)
