"""Speaker trials from labelled clips.

A trial pairs two clips of one corpus. Targets come from different known sessions, since pairs from one
session flatter every system. Non-targets do not differ in known gender. A corpus without targets gives no
trials: its non-targets would only make the others look easy.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from voxllr.arrays import Bools, Floats, Ints
from voxllr_training.corpora.clips import Clip
from voxllr_training.corpora.folds import codes, folds_of, owner_of
from voxllr_training.data.shards import Recording

_SEVERAL, _SEVERAL_SHARE = 4, 0.3  # the most recordings in an enrolment, and the share of them that begin one
NO_TARGETS = (
    "no speaker has recordings from two known sessions, and pairs from one session give overconfident scores. "
    "Add a `session` column, or pass --each-file-a-session if every file was recorded on its own occasion"
)


def _pairs(members: Ints, most: int, rng: np.random.Generator) -> Ints:
    """All (2, N) pairs of `members`, or about `most` of them at random."""
    size = len(members)
    if size * (size - 1) // 2 <= most:
        return members[np.stack(np.triu_indices(size, 1))]
    drawn = np.stack(np.divmod(np.unique(rng.integers(size * size, size=2 * most)), size))
    return members[drawn[:, drawn[0] < drawn[1]]]


def _groups(labels: Ints) -> list[Ints]:
    order = labels.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


@dataclass(frozen=True, eq=False)
class Trials:
    clips: Sequence[Clip]
    pairs: Ints  # (2, N) indices into the clips
    pools: Ints  # (N,) the corpus, or the corpus and condition, that each trial comes from
    groups: tuple[tuple[int, ...], ...] = ()  # enrolments of several clips, for which the last of the clips stand

    @classmethod
    def among(cls, clips: Sequence[Clip], most: int = 2_000_000) -> Trials:
        """At most about `most` targets and as many non-targets."""
        rng = np.random.default_rng(0)
        speaker, session, gender = (
            codes(["", *(getattr(clip, key) for clip in clips)])[1:] for key in ("speaker", "session", "gender")
        )
        pool = codes([clip.corpus for clip in clips])
        found = [np.zeros((2, 0), int)]
        for group in _groups(pool):
            members = group[speaker[group] > 0]
            dated = members[session[members] > 0]
            voices = [dated[rows] for rows in _groups(speaker[dated])]
            targets = np.hstack(
                [_pairs(rows, max(200, most // len(voices) // (pool.max(initial=0) + 1)), rng) for rows in voices]
            )
            if (targets := targets[:, session[targets[0]] != session[targets[1]]]).size:
                first, second = others = _pairs(members, 2 * most // (pool.max() + 1), rng)
                alike = (gender[first] == gender[second]) | (gender[first] == 0) | (gender[second] == 0)
                found += [targets, others[:, alike & (speaker[first] != speaker[second])]]
        pairs = np.hstack(found)
        return cls(clips, pairs, pool[pairs[0]])

    @classmethod
    def across(cls, recordings: Sequence[Recording], most: int) -> Trials:
        """Trials for calibration: on each condition and line, between them, and with enrolments of several recordings.

        Random pairs would seldom match a rare condition, or a line, or set the first condition against another, as a
        good enrolment is set against a call.
        """
        clips = [recording.clip for recording in recordings]
        kinds = codes([(r.clip.corpus, replace(r.condition, take=0)) for r in recordings])
        lines = codes([(r.clip.corpus, r.condition, r.line) for r in recordings])
        found = [np.zeros((2, 0), int)]
        for members in _groups(kinds):
            apart = [replace(clips[index], corpus=str(lines[index])) for index in members]
            found.append(members[cls.among(apart, most // (kinds.max() + 1)).pairs])
        pools = [kinds[pairs[0]] for pairs in found]
        plain = np.array([recording.condition == recordings[0].condition for recording in recordings])
        channels = codes([recording.condition.channel for recording in recordings])
        whole = np.array([recording.condition.seconds is None for recording in recordings])
        for channel in np.unique(channels[whole & ~plain]):
            members = np.flatnonzero(plain | (whole & (channels == channel)))
            some = cls.among([clips[index] for index in members], most // 24)
            pairs, across = members[some.pairs], plain[members][some.pairs].sum(axis=0) == 1
            found.append(np.where(plain[pairs[0]], pairs, pairs[::-1])[:, across])
            pools.append(some.pools[across] + np.concatenate(pools).max(initial=0) + 1)
        mixed = cls.among(clips, most // 8)
        mixed = mixed.only(lines[mixed.pairs[0]] != lines[mixed.pairs[1]])
        pools.append(mixed.pools + np.concatenate(pools).max(initial=0) + 1)
        return cls(clips, np.hstack([*found, mixed.pairs]), np.concatenate(pools))._with_several(lines)

    def _with_several(self, lines: Ints) -> Trials:
        """Repeat some trials with up to three more of the first speaker's recordings from the same line."""
        rng, groups = np.random.default_rng(0), list[tuple[int, ...]]()
        sessions = codes([(clip.speaker, clip.session) for clip in self.clips])
        place, held = np.full(len(self.clips), -1), np.empty((len(self.clips), _SEVERAL), int)
        for rows in _groups(codes([(clip.speaker, line) for clip, line in zip(self.clips, lines, strict=True)])):
            for first in rows[rng.random(len(rows)) < _SEVERAL_SHARE]:
                others = rows[(rows != first) & ((sessions[rows] == sessions[first]) | (rng.random() < 0.5))]
                if len(members := [first, *rng.permutation(others)[: rng.integers(1, _SEVERAL)]]) > 1:
                    place[first], held[first] = len(self.clips) + len(groups), np.resize(sessions[members], _SEVERAL)
                    groups.append(tuple(map(int, members)))
        first, second = self.pairs
        again = (place[first] >= 0) & (held[first] != sessions[second][:, None]).all(axis=1)
        return Trials(
            [*self.clips, *(self.clips[members[0]] for members in groups)],
            np.hstack([self.pairs, [place[first[again]], second[again]]]),
            np.append(self.pools, self.pools[again]),
            tuple(groups),
        )

    def enrolments[Item](self, recordings: Sequence[Item]) -> list[list[Item]]:
        """What stands behind each of the clips: one of the `recordings`, or a group of them."""
        return [*([item] for item in recordings), *([recordings[at] for at in members] for members in self.groups)]

    def only(self, chosen: Bools) -> Trials:
        return replace(self, pairs=self.pairs[:, chosen], pools=self.pools[chosen])

    def within(self, clips: Bools) -> Bools:
        """Which trials have both sides among these clips."""
        return clips[self.pairs[0]] & clips[self.pairs[1]]

    def __len__(self) -> int:
        return self.pairs.shape[1]

    @cached_property
    def speakers(self) -> Ints:
        """(2, N)"""
        return codes([clip.speaker for clip in self.clips])[self.pairs]

    @cached_property
    def targets(self) -> Bools:
        return self.speakers[0] == self.speakers[1]

    @cached_property
    def corpora(self) -> set[str]:
        """Those that gave any trial."""
        return {self.clips[index].corpus for index in set(self.pairs[0].tolist())}

    @cached_property
    def weights(self) -> Floats:
        """Each pool counts by the root of its number of trials, so that a small one is still heard."""
        cells = 2 * self.pools + self.targets
        return np.sqrt(np.bincount(self.pools)[self.pools]) / np.bincount(cells)[cells]

    def session_pairs(self) -> tuple[int, int]:
        """How many distinct pairs of sessions lie behind the targets, and behind the non-targets."""
        sessions = codes([(clip.speaker, clip.session or clip.path) for clip in self.clips])[self.pairs]
        keys = sessions.min(axis=0) * len(self.clips) + sessions.max(axis=0)
        return len(np.unique(keys[self.targets])), len(np.unique(keys[~self.targets]))

    def jackknife(self, count: int = 5) -> Iterator[tuple[Bools, Bools]]:
        """Trials to fit on and to test on, which share no speaker."""
        folds = speaker_folds(self.clips, count)[self.pairs]
        for fold in range(count):
            yield (folds != fold).all(axis=0), (folds == fold).all(axis=0)


def speaker_folds(clips: Sequence[Clip], count: int) -> Ints:
    return folds_of([owner_of(clip) for clip in clips], [f"{clip.corpus} {clip.gender}" for clip in clips], count)
