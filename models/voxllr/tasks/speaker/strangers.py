"""Notice an enrolment whose recordings do not sound like one person.

Each recording is scored against each of the others, without the passages that they share. Groups of recordings are
then joined, the most alike first, while the mean LLR between them is at least `STRANGER_LLR`. One group must be
left. A mean between groups, unlike a score against all the others together, also parts two recordings of one person
from two of another.
"""

from collections.abc import Sequence

import numpy as np

from voxllr.arrays import Floats
from voxllr.errors import MixedEnrolmentError
from voxllr.runtime.parallel import Executor
from voxllr.runtime.progress import checkpoint
from voxllr.tasks.speaker.comparison import STATUSES, compare
from voxllr.tasks.speaker.engine import SpeakerEngine
from voxllr.tasks.speaker.takes import Side

# Below zero, so that a refusal takes evidence against: a short or poor recording, which gives little, goes through.
STRANGER_LLR = -1.0
_NAMED = 5  # recordings that a message lists


def mutual_llrs(
    engine: SpeakerEngine, enrolments: Sequence[Sequence[Side]], executor: Executor | None = None
) -> list[Floats]:
    """For each enrolment, (G, G) LLRs between the things given, each a mean over their recordings.

    NaN stands where there is no evidence, as between two copies of one file.
    """
    takes: list[Side] = []
    places, pairs = [], [np.zeros((2, 0), np.int32)]
    for given in enrolments:
        owners = np.repeat(np.arange(len(given)), [len(side) for side in given])
        among = np.array(np.nonzero(owners[:, None] != owners), np.int32)
        places.append(tuple(owners[among]))
        pairs.append(among + len(takes))
        takes += [[take] for side in given for take in side]
    found = compare(engine, takes, takes, np.hstack(pairs), executor)
    matrices, first = [], 0
    for given, cells in zip(enrolments, places, strict=True):
        part = slice(first, first := first + len(cells[0]))
        sums, counts = np.zeros((2, len(given), len(given)))
        np.add.at(sums, cells, found.llrs[part])
        np.add.at(counts, cells, found.statuses[part] == STATUSES.index("ok"))
        matrices.append(_means(sums + sums.T, counts + counts.T, np.nan))
    return matrices


def _means(sums: Floats, counts: Floats, unknown: float) -> Floats:
    return np.divide(sums, counts, out=np.full(sums.shape, unknown), where=counts > 0)


def outsiders(llrs: Floats, anchored: bool = False) -> tuple[list[int], float]:
    """The rows of `mutual_llrs` outside the main group, and the highest mean LLR between the groups that stay apart.

    The main group is the largest, or with `anchored` that of the first row. A row without any evidence, such as a
    silent recording's, is in no group and no outsider.
    """
    judged = np.flatnonzero(np.isfinite(llrs).any(axis=1)).tolist()
    groups, llrs = [[row] for row in judged], llrs[np.ix_(judged, judged)]
    sums, counts = np.nan_to_num(llrs), np.isfinite(llrs).astype(float)
    while len(groups) > 1:
        checkpoint()
        means = _means(sums, counts, np.inf)
        np.fill_diagonal(means, -np.inf)
        kept, joined = sorted(divmod(int(means.argmax()), len(groups)))
        if means[kept, joined] < STRANGER_LLR:
            main = groups[0] if anchored and 0 in judged else max(groups, key=len)
            return sorted(set(judged) - set(main)), float(means[kept, joined])
        groups[kept] += groups.pop(joined)
        for table in (sums, counts):
            table[kept] += table[joined]
            table[:, kept] += table[:, joined]
        sums, counts = (np.delete(np.delete(table, joined, 0), joined, 1) for table in (sums, counts))
    return [], np.nan


def objection(given: Sequence[Side], llrs: Floats, anchored: bool = False) -> MixedEnrolmentError | None:
    """Why these are not one enrolment. With `anchored`, the first is what a speaker is enrolled with already."""
    rows, llr = outsiders(llrs, anchored)
    if not rows:
        return None
    names = [given[row][0].name or f"recording {row + (not anchored)}" for row in rows]
    listed = ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if names[_NAMED:] else "")
    return MixedEnrolmentError(
        f"{listed} {'do' if names[1:] else 'does'} not sound like the same person as the rest of the enrolment "
        f"(LLR {llr:.1f}, where at least {STRANGER_LLR:g} is needed); "
        "check the recordings, or set `force` if they are one speaker's",
        code="mixed_enrollment",
        names=names,
        llr=round(llr, 4),
        min_llr=STRANGER_LLR,
    )


def require_one_speaker(engine: SpeakerEngine, given: Sequence[Side], anchored: bool = False) -> None:
    if len(given) > 1 and (error := objection(given, mutual_llrs(engine, [given])[0], anchored)):
        raise error
