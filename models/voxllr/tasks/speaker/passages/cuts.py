"""What each side of each trial loses to the passages that it shares with the other side.

A recording loses whole pieces, which end at its quiet moments. Estimates of a passage's ends that differ a little
then give the same cut, so a recording has about one cut for each passage, however many trials it is in.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from voxllr.arrays import Bools, Ints
from voxllr.runtime.progress import checkpoint
from voxllr.tasks.speaker.passages.fingerprint import Fingerprint
from voxllr.tasks.speaker.passages.index import SHORTEST, Copy, find_copies

Sides = Sequence[Sequence[Fingerprint | None]]  # for each side, its recordings
Copies = Mapping[bytes, Sequence[Copy]]  # by a fingerprint's content

_MARGIN = 2  # steps at each end of a passage, whose analysis reaches beyond it
_SHARE = 0.25  # of a piece's loudness that a passage must hold for the piece to go


class Cut(NamedTuple):
    """What one side loses in some of its trials."""

    side: int
    steps: tuple[Bools | None, ...]  # for each recording, (T,) flags, or None if it loses nothing
    trials: Ints


def _copies(sides: Sides) -> Copies:
    """Each recording is also a copy of itself. The order of the recordings does not matter."""
    distinct = {item.content: item for side in sides for item in side if item}
    ordered = sorted(distinct.values(), key=lambda item: (-len(item), item.content))
    return {
        item.content: [Copy(place, 0, 0, len(item)), *found]
        for place, (item, found) in enumerate(zip(ordered, find_copies(ordered), strict=True))
    }


def _holders(sides: Sides, copies: Copies) -> dict[int, Ints]:
    """For each origin, (3, copies) the sides that hold part of it, and the start and end in its steps."""
    held = defaultdict(list)
    for side, recordings in enumerate(sides):
        for copy in (copy for item in recordings if item for copy in copies[item.content]):
            held[copy.origin].append((side, copy.start + copy.shift, copy.end + copy.shift))
    return {origin: np.array(rows).T for origin, rows in held.items()}


def _lost_pieces(item: Fingerprint, copies: Sequence[Copy], holders: Mapping[int, Ints], partners: Ints) -> Bools:
    """(partners, pieces) flags. `partners` are rising indices of the other sides."""
    marks = np.zeros((len(partners), len(item.edges)), np.int32)
    weight = np.concatenate([[0], item.weights.cumsum()])
    lows, highs = weight[item.edges[:-1]], weight[item.edges[1:]]
    for copy in (copy for copy in copies if copy.origin in holders):
        sides, starts, ends = holders[copy.origin]
        rows = partners.searchsorted(sides).clip(max=len(partners) - 1)
        starts, ends = (starts - copy.shift).clip(copy.start), (ends - copy.shift).clip(max=copy.end)
        met = (partners[rows] == sides) & (ends - starts >= SHORTEST)
        first = (highs - _SHARE * (highs - lows)).searchsorted(weight.take(starts[met] - _MARGIN, mode="clip"))
        last = (lows + _SHARE * (highs - lows)).searchsorted(weight.take(ends[met] + _MARGIN, mode="clip"))
        np.add.at(marks, (rows[met], first), 1)
        np.add.at(marks, (rows[met], np.maximum(first, last)), -1)
    return marks.cumsum(axis=1)[:, :-1] > 0


def _cuts(sides: Sides, copies: Copies, holders: Mapping[int, Ints], own: Ints, other: Ints) -> Iterator[Cut]:
    """`own` and `other` are each trial's two sides, and `holders` those of the other."""
    affected = [
        side
        for side, recordings in enumerate(sides)
        if any(copy.origin in holders for item in recordings if item for copy in copies[item.content])
    ]
    if not affected:
        return
    order = own.argsort(kind="stable")
    bounds = np.concatenate([[0], np.bincount(own, minlength=len(sides)).cumsum()])
    for side in affected:
        checkpoint()
        if not len(trials := order[bounds[side] : bounds[side + 1]]):
            continue
        partners, partner_of = np.unique(other[trials], return_inverse=True)
        lost = {item: _lost_pieces(item, copies[item.content], holders, partners) for item in sides[side] if item}
        packed = np.packbits(np.hstack(list(lost.values())), axis=1)
        _, examples, kind_of = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], True, True)
        for kind, row in enumerate(examples):
            if packed[row].any():
                steps = tuple(
                    lost[item][row].repeat(np.diff(item.edges)) if item and lost[item][row].any() else None
                    for item in sides[side]
                )
                yield Cut(side, steps, trials[kind_of[partner_of] == kind])


def plan_cuts(enrolments: Sides, tests: Sides, pairs: Ints) -> tuple[list[Cut], list[Cut]]:
    """The cuts of the enrolments and of the tests, in the trials that (2, N) `pairs` index."""
    copies = _copies([*enrolments, *tests])
    return (
        list(_cuts(enrolments, copies, _holders(tests, copies), pairs[0], pairs[1])),
        list(_cuts(tests, copies, _holders(enrolments, copies), pairs[1], pairs[0])),
    )
