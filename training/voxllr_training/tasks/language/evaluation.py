"""Figures for scored language clips."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from voxllr.arrays import Floats, Ints
from voxllr.errors import InputError
from voxllr.maths.metrics import cavg, multiclass_cllr, worst_pair_costs
from voxllr.pipeline.graph import Values
from voxllr.recognizer import Recognizer
from voxllr.tasks.language.candidates import Candidates
from voxllr_training.corpora.clips import Clip
from voxllr_training.corpora.folds import codes
from voxllr_training.estimators.logistic import fit_binary
from voxllr_training.tasks.language.fusion import FOLDS, Examples, Fusion, System, fit_tier

_RESAMPLES = 200
_FEWEST_SPEAKERS = 10
_NO_ERRORS = 1e-12
_OUT_OF_SET = 0.2
_FINAL = "final scores"


def _figures(log_likelihoods: Floats, labels: Ints) -> dict[str, float]:
    present = np.unique(labels)
    right = present[log_likelihoods[:, present].argmax(axis=1)] == labels
    return {
        "cavg": cavg(log_likelihoods, labels),
        "cllr": multiclass_cllr(log_likelihoods, labels),
        "accuracy": float(right.mean()),
        "languages": len(present),
        "clips": len(labels),
    }


@dataclass(frozen=True, eq=False)
class LanguageScores:
    priors: dict[str, float]  # the bundle's
    classes: Floats  # (N, L + 1) log-likelihoods, with an unknown language last
    examples: Examples  # raw scores, a row for each clip
    systems: dict[str, System]

    @cached_property
    def languages(self) -> list[str]:
        return list(self.priors)

    @cached_property
    def labels(self) -> Ints:
        """-1 for a language that the bundle does not name."""
        return self.examples.labels(self.languages)

    def only(self, chosen: np.ndarray) -> LanguageScores:
        return LanguageScores(self.priors, self.classes[chosen], self.examples.only(chosen), self.systems)

    def recalibrated(self, systems: Sequence[System]) -> tuple[Floats, Ints] | None:
        """Held-out scores and labels of a fusion fitted on these clips, over the languages all `systems` know."""
        shared = sorted(
            {clip.language for clip in self.examples.clips}.intersection(
                self.languages, *(s.languages for s in systems)
            )
        )
        examples = Examples({**self.examples.values, _FINAL: self.classes}, self.examples.clips).only(
            self.examples.labels(shared) >= 0
        )
        if len(shared) < 2 or len(np.unique(examples.folds())) < FOLDS:
            return None
        final = systems[0].input == _FINAL
        return fit_tier(examples, shared, systems, Fusion((0.0,) if final else (0.0, 0.5)))[1], examples.labels(shared)

    def closed_set(self) -> dict[str, float]:
        known = self.labels >= 0
        figures = _figures(self.classes[known], self.labels[known])
        if ideal := self.recalibrated([System(_FINAL, tuple(self.languages))]):
            figures["min_cavg"] = cavg(*ideal)
        least, actual = worst_pair_costs(self.classes[known], self.labels[known])
        return {**figures, "min_worst_pairs": least, "actual_worst_pairs": actual}

    def open_set(self) -> dict[str, float]:
        """Cavg with the data's own languages as the list; and what the default answer is, with no list."""
        known, default = self.labels >= 0, Candidates.choose(self.priors)
        answers = (np.stack([default.log_likelihoods(row) for row in self.classes]) + np.log(default.priors)).argmax(
            axis=1
        )
        other = answers == len(self.languages)
        figures = {
            "default_accuracy": float((answers == self.labels)[known].mean()),
            "known_called_other": float(other[known].mean()),
        }
        if not known.all():
            present = np.unique(self.labels[known])
            listed = Candidates.choose(self.priors, [self.languages[place] for place in present])
            labels = np.where(known, np.searchsorted(present, self.labels), len(present))
            figures["open_set_cavg"] = cavg(
                np.stack([listed.log_likelihoods(row) for row in self.classes]), labels, _OUT_OF_SET
            )
            figures["unknown_called_other"] = float(other[~known].mean())
        return figures

    def intervals(self) -> dict[str, list[float]]:
        """95%, by the Bayesian bootstrap over speakers, which never loses a language. Empty if the data has too few."""
        known, rng = self.labels >= 0, np.random.default_rng(0)
        owners = codes([clip.speaker or clip.path for clip in self.examples.only(known).clips])
        voices = np.unique(np.unique([self.labels[known], owners], axis=1)[0], return_counts=True)[1]
        if owners.max() + 1 < _FEWEST_SPEAKERS or np.median(voices) < 2:
            return {}
        draws = (rng.exponential(size=int(owners.max()) + 1)[owners] for _ in range(_RESAMPLES))
        costs = [cavg(self.classes[known], self.labels[known], weights=weights) for weights in draws]
        return {"cavg": np.quantile(costs, [0.025, 0.975]).tolist()} if max(costs) > _NO_ERRORS else {}

    def summary(self) -> dict[str, Any]:
        corpora = np.array([clip.corpus for clip in self.examples.clips])
        parts = {str(name): self.only(corpora == name) for name in np.unique(corpora)}
        return {
            "fusion": {**self.closed_set(), **self.open_set()},
            "systems": {
                name: _figures(*alone)
                for name, system in self.systems.items()
                if (alone := self.recalibrated([system]))
            },
            "conditions": {
                name: {**part.closed_set(), **part.open_set()}
                for name, part in parts.items()
                if len(parts) > 1 and len(set(part.labels.tolist()) - {-1}) > 1
            },
            "intervals": self.intervals(),
        }

    def subsets(self) -> dict[str, dict[str, float]]:
        """The best fusion of each number of systems (mitll-lre2011 section 4.5); greedy beyond six systems."""
        best: tuple[str, ...] = ()
        found = {}
        for size in range(1, len(self.systems) + 1):
            choices = [
                names for names in combinations(self.systems, size) if len(self.systems) <= 6 or set(best) < set(names)
            ]
            tried = {
                names: _figures(*fused)
                for names in choices
                if (fused := self.recalibrated([self.systems[name] for name in names]))
            }
            if tried:
                best = min(tried, key=lambda names: tried[names]["cavg"])
                found[" + ".join(best)] = tried[best]
        return found

    def pair_backends(self) -> dict[str, float]:
        """The mean pair cost of the bundle's one back-end, and of one fitted for each pair (section 4.3)."""
        folds, costs = self.examples.folds(), []
        spoken = [self.languages[place] for place in np.unique(self.labels[self.labels >= 0])]
        for pair in combinations(spoken, 2):
            first, second = map(self.languages.index, pair)
            rows = np.flatnonzero((self.labels == first) | (self.labels == second))
            targets, fold_of = self.labels[rows] == first, folds[rows]
            if min(len(set(fold_of[side])) for side in (targets, ~targets)) < 2:
                continue
            usable = [system for system in self.systems.values() if set(pair) <= set(system.languages)]
            gaps = [
                np.subtract(*(self.examples.values[s.input][rows, s.languages.index(name)] for name in pair))
                for s in usable
            ]
            features, own = np.stack([*gaps, np.ones(len(rows))]), np.zeros(len(rows))
            for fold in set(fold_of):
                seen = fold_of != fold
                own[~seen] = fit_binary(features[:, seen], targets[seen], penalty=0.01, prior=0.5) @ features[:, ~seen]
            shared = self.classes[rows, first] - self.classes[rows, second]
            costs.append([((llrs[targets] < 0).mean() + (llrs[~targets] >= 0).mean()) / 2 for llrs in (shared, own)])
        return dict(zip(("multiclass", "per_pair"), np.mean(costs, axis=0).tolist(), strict=True)) if costs else {}


class Heard(NamedTuple):
    log_likelihoods: Floats
    raw_scores: Values  # empty without enough speech


def language_scores(recognizer: Recognizer, clips: Sequence[Clip], heard: Sequence[Heard]) -> LanguageScores:
    backend, graph = recognizer.language_backend, recognizer.bundle.graph
    if not (example := next((item.raw_scores for item in heard if item.raw_scores), None)):
        raise InputError("no clip with a language label holds enough speech", code="no_labelled_speech")
    values = {name: np.stack([item.raw_scores.get(name, 0 * example[name]) for item in heard]) for name in example}
    systems = {name: System(source, graph.languages(source)) for name, source in backend.systems.items()}
    classes = np.stack([item.log_likelihoods for item in heard])
    return LanguageScores(backend.priors, classes, Examples(values, clips), systems)
