"""One live recording: bytes in, and results out about once for each second of speech."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from voxllr.arrays import Floats
from voxllr.errors import CodedWarning, InputError
from voxllr.excerpt import Excerpt
from voxllr.live.decoding import LiveDecoder
from voxllr.live.segmenter import LiveDetector, OpenWindow
from voxllr.live.voices import Voices
from voxllr.maths.spectral import FRAME_RATE
from voxllr.recognizer import Ignore, Recognizer
from voxllr.runtime.parallel import one_blas_thread
from voxllr.runtime.progress import checkpoint
from voxllr.segmentation.segmenter import Party
from voxllr.segmentation.windows import Span
from voxllr.tasks.language.candidates import Candidates
from voxllr.tasks.language.results import LanguageResult
from voxllr.tasks.language.sampling import settled
from voxllr.tasks.language.task import LanguageTask
from voxllr.tasks.speaker.decisions import bayes_threshold
from voxllr.tasks.speaker.engine import SUSPICION
from voxllr.tasks.speaker.results import VerifyResult
from voxllr.tasks.speaker.selection import Selector, SpeakerInput, find_parties
from voxllr.tasks.speaker.takes import Take
from voxllr.tasks.speaker.voiceprint import Voiceprint

_LANGUAGE_SECONDS, _VOICE_SECONDS = 10.0, 5.0  # of a window after the first
_FILE_ONLY_SETTINGS = "start", "end", "segments", "party", "parties", "track"
_ONE_IN = 3  # of the windows are scored while the language is settled
_COPIES = 3.0  # the LLR from which two channels carry one person


@dataclass(frozen=True)
class Update:
    type: Literal["update", "final"]
    seconds: float  # of audio that has been read
    language: LanguageResult | None = None
    verify: VerifyResult | None = None
    identify: Any = None
    warnings: tuple[CodedWarning, ...] = ()  # about the stream's bytes


class _Channel:
    def __init__(self, recognizer: Recognizer, selector: Selector | None) -> None:
        segmenter = recognizer.bundle.segmenter
        self.detector = LiveDetector(segmenter.detector)
        self.for_language = OpenWindow(segmenter.window_seconds, _LANGUAGE_SECONDS)
        # Telling an ignored voice from the other takes more speech than following one voice.
        self.for_voices = OpenWindow(
            segmenter.window_seconds, _VOICE_SECONDS * (2 if selector and selector.ignore else 1)
        )
        self.glimpse: LanguageTask | None = None  # of the first window, while it is open
        self.voices = selector and Voices(selector)


class Stream:
    """Give it the bytes with `feed`, and end with `finish`. The keywords not named here are those of `Excerpt`.

    With `enroll` it verifies, under the `costs` that `Recognizer.verify` takes. `identify` is called with the voice.
    """

    def __init__(
        self,
        recognizer: Recognizer,
        *,
        language: bool | Candidates = True,
        enroll: SpeakerInput | Sequence[SpeakerInput] | None = None,
        costs: Mapping[str, float] | None = None,
        identify: Callable[[Take], Any] | None = None,
        ignore: Ignore = (),
        **coding: Any,
    ) -> None:
        excerpt = Excerpt(**coding)
        if any(getattr(excerpt, name) is not None for name in _FILE_ONLY_SETTINGS):
            raise InputError(
                "a stream takes only `encoding`, `sample_rate`, `channels` and `channel`",
                code="unsupported_stream_setting",
            )
        if not (language or enroll or identify):
            raise InputError(
                "nothing was asked for: leave the language on, or name a speaker, or identify", code="no_stream_task"
            )
        self._recognizer, self.decoder = recognizer, LiveDecoder(excerpt)
        self._candidates = recognizer.candidates() if language is True else language or None
        self._task = LanguageTask(recognizer.language_backend) if language else None
        self._costs: dict[str, Any] = dict(costs or {})
        bayes_threshold(**self._costs)
        self._selector = recognizer.selector(ignore) if enroll or identify or ignore else None
        self._enrolled, self._identify = recognizer.enrolled(enroll) if enroll else None, identify
        self._channels: list[_Channel] = []  # made at the first samples, since a header may change their number
        self._warnings: tuple[CodedWarning, ...] = ()
        self._seconds = self._frames = self._closed = 0
        self._answers: tuple[VerifyResult | None, Any] | None = None

    def feed(self, content: bytes) -> list[Update]:
        self.decoder.add(content)
        return list(self.updates())

    def updates(self) -> Iterator[Update]:
        """Work through what the decoder holds."""
        for samples in self.decoder.iter_seconds():
            checkpoint()
            self._seconds, before = self._seconds + 1, self._frames
            self._process_samples(samples, last=False)
            has_more_speech = (
                self._frames // FRAME_RATE > before // FRAME_RATE or before < FRAME_RATE // 2 <= self._frames
            )
            if self._refresh_warnings() or has_more_speech:
                yield self._update("update", self._seconds)

    def finish(self) -> Update:
        self.decoder.flush_input()
        for _ in self.updates():
            pass
        self._process_samples(self.decoder.decode_rest(), last=True)
        self._refresh_warnings()
        return self._update("final", round(self.decoder.received_seconds, 2))

    def _refresh_warnings(self) -> bool:
        """Return whether the decoder's warnings have changed, and with them the results."""
        previous, self._warnings = self._warnings, self.decoder.build_warnings()
        if self._warnings != previous:
            self._answers = None
        return self._warnings != previous

    def _process_samples(self, samples: Floats, last: bool) -> None:
        if not self._channels:
            selector = self._selector if self._enrolled or self._identify else None
            self._channels = [_Channel(self._recognizer, selector) for _ in samples.T]
        with one_blas_thread():
            for channel, column in zip(self._channels, samples.T, strict=True):
                detected = channel.detector.add(column, last)
                self._frames += int(detected.voiced.sum())
                if self._task:
                    channel.for_language.add(detected)
                    self._follow_language(self._task, channel, last)
                if channel.voices:
                    channel.for_voices.add(detected)
                    self._follow_voices(channel, channel.voices, last)

    def _wanted(self, speech: Party) -> list[Span]:
        if not (self._selector and self._selector.ignore):
            return list(speech.spans)
        parties = [party for _, party in find_parties(self._selector.engine, [speech], leaning=SUSPICION)]
        return [span for party in self._selector.remove_ignored(parties)[0] for span in party.spans]

    def _follow_language(self, task: LanguageTask, channel: _Channel, last: bool) -> None:
        window, pipeline = channel.for_language, self._recognizer.pipeline
        if window.full or last:
            first, speech, channel.glimpse = window.first, window.close(), None
            self._closed += 1
            if first or not settled(task, 2) or not self._closed % _ONE_IN:
                pipeline.feed(task, self._wanted(speech))
        elif window.worth_a_look and not (channel.glimpse and settled(channel.glimpse, 1)):
            channel.glimpse = pipeline.feed(
                LanguageTask(self._recognizer.language_backend), self._wanted(window.look())
            )

    def _follow_voices(self, channel: _Channel, voices: Voices, last: bool) -> None:
        window = channel.for_voices
        if window.full or last or window.worth_a_look:
            # Each look at the first window takes the place of the one before.
            channel.voices, self._answers = Voices(voices.selector) if window.first else voices, None
            stream_frames = window.stream_frames
            channel.voices.add(window.close() if window.full or last else window.look(), stream_frames)

    def _select_voice(self) -> Take:
        selections = [channel.voices.select_current() for channel in self._channels if channel.voices]
        voice = self._merge_channels({number: take for number, (take, _) in enumerate(selections, 1) if take})
        ignore_warnings = [warning for _, warnings in selections for warning in warnings]
        return replace(voice, warnings=(*self._warnings, *ignore_warnings, *voice.warnings))

    def _merge_channels(self, takes_by_channel: Mapping[int, Take]) -> Take:
        takes = list(takes_by_channel.values())
        engine = self._recognizer.speakers
        prints = [take.voiceprint for take in takes]
        if (
            len(takes) > 1
            and engine.score_pairs(prints, prints, np.indices((1, len(takes))).reshape(2, -1)).min() < _COPIES
        ):
            voiceprint = Voiceprint(engine.extractor, "multiple_speakers", self._frames / FRAME_RATE)
            return Take(
                voiceprint,
                warnings=(
                    CodedWarning(
                        "the channels hold different parties; choose one with `channel`, or set `ignore`",
                        code="channel_required",
                        channels=list(takes_by_channel),
                    ),
                ),
            )
        return takes[0] if takes else Take(Voiceprint.speechless(engine.extractor))

    def _language(self, task: LanguageTask, candidates: Candidates) -> LanguageResult:
        heard = LanguageTask(self._recognizer.language_backend)
        for part in filter(None, (task, *(channel.glimpse for channel in self._channels))):
            heard.windows += part.windows
            heard.seconds += part.seconds
        return heard.result(candidates, self._frames / FRAME_RATE)

    def _update(self, kind: Literal["update", "final"], seconds: float) -> Update:
        if self._answers is None and (self._enrolled or self._identify):
            voice = self._select_voice()
            verified = (
                self._recognizer.verify(self._enrolled, voice, force=True, **self._costs) if self._enrolled else None
            )
            self._evict_old_remainders()
            self._answers = verified, self._identify(voice) if self._identify else None
        language = self._language(self._task, self._candidates) if self._task and self._candidates else None
        verified, identified = self._answers or (None, None)
        return Update(
            kind, seconds, language and replace(language, warnings=self._warnings), verified, identified, self._warnings
        )

    def _evict_old_remainders(self) -> None:
        """A stream that replays the enrollment cuts it differently in each window, so only the last cut is cached."""
        for take in self._enrolled or ():
            for key in list(take.remainders)[:-1]:
                del take.remainders[key]
