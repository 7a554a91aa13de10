"""The voices of one live channel, and which of them spoke last.

Each window is diarized, and each of its parties joins the voice that it is most like, or begins a new one. A voice
keeps its latest windows, so memory stays flat and a verdict rests on recent speech. The last few keep their
samples, from which the voiceprint is extracted again if it shares audio with an enrollment.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from voxllr.arrays import Ints
from voxllr.errors import CodedWarning
from voxllr.live.speech import VoiceWindow, join_fingerprints, join_retained_speech, release_old_samples
from voxllr.segmentation.segmenter import Party
from voxllr.tasks.speaker.engine import SUSPICION, SpeakerEngine
from voxllr.tasks.speaker.ignoring import decide_ignored
from voxllr.tasks.speaker.selection import Selector
from voxllr.tasks.speaker.takes import Take

_WINDOWS = 12  # that a voice keeps
_VOICES = 4
# Seconds of speech, and the LLR from which a window of that length joins a voice. Within one call a voice is far more
# like itself than this, and a window that is partly someone else's is not.
_SAME = (2.0, 4.0), (0.0, 2.5)
_TELLING = 2.0  # seconds of speech under which a window cannot show that the voice has changed


@dataclass(frozen=True, eq=False)
class _Voice:
    engine: SpeakerEngine
    windows: Sequence[VoiceWindow]

    @cached_property
    def take(self) -> Take:
        whole = self.engine.task()
        for window in self.windows:
            whole.absorb(window.task)
        read = partial(join_retained_speech, self.windows, self.engine.pipeline.segmenter.window_seconds)
        return Take(whole.result(), join_fingerprints(self.windows), read, check_voices=False)


@dataclass
class Voices:
    selector: Selector
    _voices: list[_Voice] = field(default_factory=list)  # the one that spoke last is last

    def add(self, speech: Party, stream_frames: Ints) -> None:
        """`stream_frames` gives the index in the stream of each frame of the samples of `speech`."""
        engine = self.selector.engine
        whole = engine.pipeline.feed(engine.task(with_pieces=True), speech.spans)
        people = engine.people(speech, heard=whole, leaning=SUSPICION if self.selector.ignore else 0)
        for frames in sorted(people, key=lambda frames: np.flatnonzero(frames).max(initial=0)):
            party = engine.only(speech, frames)
            if (task := whole if party is speech else engine.pipeline.feed(engine.task(), party.spans)).enough:
                window = VoiceWindow.from_party(task, party, stream_frames, engine.pipeline.segmenter.window_seconds)
                self._join(_Voice(engine, [window]))

    def _join(self, new: _Voice) -> None:
        if self._voices:
            known, heard = [voice.take.voiceprint for voice in self._voices], new.take.voiceprint
            llrs = new.engine.score_pairs(known, [heard], np.indices((len(known), 1)).reshape(2, -1))
            if llrs.max() > np.interp(heard.speech_seconds, *_SAME):
                windows = [*self._voices.pop(int(llrs.argmax())).windows, *new.windows]
                new = _Voice(new.engine, release_old_samples(windows[-_WINDOWS:]))
            elif heard.speech_seconds < _TELLING:
                return
        self._voices = [*self._voices, new][-_VOICES:]

    def select_current(self) -> tuple[Take | None, tuple[CodedWarning, ...]]:
        """Return the last voice to have spoken that is not ignored, and warnings that name those that are."""
        takes = [voice.take for voice in self._voices]
        decision = decide_ignored(self.selector.engine, takes, self.selector.ignore)
        kept_indices = np.flatnonzero(decision.kept_mask)
        return takes[kept_indices[-1]] if len(kept_indices) else None, decision.warnings
