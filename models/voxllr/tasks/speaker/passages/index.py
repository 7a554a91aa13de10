"""Find every passage that any two of many recordings share, without comparing them pair by pair.

A few peaks that lie close in time make a key. A recording looks its keys up among those of the recordings before
it, and each hit is a vote for a recording and a shift. Only the best candidates are aligned. A recording that holds
a passage of an earlier one also holds whatever that one was found to hold there, so a thousand calls with one
announcement need a few alignments each, and only the first few copies stay in the index.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from voxllr.arrays import Bools, Ints
from voxllr.runtime.progress import checkpoint
from voxllr.tasks.speaker.passages.alignment import shared_stretches
from voxllr.tasks.speaker.passages.fingerprint import Fingerprint

# Each key is made of these peaks (0 is the stronger) at these delays in steps.
_PATTERNS = (
    ((0, 0), (1, 0), (0, 2), (1, 2), (0, 5), (1, 5)),
    ((0, 0), (0, 1), (0, 3), (0, 10), (0, 11), (0, 13)),
    ((0, 0), (0, 2), (0, 4), (0, 6), (0, 8)),
)
_REACH = 14
_CELL = 4  # low bits of a frequency that a key ignores
_REPEATS = 4  # of one key in one recording that are kept; a steady tone would have thousands
_VOTES = 2
_FAILURES = 8  # candidates that do not align, after which a recording's weaker ones are not tried
_COPIES = 3  # earlier copies of a passage that a recording is aligned with
_BLOCK = 64  # recordings that enter the index together
_SLACK = 2  # steps by which two estimates of one shift may differ
SHORTEST = 10  # steps that two stretches must have in common to be one passage


class Copy(NamedTuple):
    """Steps `start` to `end` of a recording are those of the recording `origin`, `shift` steps later."""

    origin: int
    shift: int
    start: int
    end: int


class _Postings(NamedTuple):
    """In order of key."""

    keys: Ints
    owners: Ints
    steps: Ints

    def take(self, chosen: Ints | Bools) -> _Postings:
        return _Postings(*(column[chosen] for column in self))

    @classmethod
    def joined(cls, parts: Sequence[_Postings]) -> _Postings:
        whole = cls(*map(np.concatenate, zip(*parts, strict=True)))
        return whole.take(whole.keys.argsort(kind="stable"))


def _postings(fingerprint: Fingerprint, owner: int) -> _Postings:
    steps = np.flatnonzero((fingerprint.voiced & (fingerprint.loudness > 0.5))[:-_REACH]).astype(np.int32)
    cells = (fingerprint.peaks >> _CELL).astype(np.int32)
    keys = np.repeat(np.arange(len(_PATTERNS), dtype=np.int32)[:, None] << 28, len(steps), axis=1)
    for row, pattern in zip(keys, _PATTERNS, strict=True):
        for place, (peak, delay) in enumerate(pattern):
            row |= cells[peak, delay:][steps] << (8 - _CELL) * place
    found = _Postings.joined([_Postings(keys.ravel(), np.full(keys.size, owner, np.int32), np.tile(steps, len(keys)))])
    rare = np.ones(keys.size, bool)
    rare[_REPEATS:] = found.keys[_REPEATS:] != found.keys[:-_REPEATS]
    return found.take(rare)


def _hits(own: _Postings, index: _Postings) -> Ints:
    """(3, hits) the other recording, the shift to it, and the step of this one."""
    first, last = (index.keys.searchsorted(own.keys, side) for side in ("left", "right"))
    asked = np.repeat(np.arange(len(first)), last - first)
    found = np.arange(len(asked)) + (last - (last - first).cumsum())[asked]
    return np.stack([index.owners[found], index.steps[found] - own.steps[asked], own.steps[asked]])


def _candidates(hits: Ints) -> Iterator[tuple[int, int, Ints]]:
    """Recordings and shifts by falling votes, each with the steps that voted for it."""
    ballots = (hits[0].astype(np.int64) << 32) + hits[1]
    order = ballots.argsort(kind="stable")
    ballots = ballots[order]
    distinct, first, exact = np.unique(ballots, return_index=True, return_counts=True)
    # A copy that lies between two steps splits its votes.
    votes = ballots.searchsorted(distinct + 1, "right") - ballots.searchsorted(distinct - 1)
    enough = np.flatnonzero(votes >= _VOTES)
    for at in enough[np.argsort(-(votes + exact)[enough], kind="stable")]:
        owners, shifts, steps = hits[:, order[first[at] : first[at] + exact[at]]]
        yield int(owners[0]), int(shifts[0]), steps


def _align(fingerprints: Sequence[Fingerprint], owner: int, hits: Ints) -> tuple[list[Copy], Ints]:
    """What a recording copies from earlier ones, and (T,) how many of those hold each step."""
    copies: list[Copy] = []
    held, failures = np.zeros(len(fingerprints[owner]), np.int32), 0
    tried: set[tuple[int, int]] = set()
    for other, shift, steps in _candidates(hits):
        if (other, shift) in tried or np.median(held[steps]) >= _COPIES:
            continue
        checkpoint()
        tried.update((other, near) for near in range(shift - _SLACK, shift + _SLACK + 1))
        stretches = shared_stretches(fingerprints[owner], fingerprints[other], shift)
        for start, end in stretches:
            copies.append(Copy(other, shift, start, end))
            held[start:end] += 1
        if (failures := failures + (not stretches)) >= _FAILURES:
            break
    return copies, held


def _with_inherited(direct: Sequence[Copy], earlier: Sequence[Sequence[Copy]]) -> list[Copy]:
    copies = list(direct)
    for copy in direct:
        for origin, shift, start, end in earlier[copy.origin]:
            found = Copy(
                origin, shift + copy.shift, max(copy.start, start - copy.shift), min(copy.end, end - copy.shift)
            )
            if found.end - found.start >= SHORTEST and not any(_covers(known, found) for known in copies):
                copies.append(found)
    return copies


def _covers(known: Copy, found: Copy) -> bool:
    alike = known.origin == found.origin and abs(known.shift - found.shift) <= _SLACK
    return alike and known.start - SHORTEST <= found.start and found.end <= known.end + SHORTEST


def find_copies(fingerprints: Sequence[Fingerprint]) -> list[list[Copy]]:
    """For each recording, the passages that it has in common with earlier ones."""
    copies: list[list[Copy]] = []
    indexes: list[_Postings] = []  # each over twice the size of the next, so that merging them costs little
    for first in range(0, len(fingerprints), _BLOCK):
        block = [_postings(item, first + at) for at, item in enumerate(fingerprints[first : first + _BLOCK])]
        searched, kept = [*indexes, _Postings.joined(block)], []
        for owner, own in enumerate(block, first):
            checkpoint()
            hits = np.hstack([_hits(own, index) for index in searched])
            direct, held = _align(fingerprints, owner, hits[:, hits[0] < owner])
            copies.append(_with_inherited(direct, copies))
            kept.append(own.take(held[own.steps] < _COPIES))
        if first + _BLOCK < len(fingerprints):
            indexes.append(_Postings.joined(kept))
            while len(indexes) > 1 and len(indexes[-2].keys) <= 2 * len(indexes[-1].keys):
                indexes[-2:] = [_Postings.joined(indexes[-2:])]
    return copies
