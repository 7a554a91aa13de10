"""The voiceprint of the speech heard so far."""

from collections.abc import Sequence

import numpy as np

from voxllr.arrays import Floats
from voxllr.pipeline.flow import Task
from voxllr.pipeline.graph import Graph, Pool, Values
from voxllr.runtime.parallel import one_blas_thread
from voxllr.segmentation.windows import Span
from voxllr.tasks.speaker.voiceprint import Voiceprint


class PiecesTask(Task):
    """Each window's short embeddings, from which the people in a channel are told apart."""

    def __init__(self, stage: str | None, others: Sequence[str] = ()) -> None:
        super().__init__([*others, *filter(None, [stage])])
        self.pieces: list[Floats] = []
        self._stage = stage

    def add(self, span: Span, values: Values) -> None:
        self.pieces += [values[self._stage]] if self._stage else []


class VoiceprintTask(PiecesTask):
    def __init__(self, graph: Graph, inputs: Sequence[str], extractor: str, pieces: str | None = None) -> None:
        self._pool, self._extractor = Pool(graph, inputs), extractor
        super().__init__(pieces, self._pool.points)

    def add(self, span: Span, values: Values) -> None:
        super().add(span, values)
        self._pool.add(values)

    def absorb(self, other: VoiceprintTask) -> None:
        """Add the windows that another task has heard."""
        if other.enough:
            self._pool.add(other._pool.merged())
            self.speech_seconds = round(self.speech_seconds + other.speech_seconds, 2)

    def result(self) -> Voiceprint:
        if not self.enough:
            return Voiceprint.speechless(self._extractor, self.speech_seconds)
        with one_blas_thread():
            values = {name: np.ascontiguousarray(value, np.float32) for name, value in self._pool.values().items()}
        return Voiceprint.of(self._extractor, [values])
