"""Scoring with a bundle. The command line and the service both go through this class."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from voxllr.arrays import Floats
from voxllr.audio import Audio
from voxllr.audio.files import AnyAudio, as_audio
from voxllr.bundle.contents import Bundle
from voxllr.bundle.speaker_models import SpeakerModels
from voxllr.errors import CodedWarning, InputError
from voxllr.excerpt import ANY, Excerpt
from voxllr.pipeline.flow import PROBE, Pipeline
from voxllr.runtime.parallel import Executor
from voxllr.runtime.settings import RuntimeSettings
from voxllr.segmentation.segmenter import Party
from voxllr.segmentation.turns import Diarization
from voxllr.segmentation.windows import speech_seconds
from voxllr.tasks.language.backend import LanguageBackend
from voxllr.tasks.language.candidates import Candidates
from voxllr.tasks.language.results import LanguageResult
from voxllr.tasks.language.sampling import feed_until_settled
from voxllr.tasks.language.task import LanguageTask
from voxllr.tasks.language.timeline import with_timeline
from voxllr.tasks.speaker.comparison import compare
from voxllr.tasks.speaker.conversion import check_extractor, unify_extractors
from voxllr.tasks.speaker.decisions import DEFAULT_PRIOR, bayes_threshold, check_threshold, decide
from voxllr.tasks.speaker.engine import SpeakerEngine
from voxllr.tasks.speaker.mismatch import reject_mismatched_takes
from voxllr.tasks.speaker.results import AudioQuality, TrialQuality, VerifyResult
from voxllr.tasks.speaker.selection import (
    ALL_IGNORED,
    CANNOT_DIARIZE,
    EVERY_PARTY,
    Place,
    Selector,
    SpeakerInput,
    find_parties,
    numbered,
)
from voxllr.tasks.speaker.strangers import require_one_speaker
from voxllr.tasks.speaker.systems import Embedder, system_scores
from voxllr.tasks.speaker.takes import Side, Take, merged, warnings_of, without_speech
from voxllr.tasks.speaker.voiceprint import Voiceprint

Ignore = SpeakerInput | Sequence[SpeakerInput]
_ONE_TRIAL = np.zeros((2, 1), np.int32)
_SHARED_AUDIO_EXCLUDED = CodedWarning(
    "audio that both sides share was excluded from the score", code="shared_audio_excluded"
)


def _several(given: SpeakerInput | Sequence[SpeakerInput]) -> Sequence[SpeakerInput]:
    return given if isinstance(given, list | tuple) else [cast(SpeakerInput, given)]


class Recognizer:
    """Safe to share between threads. Audio is a path, bytes, an open file or an `Audio`."""

    def __init__(self, bundle: Bundle, threads: int = 1, settings: RuntimeSettings | None = None) -> None:
        self.bundle = bundle
        self._other_models = SpeakerModels(settings)
        self.pipeline = Pipeline(bundle.segmenter, bundle.graph, Executor(threads))

    def __reduce__(self) -> tuple[Any, ...]:
        return Recognizer, (self.bundle, self.pipeline.executor.workers)

    def with_stored_models(self, read_stored: Callable[[str], bytes | None]) -> Recognizer:
        """Return a recognizer that also scores with the serialized speaker models that `read_stored` finds."""
        recognizer = Recognizer(self.bundle, self.pipeline.executor.workers)
        recognizer._other_models = SpeakerModels(self._other_models.settings, read_stored)
        return recognizer

    def find_speaker_bundle(self, extractor: str) -> Bundle | None:
        """Return the bundle that scores voiceprints of `extractor`, if it is available."""
        return self.bundle if extractor == self.bundle.extractor else self._other_models.find_bundle(extractor)

    @cached_property
    def speakers(self) -> SpeakerEngine:
        if self.bundle.speaker is None:
            raise InputError(
                "this bundle recognises only languages; use one with speaker systems",
                code="task_unsupported",
                task="speaker",
            )
        return SpeakerEngine(self.pipeline, self.bundle.speaker, self.bundle.extractor, self._other_models.find_engine)

    @property
    def language_backend(self) -> LanguageBackend:
        if self.bundle.language is None:
            raise InputError(
                "this bundle recognises only speakers; use one with language systems",
                code="task_unsupported",
                task="language",
            )
        return self.bundle.language

    def warm(self) -> None:
        """Fetch, convert and derive everything now, so that the first call is as fast as the rest."""
        self.pipeline.parties(Audio(PROBE.samples[None]))
        self.pipeline.probe(self.bundle.language.inputs if self.bundle.language else ())
        if self.bundle.speaker:
            self.speakers.warm()

    def candidates(
        self,
        languages: str | Iterable[str] | None = None,
        priors: str | Mapping[str, float] | None = None,
        open_set: bool = True,
    ) -> Candidates:
        return Candidates.choose(self.language_backend.priors, languages, priors, open_set)

    def selector(self, ignore: Ignore = ()) -> Selector:
        """What picks the speech to score in each recording. A recording to `ignore` may hold several voices."""
        plain = Selector(self.speakers)
        voices = [side for voice in _several(ignore) for side in plain.voices(voice)]
        return Selector(self.speakers, voices)

    def _parties(self, audio: Audio, channels: Sequence[Party]) -> list[tuple[Place, Party]]:
        if self.bundle.speaker:
            return find_parties(self.speakers, channels, audio.parties)
        found = [
            (Place(at, np.ones(len(party.frames), bool)), party) for at, party in enumerate(channels) if party.spans
        ]
        return sorted(found, key=lambda item: item[1].frames[0])

    def diarize(self, audio: AnyAudio, parties: int | None = None) -> Diarization:
        """Who spoke when. `parties` is how many people speak, if that is known."""
        if not self.speakers.backend.diarizer:
            raise InputError(CANNOT_DIARIZE, code="diarization_unsupported")
        if (audio := as_audio(audio)).party:
            raise InputError(EVERY_PARTY, code="party_not_allowed")
        audio = replace(audio, parties=Excerpt(parties=parties).parties or audio.parties)
        found = [party for _, party in self._parties(audio, self.pipeline.parties(audio))]
        return Diarization.of(found, audio.offset, audio.warnings)

    def _speech(self, audio: Audio, ignore: Ignore = ()) -> tuple[list[Party], tuple[CodedWarning, ...]]:
        """Each channel's speech, or that of the parties who are chosen and not ignored, with whom `ignore` removed."""
        if audio.party == ANY:
            raise InputError(
                "party=any is for speaker trials; leave it out to hear the language of everyone",
                code="party_any_unsupported",
            )
        if not (audio.party or ignore):
            return self.pipeline.parties(audio, long_loops=True), ()
        found = [party for _, party in self._parties(audio, self.pipeline.parties(audio))]
        found = [numbered(found, audio.party)] if audio.party and found else found
        return self.selector(ignore).remove_ignored(found, int(audio.party or 1)) if ignore else (found, ())

    def language_task(self, audio: Audio, exhaustive: bool = False) -> LanguageTask:
        return self._heard(self._speech(audio)[0], exhaustive)

    def _heard(self, speech: Sequence[Party], exhaustive: bool) -> LanguageTask:
        spans = sorted((span for party in speech for span in party.spans), key=lambda span: span.start)
        task = LanguageTask(self.language_backend)
        return self.pipeline.feed(task, spans) if exhaustive else feed_until_settled(self.pipeline, task, spans)

    def language(
        self,
        audio: AnyAudio,
        *,
        languages: str | Iterable[str] | None = None,
        priors: str | Mapping[str, float] | None = None,
        open_set: bool = True,
        timeline: bool = False,
        exhaustive: bool = False,
        ignore: Ignore = (),
    ) -> LanguageResult:
        """Scoring stops once the language is sure, unless `exhaustive` or `timeline` is set."""
        candidates, audio = self.candidates(languages, priors, open_set), as_audio(audio)
        speech, ignore_warnings = self._speech(audio, ignore)
        if timeline:
            count = len(speech) if audio.party or ignore else audio.parties
            found = self._parties(replace(audio, parties=count or None), speech)
            people = [(place.channel, place.frames) for place, _ in found]
            result = with_timeline(self.pipeline, self.language_backend, speech, people, candidates, audio.offset)
            result = replace(result, parties=None) if audio.party or ignore else result
        else:
            seconds = speech_seconds([span for party in speech for span in party.spans])
            result = self._heard(speech, exhaustive).result(candidates, seconds)
        return replace(result, warnings=audio.warnings + (ALL_IGNORED,) * bool(ignore and not speech) + ignore_warnings)

    def voiceprint(self, audio: SpeakerInput, *, ignore: Ignore = ()) -> Voiceprint:
        takes = self.selector(ignore).takes(audio)
        return replace(merged(takes), warnings=warnings_of(takes))

    def embed(self, audio: SpeakerInput, *, system: str | None = None, force: bool = False) -> Floats:
        """(D,) the vector that a system scores. Unless `force` is set, the recording must hold one voice."""
        embedder = Embedder.of(self.speakers, system, force)
        return embedder.vector(embedder.voiceprint(audio))

    def enrol(
        self, recordings: SpeakerInput | Sequence[SpeakerInput], *, force: bool = False, ignore: Ignore = ()
    ) -> Voiceprint:
        """One voiceprint from one or more recordings.

        Unless `force` is set, they must sound like one person, and raw audio must be what was declared.
        """
        given = self._given(self.selector(ignore), recordings, force)
        takes = [take for side in given for take in side]
        if not force:
            reject_mismatched_takes(takes)
        whole = merged(takes)
        warnings = warnings_of(*given) + check_extractor(self.speakers, whole.extractor)
        return replace(whole, without_speech=without_speech(given), warnings=warnings)

    def enrolled(self, recordings: SpeakerInput | Sequence[SpeakerInput]) -> list[Take]:
        """The known side of a trial, to verify against more than once. Takes were checked when they were made."""
        checked = all(isinstance(item, Take) for item in _several(recordings))
        return [take for takes in self._given(self.selector(), recordings, checked) for take in takes]

    def _given(self, selector: Selector, recordings: SpeakerInput | Sequence[SpeakerInput], force: bool) -> list[Side]:
        given = unify_extractors(self.speakers, list(map(selector.takes, _several(recordings))))
        if not force:
            require_one_speaker(self.speakers, given)
        return given

    def quality(self, voiceprint: Voiceprint) -> AudioQuality | None:
        """None unless the status is `ok`."""
        return self.speakers.quality(voiceprint)

    def score_matrix(
        self, enrolments: Sequence[Voiceprint], tests: Sequence[Voiceprint], *, system: str | None = None
    ) -> Floats:
        """(E, N) LLRs, as `verify` gives them. Voiceprints that share a passage get 0, since neither has audio.

        With a `system`, its raw scores, which are NaN where an LLR would be 0 for want of evidence.
        """
        shape = len(enrolments), len(tests)
        enrolled, tested = (list(map(self.selector().takes, side)) for side in (enrolments, tests))
        found = compare(self.speakers, enrolled, tested, np.indices(shape, np.int32).reshape(2, -1))
        return (system_scores(self.speakers, found, [system]) if system else found.llrs).reshape(shape)

    def verify(
        self,
        enroll: SpeakerInput | Sequence[SpeakerInput],
        test: SpeakerInput,
        *,
        prior: float = DEFAULT_PRIOR,
        cost_miss: float = 1.0,
        cost_false_alarm: float = 1.0,
        force: bool = False,
        ignore: Ignore = (),
    ) -> VerifyResult:
        """Enrolment recordings must sound like one person unless `force` is set. `ignore` holds for both sides."""
        threshold, selector = bayes_threshold(prior, cost_miss, cost_false_alarm), self.selector(ignore)
        given, tested = self._given(selector, enroll, force), selector.takes(test, test=True)
        enrolled = [take for takes in given for take in takes]
        found = compare(self.speakers, [enrolled], [tested], _ONE_TRIAL)
        llr, (known, questioned), heard = float(found.llrs[0]), found.sides(0), found.likeliest_of(tested, 0)
        backend = self.speakers.get_engine(known.extractor).backend
        min_llr, max_llr = backend.calibration.bounds
        warnings = [
            *warnings_of(enrolled, tested),
            *check_extractor(self.speakers, known.extractor),
            *check_threshold(threshold, (min_llr, max_llr - math.log(len(tested)))),
        ]
        if found.trimmed[0] and found.status(0) == "ok":
            warnings.append(_SHARED_AUDIO_EXCLUDED)
        # The bound acts on one party's LLR, before the mean over several.
        alone = float(self.speakers.score_pairs([known], [questioned], _ONE_TRIAL)[0]) if llr and tested[1:] else llr
        return VerifyResult(
            found.status(0),
            llr,
            threshold,
            decide(llr, threshold),
            known.speech_seconds,
            questioned.speech_seconds,
            TrialQuality(self.quality(known), self.quality(questioned)),
            without_speech(given),
            backend.bound_reached(alone, known.recordings, questioned.recordings),
            heard.party,
            heard.parties,
            tuple(dict.fromkeys(warnings)),
        )
