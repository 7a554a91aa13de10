"""Gender-dependent scoring. Gender here means voice pitch, so it needs no labels, and children count as female."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from voxllr.arrays import Floats
from voxllr.audio import SAMPLE_RATE
from voxllr.model import Stage
from voxllr.pipeline.graph import Values
from voxllr.segmentation.windows import Window
from voxllr.tasks.speaker.scorers.scorer import Rows, Scorer, rows_at

_FRAME, _FFT = 800, 1280
_SHORTEST, _LONGEST = SAMPLE_RATE // 400, SAMPLE_RATE // 65  # pitch periods
_BOUNDARY = SAMPLE_RATE / 155  # the period that divides female from male


@dataclass(frozen=True, eq=False)
class PitchVotes(Stage):
    """(1,) how many more periodic frames have a high pitch than a low one."""

    pooling = "sum"

    def __call__(self, window: Window) -> Floats:
        frames = sliding_window_view(window.samples, _FRAME)[:: _FRAME // 2] * np.hanning(_FRAME).astype(np.float32)
        # Magnitudes below 1.5 kHz, not powers: one strong formant then does not pass for the pitch.
        spectra = np.abs(scipy.fft.rfft(frames, _FFT))[:, : 1500 * _FFT // SAMPLE_RATE]
        correlation = scipy.fft.irfft(spectra, _FFT)
        candidates = correlation[:, _SHORTEST:_LONGEST] * np.linspace(1, 1.3, _LONGEST - _SHORTEST)
        periodic = candidates.max(axis=1) > 0.35 * correlation[:, 0]
        return np.array([np.sign(_BOUNDARY - _SHORTEST - candidates.argmax(axis=1))[periodic].sum()], np.float32)


@dataclass(frozen=True, eq=False)
class ByGender(Scorer):
    """Scores each trial with the system for the enrolled speaker's gender."""

    votes: str
    female: Scorer
    male: Scorer

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.votes, *self.female.inputs, *self.male.inputs)))

    def enrol(self, enrolments: Sequence[Sequence[Values]]) -> Rows:
        female = np.array([sum(values[self.votes][0] for values in recordings) > 0 for recordings in enrolments])
        rows: Rows = []
        for scorer, chosen in ((self.female, female), (self.male, ~female)):
            if chosen.any():
                part = scorer.enrol([enrolments[index] for index in np.flatnonzero(chosen).tolist()])
                rows = rows or [np.empty((len(female), *array.shape[1:]), array.dtype) for array in part]
                for whole, array in zip(rows, part, strict=True):
                    whole[chosen] = array
        return [*rows, female]

    def prepare(self, tests: Sequence[Values]) -> Rows:
        return [*self.female.prepare(tests), *self.male.prepare(tests)]

    def score(self, enrolled: Rows, prepared: Rows) -> Floats:
        female, half = enrolled[-1], len(prepared) // 2
        scores = np.empty((len(female), len(prepared[0])), np.float32)
        for scorer, chosen, tests in ((self.female, female, prepared[:half]), (self.male, ~female, prepared[half:])):
            if chosen.any():
                scores[chosen] = scorer.score(rows_at(enrolled[:-1], np.flatnonzero(chosen)), tests)
        return scores
