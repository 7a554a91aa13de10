"""Choose how far to move a bundle's speaker task toward the user's data, and measure what that gains.

The choices, from the most cautious: no change; a new scale and offset; adapted systems under the old fusion; a whole
new calibration; one with a new embedding. A bolder one must be clearly better in a cross-validation, where a linear
fusion stands in for a new calibration. Synthetic copies of the data keep a new calibration right for other lengths and
channels, but only the user's own trials decide.

That cross-validation flatters its winner. The figures come from an outer one, which repeats the choice and the
fitting without each fold of speakers and scores that fold with the finished back-end.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from voxllr.arrays import Bools, Floats
from voxllr.maths.metrics import Detection, DetectionFigures
from voxllr.pipeline.graph import Values
from voxllr.tasks.speaker.backend import SpeakerBackend, raw_scores
from voxllr.tasks.speaker.calibration import Calibration
from voxllr.tasks.speaker.scorers.scorer import Cosine
from voxllr_training.augmentation.conditions import Condition
from voxllr_training.console import note
from voxllr_training.corpora.clips import teaches
from voxllr_training.data.shards import Recording
from voxllr_training.errors import TooLittleDataError
from voxllr_training.estimators.judge import Judge
from voxllr_training.estimators.logistic import fit_binary
from voxllr_training.tasks.speaker.adaptation.embedding_calibration import fit_embedding_calibration
from voxllr_training.tasks.speaker.adaptation.systems import Adapter, adapters, embedding_adapters
from voxllr_training.tasks.speaker.adaptation.validation import CrossValidation, outer_folds, sides_of
from voxllr_training.tasks.speaker.calibration import SIDE, ScoredTrials, all_terms, check_trials, fit_calibration
from voxllr_training.tasks.speaker.trials import Trials

_MOST_TRIALS = 60_000
_WORTH_ITS_TIME = 0.93  # a system must bring the cost under this share, to be kept beside a new embedding
_FUSION_PRIOR = 0.001  # in speakers. Any firmer, and the linear fusion is timid beside a real calibration
_FUSION_BOUND = 6.0  # of its LLRs, since a real calibration is bounded too
_WHOLE_CALIBRATION = "the systems and the whole calibration"


class NewEmbedding(NamedTuple):
    name: str  # of its system
    stage: str  # that gives its unit vectors
    required: bool = False  # keep it regardless of the cross-validation


@dataclass(frozen=True, eq=False)
class _System:
    way: str
    adapter: Adapter
    scores: Floats  # held out, of the user's own trials


@dataclass(frozen=True, eq=False)
class _Choice:
    description: str
    systems: Mapping[str, _System]
    calibrate: Callable[[ScoredTrials], Calibration]
    costs: Floats  # held out, of the user's own trials
    search: str | None = None  # a new stage to shortlist speakers by


class _Selection(NamedTuple):
    selected: _Choice | None  # None if no change is clearly better
    with_embedding: _Choice | None  # the best choice that includes the new embedding, if there is one


class _Study:
    """Some speakers' recordings: all their trials, and the `own` ones between recordings as the user gave them."""

    def __init__(self, values: Sequence[Values], recordings: Sequence[Recording], backend: SpeakerBackend) -> None:
        trials = Trials.across(recordings, _MOST_TRIALS)
        groups = [False] * len(trials.groups)
        self.clean = np.array([*(recording.condition == Condition() for recording in recordings), *groups])
        teaching = [teaches(*r.clips) and r.condition.channel != "surprise" for r in recordings]
        self.all = CrossValidation(trials, values, np.array([*teaching, *groups]))
        self.teaching_speaker_count = len(np.unique(self.all.speakers[self.all.teaching]))
        self.lines = np.array([members[0].line for members in trials.enrolments(recordings)])
        self.own = replace(self.all, trials=trials.only(trials.within(self.clean)))
        self.sides = backend.sides(trials.enrolments(values))
        self.targets = self.own.trials.targets
        self.judge = Judge(self.targets.astype(int), self.own.trials.speakers)
        self._splits = [(fitting, tested) for _, fitting, tested in self.own.splits() if _both(self.targets[fitting])]

    def _costs(self, fit_and_apply: Callable[[Bools, Bools], Floats]) -> Floats:
        llrs = np.zeros(len(self.targets))
        for fitting, tested in self._splits:
            llrs[tested] = fit_and_apply(fitting, tested)
        return np.logaddexp(0, np.where(self.targets, -llrs, llrs)) / np.log(2)

    def calibrated_costs(self, systems: Iterable[_System], calibrate: Callable[[ScoredTrials], Calibration]) -> Floats:
        scored = ScoredTrials(self.own.trials, np.stack([system.scores for system in systems]), self.sides)
        return self._costs(lambda fitting, tested: scored.only(tested).llrs(calibrate(scored.only(fitting))))

    def fused_costs(self, systems: Iterable[_System]) -> Floats:
        features = np.vstack(
            [*(system.scores - system.scores.mean() for system in systems), np.ones(len(self.targets))]
        )
        penalty = _FUSION_PRIOR / (self.own.speakers.max() + 1)

        def fuse(fitting: Bools, tested: Bools) -> Floats:
            weights = fit_binary(features[:, fitting], self.targets[fitting], penalty=penalty)
            return (weights @ features[:, tested]).clip(-_FUSION_BOUND, _FUSION_BOUND)

        return self._costs(fuse)

    def tried(self, ways: Mapping[str, Adapter]) -> list[_System]:
        return [_System(way, adapter, self.own.scores(adapter)) for way, adapter in ways.items()]

    def best(self, tried: Sequence[_System]) -> _System:
        return tried[self.judge.first_unless_beaten([self.fused_costs([system]) for system in tried], len(tried))]


def _both(targets: Bools) -> bool:
    return bool(targets.any() and not targets.all())


def _rescaled(old: Calibration, clean: Bools, scored: ScoredTrials) -> Calibration:
    """The fewer the speakers, the nearer to a scale of 1 and an offset of 0."""
    scored = scored.only(scored.trials.within(clean))
    llrs = old.unbounded(scored.scores, *scored.columns(old))
    scale, offset = scored.fit(
        np.stack([llrs, np.ones(len(llrs))]), np.array([1.0, 0.0]), 0.03 / len(np.unique(scored.trials.speakers))
    )
    weights = scale * old.weights
    weights[-1, 0] += offset
    return replace(old, weights=weights)


def _worthwhile(study: _Study, systems: Mapping[str, _System]) -> dict[str, _System]:
    """Add systems, best first, while each clearly helps."""
    kept: dict[str, _System] = {}
    so_far = None
    while costs := {name: study.fused_costs([*kept.values(), systems[name]]) for name in systems if name not in kept}:
        best = min(costs, key=lambda name: study.judge.cost(costs[name]))
        if so_far is not None and not study.judge.beats(costs[best], so_far, len(costs), _WORTH_ITS_TIME):
            break
        kept[best], so_far = systems[best], costs[best]
    return kept


def _fuse_embedding(
    backend: SpeakerBackend, study: _Study, systems: Mapping[str, _System], embedding: NewEmbedding
) -> tuple[_Choice, bool]:
    """Return the best fusion that includes `embedding`, and whether it clearly contributes to that fusion."""
    system = study.best(study.tried(embedding_adapters(embedding.stage, study.teaching_speaker_count)))
    kept = _worthwhile(study, {**systems, embedding.name: system})
    fused = {**kept, embedding.name: system}
    choice = _Choice(
        _WHOLE_CALIBRATION,
        fused,
        partial(fit_embedding_calibration, backend, study.lines),
        study.fused_costs(fused.values()),
        embedding.stage if next(iter(fused)) == embedding.name else None,  # the first system is the most accurate
    )
    return choice, embedding.name in kept


def _choose(backend: SpeakerBackend, study: _Study, embedding: NewEmbedding | None) -> _Selection:
    if not _both(study.targets):
        return _Selection(None, None)
    speaker_count = study.teaching_speaker_count
    tried = {name: study.tried(adapters(scorer, speaker_count)) for name, scorer in backend.systems.items()}
    unchanged = {name: found[0] for name, found in tried.items()}
    best = {name: study.best(found) for name, found in tried.items()}
    with_embedding, contributes = _fuse_embedding(backend, study, best, embedding) if embedding else (None, False)
    if embedding and embedding.required:
        return _Selection(with_embedding, with_embedding)
    rescale = partial(_rescaled, backend.calibration, study.clean)
    refit = partial(fit_calibration, side=all_terms(SIDE, backend.language, backend.traits))
    choices = [
        _Choice("the scale and offset", unchanged, rescale, study.calibrated_costs(unchanged.values(), rescale)),
        _Choice("the systems, scale and offset", best, rescale, study.calibrated_costs(best.values(), rescale)),
        _Choice(_WHOLE_CALIBRATION, best, refit, study.fused_costs(best.values())),
    ]
    if with_embedding and contributes:
        choices.append(with_embedding)
    as_is = study.calibrated_costs(unchanged.values(), lambda _: backend.calibration)
    index = study.judge.first_unless_beaten([as_is, *(choice.costs for choice in choices)])
    return _Selection([None, *choices][index], with_embedding)


def _carried_out(backend: SpeakerBackend, study: _Study, choice: _Choice | None) -> SpeakerBackend:
    if choice is None:
        return backend
    scores = np.stack([study.all.scores(system.adapter) for system in choice.systems.values()])
    return replace(
        backend,
        systems={name: study.all.fit(system.adapter) for name, system in choice.systems.items()},
        calibration=choice.calibrate(ScoredTrials(study.all.trials, scores, study.sides)),
        search=choice.search or backend.search,
    )


def _held_out_figures(
    backend: SpeakerBackend,
    trials: Trials,
    values: Sequence[Values],
    recordings: Sequence[Recording],
    embedding: NewEmbedding | None,
) -> dict[str, DetectionFigures]:
    """Return figures by row, on the `trials` within each fold, of back-ends that were chosen and fitted without it."""
    folds = [(hidden, trials.only(trials.within(hidden))) for hidden in outer_folds(trials)]
    if not _both(targets := np.concatenate([tested.targets for _, tested in folds])):
        raise TooLittleDataError(
            "cross-validation needs more speakers of one corpus and gender", code="too_few_speakers_for_folds"
        )
    llrs: dict[str, list[Floats]] = defaultdict(list)
    for hidden, tested in folds:
        if not len(tested):
            continue
        seen = np.flatnonzero(~hidden[: len(values)]).tolist()
        study = _Study([values[at] for at in seen], [recordings[at] for at in seen], backend)
        selected, with_embedding = _choose(backend, study, embedding)
        sides = sides_of(tested, values)
        llrs["before"].append(backend.llrs(*sides))
        llrs["after"].append(_carried_out(backend, study, selected).llrs(*sides))
        if with_embedding is selected:
            llrs["dropped_embedding"].append(llrs["after"][-1])
        else:
            llrs["dropped_embedding"].append(_carried_out(backend, study, with_embedding).llrs(*sides))
    return {row: Detection(np.concatenate(parts), targets).summary(4) for row, parts in llrs.items()}


def _note_dropped_embedding(embedding: NewEmbedding, trials: Trials, values: Sequence[Values]) -> None:
    [scores] = raw_scores({embedding.name: Cosine(embedding.stage)}, *sides_of(trials, values))
    note(
        f"The embedding is dropped; --keep-embedding keeps it. Its plain cosine has an EER of "
        f"{Detection(scores, trials.targets).eer:.2%} on {len(trials):,} trials among all your speakers."
    )


def adapt_speaker(
    backend: SpeakerBackend, values: Sequence[Values], recordings: Sequence[Recording], embedding: NewEmbedding | None
) -> tuple[SpeakerBackend, dict[str, DetectionFigures]]:
    """Return the adapted back-end, and held-out figures on one set of trials.

    The rows are `before`, `after` and, if `embedding` is left out, `dropped_embedding`: the result of keeping it.
    """
    study = _Study(values, recordings, backend)
    check_trials(trials := study.own.trials)
    choice, with_embedding = _choose(backend, study, embedding)
    if choice or embedding:
        figures = _held_out_figures(backend, trials, values, recordings, embedding)
    else:
        figures = {"before": Detection(backend.llrs(*sides_of(trials, values)), trials.targets).summary(4)}
    before = figures["before"]
    if choice is None:
        note("Speakers: adapted nothing, since no change did clearly better.")
    elif (cllr := figures["after"]["cllr"]) > before["cllr"] and not (embedding and embedding.required):
        note(f"Speakers: adapted nothing, since that took held-out Cllr from {before['cllr']} to {cllr}.")
        choice = None
    else:
        note(f"Speakers: adapted {choice.description}.")
        for name in (*backend.systems, *([embedding.name] if embedding else ())):
            note(f"  {name}: {choice.systems[name].way if name in choice.systems else 'dropped'}")
    rows = {"before": before, "after": figures["after"] if choice else before}
    if embedding and (choice is None or choice is not with_embedding):
        _note_dropped_embedding(embedding, trials, values)
        rows["dropped_embedding"] = figures["dropped_embedding"]
    return _carried_out(backend, study, choice), rows
