"""The language task of a recipe."""

from voxllr.errors import InputError
from voxllr.maths.metrics import LanguageFigures
from voxllr.tasks.language.backend import LanguageBackend
from voxllr_training.recipes.recipe import LanguageSpec
from voxllr_training.recipes.runner import Runner
from voxllr_training.tasks.language.fusion import Examples, Fusion, System, fit_language_backend, summarise
from voxllr_training.tasks.language.within import add_within


def language_examples(runner: Runner, spec: LanguageSpec) -> tuple[Examples, dict[str, System]]:
    runner.require(*spec.inputs)
    systems = {}
    for name, system in spec.systems.items():
        if not (languages := runner.cache.graph.languages(system.input)):
            raise InputError(
                f"the language system {name} must read a stage that scores languages",
                code="invalid_language_system",
                system=name,
            )
        systems[name] = System(system.input, languages, system.duration)
    return Examples.read(runner.data(spec.data), spec.inputs), systems


def fit_language_task(runner: Runner, spec: LanguageSpec) -> tuple[LanguageBackend, LanguageFigures, list[str]]:
    examples, systems = language_examples(runner, spec)
    fusion = Fusion(spec.powers, spec.gaussian, spec.ancillary, spec.repeats, spec.offsets)
    backend, held_out = fit_language_backend(examples, systems, fusion)
    figures = summarise(held_out, examples.labels(backend.languages))
    for language, parent in spec.within.items():
        backend = add_within(backend, language, parent, examples, list(systems.values()))
    return backend, figures, sorted(set(backend.languages) - {clip.language for clip in examples.clips})
