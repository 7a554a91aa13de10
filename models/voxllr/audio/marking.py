"""Restrict decoded audio to marked segments, and keep the times of its file."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from voxllr.audio.samples import SAMPLE_RATE, Audio
from voxllr.errors import InputError
from voxllr.segments import TimeRange

_FRAME_SIZE = SAMPLE_RATE // 100  # the HOP of `maths.spectral`, which imports this package
_FADE_IN = np.sin(np.linspace(0, np.pi / 2, _FRAME_SIZE // 2, dtype=np.float32)) ** 2  # 5 ms


def silence_unmarked(audio: Audio, ranges: Sequence[TimeRange]) -> Audio:
    """Zero the samples outside the sorted `ranges` in place, so that no later step can use them.

    The ranges are later joined at frame boundaries. A click there would fill the empty band of telephone audio, which
    would then be calibrated as wideband, so the signal fades to 0 at those boundaries.
    """
    sample_count = audio.samples.shape[1]
    bounds = np.round((np.array(ranges) - audio.offset) * SAMPLE_RATE).astype(int)
    if bounds[-1, 0] >= sample_count and audio.offset + audio.seconds < ranges[-1].end - 1 / SAMPLE_RATE:
        seconds = round(audio.offset + audio.seconds, 3)
        raise InputError(
            f"a segment starts at {ranges[-1].start:g} s, but the audio lasts {seconds:g} s",
            code="segment_outside_audio",
            start=ranges[-1].start,
            seconds=seconds,
        )
    gap_starts = bounds[:-1, 1] - bounds[:-1, 1] % _FRAME_SIZE
    gap_ends = bounds[1:, 0] + -bounds[1:, 0] % _FRAME_SIZE
    for gap_start, gap_end in zip(gap_starts, gap_ends, strict=True):
        audio.samples[:, gap_start:gap_end] = 0
        for samples in (audio.samples[:, :gap_start][:, ::-1], audio.samples[:, gap_end:]):
            samples[:, : len(_FADE_IN)] *= _FADE_IN[: samples.shape[1]]
    return replace(audio, marked_bounds=bounds)
