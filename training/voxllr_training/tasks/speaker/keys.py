"""The design that a labelled trial list states."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array, csgraph

from voxllr.arrays import Bools, Ints
from voxllr.batch.trials import names_a_file, split_side
from voxllr.errors import InputError
from voxllr.excerpt import channel_number
from voxllr.formats.names import NameIndex, normalize_id
from voxllr.formats.tables import locate_errors, read_bytes
from voxllr.formats.trials import Mention, TrialList, read_enrolments, read_trials
from voxllr_training.corpora.clips import BY_PARTY, Clip
from voxllr_training.tasks.speaker.design import Design

LINKED = "Recordings that same-speaker trials connect count as one speaker, so there may be fewer speakers than stated."


def key_targets(key: TrialList, remedy: str = "") -> Bools:
    if (key.labels < 0).any():
        raise InputError(
            f"{key.name} does not label every trial target or nontarget{remedy}",
            code="unlabelled_trial",
            file_name=key.name,
        )
    targets = key.labels == 1
    if targets.all() or not targets.any():
        raise InputError(
            f"{key.name} has no {'non-target' if targets.any() else 'target'} trials; both are needed",
            code="missing_trial_class",
            file_name=key.name,
        )
    return targets


def linked_speakers(count: int, links: Ints) -> Ints:
    """A speaker for each of `count` recordings, of which the (2, N) `links` share one."""
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def infer_speakers(key: TrialList, targets: Bools) -> Ints:
    """Return the (2, N) speakers of the trials of `key`: the components that its `targets` connect.

    An id in both columns is one recording, unless that puts both sides of many more non-target trials in one speaker,
    as it does when models and segments are numbered independently.
    """

    def link_recordings(test_namespace: str) -> tuple[int, Ints]:
        indices: dict[tuple[str, str, str], int] = {}
        enrollment_indices, test_indices = (
            np.array([indices.setdefault((namespace, normalize_id(m.id), m.side.lower()), len(indices)) for m in side])
            for namespace, side in (("", key.enrolments), (test_namespace, key.tests))
        )
        recordings = np.stack([enrollment_indices[key.pairs[0]], test_indices[key.pairs[1]]])
        speakers = linked_speakers(len(indices), recordings[:, targets])[recordings]
        return int(np.count_nonzero((speakers[0] == speakers[1]) & ~targets)), speakers

    conflict_count, speakers = link_recordings("")
    if not conflict_count:
        return speakers
    separate_conflict_count, separate_speakers = link_recordings("test")
    return separate_speakers if 2 * separate_conflict_count < conflict_count else speakers


class _Finder:
    """Finds the clip that an id names, by its `id` or else as `voxllr score` finds a file, and collects those found."""

    def __init__(self, clips: Sequence[Clip]) -> None:
        self._clips = [*clips, *(clip for clip in clips if clip.id)]
        self._index = NameIndex([*(clip.path.as_posix() for clip in clips), *(clip.id for clip in clips if clip.id)])
        self.found: dict[Clip, int] = {}

    def knows(self, written: str) -> bool:
        return names_a_file(self._index, written)

    def find(self, mention: Mention, listing: Path) -> int:
        with locate_errors(listing, mention.line):
            return self.found.setdefault(self._find_clip(mention), len(self.found))

    def _find_clip(self, mention: Mention) -> Clip:
        if mention.party:
            raise InputError(BY_PARTY, code="party_not_allowed")
        name, side = split_side(self._index, mention.id)
        clips = {self._clips[place] for place in self._index.matches(name)}
        if side := side or mention.side:
            channel = channel_number(side)
            clips = {
                replace(clip, channel=str(channel)) for clip in clips if channel_number(clip.channel or side) == channel
            }
        clips = {replace(clip, role="", segments=mention.segments or clip.segments) for clip in clips}
        if not clips:
            raise InputError(f"{mention.id!r} names no recording of the data", code="audio_not_found", id=mention.id)
        if len(clips) > 1:
            raise InputError(
                f"{mention.id!r} names several recordings of the data",
                code="ambiguous_id",
                id=mention.id,
                candidates=sorted(str(clip.path) for clip in clips),
            )
        return clips.pop()


def read_design(clips: Sequence[Clip], key_file: Path, map_file: Path | None = None) -> Design:
    """The trials of a key, whose first ids are recordings or the models of an enrolment map."""
    finder = _Finder(clips)
    models = read_enrolments(read_bytes(map_file), str(map_file), finder.knows) if map_file else {}
    key = read_trials(
        read_bytes(key_file), str(key_file), lambda written: normalize_id(written) in models or finder.knows(written)
    )
    targets = key_targets(key)
    enrolments = [
        [finder.find(part, map_file) for part in models[normalize_id(mention.id)]]
        if map_file and normalize_id(mention.id) in models
        else [finder.find(mention, key_file)]
        for mention in key.enrolments
    ]
    tests = np.array([finder.find(mention, key_file) for mention in key.tests])[key.pairs[1]]
    chosen, rule = list(finder.found), f"The trials of {key_file.name}."
    if all(clip.speaker for clip in chosen):
        design = Design(chosen, enrolments, np.stack([key.pairs[0], tests]), targets, rule)
        _check_labels(design, key)
        return design
    heads = np.array([rows[0] for rows in enrolments])
    within = np.array([(rows[0], row) for rows in enrolments for row in rows]).T
    speakers = linked_speakers(len(chosen), np.hstack([within, np.stack([heads[key.pairs[0]], tests])[:, targets]]))
    chosen = [replace(clip, speaker=f"linked {speaker}") for clip, speaker in zip(chosen, speakers, strict=True)]
    return Design(chosen, enrolments, np.stack([key.pairs[0], tests]), targets, f"{rule} {LINKED}")


def _check_labels(design: Design, key: TrialList) -> None:
    names, (first, second) = design.labels("speaker")
    for trial in np.flatnonzero(((first == second) != design.targets) | (first == 0))[:1]:
        model, test = key.enrolments[key.pairs[0, trial]].id, key.tests[key.pairs[1, trial]].id
        if not first[trial]:
            raise InputError(
                f"the model {model} holds recordings of several of the data's speakers",
                code="model_of_several_speakers",
                model=model,
            )
        raise InputError(
            f"{key.name} calls {model} {test} a {'target' if design.targets[trial] else 'non-target'} trial, but the "
            f"data's speakers are {names[first[trial]]!r} and {names[second[trial]]!r}",
            code="label_contradicts_data",
            file_name=key.name,
            enroll=model,
            test=test,
            speakers=[str(names[first[trial]]), str(names[second[trial]])],
        )
