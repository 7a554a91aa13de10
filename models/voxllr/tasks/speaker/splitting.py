"""From the speech of one channel and its short embeddings to the people in it."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from voxllr.arrays import Bools, Floats, Ints
from voxllr.maths.hmm import runs
from voxllr.segmentation.segmenter import Party
from voxllr.segmentation.turns import loudness
from voxllr.tasks.speaker.vbx import Diarizer

_PAUSE = 0.3  # the share of a piece that is not speech, for it to count as a pause
_REACH = 20  # frames by which a change of speaker may move to a quieter place
_JUDGED = 1400  # frames of a candidate from which its voiceprint is made


def speakers_by_frame(
    diarizer: Diarizer,
    speech: Party,
    pieces: Sequence[Floats],
    llrs: Callable[[Sequence[Bools]], Floats],
    count: int | None,
    leaning: float,
) -> Ints:
    """A speaker from 0 for each of the frames, given each span's `pieces`. `llrs` compares sets of those frames."""
    firsts = np.cumsum([0, *map(len, pieces)])
    piece_of = np.concatenate(
        [
            first + np.arange(len(span.frames)) * len(rows) // len(span.frames)
            for span, rows, first in zip(speech.spans, pieces, firsts, strict=False)
        ]
    )
    pauses = np.bincount(piece_of, ~speech.voiced, firsts[-1]) > _PAUSE * np.bincount(piece_of, minlength=firsts[-1])

    def judge(members: Bools) -> Floats:
        return llrs([frames & (frames.cumsum() <= _JUDGED) for frames in members[:, piece_of]])

    labels = diarizer(np.concatenate(pieces), pauses, judge, count, leaning)[piece_of]
    return _at_quiet_places(labels, loudness(speech)) if labels.any() else labels


def _at_quiet_places(labels: Ints, levels: Floats) -> Ints:
    moved = labels.copy()
    for (start, change), (_, end) in pairwise(runs(labels)):
        low, high = max((start + change + 1) // 2, change - _REACH), min((change + end + 1) // 2, change + _REACH)
        quietest = low + int(levels[low:high].argmin())
        moved[low:quietest], moved[quietest:high] = labels[start], labels[change]
    return moved
