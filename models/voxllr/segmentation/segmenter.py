"""From audio to parties.

This is the only step that needs a whole recording: for the level of its speech, for loops, and to make windows of
equal length. Everything after it takes spans one at a time, and does not care what made them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxllr.arrays import Bools, Floats, Ints
from voxllr.audio import Audio
from voxllr.maths.spectral import HOP, hops
from voxllr.model import Model
from voxllr.segmentation.channels import spoken_channels
from voxllr.segmentation.detector import Detector
from voxllr.segmentation.repeats import drop_repeats
from voxllr.segmentation.windows import Span, cut_spans, find_spans

MAX_WINDOW_SECONDS = 29.0  # Whisper's limit, less the silence that it is given at the end


@dataclass(frozen=True, eq=False)
class Party:
    """One person's timed speech. Several parties may be heard in the same samples."""

    samples: Floats  # of the channel that the person is heard on
    spans: Sequence[Span]
    channel: int | None = None  # from 1; None unless the recording has a party on each channel

    @cached_property
    def frames(self) -> Ints:
        """The 10 ms frames that the spans keep, margins included."""
        return np.concatenate([np.zeros(0, int), *(span.frames for span in self.spans)])

    @cached_property
    def voiced(self) -> Bools:
        """Which of the `frames` are speech."""
        return np.concatenate([np.zeros(0, bool), *(span.voiced for span in self.spans)])

    def only(self, kept: Bools | slice, window_seconds: float) -> Party:
        """Some of the `frames`, cut into windows afresh."""
        spans = cut_spans(self.samples, self.frames[kept], self.voiced[kept], window_seconds, self.channel)
        return Party(self.samples, spans, self.channel)

    def alone(self) -> Floats:
        """The samples up to the last frame, with silence in place of everything but the `frames`."""
        samples = np.zeros((self.frames[-1] + 1) * HOP, np.float32)
        hops(samples)[self.frames] = hops(self.samples)[self.frames]
        return samples


def _build_marked_mask(audio: Audio, frame_count: int) -> Bools:
    """Return the frames within marked segments. The silence that replaces the rest would count as a noise floor."""
    marked_mask = np.full(frame_count, audio.marked_bounds is None)
    for start, end in () if audio.marked_bounds is None else audio.marked_bounds:
        marked_mask[-(-start // HOP) : end // HOP] = True
    return marked_mask


@dataclass(frozen=True, eq=False)
class Segmenter(Model):
    detector: Detector
    window_seconds: float = 15.0

    def validate(self) -> None:
        if not 2 <= self.window_seconds <= MAX_WINDOW_SECONDS:
            raise ValueError(f"window_seconds must be 2 to {MAX_WINDOW_SECONDS:g}, not {self.window_seconds}")

    def __call__(self, audio: Audio, long_loops: bool = False) -> list[Party]:
        """One party, or one for each channel of a call.

        Looped speech counts once. With `long_loops`, that holds only for a loop that fits one window, so that
        the spans of a longer recording cover all of it.
        """
        parties = []
        for samples, voiced, channel in spoken_channels(audio, self.detector):
            marked_mask = _build_marked_mask(audio, len(voiced))
            spans = find_spans(samples, drop_repeats(samples, voiced), self.window_seconds, channel, marked_mask)
            if long_loops and len(spans) > 1:
                spans = find_spans(samples, voiced, self.window_seconds, channel, marked_mask)
            parties.append(Party(samples, spans, channel))
        return parties
