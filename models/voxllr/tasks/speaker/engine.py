"""Finds the people in a channel and makes their voiceprints with one bundle, and scores voiceprints as they are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from voxllr.arrays import Bools, Floats, Ints
from voxllr.errors import InputError, VoiceprintError
from voxllr.pipeline.flow import Pipeline
from voxllr.pipeline.graph import Values
from voxllr.runtime.parallel import one_blas_thread
from voxllr.segmentation.segmenter import Party
from voxllr.segmentation.windows import speech_seconds
from voxllr.tasks.speaker.backend import SpeakerBackend
from voxllr.tasks.speaker.results import AudioQuality
from voxllr.tasks.speaker.splitting import speakers_by_frame
from voxllr.tasks.speaker.task import PiecesTask, VoiceprintTask
from voxllr.tasks.speaker.voiceprint import Voiceprint, trials_with_speech, validate_one_extractor

_SHORTEST = 3.0  # seconds of speech in which two people can be told apart
SUSPICION = 3.0  # added to the log odds of a second person, where missing one would cost more than a false alarm


class Hearing(NamedTuple):
    """What a channel's speech holds. People are given by their frames."""

    voiceprint: Voiceprint  # `multiple_speakers` if there are several people
    people: list[Bools]
    suspects: list[Bools]  # of what counts as one person, the parts that may yet be different people


@dataclass(frozen=True, eq=False)
class SpeakerEngine:
    pipeline: Pipeline
    backend: SpeakerBackend
    extractor: str
    find_engine: Callable[[str], SpeakerEngine | None] | None = None  # looks up the engine of another extractor

    def get_engine(self, extractor: str) -> SpeakerEngine:
        """Return the engine that scores voiceprints of `extractor`."""
        if extractor == self.extractor:
            return self
        if self.find_engine and (engine := self.find_engine(extractor)):
            return engine
        raise VoiceprintError(
            f"the voiceprint was made by the extractor {extractor}, whose speaker model is not available (this "
            f"bundle's is {self.extractor}); use the bundle that made it, or make it again from the audio",
            code="unknown_extractor",
            extractor=extractor,
            current_extractor=self.extractor,
        )

    @cached_property
    def _example(self) -> Values:
        return self.pipeline.probe(self.backend.inputs)

    def warm(self) -> None:
        self.pipeline.probe(filter(None, [self.backend.pieces]))
        with one_blas_thread():
            self.backend.llrs([[self._example]], [self._example], np.zeros((2, 1), int))

    def task(self, with_pieces: bool = False) -> VoiceprintTask:
        pieces = self.backend.pieces if with_pieces else None
        return VoiceprintTask(self.pipeline.graph, self.backend.inputs, self.extractor, pieces)

    def only(self, speech: Party, frames: Bools) -> Party:
        return speech if frames.all() else speech.only(frames, self.pipeline.segmenter.window_seconds)

    def people(
        self, speech: Party, count: int | None = None, heard: PiecesTask | None = None, leaning: float = 0.0
    ) -> list[Bools]:
        """Which of a channel's frames each person speaks. A task that has `heard` the channel saves a pass."""
        if count == 1 or not (diarizer := self.backend.diarizer) or speech_seconds(speech.spans) < _SHORTEST:
            return [np.ones(len(speech.frames), bool)]

        def llrs(candidates: Sequence[Bools]) -> Floats:
            for frames in candidates:
                if (key := np.packbits(frames).tobytes()) not in made:
                    made[key] = self.voiceprint_of(self.only(speech, frames), check_voices=False)
            prints, shape = [made[np.packbits(frames).tobytes()] for frames in candidates], (len(candidates),) * 2
            return self.score_pairs(prints, prints, np.indices(shape).reshape(2, -1)).reshape(shape)

        made: dict[bytes, Voiceprint] = {}
        pieces = (heard or self.pipeline.feed(PiecesTask(diarizer.input), speech.spans)).pieces
        with one_blas_thread():
            labels = speakers_by_frame(diarizer, speech, pieces, llrs, count, leaning)
        return [labels == label for label in dict.fromkeys(labels.tolist())]

    def hear(self, speech: Party, count: int | None = None) -> Hearing:
        task = self.pipeline.feed(self.task(with_pieces=count != 1), speech.spans)
        suspects, check = self.people(speech, count, task, SUSPICION), self.backend.voice_check
        people = self.people(speech, count, task) if len(suspects) > 1 and not count else suspects
        two_voices = (
            check
            and task.pieces
            and task.speech_seconds >= check.min_seconds
            and check.several(np.concatenate(task.pieces))
        )
        if len(people) > 1 or two_voices:
            return Hearing(Voiceprint(self.extractor, "multiple_speakers", task.speech_seconds), people, [])
        return Hearing(task.result(), people, suspects if len(suspects) > 1 else [])

    def voiceprint_of(self, speech: Party, check_voices: bool = True) -> Voiceprint:
        return self.hear(speech, None if check_voices else 1).voiceprint

    def checked(self, voiceprint: Voiceprint) -> Voiceprint:
        if voiceprint.extractor != self.extractor:
            return self.get_engine(voiceprint.extractor).checked(voiceprint)
        for values in voiceprint.recordings:
            for name, expected in self._example.items():
                first = int(self.pipeline.graph.pooling(name) == "concatenate")
                if (
                    name not in values
                    or values[name].ndim != expected.ndim
                    or values[name].shape[first:] != expected.shape[first:]
                ):
                    raise VoiceprintError(
                        "the voiceprint is damaged; make it again from the audio", code="damaged_voiceprint"
                    )
        return voiceprint

    def quality(self, voiceprint: Voiceprint) -> AudioQuality | None:
        """None unless the status is `ok`."""
        recordings = self.checked(voiceprint).recordings
        return self.get_engine(voiceprint.extractor).backend.quality(recordings) if recordings else None

    def score_pairs(self, enrolments: Sequence[Voiceprint], tests: Sequence[Voiceprint], pairs: Ints) -> Floats:
        """(N,) LLRs of the trials that (2, N) `pairs` index; 0 where either side's status is not `ok`.

        The voiceprints are scored as they are, with no search for shared passages. All must be of one extractor.
        """
        if any(len(test.recordings) > 1 for test in tests):
            raise InputError("the test side of a trial is one recording", code="multiple_test_recordings")
        engine = self.get_engine(validate_one_extractor([*enrolments, *tests]) or self.extractor)
        for voiceprint in (*enrolments, *tests):
            engine.checked(voiceprint)
        scored, enrolled, tested, renumbered = trials_with_speech(enrolments, tests, pairs)
        llrs = np.zeros(pairs.shape[1])
        with one_blas_thread():
            llrs[scored] = engine.backend.llrs(enrolled, tested, renumbered)
        if not np.isfinite(llrs).all():
            raise VoiceprintError("a voiceprint is damaged; make it again from the audio", code="damaged_voiceprint")
        return llrs
