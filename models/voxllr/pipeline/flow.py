"""The one path from audio to a result: parties, their spans, the stages, a task."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from voxllr.audio import SAMPLE_RATE, Audio
from voxllr.maths.spectral import FRAME_RATE
from voxllr.pipeline.graph import WINDOW, Graph, Values
from voxllr.runtime.parallel import Executor, one_blas_thread
from voxllr.segmentation.segmenter import Party, Segmenter
from voxllr.segmentation.windows import MIN_SPEECH_SECONDS, Span, Window, speech_seconds

# Noise that passes for a window, to load the networks and to learn the shapes of their values.
PROBE = Window(np.random.default_rng(0).normal(0, 0.1, SAMPLE_RATE).astype(np.float32), np.ones(FRAME_RATE, bool))


class Task:
    """Accumulates windows. A subclass can give its result after any of them, so a file is a stream that has ended."""

    def __init__(self, references: Sequence[str]) -> None:
        self.references = references  # the stages whose values it needs
        self.speech_seconds = 0.0

    @property
    def enough(self) -> bool:
        return self.speech_seconds >= MIN_SPEECH_SECONDS

    def add(self, span: Span, values: Values) -> None:
        raise NotImplementedError


def _run_window(shared: tuple[Graph, Sequence[str]], span: Span) -> Values:
    graph, references = shared
    return graph.run(references, {WINDOW: span.cut()})


@dataclass(frozen=True, eq=False)
class Pipeline:
    segmenter: Segmenter
    graph: Graph
    executor: Executor  # for the windows of one recording

    def parties(self, audio: Audio, long_loops: bool = False) -> list[Party]:
        with one_blas_thread():
            return self.segmenter(audio, long_loops)

    def feed[AnyTask: Task](self, task: AnyTask, spans: Sequence[Span]) -> AnyTask:
        """Add spans to a task. If it would still have too little speech, they are counted but not analysed."""
        return self.feed_each([task], [spans])[0]

    def feed_each[AnyTask: Task](self, tasks: list[AnyTask], spans: Sequence[Sequence[Span]]) -> list[AnyTask]:
        """The same for several tasks of one kind, whose windows are analysed side by side."""
        for task, own in zip(tasks, spans, strict=True):
            task.speech_seconds = round(task.speech_seconds + speech_seconds(own), 2)
        heard = [(task, span) for task, own in zip(tasks, spans, strict=True) if task.enough for span in own]
        executor = self.executor if len(heard) > 1 else Executor()
        with one_blas_thread():
            found = executor.map(_run_window, (self.graph, tasks[0].references), [span for _, span in heard])
            for (task, span), values in zip(heard, found, strict=True):
                task.add(span, values)
        return tasks

    def probe(self, references: Iterable[str]) -> Values:
        with one_blas_thread():
            return self.graph.run(references, {WINDOW: PROBE})
