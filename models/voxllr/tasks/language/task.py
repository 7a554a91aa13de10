"""The language of the speech heard so far."""

import numpy as np

from voxllr.arrays import Floats
from voxllr.pipeline.flow import Task
from voxllr.pipeline.graph import Values
from voxllr.segmentation.windows import Span
from voxllr.tasks.language.backend import LanguageBackend
from voxllr.tasks.language.candidates import Candidates
from voxllr.tasks.language.mixture import combine_windows
from voxllr.tasks.language.results import LanguageResult


class LanguageTask(Task):
    def __init__(self, backend: LanguageBackend) -> None:
        super().__init__(backend.inputs)
        self._backend = backend
        self.windows: list[Floats] = []  # each one's (L + 1,) calibrated log-likelihoods
        self.seconds: list[float] = []
        self._sums: dict[str, Floats] = {}

    def add(self, span: Span, values: Values) -> None:
        self.windows.append(self._backend.windows({name: value[None] for name, value in values.items()})[0])
        self.seconds.append(span.seconds)
        self._sums = {name: self._sums.get(name, 0) + span.seconds * value for name, value in values.items()}

    def raw_scores(self) -> Values:
        """What the back-end reads, averaged over the speech."""
        return {name: total / sum(self.seconds) for name, total in self._sums.items()}

    def log_likelihoods(self) -> Floats:
        """(L + 1,), with an unknown language last. All are 0 without enough speech."""
        if not self.windows:
            return np.zeros(len(self._backend.languages) + 1)
        return combine_windows(np.stack(self.windows), np.array(self.seconds))

    def result(self, candidates: Candidates, speech_seconds: float) -> LanguageResult:
        """`speech_seconds` includes speech that the task has not heard."""
        if not self.windows:
            return LanguageResult("insufficient_speech", None, speech_seconds)
        scores, heard = candidates.rank(self.log_likelihoods()), round(sum(self.seconds), 2)
        return LanguageResult(
            "ok", scores[0].language, speech_seconds, scores, scored_seconds=min(heard, speech_seconds)
        )
