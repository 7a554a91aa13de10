"""From a recipe and labelled audio to a bundle."""

from collections.abc import Sequence

from voxllr.bundle.card import Card
from voxllr.bundle.contents import Bundle
from voxllr.bundle.packing import content_id
from voxllr.errors import InputError
from voxllr.pipeline.graph import Graph
from voxllr_training.augmentation.sounds import read_sounds
from voxllr_training.console import note
from voxllr_training.corpora.clips import Clip
from voxllr_training.corpora.splits import (
    assign_splits,
    check_language_labels,
    describe_data,
    multilingual,
    speaker_tags,
)
from voxllr_training.data.cache import Workshop
from voxllr_training.errors import TooLittleDataError
from voxllr_training.kinds import prepare_stages, validate_recipe_data
from voxllr_training.recipes.recipe import LanguageSpec, Recipe, SpeakerSpec
from voxllr_training.recipes.runner import Runner
from voxllr_training.tasks.language.fitting import fit_language_task
from voxllr_training.tasks.speaker.calibration import check_trials
from voxllr_training.tasks.speaker.fitting import fit_speaker_task
from voxllr_training.tasks.speaker.trials import Trials

_NETWORKS = "networks"  # the key of a credit that holds whatever the data


def _tasks(recipe: Recipe, clips: Sequence[Clip]) -> tuple[SpeakerSpec | None, LanguageSpec | None]:
    """The recipe's tasks that the data has labels for."""
    speaker, language, reasons = recipe.speaker, recipe.language, []
    if speaker:
        try:
            if not any(clip.speaker for clip in clips):
                raise TooLittleDataError("the data has no speaker labels", code="no_speaker_labels")
            check_trials(Trials.among([clip for clip in clips if clip.split == "dev"], 10_000))
        except TooLittleDataError as error:
            speaker, reasons = None, [f"speakers cannot be calibrated on the dev rows: {error}"]
    if language and len({clip.language for clip in multilingual(clips)}) < 2:
        language, reasons = None, [*reasons, "languages cannot be trained: the data has fewer than two"]
    if not (speaker or language):
        raise TooLittleDataError(
            "; ".join(reasons) or "the recipe has neither a [speaker] nor a [language] table",
            code="no_trainable_task",
            reasons=reasons,
        )
    for reason in reasons:
        note(f"Leaving a task out: {reason}.")
    return speaker, language


def _copy_language_task(source: Bundle, destination: Bundle) -> Bundle:
    """Return `destination` with the language task of `source`, and with its data and credits on the card."""
    assert source.language
    nodes = dict(destination.graph.nodes)
    for name, node in source.graph.upto(source.language.inputs).nodes.items():
        if content_id(nodes.setdefault(name, node)) != content_id(node):
            raise InputError(
                f"the recipe and the bundle in --language-from have different stages named {name}; rename the recipe's",
                code="stage_name_conflict",
                stage=name,
            )
    card = destination.card.model_copy(deep=True)
    card.data += [use for use in source.card.data if use.languages > 1 and use not in card.data]
    card.credits += [credit for credit in source.card.credits if credit not in card.credits]
    card.uncalibrated_languages = source.card.uncalibrated_languages
    if "language" in source.card.results:
        card.results["language"] = source.card.results["language"]
    fitted_speakers = destination.fitted_speakers | source.fitted_speakers
    return Bundle(destination.segmenter, Graph(nodes), destination.speaker, source.language, card, fitted_speakers)


def train(recipe: Recipe, clips: Sequence[Clip], workshop: Workshop, language_source: Bundle | None = None) -> Bundle:
    """With `language_source`, copy that bundle's language task instead of training the recipe's."""
    if language_source:
        if not language_source.language:
            raise InputError("the bundle in --language-from has no language task", code="no_language_task")
        speaker_bundle = train(recipe.model_copy(update={"language": None}), clips, workshop)
        return _copy_language_task(language_source, speaker_bundle)
    estimators = prepare_stages(recipe)
    tables = {condition.sounds for spec in recipe.data.values() for condition in spec.conditions}
    sound_credits = sorted({credit for table in tables for credit in read_sounds(table).credits})
    clips = assign_splits(clips)
    speaker_spec, language_spec = _tasks(recipe, clips)
    if language_spec:
        check_language_labels(clips)
    runner = Runner(recipe, estimators, clips, workshop)
    validate_recipe_data(runner, recipe, speaker_spec, language_spec)
    card, speaker, language = Card(description=recipe.description), None, None
    if speaker_spec:
        speaker, card.results["speaker"] = fit_speaker_task(runner, speaker_spec)
    if language_spec:
        language, card.results["language"], card.uncalibrated_languages = fit_language_task(runner, language_spec)
    card.data = describe_data(runner.used)
    corpora = {use.corpus for use in card.data}
    card.credits = [f"{name}: {credit}" for name, credit in recipe.credits.items() if name in corpora | {_NETWORKS}]
    card.credits += [f"sounds: {credit}" for credit in sound_credits]
    return Bundle(runner.cache.segmenter, runner.cache.graph, speaker, language, card, speaker_tags(runner.used))
