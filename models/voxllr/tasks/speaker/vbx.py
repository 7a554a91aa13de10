"""Who spoke each piece of a recording: VBx (Landini et al., 2022), a Bayesian HMM over short embeddings.

In the space of a PLDA model, speaker s has y_s ~ N(0, I), and one of their pieces is x ~ N(sqrt(b) y_s, I).
Pieces are not independent, so their log-likelihoods are multiplied by `weight`, the paper's Fa. Its Fb is 1.

Departures: the recording's own mean is removed, since its speakers share a channel, and a change of speaker is likelier
after a pause. VBx also parts one person's moods, so its speakers are only candidates. Two stay apart if the log odds of
two people are positive. Those are linear in the bundle's own LLR for the pair, their cosine, how little they spoke,
how long the turns of the lesser one are, and how often they alternate.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from voxllr.arrays import Bools, Floats, Ints, check_shape, unit_rows
from voxllr.excerpt import MOST_PARTIES
from voxllr.maths.hmm import forward_backward, viterbi
from voxllr.model import Model
from voxllr.runtime.progress import checkpoint

_SEED_SECONDS = 1.2  # of the stretches that are clustered to start the HMM
_MOST_SEEDS = 800
_PASSES = 8
_TURN_SECONDS = 5.0
_STAY_AFTER_PAUSE = 0.7
_LEAST_SECONDS = 1.5  # that a party must speak
# A logistic regression on simulated calls and single speakers, with an offset that splits 1 to 2% of the latter.
_OFFSET, _BY_LLR, _BY_COSINE, _BY_DOUBT, _BY_TURN, _BY_CHANGES = -7.1, -0.61, -9.32, -2.11, 5.36, 1.2
_USUAL_LLRS = -5.0, 8.0
_ENOUGH_SECONDS, _SLIVER = 8.0, 3
_FULL_TURN_SECONDS, _ENOUGH_CHANGES = 2.5, 20

Judge = Callable[[Bools], Floats]  # from the (S, T) pieces of S candidates to their (S, S) speaker LLRs


@dataclass(frozen=True, eq=False)
class Diarizer(Model):
    input: str  # a stage that yields (pieces, D) embeddings, evenly spread over the window
    seconds: float  # of a piece
    mean: Floats  # (D,)
    transform: Floats  # (D, R), which whitens the pieces of one speaker
    between: Floats  # (R,) the b
    weight: float = 0.65

    def validate(self) -> None:
        check_shape("transform", self.transform, len(self.mean), len(self.between))

    def __call__(
        self, pieces: Floats, after_pause: Bools, judge: Judge, count: int | None = None, leaning: float = 0.0
    ) -> Ints:
        """A speaker from 0 for each of (T, D) pieces. With a `count`, that many speakers if there is room for them.

        `leaning` adds to the log odds that two candidates are two people.
        """
        points = ((pieces - pieces.mean(axis=0)) @ self.transform).astype(np.float64)
        stay = np.where(after_pause, _STAY_AFTER_PAUSE, np.exp(-self.seconds / _TURN_SECONDS))
        shares = self._refined(points, self._seeds(points, count or 0), stay, count or 1)
        for _ in range(2):
            shares = self._refined(points, self._joined(points, shares, count), stay, count or 1)
        labels = self._best(points, shares, stay)
        if count or (people := self._people(pieces, labels, judge, leaning)).max() == labels.max():
            return labels
        return self._best(points, self._refined(points, np.eye(people.max() + 1)[people], stay, people.max() + 1), stay)

    def _best(self, points: Floats, shares: Floats, stay: Floats) -> Ints:
        if shares.shape[1] == 1:
            return np.zeros(len(points), int)
        penalties = -np.log((1 - stay) / stay / shares.shape[1])
        return np.unique(viterbi(self._emissions(points, shares), penalties), return_inverse=True)[1]

    def _people(self, pieces: Floats, labels: Ints, judge: Judge, leaning: float) -> Ints:
        """Join candidates, the likeliest pair first, while the odds are that they are one person."""
        while labels.max():
            members = labels == np.arange(labels.max() + 1)[:, None]
            sizes = members.sum(axis=1)
            voices = unit_rows(members @ pieces / sizes[:, None] - self.mean)
            # A sliver of a long recording is likelier a mood than a person.
            doubt = 1 / np.minimum(sizes * self.seconds, _ENOUGH_SECONDS * np.minimum(1, _SLIVER * sizes / sizes.max()))
            odds = _OFFSET + leaning + _BY_COSINE * voices @ voices.T + _BY_DOUBT * np.log(doubt[:, None] + doubt)
            # A raised voice comes and goes within a sentence, where a person holds the floor.
            counts = np.bincount(labels[np.diff(labels, prepend=-1) != 0])
            turns, changes = (
                sizes * self.seconds / counts,
                2 * np.minimum.outer(counts, counts) - (counts[:, None] == counts),
            )
            odds += _BY_CHANGES * np.log(changes.clip(max=_ENOUGH_CHANGES))
            odds += _BY_TURN * np.log(
                np.where(sizes[:, None] < sizes, turns[:, None], turns).clip(max=_FULL_TURN_SECONDS)
            )
            np.fill_diagonal(odds, np.inf)
            if _BY_LLR * _USUAL_LLRS[0] > -odds.min() > _BY_LLR * _USUAL_LLRS[1]:
                odds += _BY_LLR * judge(members).clip(*_USUAL_LLRS)
            if odds.min() > 0:
                break
            kept, gone = divmod(int(odds.argmin()), len(odds))
            labels = np.unique(np.where(labels == gone, kept, labels), return_inverse=True)[1]
        return labels

    def _seeds(self, points: Floats, least: int) -> Floats:
        """(T, S) flags of more speakers than there can be, by agglomerative clustering."""
        from scipy.cluster.hierarchy import fcluster, linkage  # slow to import

        width = max(1, round(_SEED_SECONDS / self.seconds))
        smooth = unit_rows(uniform_filter1d(points * np.sqrt(self.between / (self.between + 1 / width)), width, axis=0))
        seeds = smooth[:: max(width // 2, len(points) // _MOST_SEEDS, 1)]
        most = max(least, min(MOST_PARTIES, round(np.sqrt(len(points) * self.seconds))))
        if min(most, len(seeds)) < 2:
            return np.ones((len(points), 1))
        groups = fcluster(linkage(seeds, "ward"), most, "maxclust")
        centres = unit_rows(np.eye(groups.max())[groups - 1].T @ seeds)
        return np.eye(len(centres))[(smooth @ centres.T).argmax(axis=1)]

    def _emissions(self, points: Floats, shares: Floats) -> Floats:
        """(T, S) expected log-likelihoods under each speaker's posterior, up to a constant of the piece."""
        doubt = self.between / (1 + self.weight * shares.sum(axis=0)[:, None] * self.between)
        means = self.weight * doubt * (shares.T @ points)
        return self.weight * (points @ means.T - (doubt + means**2).sum(axis=1) / 2)

    def _refined(self, points: Floats, shares: Floats, stay: Floats, least: int) -> Floats:
        """Variational passes, in which speakers that explain too little die out, down to `least` of them."""
        prior = np.full(shares.shape[1], 1 / shares.shape[1])
        for _ in range(_PASSES if len(prior) > 1 else 0):
            checkpoint()
            fresh, draws, _ = forward_backward(self._emissions(points, shares), prior, stay)
            totals, moved = fresh.sum(axis=0), np.abs(fresh - shares).max()
            if (alive := totals * self.seconds >= min(_LEAST_SECONDS, totals.max() * self.seconds)).sum() < least:
                break
            shares, prior = fresh[:, alive], (draws[alive] + 0.1) / (draws[alive] + 0.1).sum()
            if moved < 0.05 or len(prior) == 1:
                break
        return shares

    def _joined(self, points: Floats, shares: Floats, count: int | None) -> Floats:
        """Join the likeliest pair while one speaker explains it better than two, or until `count` are left."""
        while shares.shape[1] > (count or 1):
            sizes = shares.sum(axis=0)[:, None] + 1e-6
            means, noise = shares.T @ points / sizes, 1 / (self.weight * sizes)
            squares, same = (means[:, None] - means) ** 2, noise[:, None] + noise
            apart = same + 2 * self.between
            llrs = (np.log(apart / same) - squares * (1 / same - 1 / apart)).sum(axis=2) / 2
            np.fill_diagonal(llrs, -np.inf)
            kept, gone = sorted(divmod(int(llrs.argmax()), len(llrs)))
            if not count and llrs[kept, gone] < 0:
                break
            shares = np.delete(shares + np.outer(shares[:, gone], np.eye(len(llrs))[kept]), gone, axis=1)
        return shares
