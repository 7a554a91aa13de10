"""A few bytes for every 20 ms of a recording, by which a copy of any part of it can be recognised.

A step keeps the frequencies of its two strongest spectral peaks, and its level. Gain, codecs,
resampling and noise leave the strongest peaks where they are. They are harmonics of the voice, so a person who
repeats a sentence does not repeat them. Frequencies are kept modulo 500 Hz, which drops most of what says which
sounds were spoken.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

from voxllr.arrays import Bools, Floats, Ints
from voxllr.maths.spectral import FRAME_RATE, HOP, decibels
from voxllr.runtime.progress import checkpoint
from voxllr.segmentation.segmenter import Party
from voxllr.segmentation.windows import Span

FRAMES_PER_STEP = 2
STEP_RATE = FRAME_RATE // FRAMES_PER_STEP
_STEP = FRAMES_PER_STEP * HOP
_THINNING, _TAPS = 4, 32  # the analysis runs at 4 kHz, behind a low-pass filter of this length
_SIZE = 256  # 64 ms, which resolves the harmonics of a low voice
_TAPER = np.hanning(_SIZE).astype(np.float32)
_BAND = slice(20, 116)  # 310 to 1,800 Hz, which every telephone line passes
_TILT = np.arange(_BAND.start, _BAND.stop, dtype=np.float32) ** 0.5  # so that the lowest harmonic does not always win
_HUM = 6  # bins, up to 90 Hz, that do not count toward the level
_UNITS = 8  # of frequency in a bin: about 2 Hz each, so that a byte wraps at 500 Hz
_LOBE = np.arange(-2, 3)  # the bins of one peak
_BLOCK = 512  # steps analysed at a time, so that they stay in the cache
_CREST_DB = 12, 22  # below the loudest moment within half a second, over which loudness falls to 0
_FLOOR_DB = 4, 10  # above the quietest moment within a second, over which it rises to 1
_QUIET = 0.05  # the weight of a step that has no loudness
_GLIDE = 32  # units that a harmonic may move in a step
_STEADY = 8  # steps, which no harmonic of a speaking voice holds still for
_FEWEST = 10  # frames of speech that the stages can analyse
_PIECE = 15  # steps of which a boundary between pieces is the quietest


def _decimator() -> Floats:
    """(2 * _TAPS, _TAPS / _THINNING) weights that filter and thin two blocks of samples in one product."""
    taps = np.sinc((np.arange(_TAPS) - (_TAPS - 1) / 2) * 0.95 / _THINNING) * np.hamming(_TAPS)
    columns = [np.pad(taps, (shift, _TAPS - shift)) for shift in range(0, _TAPS, _THINNING)]
    return np.stack(columns, axis=1).astype(np.float32)


_DECIMATOR = _decimator()


def _spectra(samples: Floats, first: int, count: int) -> Floats:
    """(count, bins) magnitudes up to 2 kHz, each centred on its step."""
    start = first * _STEP - (_SIZE * _THINNING + _TAPS - _STEP) // 2
    padded = np.zeros((count - 1) * _STEP + _SIZE * _THINNING + _TAPS, np.float32)
    piece = samples[max(0, start) : start + len(padded)]
    padded[max(0, -start) :][: len(piece)] = piece
    blocks = padded.reshape(-1, _TAPS)
    thinned = (blocks[:-1] @ _DECIMATOR[:_TAPS] + blocks[1:] @ _DECIMATOR[_TAPS:]).ravel()
    frames = sliding_window_view(thinned, _SIZE)[:: _STEP // _THINNING] * _TAPER
    return np.abs(scipy.fft.rfft(frames))


def _strongest(spectra: Floats) -> Floats:
    """(T, 2) places of the two strongest peaks, in fractions of a bin."""
    rows, last = np.arange(len(spectra))[:, None], spectra.shape[1] - 1
    first = spectra.argmax(axis=1)[:, None]
    rest = spectra.copy()
    rest[rows, (first + _LOBE).clip(0, last)] = 0
    bins = np.hstack([first, rest.argmax(axis=1)[:, None]]).clip(1, last - 1)
    below, top, above = (spectra[rows, bins + shift] for shift in (-1, 0, 1))
    # The place of a steady tone under a Hann window follows from its three highest bins.
    return bins + 2 * (above - below) / (below + 2 * top + above + 1e-30)


def apart(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """How far frequencies lie from each other, the short way round."""
    return np.minimum(first - second, second - first)


@dataclass(frozen=True, eq=False)
class Fingerprint:
    peaks: NDArray[np.uint8]  # (2, T) frequencies, the stronger first
    depths: NDArray[np.uint8]  # (T,) dB below the recording's loudest step
    voiced: Bools  # (T,) the steps that are scored as speech

    def __len__(self) -> int:
        return len(self.depths)

    @classmethod
    def of(cls, party: Party) -> Fingerprint:
        """Up to the end of the party's speech. Its pauses keep their level, but nothing of what is heard in them."""
        count = int(party.spans[-1].frames[-1]) // FRAMES_PER_STEP + 1
        places, power, voiced = np.empty((count, 2)), np.empty(count), np.zeros(count, bool)
        for first in range(0, count, _BLOCK):
            checkpoint()
            spectra = _spectra(party.samples, first, min(_BLOCK, count - first))
            places[first : first + _BLOCK] = _strongest(spectra[:, _BAND] * _TILT)
            power[first : first + _BLOCK] = np.einsum("tf,tf->t", spectra[:, _HUM:], spectra[:, _HUM:])
        for span in party.spans:
            voiced[span.frames[span.voiced] // FRAMES_PER_STEP] = True
        peaks = np.rint(places.T * _UNITS).astype(np.int32, order="C").astype(np.uint8)
        peaks[:, np.bincount(party.frames // FRAMES_PER_STEP, minlength=count) == 0] = 0
        return cls(peaks, np.rint(-decibels(power)).astype(np.uint8), voiced)

    def to_array(self) -> Floats:
        """(T,) 24-bit numbers, which float32, the one type of a voiceprint's arrays, holds exactly."""
        first, second = self.peaks.astype(np.int32)
        return (first | second << 8 | self.depths.astype(np.int32) << 16 | self.voiced * (1 << 23)).astype(np.float32)

    @classmethod
    def from_array(cls, array: Floats) -> Fingerprint:
        words = array.ravel().astype(np.int32)
        return cls(
            np.stack([words, words >> 8]).astype(np.uint8), (words >> 16 & 127).astype(np.uint8), words >> 23 > 0
        )

    def share_outside(self, steps: Bools) -> float:
        """Of the speech, outside the (T,) flagged steps. Quiet moments, where no copy can be seen, count for little."""
        weights = self.weights * self.voiced
        return float(weights[~steps].sum() / max(float(weights.sum()), _QUIET))

    @cached_property
    def weights(self) -> Floats:
        """(T,) how much each step matters."""
        return self.loudness + _QUIET

    @cached_property
    def content(self) -> bytes:
        """Equal for equal fingerprints."""
        return self.to_array().tobytes()

    @cached_property
    def loudness(self) -> Floats:
        """(T,) from 1 at the crest of a syllable to 0 where the background, or noise, may have the peaks."""
        depths = self.depths.astype(np.float32)
        below = depths - minimum_filter1d(depths, STEP_RATE + 1)
        above = maximum_filter1d(uniform_filter1d(depths, 3), 2 * STEP_RATE + 1) - depths
        return np.minimum(np.interp(below, _CREST_DB, (1, 0)), np.interp(above, _FLOOR_DB, (0, 1)))

    @cached_property
    def halfway(self) -> NDArray[np.uint8]:
        """(2, T) the peaks half a step later. One that does not last until the next step stays as it is."""
        moves = (np.roll(self.peaks, -1, axis=1)[None] - self.peaks[:, None]).view(np.int8).astype(np.int16)
        move = np.where(np.abs(moves[:, 0]) <= np.abs(moves[:, 1]), moves[:, 0], moves[:, 1])
        return self.peaks + np.where(np.abs(move) <= _GLIDE, move // 2, 0).astype(np.uint8)

    @cached_property
    def changing(self) -> Bools:
        """(T,) where the strongest peak is not there a moment before or after, as a line tone's would be."""
        padded = np.pad(self.peaks, ((0, 0), (_STEADY, _STEADY)), "edge")
        before, after = (
            apart(self.peaks[0], other).min(axis=0) for other in (padded[:, : len(self)], padded[:, -len(self) :])
        )
        return (before > 1) & (after > 1)

    @cached_property
    def edges(self) -> Ints:
        """(pieces + 1,) steps that divide the recording at its quiet moments, into about syllables."""
        smooth = uniform_filter1d(self.depths.astype(np.float32), 3)
        quietest = smooth == maximum_filter1d(smooth, _PIECE)
        return np.concatenate([[0], np.flatnonzero(quietest[1:] & ~quietest[:-1]) + 1, [len(self)]])


def outside(spans: Sequence[Span], steps: Bools) -> list[Span]:
    """The spans without the frames, margins too, in the (T,) flagged steps of their fingerprint."""
    kept = ((span, ~steps.take(span.frames // FRAMES_PER_STEP, mode="clip")) for span in spans)
    return [span.only(keep) for span, keep in kept if np.count_nonzero(span.voiced[keep]) >= _FEWEST]
