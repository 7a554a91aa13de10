"""The kinds of stage that a recipe may name."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING, fields
from typing import Any, get_type_hints

from pydantic import ConfigDict, ValidationError, create_model

from voxllr.bundle.kinds import MODELS
from voxllr.bundle.packing import build
from voxllr.errors import InputError
from voxllr.model import Model, Stage
from voxllr_training.estimators import features, networks, scatter, subspace, ubm
from voxllr_training.estimators.job import Job
from voxllr_training.recipes.checks import Requirement, collect_stages, validate_stage_data
from voxllr_training.recipes.recipe import LanguageSpec, Recipe, SpeakerSpec, StageSpec, explain
from voxllr_training.recipes.runner import Runner
from voxllr_training.tasks.language.estimators import gmm, means, phonotactic, rdlt, svm, tree
from voxllr_training.tasks.speaker.calibration import check_trials
from voxllr_training.tasks.speaker.estimators import jfa, mllr, plda, scorers, traits
from voxllr_training.tasks.speaker.fitting import plan_speaker_task

_ESTIMATORS: dict[str, Callable[..., Model]] = dict(  # noqa: C408
    whisper=networks.fit_whisper,
    embedding=networks.fit_embedding,
    pieces=networks.fit_pieces,
    voice_and_channel=networks.fit_voice_and_channel,
    traits=traits.fit_traits,
    ubm=ubm.fit_ubm,
    ivector=subspace.fit_ivector,
    lda=scatter.fit_lda,
    frame_pca=scatter.fit_frame_pca,
    gaussian=means.fit_gaussian,
    von_mises=means.fit_von_mises,
    plda=plda.fit_plda,
    jfa=jfa.fit_jfa,
    jfa_top=jfa.fit_top_scoring,
    jfa_compact=scorers.fit_jfa_compact,
    cosine=scorers.fit_cosine,
    by_gender=scorers.fit_by_gender,
    norm=scorers.fit_norm,
    vtln=features.fit_vtln,
    hlda=features.fit_hlda,
    rdlt=rdlt.fit_rdlt,
    nuisance=gmm.fit_nuisance,
    map_languages=gmm.fit_map_languages,
    mmi=gmm.fit_mmi,
    svm=svm.fit_svm,
    svm_gsv=svm.fit_gsv,
    mean_scores=svm.fit_mean_scores,
    hybrid_tokeniser=phonotactic.fit_hybrid,
    ctc_tokeniser=phonotactic.fit_ctc,
    cluster_tokeniser=phonotactic.fit_clusters,
    ngrams=phonotactic.fit_ngrams,
    grown_ngrams=phonotactic.fit_grown_ngrams,
    tree=tree.fit_tree,
    phone_gmm=mllr.fit_phone_gmm,
    mllr=mllr.fit_mllr,
    ranks=mllr.fit_ranks,
    enrolment_svm=mllr.fit_enrolment_svm,
)
ESTIMATORS = {name.replace("_", "-"): function for name, function in _ESTIMATORS.items()}
# Stages that have nothing to fit are made straight from their settings.
PLAIN = {
    name: kind
    for name, kind in MODELS.items()
    if issubclass(kind, Stage) and all(item.default is not MISSING for item in fields(kind))
}
_TWO_SPEAKERS = Requirement(2, "speakers")
_TWO_LANGUAGES = Requirement(2, "languages")
_REQUIREMENTS = {
    "norm": Requirement(scorers.SMALLEST_COHORT, "speakers"),
    "traits": Requirement(traits.MIN_CLEAN_RECORDINGS, "clean recordings"),
    **dict.fromkeys(("lda", "plda", "jfa"), _TWO_SPEAKERS),
    **dict.fromkeys(("gaussian", "von-mises", "svm", "svm-gsv", "mmi", "map-languages", "tree"), _TWO_LANGUAGES),
}


def prepare(name: str, spec: StageSpec) -> Callable[[Job], Model]:
    """Check a stage's settings now, and return the function that fits it."""
    try:
        if spec.kind in PLAIN:
            stage = build(PLAIN[spec.kind], spec.settings)
            return lambda job: stage
        if spec.kind not in ESTIMATORS:
            raise InputError(
                f"stage {name}: no kind is named {spec.kind!r}; choose from {', '.join(sorted([*PLAIN, *ESTIMATORS]))}",
                code="unknown_stage_kind",
                stage=name,
                kind=spec.kind,
            )
        function = ESTIMATORS[spec.kind]
        hints = get_type_hints(function, include_extras=True)
        options: dict[str, Any] = {
            key: (hints[key], ... if parameter.default is parameter.empty else parameter.default)
            for key, parameter in inspect.signature(function).parameters.items()
            if parameter.kind is parameter.KEYWORD_ONLY
        }
        settings = dict(create_model(spec.kind, __config__=ConfigDict(extra="forbid"), **options)(**spec.settings))
    except ValidationError as error:
        raise InputError(f"stage {name}: {explain(error)}", code="invalid_stage_setting", stage=name) from error
    return lambda job: function(job, **settings)


def prepare_stages(recipe: Recipe) -> dict[str, Callable[[Job], Model]]:
    recipe.check_names()
    return {name: prepare(name, spec) for name, spec in recipe.all_stages.items()}


def validate_recipe_data(
    runner: Runner, recipe: Recipe, speaker: SpeakerSpec | None, language: LanguageSpec | None
) -> None:
    """Raise unless the data supports the calibration of `speaker` and `language`, and every stage that they need."""
    references: list[str] = []
    if speaker:
        trials, speaker = plan_speaker_task(runner, speaker)
        check_trials(trials)
        references += [*speaker.systems, *speaker.extras]
    if language:
        for requirement in (_TWO_LANGUAGES, Requirement(2, "speakers or sessions")):
            requirement.validate(runner.data(language.data), "[language]")
        references += language.inputs
    stages = collect_stages(recipe, references)
    requirements = {
        name: _TWO_LANGUAGES if spec.settings.get("label") == "language" else _REQUIREMENTS[spec.kind]
        for name, spec in stages.items()
        if spec.kind in _REQUIREMENTS
    }
    validate_stage_data(runner, recipe, stages, requirements)
