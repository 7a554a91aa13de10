"""Duration-compensated multiclass fusion, jackknifed (but-lre2009 sections 4.2 and 4.3)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from voxllr.arrays import Bools, Floats, Ints, log_softmax, log_sum_exp
from voxllr.frontends.quality import SECONDS
from voxllr.maths.metrics import LanguageFigures, cavg, multiclass_cllr
from voxllr.tasks.language.backend import (
    Columns,
    Duration,
    LanguageBackend,
    OpenSet,
    OutOfSetGaussian,
    Outsiders,
    Term,
    Tier,
)
from voxllr_training.corpora.clips import Clip, teaches
from voxllr_training.corpora.folds import folds_of, owner_of
from voxllr_training.corpora.language_codes import population_priors
from voxllr_training.data.sets import Data
from voxllr_training.errors import TooLittleDataError
from voxllr_training.estimators.logistic import balanced, fit_binary, fit_multiclass
from voxllr_training.tasks.language.gaussian import fit_gaussian_backend, fit_out_of_set

FOLDS = 5
_SCALE_PRIOR = 0.4  # about ten windows: how firmly scales are held at their start
_OFFSET_PRIOR = 1.5  # in clips of a language: how firmly its offset is held at zero


@dataclass(frozen=True)
class System:
    input: str
    languages: tuple[str, ...]
    duration: str = SECONDS


@dataclass(frozen=True)
class Fusion:
    """`powers` of the duration multiply each system's scores. `gaussian` adds a Gaussian back-end for each."""

    powers: tuple[float, ...] = (0.0, 0.5)
    gaussian: Literal["ml", "mmi"] | None = None
    ancillary: bool = False
    repeats: int = 1
    offsets: bool = True


@dataclass(frozen=True, eq=False)
class Examples:
    """Windows of labelled clips."""

    values: Columns
    clips: Sequence[Clip]

    @classmethod
    def read(cls, data: Data, inputs: Sequence[str]) -> Examples:
        batch = data.windows(*inputs)
        values = {name: batch.stack(column) for column, name in enumerate(inputs)}
        return cls(values, [recording.clip for recording in batch.recordings])

    def only(self, chosen: Bools) -> Examples:
        return Examples(
            {name: column[chosen] for name, column in self.values.items()},
            [self.clips[at] for at in np.flatnonzero(chosen).tolist()],
        )

    def labels(self, languages: Sequence[str]) -> Ints:
        """-1 for a clip in none of these languages."""
        places = {language: place for place, language in enumerate(languages)}
        return np.array([places.get(clip.language, -1) for clip in self.clips])

    @property
    def owners(self) -> list[str]:
        return [owner_of(clip) for clip in self.clips]

    def folds(self, seed: int = 0) -> Ints:
        return folds_of(self.owners, [f"{clip.language} {clip.corpus}" for clip in self.clips], FOLDS, seed)

    @property
    def for_classifiers(self) -> Bools:
        return np.array([teaches(clip) for clip in self.clips], bool)

    def centred(self, name: str) -> Floats:
        return self.values[name].astype(np.float64) - self.values[name].mean(axis=1, keepdims=True, dtype=np.float64)

    def duration(self, name: str = SECONDS) -> Duration:
        low, typical, high = np.quantile(self.values[name].clip(0.1), [0, 0.5, 1]).tolist()
        return Duration(name, low, typical, high)

    @property
    def offset_penalty(self) -> float:
        return (
            _OFFSET_PRIOR
            * len({clip.language for clip in self.clips})
            / len({(clip.path, clip.start) for clip in self.clips})
        )


def fit_tier(
    examples: Examples,
    languages: Sequence[str],
    systems: Sequence[System],
    fusion: Fusion,
    previous: Floats | None = None,
) -> tuple[Tier, Floats]:
    """A tier, and the held-out (N, L) log-likelihoods of the examples, which must all be in `languages`.

    The tier is the mean of those fitted on each fold's complement.
    """
    labels, count = examples.labels(languages), len(languages)
    blanks = [
        Term(
            system.input,
            examples.duration(system.duration),
            power,
            1.0,
            np.array([system.languages.index(name) for name in languages]),
            np.zeros(count),
        )
        for system in systems
        for power in fusion.powers
    ]
    factors = [term.duration(examples.values) ** term.power for term in blanks]
    direct = [
        np.zeros((len(labels), count)) if previous is None else previous,
        *(term(examples.values) for term in blanks),
    ]
    firsts = {(term.duration.input, term.power): at for at, term in reversed(list(enumerate(blanks))) if term.power}
    ancillary = sorted(firsts.values()) if fusion.ancillary else []
    basis = np.hstack([np.ones((len(labels), 1)), *(factors[at] - 1 for at in ancillary)])
    scaled = (
        [factor * examples.centred(term.input) for term, factor in zip(blanks, factors, strict=True)]
        if fusion.gaussian
        else []
    )
    start = np.eye(len(direct) + len(scaled))[0]

    scales, offsets = np.zeros(len(start)), np.zeros((basis.shape[1], count))
    gaussians = [np.zeros((scores.shape[1], count)) for scores in scaled]
    held_out, share = np.zeros((len(labels), count)), 1 / (FOLDS * fusion.repeats)
    for repeat in range(fusion.repeats):
        folds = examples.folds(repeat)
        # Each window passes through Gaussian back-ends that did not see it, or fusion would overrate them.
        backends = [
            [fit_gaussian_backend(scores[seen], labels[seen], count, fusion.gaussian == "mmi") for scores in scaled]
            for fold in range(FOLDS)
            for seen in [(folds != fold) & examples.for_classifiers]
        ]
        terms = np.stack([*direct, *np.zeros((len(scaled), *held_out.shape))], dtype=np.float32)
        for fold, fitted in enumerate(backends):
            for term, scores, (weights, bias) in zip(terms[len(direct) :], scaled, fitted, strict=True):
                term[folds == fold] = scores[folds == fold] @ weights + bias
        for fold, fitted in enumerate(backends):
            seen = folds != fold
            found, shifts = fit_multiclass(
                terms[:, seen],
                basis[seen] * fusion.offsets,
                labels[seen],
                examples.offset_penalty,
                start,
                _SCALE_PRIOR / len(labels),
            )
            held_out[~seen] += (np.tensordot(found, terms[:, ~seen], 1) + basis[~seen] @ shifts) / fusion.repeats
            scales, offsets = scales + share * found, offsets + share * shifts
            for total, scale, (weights, bias) in zip(gaussians, found[len(direct) :], fitted, strict=True):
                total += share * scale * weights
                offsets[0] += share * scale * bias
    extra = dict(zip(ancillary, offsets[1:], strict=True))
    finished = tuple(
        replace(
            term,
            scale=float(scales[1 + at]),
            ancillary=extra.get(at, term.ancillary),
            gaussian=gaussians[at].astype(np.float32) if gaussians else None,
        )
        for at, term in enumerate(blanks)
    )
    return Tier(tuple(languages), finished, offsets[0] - offsets[1:].sum(axis=0), float(scales[0])), held_out


def refine(
    state: Floats,
    everything: Sequence[str],
    examples: Examples,
    languages: Sequence[str],
    systems: Sequence[System],
    fusion: Fusion,
) -> Tier:
    """Fit a tier on top of the (N, L) `state`, and update that with held-out scores."""
    places, inside = [everything.index(name) for name in languages], examples.labels(languages) >= 0
    if len({clip.language for clip in examples.only(inside).clips}) < 2:
        raise TooLittleDataError(
            f"calibration needs speech in two of the languages {', '.join(languages)}",
            code="too_few_languages",
            languages=list(languages),
        )
    if len(set(examples.only(inside).owners)) < 2:
        raise TooLittleDataError(
            "calibrating languages needs two speakers, or two sessions if speakers are unknown",
            code="too_few_calibration_speakers",
            minimum=2,
        )
    previous = state[:, places]
    tier, held_out = fit_tier(examples.only(inside), languages, systems, fusion, previous[inside])
    refined = tier(previous, examples.values)
    refined[inside] = log_softmax(held_out) + log_sum_exp(previous[inside])[:, None]
    state[:, places] = refined
    return tier


def fit_open_set(
    examples: Examples, languages: Sequence[str], named: Floats, systems: Sequence[System], fusion: Fusion
) -> OpenSet:
    """Tell unknown languages from named ones. With no such speech, hide each clip's own language instead."""
    labels = examples.labels(languages)
    outside, usable = labels < 0, examples.for_classifiers & (labels >= 0)
    if outside.sum() < 30:
        blank, hidden = OpenSet(examples.duration(), (), np.zeros(0)), named.copy()
        hidden[np.arange(len(labels)), labels] = named.min(axis=1)
        features = np.vstack([blank.features(scores, examples.values)[~outside] for scores in (named, hidden)])
        targets = np.arange(len(features)) >= len(features) // 2
        return replace(
            blank, weights=fit_binary(features.T, targets, np.tile(balanced(labels[~outside]), 2), penalty=0.01)
        )
    detectors: list[OutOfSetGaussian | Outsiders] = [
        Outsiders(system.input, np.array(columns))
        for system in systems
        if (columns := [at for at, name in enumerate(system.languages) if name not in languages])
    ]
    blank = OpenSet(examples.duration(), tuple(detectors), np.zeros(0))
    features, folds = blank.features(named, examples.values), examples.folds()
    for system in systems if fusion.gaussian else ():
        scores, column = examples.centred(system.input), np.zeros(len(labels))
        for fold in range(FOLDS):
            seen, held = usable & (folds != fold), folds == fold
            partial = replace(blank, detectors=(fit_out_of_set(system.input, scores[seen], labels[seen]),))
            column[held] = partial.features(named, examples.values)[held, -1]
        features = np.column_stack([features, column])
        detectors.append(fit_out_of_set(system.input, scores[usable], labels[usable]))
    weights = balanced(np.unique([clip.language for clip in examples.clips], return_inverse=True)[1])
    return OpenSet(blank.duration, tuple(detectors), fit_binary(features.T, outside, weights, penalty=1e-3))


def summarise(log_likelihoods: Floats, labels: Ints) -> LanguageFigures:
    known = labels >= 0
    scores = log_likelihoods[known], labels[known]
    return {"cavg": round(cavg(*scores), 4), "cllr": round(multiclass_cllr(*scores), 4), "windows": int(known.sum())}


def fit_language_backend(
    examples: Examples, systems: Mapping[str, System], fusion: Fusion
) -> tuple[LanguageBackend, Floats]:
    """The back-end and its held-out (N, L) scores. It names the languages of the system that knows most."""
    everything = max((system.languages for system in systems.values()), key=len)
    groups: dict[tuple[str, ...], list[System]] = {}
    for system in systems.values():
        groups.setdefault(tuple(name for name in everything if name in system.languages), []).append(system)
    state = np.zeros((len(examples.clips), len(everything)))
    tiers = tuple(
        refine(state, everything, examples, languages, groups[languages], fusion)
        for languages in sorted(groups, key=len, reverse=True)
        if len({clip.language for clip in examples.clips} & set(languages)) > 1 or languages == everything
    )
    open_set = fit_open_set(examples, everything, state, list(systems.values()), fusion)
    inputs = {name: system.input for name, system in systems.items()}
    return LanguageBackend(population_priors(everything), inputs, tiers, open_set), state
