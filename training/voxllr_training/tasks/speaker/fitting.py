"""The speaker task of a recipe."""

from collections.abc import Sequence

from voxllr.errors import InputError
from voxllr.frontends.quality import QUALITY
from voxllr.maths.metrics import DetectionFigures
from voxllr.tasks.speaker.backend import SpeakerBackend
from voxllr.tasks.speaker.scorers.scorer import Scorer
from voxllr_training.recipes.recipe import SpeakerSpec
from voxllr_training.recipes.runner import Runner
from voxllr_training.tasks.speaker.calibration import (
    MOST_TRIALS,
    SIDE,
    ScoredTrials,
    all_terms,
    check_trials,
    fit_calibration,
    jackknifed,
)
from voxllr_training.tasks.speaker.estimators.diarizer import fit_diarizer
from voxllr_training.tasks.speaker.trials import Trials


def speaker_systems(runner: Runner, names: Sequence[str]) -> dict[str, Scorer]:
    runner.require(QUALITY, *names)
    systems = {name: model for name in names if isinstance(model := runner.models[name], Scorer)}
    if wrong := [name for name in names if name not in systems]:
        raise InputError(
            f"the speaker system {wrong[0]} must be a scorer, such as plda, cosine or norm",
            code="system_is_not_scorer",
            stage=wrong[0],
        )
    return systems


def plan_speaker_task(runner: Runner, spec: SpeakerSpec) -> tuple[Trials, SpeakerSpec]:
    """Return a sample of the calibration trials, and `spec` without its language stage if they hold one language."""
    trials = Trials.among([recording.clip for recording in runner.data(spec.data).recordings], 10_000)
    languages = {clip.language for clip in trials.clips if clip.corpus in trials.corpora and clip.language}
    return trials, spec if len(languages) > 1 else spec.model_copy(update={"language": None})


def fit_speaker_task(runner: Runner, spec: SpeakerSpec) -> tuple[SpeakerBackend, DetectionFigures]:
    systems = speaker_systems(runner, spec.systems)
    sampled_trials, spec = plan_speaker_task(runner, spec)
    corpora = sampled_trials.corpora
    language = spec.language
    runner.require(*spec.extras)
    data = runner.data(spec.data).where(lambda recording: recording.clip.corpus in corpora)
    inputs = {QUALITY, language or QUALITY, spec.traits or QUALITY}.union(*(item.inputs for item in systems.values()))
    values, recordings = data.pooled(sorted(inputs))
    trials = Trials.across(recordings, MOST_TRIALS)
    check_trials(trials)
    scored = ScoredTrials.of(trials, systems, values, language, spec.traits)
    side = all_terms(SIDE if spec.side is None else spec.side, language, spec.traits)
    diarizer = fit_diarizer(spec.voices, runner.data(spec.data)) if spec.voices else None
    calibration = fit_calibration(scored, side, spec.method)
    backend = SpeakerBackend(systems, calibration, spec.search, language, traits=spec.traits, diarizer=diarizer)
    return backend, jackknifed(scored, side, spec.method)
