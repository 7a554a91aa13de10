"""Name a language that the first tier takes for another, as Whisper takes Cantonese for Chinese."""

from collections.abc import Sequence
from dataclasses import replace

from voxllr.tasks.language.backend import LanguageBackend, Outsiders
from voxllr_training.corpora.language_codes import population_priors
from voxllr_training.tasks.language.fusion import Examples, Fusion, System, refine


def add_within(
    backend: LanguageBackend, language: str, parent: str, examples: Examples, systems: Sequence[System]
) -> LanguageBackend:
    """The language starts with its parent's likelihood. A last tier, of the systems that know both, shares it out.

    The back-end stays as it is unless some system and some examples have both languages.
    """
    pair = parent, language
    able = [system for system in systems if set(pair) <= set(system.languages)]
    if language in backend.priors or not able or not set(pair) <= {clip.language for clip in examples.clips}:
        return backend
    columns = {system.input: system.languages.index(language) for system in able}
    detectors = tuple(
        replace(item, columns=item.columns[item.columns != columns.get(item.input)])
        if isinstance(item, Outsiders)
        else item
        for item in backend.open_set.detectors
    )
    wider = replace(
        backend,
        priors=population_priors([*backend.priors, language]),
        parents={**backend.parents, language: {parent: 1.0}},
        open_set=replace(backend.open_set, detectors=detectors),
    )
    examples = examples.only(examples.labels(pair) >= 0)
    tier = refine(wider.named(examples.values), wider.languages, examples, pair, able, Fusion((0.5,)))
    return replace(wider, tiers=(*wider.tiers, tier))
