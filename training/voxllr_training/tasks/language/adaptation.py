"""Retune a bundle's languages on the user's data, and add new ones.

Gaussian classifiers get MAP-adapted means, and a new class for each new language. Systems that cannot be
retrained, such as Whisper itself, score a new language as a mixture of those they take it for. A last tier
recalibrates among the user's languages, which leaves all the others as they were.

A bolder choice must be clearly better in a cross-validation. The figures come from an outer one, which repeats the
choice and the fitting without each fold of speakers and scores that fold with the finished back-end.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from voxllr.arrays import Floats, log_softmax
from voxllr.bundle.contents import Bundle
from voxllr.maths.metrics import LanguageFigures
from voxllr.pipeline.graph import Graph, Node
from voxllr.tasks.language.backend import LanguageBackend, Outsiders, Tier
from voxllr.tasks.language.classifiers import GaussianClassifier
from voxllr.tasks.language.codes import relabel
from voxllr_training.augmentation.conditions import Condition
from voxllr_training.console import note
from voxllr_training.corpora.clips import Clip, teaches
from voxllr_training.corpora.folds import codes, owner_of
from voxllr_training.corpora.splits import check_language_labels, multilingual
from voxllr_training.data.cache import Workshop
from voxllr_training.data.sets import data_for
from voxllr_training.errors import TooLittleDataError
from voxllr_training.estimators.judge import Judge
from voxllr_training.tasks.language.fusion import FOLDS, Examples, Fusion, System, refine, summarise

FEWEST_CLIPS = 10  # of a new language
_RELEVANCE = 15.0  # clips that a known language's mean is worth
_NEW_PRIOR = 0.02
_SUFFIX = "-adapted"


def classifiers(backend: LanguageBackend, graph: Graph) -> dict[str, Node]:
    nodes = {name: graph.nodes[name] for name in backend.systems.values() if name in graph.nodes}
    return {name: node for name, node in nodes.items() if isinstance(node.stage, GaussianClassifier)}


def usable_clips(clips: Sequence[Clip], known: Sequence[str]) -> list[Clip]:
    counts = Counter(clip.language for clip in clips if teaches(clip))
    scarce = sorted(
        {clip.language for clip in clips if clip.language not in known and counts[clip.language] < FEWEST_CLIPS}
    )
    kept = [clip for clip in clips if clip.language not in scarce]
    needed = f"a new language needs {FEWEST_CLIPS} clips; there are fewer of {', '.join(scarce)}"
    owners = {owner_of(clip) for clip in kept}
    if len({clip.language for clip in kept}) < 2 or len(kept) < 2 * FEWEST_CLIPS or len(owners) < FOLDS:
        raise TooLittleDataError(
            f"adapting languages needs {2 * FEWEST_CLIPS} clips, of at least two languages "
            f"and {FOLDS} speakers or sessions" + f", and {needed}" * bool(scarce),
            code="too_few_language_clips",
            min_clip_count=2 * FEWEST_CLIPS,
            min_speaker_count=FOLDS,
            scarce_languages=scarce,
        )
    if scarce:
        note(f"Not added: {needed}.")
    return kept


def mixture_weights(log_likelihoods: Floats, passes: int = 30) -> Floats:
    """(L,) shares of the classes that best explain (N, L) rows, by EM."""
    weights = np.full(log_likelihoods.shape[1], 1 / log_likelihoods.shape[1])
    for _ in range(passes):
        weights = np.exp(log_softmax(log_likelihoods + np.log(weights + 1e-12))).mean(axis=0)
    return weights


def _parents(backend: LanguageBackend, examples: Examples, new: Sequence[str]) -> dict[str, dict[str, float]]:
    first = backend.tiers[0]
    scores, labels, found = (
        first(np.zeros((len(examples.clips), len(first.languages))), examples.values),
        examples.labels(new),
        {},
    )
    for index, language in enumerate(new):
        rows = scores[labels == index]
        weights = (
            mixture_weights(rows) * len(rows) + 1 / len(first.languages) if len(rows) else np.ones(len(first.languages))
        )
        found[language] = dict(zip(first.languages, (weights / weights.sum()).tolist(), strict=True))
    return found


def _moved(old: GaussianClassifier, vectors: Floats, examples: Examples, extra: Sequence[str]) -> GaussianClassifier:
    """The user's channel shifts every language alike. What remains moves each language's own mean."""
    languages = tuple(dict.fromkeys((*old.languages, *extra)))
    members = (examples.labels(languages)[:, None] == np.arange(len(languages))).astype(np.float32)
    counts, sums, known = members.sum(axis=0)[:, None], members.T @ vectors, len(old.languages)
    seen = np.flatnonzero(counts[:known, 0])
    shift = (sums[seen] / counts[seen] - old.means[seen]).sum(axis=0) / (len(seen) + 2)
    prior = np.vstack([old.means, np.tile(old.means.mean(axis=0), (len(languages) - known, 1))]) + shift
    relevance = np.where(np.arange(len(languages)) < known, _RELEVANCE, 2.0)[:, None]
    return GaussianClassifier(languages, ((sums + relevance * prior) / (counts + relevance)).astype(np.float32))


def _adapted_name(name: str) -> str:
    return name.removesuffix(_SUFFIX) + _SUFFIX


def _widened(tier: Tier, moved: Mapping[str, GaussianClassifier], extra: Sequence[str]) -> Tier:
    """The tier on the moved classifiers. Its other systems say nothing for or against an added language."""
    languages = tuple(dict.fromkeys((*tier.languages, *extra)))
    added, terms = (0, len(languages) - len(tier.languages)), []
    for term in tier.terms:
        wider = replace(
            term, columns=np.pad(term.columns, added, constant_values=-1), ancillary=np.pad(term.ancillary, added)
        )
        if term.input in moved:
            columns = np.array([moved[term.input].languages.index(name) for name in languages])
            wider = replace(wider, input=_adapted_name(term.input), columns=columns)
        terms.append(wider)
    return Tier(languages, tuple(terms), np.pad(tier.offsets, added), tier.carry)


@dataclass(frozen=True, eq=False)
class _Retuned:
    backend: LanguageBackend
    nodes: dict[str, Node]
    loose: Sequence[System] = ()  # moved classifiers that no tier could take in

    def values(self, examples: Examples) -> dict[str, Floats]:
        """The examples' values, with the scores of the moved classifiers."""
        scores = {name: node.stage(examples.values[node.inputs[0]]) for name, node in self.nodes.items()}
        return {**examples.values, **scores}


def _retune(backend: LanguageBackend, graph: Graph, examples: Examples, spoken: Sequence[str]) -> _Retuned:
    new, found = [name for name in spoken if name not in backend.priors], classifiers(backend, graph)
    parents = _parents(backend, fitting := examples.only(examples.for_classifiers), new)
    # A known language that a new one is often taken for needs a class too, so that the two can be told apart.
    close = [name for weights in parents.values() for name, weight in weights.items() if weight > 0.15]
    extra = [*new, *close, *sorted({clip.language for clip in fitting.clips})]
    moved = {name: _moved(node.stage, fitting.values[node.inputs[0]], fitting, extra) for name, node in found.items()}  # type: ignore[arg-type]
    open_to = [
        tier
        for tier in backend.tiers[1:]
        if any(term.input in moved for term in tier.terms) and all(term.gaussian is None for term in tier.terms)
    ]
    taken = {term.input for tier in open_to for term in tier.terms} & set(moved)
    priors = backend.priors | {
        name: max(_NEW_PRIOR, backend.priors[max(parents[name], key=parents[name].__getitem__)]) for name in new
    }
    detectors = tuple(
        Outsiders(
            _adapted_name(item.input), np.flatnonzero([name not in priors for name in moved[item.input].languages])
        )
        if isinstance(item, Outsiders) and item.input in moved
        else item
        for item in backend.open_set.detectors
    )
    retuned = LanguageBackend(
        {name: prior / sum(priors.values()) for name, prior in priors.items()},
        {name: _adapted_name(source) if source in moved else source for name, source in backend.systems.items()},
        tuple(_widened(tier, moved, extra) if tier in open_to else tier for tier in backend.tiers),
        replace(backend.open_set, detectors=detectors),
        backend.parents | parents,
    )
    nodes = {_adapted_name(name): Node(stage, found[name].inputs) for name, stage in moved.items()}
    return _Retuned(
        retuned, nodes, [System(_adapted_name(name), moved[name].languages) for name in moved if name not in taken]
    )


def _recalibrated(
    backend: LanguageBackend, state: Floats, examples: Examples, spoken: Sequence[str], systems: Sequence[System]
) -> LanguageBackend:
    """With a last tier; `state` becomes its held-out scores."""
    covered = [system for system in systems if set(spoken) <= set(system.languages)]
    return replace(
        backend, tiers=(*backend.tiers, refine(state, backend.languages, examples, spoken, covered, Fusion((0.5,))))
    )


def _with_classifiers(
    backend: LanguageBackend, graph: Graph, examples: Examples, spoken: Sequence[str]
) -> tuple[_Retuned, Floats]:
    """Moved classifiers, calibrated on windows that they did not see, and the (N, L) held-out scores."""
    final, folds = _retune(backend, graph, examples, spoken), examples.folds()
    values, state = final.values(examples), np.zeros((len(folds), len(final.backend.languages)))
    for held in (folds == fold for fold in np.unique(folds)):
        part = _retune(backend, graph, examples.only(~held), spoken)
        state[held] = part.backend.named(fresh := part.values(examples.only(held)))
        for name, node in part.nodes.items():
            own, whole = (stage.languages for stage in (node.stage, final.nodes[name].stage))  # type: ignore[attr-defined]
            shared = [language for language in whole if language in own]
            values[name][np.ix_(held, [whole.index(x) for x in shared])] = fresh[name][
                :, [own.index(x) for x in shared]
            ]
    examples = Examples(values, examples.clips)
    retuned = _recalibrated(final.backend, state, examples, spoken, final.loose)
    if (added := examples.labels([name for name in spoken if name not in backend.priors]) >= 0).any():
        # Lower the score of `other` until nine in ten clips of the added languages are no longer called that.
        named = log_softmax(state) + np.log(state.shape[1])
        excess = (retuned.open_set(named, examples.values) - named.max(axis=1))[added]
        weights = retuned.open_set.weights - np.eye(len(retuned.open_set.weights))[0] * max(
            0, float(np.quantile(excess, 0.9)) + 1
        )
        retuned = replace(retuned, open_set=replace(retuned.open_set, weights=weights))
    return _Retuned(retuned, final.nodes), state


def _among(spoken: Sequence[str], scores: Floats, backend: LanguageBackend) -> Floats:
    """The columns of the `spoken` languages. One that the back-end lacks takes the last, that of unknown languages."""
    return scores[:, [backend.places.get(name, -1) for name in spoken]]


def _choose(
    backend: LanguageBackend, graph: Graph, examples: Examples, spoken: Sequence[str]
) -> tuple[str, _Retuned] | None:
    """What to adapt, in words, and the result. None if no change is clearly better."""
    labels = examples.labels(spoken)
    if len(np.unique(labels)) < 2:
        return None
    if new := [name for name in spoken if name not in backend.priors]:
        retuned = _with_classifiers(backend, graph, examples, spoken)[0]
        return f"the classifiers and calibration, adding {', '.join(new)}", retuned

    def costs(scores: Floats) -> Floats:
        return -log_softmax(_among(spoken, scores, backend))[np.arange(len(labels)), labels] / np.log(2)

    as_is = costs(state := backend.named(examples.values))
    choices = [("the scale and offsets", _Retuned(_recalibrated(backend, state, examples, spoken, []), {}))]
    held_out = [as_is, costs(state)]
    if examples.for_classifiers.any():
        retuned, state = _with_classifiers(backend, graph, examples, spoken)
        choices.append(("the classifiers and calibration", retuned))
        held_out.append(costs(state))
    return [None, *choices][Judge(labels, codes(examples.owners)[None]).first_unless_beaten(held_out)]


def _held_out_scores(backend: LanguageBackend, graph: Graph, examples: Examples, spoken: Sequence[str]) -> Floats:
    """(N, spoken) log-likelihoods of each fold, from a back-end that was chosen and fitted without it."""
    folds, scores = examples.folds(seed=1), np.zeros((len(examples.clips), len(spoken)))
    for held in (folds == fold for fold in np.unique(folds)):
        choice = _choose(backend, graph, examples.only(~held), spoken)
        adapted = choice[1] if choice else _Retuned(backend, {})
        scores[held] = _among(spoken, adapted.backend.windows(adapted.values(examples.only(held))), adapted.backend)
    return scores


def adapt_language(
    backend: LanguageBackend, graph: Graph, examples: Examples
) -> tuple[LanguageBackend, dict[str, Node], dict[str, LanguageFigures]]:
    """The back-end, the stages that it adds, and figures before and after."""
    spoken = sorted({clip.language for clip in examples.clips})
    labels = examples.labels(spoken)
    before = summarise(_among(spoken, backend.windows(examples.values), backend), labels)
    if choice := _choose(backend, graph, examples, spoken):
        description, adapted = choice
        after = summarise(_held_out_scores(backend, graph, examples, spoken), labels)
        if after["cllr"] <= before["cllr"] and after["cavg"] <= before["cavg"]:
            note(f"Languages: adapted {description}.")
            return adapted.backend, adapted.nodes, {"before": before, "after": after}
        if new := [name for name in spoken if name not in backend.priors]:
            raise TooLittleDataError(
                f"adding {', '.join(new)} made cross-validated results worse; "
                "check the labels, or add clips of more speakers",
                code="adaptation_degrades_languages",
                languages=list(new),
            )
        note(f"Languages: adapted nothing, since that gave held-out Cllr {after['cllr']} and Cavg {after['cavg']}.")
    else:
        note("Languages: adapted nothing, since no change did clearly better.")
    return backend, {}, {"before": before, "after": before}


def adapt_language_task(
    bundle: Bundle, clips: Sequence[Clip], workshop: Workshop
) -> tuple[Bundle, dict[str, LanguageFigures], Sequence[Clip]]:
    assert bundle.language
    names = {label: relabel(label, bundle.language.languages) for label in {clip.language for clip in clips}}
    if "other" in names:
        note("Rows labelled `other` are left out: that name stands for every unknown language.")
    clips = multilingual([replace(clip, language=names[clip.language]) for clip in clips if clip.language != "other"])
    check_language_labels(clips)
    clips = usable_clips(clips, bundle.language.languages)
    inputs = sorted(
        {
            *bundle.language.inputs,
            *(node.inputs[0] for node in classifiers(bundle.language, bundle.graph).values()),
        }
    )
    examples = Examples.read(data_for(bundle.segmenter, bundle.graph, clips, [Condition()], workshop), inputs)
    backend, nodes, figures = adapt_language(bundle.language, bundle.graph, examples)
    return replace(bundle, graph=Graph({**bundle.graph.nodes, **nodes}), language=backend), figures, clips
