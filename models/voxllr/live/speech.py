"""The speech of one live voice on the stream's timeline, where a copy of a recording aligns with its original."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from voxllr.arrays import Bools, Floats, Ints
from voxllr.maths.spectral import FRAME_RATE, HOP, hops
from voxllr.segmentation.segmenter import Party
from voxllr.segmentation.windows import cut_spans
from voxllr.tasks.speaker.passages.fingerprint import FRAMES_PER_STEP, Fingerprint
from voxllr.tasks.speaker.task import VoiceprintTask

_MAX_PAUSE_FRAMES = 3 * FRAME_RATE  # to which a longer pause is shortened
_RETAINED_FRAMES = 15 * FRAME_RATE  # a window keeps its samples until the later ones have this many
_MAX_HALF = np.finfo(np.float16).max
_SILENT_STEP = 100 << 16  # in a fingerprint's array: no peaks, 100 dB down


def _build_party(samples: Floats, frames: Ints, voiced: Bools, window_seconds: float) -> Party:
    """Put (T, HOP) `samples` at the (T,) `frames`, with silence between them."""
    timeline = np.zeros((frames[-1] + 1) * HOP, np.float32)
    hops(timeline)[frames] = samples
    return Party(timeline, cut_spans(timeline, frames, voiced, window_seconds, None))


@dataclass(frozen=True, eq=False)
class VoiceWindow:
    """One party's speech in one window."""

    task: VoiceprintTask
    start_step: int  # of the fingerprint, in the stream
    end_step: int
    fingerprint: Floats  # as an array
    frames: Ints  # (T,) from `start_step`
    voiced: Bools  # (T,)
    samples: Floats | None  # (T, HOP) at half precision; None once they are released

    @classmethod
    def from_party(cls, task: VoiceprintTask, party: Party, stream_frames: Ints, window_seconds: float) -> VoiceWindow:
        """`stream_frames` gives the index in the stream of each frame of the party's samples."""
        indices = stream_frames[party.frames]
        start_step = int(indices[0]) // FRAMES_PER_STEP
        frames = np.diff(indices, prepend=start_step * FRAMES_PER_STEP).clip(max=_MAX_PAUSE_FRAMES).cumsum()
        samples = hops(party.samples)[party.frames]
        fingerprint = Fingerprint.of(_build_party(samples, frames, party.voiced, window_seconds)).to_array()
        fingerprint = _pad_with_silence(fingerprint, int(frames[-1]) // FRAMES_PER_STEP + 1 - len(fingerprint))
        end_step = int(indices[-1]) // FRAMES_PER_STEP + 1
        return cls(
            task,
            start_step,
            end_step,
            fingerprint,
            frames,
            party.voiced,
            samples.clip(-_MAX_HALF, _MAX_HALF).astype(np.float16),
        )


def _pad_with_silence(fingerprint: Floats, step_count: int) -> Floats:
    return np.pad(fingerprint, (0, step_count), constant_values=_SILENT_STEP)


def _list_padded_fingerprints(windows: Sequence[VoiceWindow]) -> list[Floats]:
    """Return each window's fingerprint with the pause that follows it."""
    next_starts = [window.start_step for window in windows[1:]] + [0]
    return [
        _pad_with_silence(window.fingerprint, np.clip(start - window.end_step, 0, _MAX_PAUSE_FRAMES // FRAMES_PER_STEP))
        for window, start in zip(windows, next_starts, strict=True)
    ]


def join_fingerprints(windows: Sequence[VoiceWindow]) -> Fingerprint:
    return Fingerprint.from_array(np.concatenate(_list_padded_fingerprints(windows)))


def join_retained_speech(windows: Sequence[VoiceWindow], window_seconds: float) -> Party:
    """Return the speech of the `windows` that still have samples, aligned with `join_fingerprints`."""
    offsets = np.cumsum([0, *map(len, _list_padded_fingerprints(windows))]) * FRAMES_PER_STEP
    retained = [
        (window.samples, window.frames + offset, window.voiced)
        for window, offset in zip(windows, offsets, strict=False)
        if window.samples is not None
    ]
    samples, frames, voiced = map(np.concatenate, zip(*retained, strict=True))
    return _build_party(samples, frames, voiced, window_seconds)


def release_old_samples(windows: Sequence[VoiceWindow]) -> list[VoiceWindow]:
    frame_counts = [len(window.frames) for window in windows]
    return [
        window if sum(frame_counts[index + 1 :]) < _RETAINED_FRAMES else replace(window, samples=None)
        for index, window in enumerate(windows)
    ]
