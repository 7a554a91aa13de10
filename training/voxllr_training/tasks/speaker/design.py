"""Which recordings an evaluation compares, and what about that choice could flatter the result."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from voxllr.arrays import Bools, Ints
from voxllr.errors import CodedWarning, InputError
from voxllr_training.corpora.clips import Clip
from voxllr_training.corpora.folds import codes
from voxllr_training.tasks.speaker.trials import NO_TARGETS, Trials

_KNOWN = "known", "enroll", "enrol", "enrollment", "enrolment", "reference", "suspect"
_QUESTIONED = "questioned", "test", "trace", "offender"
_STRANGERS = "Different-speaker trials do not differ in known gender."
_NO_NONTARGETS = "there are no different-speaker trials, which need two speakers of one corpus and gender"


@dataclass(frozen=True, eq=False)
class Design:
    clips: Sequence[Clip]
    enrolments: Sequence[Sequence[int]]  # each is one or more of the clips
    pairs: Ints  # (2, N) indices of the enrolments and of the clips
    targets: Bools  # (N,)
    rule: str
    stated: bool = True  # False if neither side of a trial is the known one

    @classmethod
    def of(cls, clips: Sequence[Clip], known: int | None = None) -> Design:
        """Known against questioned if the clips have roles, with `known` recordings an enrolment; or else all pairs."""
        with_roles = any(clip.role in _KNOWN + _QUESTIONED for clip in clips)
        return _by_roles(clips, known) if with_roles else cls.all_pairs(clips)

    @classmethod
    def all_pairs(cls, clips: Sequence[Clip]) -> Design:
        trials = Trials.among(clips)
        rule = (
            f"Pairs of recordings within a corpus. Same-speaker trials come from different known sessions. {_STRANGERS}"
        )
        return cls(clips, [[row] for row in range(len(clips))], trials.pairs, trials.targets, rule, stated=False)

    @property
    def fault(self) -> str | None:
        """Why nothing can be measured."""
        if not self.targets.any():
            return f"there are no same-speaker trials. {self.rule.rstrip('.')}" if self.stated else NO_TARGETS
        return _NO_NONTARGETS if self.targets.all() else None

    @cached_property
    def used(self) -> list[int]:
        """The clips that are in some trial."""
        enrolled, tested = (np.flatnonzero(np.bincount(side)).tolist() for side in self.pairs)
        return sorted({row for place in enrolled for row in self.enrolments[place]}.union(tested))

    def labels(self, column: str) -> tuple[list[str], Ints]:
        """A column's values, with the unknown one first, and (2, N) indices of them for each trial's sides.

        An enrolment whose clips disagree has the unknown value.
        """
        tested = [getattr(clip, column) for clip in self.clips]
        enrolled = [tested[rows[0]] if len({tested[row] for row in rows}) == 1 else "" for rows in self.enrolments]
        names, index = np.unique(["", *enrolled, *tested], return_inverse=True)
        return names.tolist(), np.stack([index[1 + self.pairs[0]], index[1 + len(enrolled) + self.pairs[1]]])

    def counts(self) -> dict[str, Any]:
        clips = [self.clips[row] for row in self.used]
        sizes = [len(self.enrolments[place]) for place in np.unique(self.pairs[0])]
        return {
            "sessions": len({(clip.speaker, clip.session) for clip in clips if clip.session}),
            "recordings": len(clips),
            "known_recordings": [min(sizes), max(sizes)],
        }

    def warnings(self) -> Iterator[str]:
        genders = self.labels("gender")[1][:, ~self.targets]
        unknown = (genders == 0).any(axis=0)
        if unknown.any():
            yield CodedWarning(
                f"{unknown.sum():,} of {len(unknown):,} different-speaker trials have a speaker of unknown gender, and "
                "may pair a man with a woman, which flatters the system; fill in a `gender` column",
                code="unknown_gender_trials",
                trial_count=int(unknown.sum()),
                nontarget_count=len(unknown),
            )
        if mixed := int((~unknown & (genders[0] != genders[1])).sum()):
            yield CodedWarning(
                f"{mixed:,} different-speaker trials pair a man with a woman, which flatters the system",
                code="cross_gender_trials",
                trial_count=mixed,
            )
        if not self.stated:
            return
        if undated := sum(not self.clips[row].session for row in self.used):
            yield CodedWarning(
                f"{undated:,} recordings have no session; same-speaker trials within one would flatter the system",
                code="recordings_without_session",
                recording_count=undated,
            )
        if within := sum(
            _same_occasion(self.clips, self.enrolments[first], second) for first, second in self.pairs.T[self.targets]
        ):
            yield CodedWarning(
                f"{within:,} same-speaker trials lie within one session, which flatters the system",
                code="same_session_trials",
                trial_count=within,
            )


def _same_occasion(clips: Sequence[Clip], enrolment: Sequence[int], test: int) -> bool:
    """Without sessions, only parts of one file are known to be."""
    return any(
        (clips[row].session or clips[row].path) == (clips[test].session or clips[test].path) for row in enrolment
    )


def _enrolments(clips: Sequence[Clip], known: int | None) -> Iterator[list[int]]:
    """Each speaker's known recordings of one condition: together, or in full sets of `known` if they fill one."""
    held = defaultdict(list)
    for row, clip in enumerate(clips):
        if clip.speaker and clip.role in _KNOWN:
            held[clip.corpus, clip.speaker, clip.condition].append(row)
    for rows in held.values():
        size = min(known or len(rows), len(rows))
        yield from (rows[first : first + size] for first in range(0, len(rows) - size + 1, size))


def _by_roles(clips: Sequence[Clip], known: int | None) -> Design:
    if odd := next((clip for clip in clips if clip.role not in ("", *_KNOWN, *_QUESTIONED)), None):
        raise InputError(
            f"{odd.path}: the role must be known or questioned, or empty, not {odd.role!r}",
            code="unknown_role",
            value=odd.role,
        )
    enrolments = list(_enrolments(clips, known))
    tests = np.flatnonzero([bool(clip.speaker) and clip.role in _QUESTIONED for clip in clips])
    if not enrolments or not len(tests):
        raise InputError(
            f"no row with a speaker has the role {'questioned' if enrolments else 'known'}", code="missing_role"
        )
    heads = np.array([rows[0] for rows in enrolments])
    corpus, speaker, gender = (
        codes(["", *(getattr(clip, key) for clip in clips)])[1:] for key in ("corpus", "speaker", "gender")
    )
    first, second = heads[:, None], tests[None]
    same = (speaker[first] == speaker[second]) & (corpus[first] == corpus[second])
    strangers = (speaker[first] != speaker[second]) & (corpus[first] == corpus[second])
    strangers &= (gender[first] == gender[second]) | (gender[first] == 0) | (gender[second] == 0)
    for place, column in np.argwhere(same).tolist():
        same[place, column] = not _same_occasion(clips, enrolments[place], int(tests[column]))
    strangers &= np.isin(corpus[first], corpus[heads[same.any(axis=1)]])
    places, columns = np.nonzero(same | strangers)
    grouping = f"{known} at a time" if known else "together"
    rule = (
        f"Each speaker's known recordings of one condition, {grouping}, against each questioned recording of the "
        f"corpus. Same-speaker trials within a session are left out. {_STRANGERS}"
    )
    return Design(clips, enrolments, np.stack([places, tests[columns]]), same[places, columns], rule)
