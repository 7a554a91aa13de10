"""Tell ordinary multichannel audio from a call with a different party on each channel.

In ordinary stereo the channels rise and fall together, whatever their gain or phase, so one of them serves.
Mixing them would cancel an anti-phase pair. In a call each channel has speech while the other is quiet.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from voxllr.arrays import Bools, Floats
from voxllr.audio import Audio
from voxllr.maths.spectral import FRAME_RATE, decibels, hop_power
from voxllr.segmentation.detector import Detector
from voxllr.segmentation.windows import MIN_SPEECH_SECONDS

_APART_DB = 8  # a difference in level that panning, delay and noise do not explain
_ACTIVE_DB = 20  # below a channel's usual speech level
_TOGETHER = 0.5  # the correlation of level contours
_ENOUGH = 0.6 * MIN_SPEECH_SECONDS * FRAME_RATE


class SpokenChannel(NamedTuple):
    samples: Floats  # (n,)
    voiced: Bools  # (n // HOP,)
    number: int | None = None  # from 1; None unless the recording has a party on each channel


def spoken_channels(audio: Audio, detector: Detector) -> list[SpokenChannel]:
    """One channel, or one for each party of a call, in channel order."""
    channels = audio.samples
    if len(channels) == 1:
        return [SpokenChannel(channels[0], detector(channels[0]))]
    power = np.stack([hop_power(samples) for samples in channels])
    if not power.size:
        return [SpokenChannel(channels[0], np.zeros(0, bool))]
    levels = decibels(uniform_filter1d(power.astype(np.float64), 15, axis=1).clip(0))
    voiced: dict[int, Bools] = {}
    for index in np.argsort(-power.sum(axis=1), kind="stable").tolist():
        if not any(_copies(levels[index], levels[known]) for known in voiced):
            voiced[index] = detector(channels[index])
    parties: list[int] = []
    for index in sorted(voiced, key=lambda index: -voiced[index].sum()):
        if all(_converse(levels[[index, known]], voiced[index], voiced[known]) for known in parties):
            parties.append(index)
    if len(parties) == 1:
        return [SpokenChannel(channels[parties[0]], voiced[parties[0]])]
    if detector.crosstalk_db is not None:
        for index in parties:
            voiced[index] &= levels[index] > levels[parties].max(axis=0) - detector.crosstalk_db
    return [SpokenChannel(channels[index], voiced[index], index + 1) for index in sorted(parties)]


def _copies(first: Floats, second: Floats) -> bool:
    """Whether two level contours differ only in gain, which saves detecting speech in both."""
    audible = (first > first.max() - 40) | (second > second.max() - 40)
    return bool(np.ptp((first - second)[audible]) < 3)


def _converse(levels: Floats, first: Bools, second: Bools) -> bool:
    """Whether each of two channels, with (2, T) levels, has speech of its own."""
    if min(first.sum(), second.sum()) < _ENOUGH:
        return False
    one, other = (
        level - np.quantile(level[voiced], 0.9) for level, voiced in zip(levels, (first, second), strict=True)
    )
    alone = (
        first & (one > -_ACTIVE_DB) & (one > other + _APART_DB),
        second & (other > -_ACTIVE_DB) & (other > one + _APART_DB),
    )
    # One party may speak only over the other. Then their levels still do not rise and fall together.
    contours = np.stack([one, other])[:, first | second].clip(-30)
    (spread, shared), (_, other_spread) = np.cov(contours)
    return all(frames.sum() >= _ENOUGH for frames in alone) or bool(shared < _TOGETHER * np.sqrt(spread * other_spread))
