"""Cut the speech of a recording into windows of bounded length, the unit that stages work on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d

from voxllr.arrays import Bools, Floats, Ints
from voxllr.maths.spectral import FRAME_RATE, HOP, hops

MIN_SPEECH_SECONDS = 0.5
_SHORTEST = 10  # frames of speech that can be analysed at all
_MARGIN = 15  # frames kept on each side of speech, so that weak onsets and short pauses survive
# Speech that needs several windows gets ones of this share of the longest, since attention costs the length squared.
_SPLIT = 2 / 3
_LEVEL = 0.08  # root mean square of the speech in every window
# A fixed hiss 60 dB down hides what bit depth, resamplers and digital silence leave in empty bands.
_DITHER = np.random.RandomState(0).normal(0, _LEVEL / 1000, 100 * HOP).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Window:
    """Speech with its long pauses cut out, at a standard level."""

    samples: Floats  # (T * HOP,)
    voiced: Bools  # (T,) which frames are speech and not margin

    @property
    def seconds(self) -> float:
        return int(np.count_nonzero(self.voiced)) / FRAME_RATE


@dataclass(frozen=True, eq=False)
class Span:
    """Where one window lies in a recording."""

    samples: Floats  # from the span's first frame to its last, pauses included; of a file, a view and not a copy
    frames: Ints  # (T,) the 10 ms frames of the recording that the window keeps
    voiced: Bools  # (T,)
    channel: int | None = None  # that of its party

    @classmethod
    def within(cls, samples: Floats, frames: Ints, voiced: Bools, channel: int | None = None) -> Span:
        """From the `samples` of a whole recording."""
        return cls(samples[frames[0] * HOP : (frames[-1] + 1) * HOP], frames, voiced, channel)

    @property
    def start(self) -> float:
        return float(self.frames[0]) / FRAME_RATE

    @property
    def end(self) -> float:
        return float(self.frames[-1] + 1) / FRAME_RATE

    @property
    def seconds(self) -> float:
        return int(np.count_nonzero(self.voiced)) / FRAME_RATE

    def only(self, kept: Bools) -> Span:
        frames = self.frames[kept]
        return Span(self.samples[(frames[0] - self.frames[0]) * HOP :], frames, self.voiced[kept], self.channel)

    def cut(self) -> Window:
        frames = hops(self.samples)[self.frames - self.frames[0]].astype(np.float64)
        frames -= frames.mean()
        level = np.sqrt(np.mean(frames[self.voiced] ** 2))
        samples = (frames.ravel() * (_LEVEL / max(level, 1e-12))).astype(np.float32)
        return Window(samples + np.resize(_DITHER, len(samples)), self.voiced)


def with_margins(voiced: Bools) -> Bools:
    return maximum_filter1d(voiced, 2 * _MARGIN + 1) if voiced.any() else voiced


def find_spans(
    samples: Floats, voiced: Bools, window_seconds: float, channel: int | None = None, marked_mask: Bools | bool = True
) -> list[Span]:
    """The `voiced` frames of a recording, with those of their margins that lie in `marked_mask`."""
    kept = np.flatnonzero(with_margins(voiced & marked_mask) & marked_mask)
    return cut_spans(samples, kept, voiced[kept], window_seconds, channel)


def cut_spans(samples: Floats, frames: Ints, voiced: Bools, window_seconds: float, channel: int | None) -> list[Span]:
    """One window if the frames fit, or else equal shorter ones."""
    if voiced.sum() < _SHORTEST:
        return []
    windows = len(frames) / (window_seconds * FRAME_RATE)
    count = 1 if windows <= 1 else math.ceil(windows / _SPLIT)
    parts = zip(np.array_split(frames, count), np.array_split(voiced, count), strict=True)
    return [Span.within(samples, part, flags, channel) for part, flags in parts if flags.any()]


def speech_seconds(spans: Sequence[Span]) -> float:
    return round(sum(span.seconds for span in spans), 2)
