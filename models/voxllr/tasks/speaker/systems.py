"""One system of the fusion by itself: the vectors that it reads, and its scores before calibration."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from voxllr.arrays import Floats
from voxllr.audio.files import AudioFile, as_audio
from voxllr.errors import InputError
from voxllr.runtime.parallel import one_blas_thread
from voxllr.tasks.speaker.backend import raw_scores
from voxllr.tasks.speaker.comparison import STATUSES, Comparison
from voxllr.tasks.speaker.engine import SpeakerEngine
from voxllr.tasks.speaker.selection import Selector, SpeakerInput
from voxllr.tasks.speaker.takes import Take, merged, warnings_of
from voxllr.tasks.speaker.voiceprint import Voiceprint, build_mismatch_error, trials_with_speech, validate_one_extractor


def validate_system(choices: Collection[str], name: str) -> None:
    if name not in choices:
        raise InputError(
            f"this bundle has no speaker system {name!r}; choose from {', '.join(choices)}",
            code="unknown_system",
            system=name,
            choices=list(choices),
        )


def check_system(engine: SpeakerEngine, name: str | None) -> None:
    if name is not None:
        validate_system(engine.backend.systems, name)


def system_scores(engine: SpeakerEngine, found: Comparison, names: Sequence[str]) -> Floats:
    """(systems, N) raw scores of the trials as they were compared; NaN where the status is not `ok`."""
    engine = engine.get_engine(validate_one_extractor(chain(*found.voiceprints)) or engine.extractor)
    for name in names:
        check_system(engine, name)
    scored, enrolled, tested, pairs = trials_with_speech(*found.voiceprints, found.pairs)
    scores = np.full((len(names), len(scored)), np.nan, np.float32)
    with one_blas_thread():
        scores[:, scored] = raw_scores({name: engine.backend.systems[name] for name in names}, enrolled, tested, pairs)
    scores[:, found.statuses != STATUSES.index("ok")] = np.nan
    return scores


@dataclass(frozen=True, eq=False)
class Embedder:
    """Makes the vectors of one system. Every system helps to find the parties, so they are those of `diarize`."""

    selector: Selector
    system: str
    force: bool

    @classmethod
    def of(cls, engine: SpeakerEngine, system: str | None = None, force: bool = False) -> Embedder:
        """By default, the system whose vectors the bundle searches by. `force` takes several voices as one."""
        check_system(engine, system)
        backend, graph = engine.backend, engine.pipeline.graph
        stages = {
            name: scorer.inputs[0]
            for name, scorer in backend.systems.items()
            if len(scorer.inputs) == 1 and graph.pooling(scorer.inputs[0]) != "concatenate"
        }
        system = system or min(stages or backend.systems, key=lambda name: stages.get(name) != backend.search)
        if system not in stages:
            raise InputError(
                f"the system {system} does not score one vector a recording; these do: {', '.join(stages) or 'none'}",
                code="system_without_embedding",
                system=system,
                choices=list(stages),
            )
        return cls(Selector(engine), system, force)

    def voiceprint(self, given: SpeakerInput) -> Voiceprint:
        if self.force and not self.selector.ignore:
            given = _as_one_voice(given)
        takes = self.selector.takes(given)
        return replace(merged(takes), warnings=warnings_of(takes))

    def vector(self, voiceprint: Voiceprint) -> Floats:
        """(D,) float32."""
        if voiceprint.extractor != (extractor := self.selector.engine.extractor):  # its vectors lie in another space
            raise build_mismatch_error([voiceprint.extractor, extractor])
        if voiceprint.status != "ok":
            several = voiceprint.status == "multiple_speakers"
            remedy = "; choose one with `party`, or set force to embed them as one" if several else ""
            raise InputError(
                f"no embedding can be made: {voiceprint.status.replace('_', ' ')}{remedy}",
                code="voiceprint_without_speech",
                status=voiceprint.status,
            )
        if (count := len(voiceprint.recordings)) > 1:
            raise InputError(
                f"an embedding is of one recording, but this voiceprint holds {count}",
                code="multiple_recordings",
                recording_count=count,
            )
        [stage] = self.selector.engine.backend.systems[self.system].inputs
        return voiceprint.recordings[0][stage].ravel()


def _as_one_voice(given: SpeakerInput) -> SpeakerInput:
    """A party that was chosen stays chosen."""
    if isinstance(given, Voiceprint | Take):
        return given
    if isinstance(given, AudioFile):
        return given if given.excerpt.party else replace(given, excerpt=replace(given.excerpt, parties=1))
    return audio if (audio := as_audio(given)).party else replace(audio, parties=1)
