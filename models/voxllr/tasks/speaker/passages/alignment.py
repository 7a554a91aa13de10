"""Where two fingerprints agree, once it is known how far one is shifted against the other.

A step adds evidence if its peaks agree and both sides are loud, and takes evidence away if they differ and either
is loud. So a background that both share counts for little: whenever someone speaks over it, the peaks differ.
"""

from collections.abc import Iterator

import numpy as np

from voxllr.arrays import Floats
from voxllr.tasks.speaker.passages.fingerprint import Fingerprint, apart

Stretch = tuple[int, int]  # its first step, and the one after its last

# Evidence by the distance between peaks, in units of 2 Hz. The last entry stands for every greater distance.
_ONE_PEAK = np.array([1, 1, 0.8, 0.6, 0.4, 0.2, 0, 0, 0, 0, -0.8, -0.8, -2.5])
_BOTH_PEAKS = np.array([2, 1.5, 1, 0.6, 0.3, 0])
_ENOUGH = 32.0  # evidence for a passage: about half a second of a clean copy
_BREAK = 25.0  # evidence against, at which a passage has ended


def _evidence(first: Fingerprint, here: slice, second: Fingerprint, there: slice) -> Floats:
    """(3, T) evidence at this shift and half a step to each side of it, since a copy may start at any sample."""
    ours = np.stack([first.peaks[:, here], first.halfway[:, here], first.peaks[:, here]], axis=1)
    theirs = np.stack([second.peaks[:, there], second.peaks[:, there], second.halfway[:, there]], axis=1)
    (same, crossed), (back, weaker) = apart(ours[:, None], theirs[None])
    one = _ONE_PEAK.take(np.minimum(same, np.minimum(crossed, back)), mode="clip")
    both = _BOTH_PEAKS.take(np.minimum(np.maximum(same, weaker), np.maximum(crossed, back)), mode="clip")
    agreement = np.where(first.changing[here] & second.changing[there], one + both, one.clip(max=0) + both / 2)
    loudness = first.loudness[here], second.loudness[there]
    weights = np.where(agreement > 0, np.minimum(*loudness), np.maximum(*loudness))
    return agreement * weights * (first.voiced[here] | second.voiced[there])


def _best(evidence: Floats) -> tuple[float, int, int]:
    """The greatest sum of consecutive steps, and the shortest stretch that has it."""
    totals = np.concatenate([[0], evidence.cumsum()])
    end = int((totals - np.minimum.accumulate(totals)).argmax())
    start = end - int(totals[end::-1].argmin())
    return float(totals[end] - totals[start]), start, end


def _runs(evidence: Floats) -> Iterator[Stretch]:
    """The stretches with enough evidence and no break, in no order."""
    waiting = [(0, len(evidence))]
    while waiting:
        low, high = waiting.pop()
        total, start, end = _best(evidence[low:high])
        if total < _ENOUGH:
            continue
        start, end = low + start, low + end
        against, *gap = _best(-evidence[start:end])
        if against > _BREAK:
            waiting += [(low, start + gap[0]), (start + gap[1], high)]
        else:
            yield start, end
            waiting += [(low, start), (end, high)]


def shared_stretches(first: Fingerprint, second: Fingerprint, shift: int) -> list[Stretch]:
    """The stretches of `first` that `second` holds `shift` steps later."""
    low, high = max(0, -shift), min(len(first), len(second) - shift)
    evidence = _evidence(first, slice(low, high), second, slice(low + shift, high + shift))
    return [(low + start, low + end) for start, end in _runs(max(evidence, key=lambda row: _best(row)[0]))]
