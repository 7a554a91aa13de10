"""The speaker task of a bundle: its systems, and their fusion into one LLR."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxllr.arrays import Floats, Ints, check_shape, unit_rows
from voxllr.frontends.quality import QUALITY, Measures
from voxllr.model import Model, stored_as
from voxllr.pipeline.graph import Values
from voxllr.runtime.progress import checkpoint
from voxllr.tasks.speaker.calibration import Calibration
from voxllr.tasks.speaker.results import AudioQuality, Bound
from voxllr.tasks.speaker.scorers.scorer import Rows, Scorer, rows_at
from voxllr.tasks.speaker.sides import describe_sides
from voxllr.tasks.speaker.vbx import Diarizer
from voxllr.tasks.speaker.voice_check import VoiceCheck

_BLOCK = 256  # enrolments or test recordings handled at a time
_TESTS = 4096  # test recordings in one score matrix
_TRIALS = 1 << 15  # calibrated at a time, so that the terms stay in the cache


def _in_blocks(function: Callable[[Any], Rows], items: Sequence[Any]) -> Rows:
    blocks = []
    for first in range(0, len(items), _BLOCK):
        checkpoint()
        blocks.append(function(items[first : first + _BLOCK]))
    return [np.concatenate(arrays) for arrays in zip(*blocks, strict=True)]


def raw_scores(
    systems: Mapping[str, Scorer], enrolments: Sequence[Sequence[Values]], tests: Sequence[Values], pairs: Ints
) -> Floats:
    """(systems, N) scores of the trials whose (2, N) `pairs` index the enrolments and the tests.

    Trials are gathered from score matrices of bounded size, and only matrices that hold a trial are made.
    """
    scores = np.empty((len(systems), pairs.shape[1]), np.float32)
    if not scores.size:
        return scores
    tiles = pairs[0] // _BLOCK * (len(tests) // _TESTS + 1) + pairs[1] // _TESTS
    order = tiles.astype(np.min_scalar_type(tiles.max())).argsort(kind="stable")
    plan = []
    for trials in np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1):
        (rows, row_of), (columns, column_of) = (_compact(indices[trials]) for indices in pairs)
        plan.append((trials, rows, columns, (row_of * len(columns) + column_of).astype(np.int32)))
    for out, scorer in zip(scores, systems.values(), strict=True):
        enrolled, prepared = _in_blocks(scorer.enrol, enrolments), _in_blocks(scorer.prepare, tests)
        for trials, rows, columns, cells in plan:
            checkpoint()
            out[trials] = scorer.score(rows_at(enrolled, rows), rows_at(prepared, columns)).ravel()[cells]
    return scores


def _compact(indices: Ints) -> tuple[Ints, Ints]:
    """`np.unique` with its inverse, without sorting."""
    first = indices.min()
    used = np.bincount(indices - first) > 0
    return np.flatnonzero(used) + first, (np.cumsum(used) - 1)[indices - first]


@dataclass(frozen=True, eq=False)
class SpeakerBackend(Model):
    systems: dict[str, Scorer]
    calibration: Calibration
    search: str  # a stage whose vectors shortlist speakers by cosine
    language: str | None = None
    voice_check: VoiceCheck | None = stored_as("voices", None)  # of bundles that have no diarizer
    traits: str | None = None  # a `Traits` stage
    diarizer: Diarizer | None = None

    def validate(self) -> None:
        check_shape("calibration weights", self.calibration.weights, len(self.systems) + 1, None)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The stages whose values make a voiceprint."""
        scored = [name for scorer in self.systems.values() for name in scorer.inputs]
        return tuple(sorted({QUALITY, self.search, self.language or QUALITY, self.traits or QUALITY, *scored}))

    @property
    def pieces(self) -> str | None:
        """The stage whose short embeddings tell how many people speak."""
        finder = self.diarizer or self.voice_check
        return finder.input if finder else None

    def search_vector(self, recordings: Sequence[Values]) -> Floats:
        return unit_rows(np.sum([unit_rows(values[self.search].ravel()) for values in recordings], axis=0))

    def sides(self, enrolments: Sequence[Sequence[Values]]) -> Floats:
        return describe_sides(enrolments, self.language, self.traits)

    def quality(self, recordings: Sequence[Values]) -> AudioQuality:
        """Means over the recordings' speech."""
        found = Measures.of(np.sum([values[QUALITY] for values in recordings], axis=0, dtype=np.float64))
        bandwidth = None if found.bandwidth_hz is None else round(float(found.bandwidth_hz))
        familiar = self.calibration.familiar(self.sides([recordings])[0])
        return AudioQuality(bandwidth, round(float(found.snr_db), 1), familiar)

    def bound_reached(self, llr: float, enrolment: Sequence[Values], test: Sequence[Values]) -> Bound | None:
        """The bound that a trial's fused score had passed. Trust shrinks the LLR afterwards, and is undone here."""
        if not llr:
            return None
        [trust] = self.calibration.trusted(*(self.calibration.clip(self.sides([side])) for side in (enrolment, test)))
        lowest, highest = trust * self.calibration.bound(np.array(self.calibration.bounds))
        return "lower" if llr <= lowest else "upper" if llr >= highest else None

    def calibrate(
        self, scores: Floats, enrolments: Sequence[Sequence[Values]], tests: Sequence[Values], pairs: Ints
    ) -> Floats:
        """(N,) LLRs of `raw_scores`."""
        llrs = np.empty(pairs.shape[1])
        if len(llrs):
            enrolled = self.calibration.clip(self.sides(enrolments))
            tested = self.calibration.clip(self.sides([[values] for values in tests]))
            for first in range(0, len(llrs), _TRIALS):
                part = slice(first, first + _TRIALS)
                sides = enrolled.take(pairs[0, part], axis=1), tested.take(pairs[1, part], axis=1)
                llrs[part] = self.calibration.llrs(scores[:, part], *sides)
        return llrs

    def llrs(self, enrolments: Sequence[Sequence[Values]], tests: Sequence[Values], pairs: Ints) -> Floats:
        return self.calibrate(raw_scores(self.systems, enrolments, tests, pairs), enrolments, tests, pairs)
