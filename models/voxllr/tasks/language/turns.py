"""The stretches of one language in a channel.

Speech is cut into cells of a few seconds, at changes of speaker and at pauses, and an HMM over the cells proposes
where the language changes. A cell is too short to tell close languages apart, so each proposed stretch is then scored
whole, and neighbours are joined unless they plainly differ.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from voxllr.arrays import Floats, Ints, log_softmax, log_sum_exp
from voxllr.maths.hmm import runs, viterbi
from voxllr.maths.spectral import FRAME_RATE
from voxllr.segmentation.segmenter import Party
from voxllr.segmentation.turns import loudness
from voxllr.tasks.language.candidates import Candidates
from voxllr.tasks.language.mixture import combine_windows
from voxllr.tasks.language.task import LanguageTask

_CELL = 3 * FRAME_RATE
_SLACK = 0.3  # of a cell, by which its end may move to a pause
_SHORTEST = FRAME_RATE  # frames of a speaker's turn that are worth a cell
_CHANGE, _CHANGE_OF_SPEAKER = 1.0, 0.0  # what a change of language costs in the HMM, in log-likelihood
_DIFFERENT = 0.0  # the log-likelihood ratio from which neighbours are two languages

Hear = Callable[[list[slice]], list[LanguageTask]]  # a task for each stretch of the frames


@dataclass(frozen=True, eq=False)
class Stretch:
    start: int  # among the channel's frames
    end: int
    windows: list[Floats]
    seconds: list[float]

    @cached_property
    def log_likelihoods(self) -> Floats:
        return combine_windows(np.stack(self.windows), np.array(self.seconds))


def _cell_edges(levels: Floats, speakers: Ints) -> tuple[list[int], list[int]]:
    """All edges, and those among them at which the speaker changes."""
    turns = [0]
    for _, end in runs(speakers):
        turns += [end] * (min(end - turns[-1], len(speakers) - end) >= _SHORTEST)
    edges = []
    for start, end in pairwise([*turns, len(speakers)]):
        size = (end - start) / (count := max(1, round((end - start) / _CELL)))
        places = ((round(start + (at - _SLACK) * size), round(start + (at + _SLACK) * size)) for at in range(1, count))
        edges += [start, *(low + int(levels[low:high].argmin()) for low, high in places)]
    return [*edges, len(speakers)], turns


def _difference(first: Stretch, second: Stretch, candidates: Candidates) -> float:
    """The log-likelihood ratio of a language each to one language. Two names for one answer are no difference."""
    priors = np.log(candidates.priors)
    one, other = (log_softmax(candidates.log_likelihoods(item.log_likelihoods) + priors) for item in (first, second))
    return -np.inf if one.argmax() == other.argmax() else -float(log_sum_exp(one + other - priors))


def find_stretches(speech: Party, speakers: Ints, candidates: Candidates, hear: Hear) -> list[Stretch]:
    """`speakers` has a label for each of the channel's frames."""
    edges, turns = _cell_edges(loudness(speech), speakers)
    if len(edges) > 2:
        cells = hear([slice(*cell) for cell in pairwise(edges)])
        scores = np.stack([candidates.log_likelihoods(cell.log_likelihoods()) for cell in cells])
        scores[0] += (priors := np.log(candidates.priors))
        penalties = np.where(np.isin(edges[:-1], turns), _CHANGE_OF_SPEAKER, _CHANGE)
        path = viterbi(scores, penalties[:, None] - priors)
        edges = [*(edges[first] for first, _ in runs(path)), edges[-1]]
    tasks = hear([slice(*part) for part in pairwise(edges)])
    found = [
        Stretch(*part, task.windows, task.seconds)
        for part, task in zip(pairwise(edges), tasks, strict=True)
        if task.windows
    ]
    differences = [_difference(*pair, candidates) for pair in pairwise(found)]
    while differences and min(differences) < _DIFFERENT:
        first, second = found[(at := int(np.argmin(differences))) : at + 2]
        found[at : at + 2] = [
            Stretch(first.start, second.end, first.windows + second.windows, first.seconds + second.seconds)
        ]
        near = found[max(0, at - 1) : at + 2]
        differences[max(0, at - 1) : at + 2] = [_difference(*pair, candidates) for pair in pairwise(near)]
    return found
