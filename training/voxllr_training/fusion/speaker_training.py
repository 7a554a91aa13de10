"""Training a `SpeakerFusion` by prior-weighted logistic regression.

One regression weights the systems. A second fits the scale and offset of the fused score as linear functions of the
quality measures, as a bundle's calibration does. Each has its own penalty. Cross-validation runs on a sample of a
large set, and the final weights use every trial.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from voxllr.arrays import Bools, Floats, Ints
from voxllr.errors import InputError
from voxllr.maths.metrics import Detection
from voxllr_training.estimators.logistic import fit_binary
from voxllr_training.fusion import validation
from voxllr_training.fusion.limits import InputRange, compute_inlier_range, saturate_llrs
from voxllr_training.fusion.regularization import STRENGTHS, select_strength
from voxllr_training.fusion.speaker import (
    Quality,
    QualityTerm,
    SpeakerFusion,
    SpeakerTraining,
    SystemTerm,
    convert_quality,
    convert_scores,
)
from voxllr_training.fusion.speaker_trials import TrainingTrials

DEFAULT_PRIOR = 0.5  # the objective is then Cllr
_UNVALIDATED_STRENGTHS = 0.3, 1000.0  # for the systems and for quality, with too few speakers to cross-validate
_LARGE_SET_TOLERANCE = 1e-6  # leaves the objective within 1e-6 nats of its minimum
_BLOCK_SIZE = 1 << 13  # rows that are transposed within the CPU cache


@dataclass(frozen=True, eq=False)
class _Weights:
    systems: Floats  # (S + 1,)
    quality: Floats | None = None  # (2 K + 2,) for the rows of `_build_quality_features`

    def compute_llrs(self, trials: TrainingTrials) -> Floats:
        if self.quality is None:
            return self.systems @ trials.scores
        return self.quality @ _build_quality_features(self.systems, trials)


def _build_quality_features(system_weights: Floats, trials: TrainingTrials) -> Floats:
    """Return (2 K + 2, N) features: the fused score times 1 and each measure, then 1 and each measure."""
    terms = np.vstack([trials.scores[-1], trials.quality])
    return np.vstack([terms * (system_weights @ trials.scores), terms])


def _fit_weights(
    trials: TrainingTrials, prior: float, penalties: Sequence[float], initial: _Weights | None, tolerance: float = 1e-9
) -> _Weights:
    """Fit the systems' weights with `penalties[0]` and, if there is a second penalty, the quality weights."""
    initial = initial or _Weights(np.zeros(len(trials.scores)))
    systems = fit_binary(trials.scores, trials.targets, None, None, penalties[0], prior, initial.systems, tolerance)
    if len(penalties) == 1:
        return _Weights(systems)
    features = _build_quality_features(systems, trials)
    identity = np.eye(len(features))[0]
    quality = fit_binary(features, trials.targets, None, identity, penalties[1], prior, initial.quality, tolerance)
    return _Weights(systems, quality)


def _compute_penalty(strength: float, trials: TrainingTrials, prior: float) -> float:
    """Return the penalty for `strength`, in proportion to the curvature of the objective at `prior`."""
    return 4 * prior * (1 - prior) * strength / trials.effective_count


def _cross_validate(
    sample: TrainingTrials, prior: float, bounds: tuple[float, float]
) -> tuple[Sequence[float], dict[str, float] | None]:
    """Return the strength for each regression, and the figures of the held-out LLRs."""
    has_quality = bool(len(sample.quality))
    splits = [(sample.select(training), sample.select(rows), rows) for training, rows in sample.iter_splits()]
    if not all(0 < training.target_count < len(training.targets) for training, _, _ in splits):
        return _UNVALIDATED_STRENGTHS[: 1 + has_quality], None
    latest_weights: dict[int, _Weights] = {}

    def predict_held_out(*strengths: float) -> Floats:
        llrs = np.zeros(len(sample.targets))
        for index, (training, held_out, rows) in enumerate(splits):
            penalties = [_compute_penalty(strength, training, prior) for strength in strengths]
            initial = latest_weights.get(index) or latest_weights.get(0)
            latest_weights[index] = _fit_weights(training, prior, penalties, initial)
            llrs[rows] = latest_weights[index].compute_llrs(held_out)
        return saturate_llrs(llrs, bounds)

    def compute_cost(llrs: Floats) -> float:
        logits = llrs + np.log(prior / (1 - prior))
        target_cost = np.logaddexp(0, -logits[sample.targets]).mean()
        return float(prior * target_cost + (1 - prior) * np.logaddexp(0, logits[~sample.targets]).mean())

    strength, llrs = select_strength(predict_held_out, compute_cost)
    strengths = [strength]
    if has_quality:
        # From the strongest penalty down, so that quality measures count only if they help held-out speakers.
        quality_strength, llrs = select_strength(
            lambda candidate: predict_held_out(strength, candidate), compute_cost, STRENGTHS[::-1]
        )
        strengths.append(quality_strength)
    detection = Detection(llrs, sample.targets)
    return strengths, {name: round(getattr(detection, name), 5) for name in ("eer", "cllr", "min_cllr")}


def _convert_targets(targets: ArrayLike, trial_count: int) -> Bools:
    labels = validation.convert_array("targets", targets)
    validation.validate_shape("targets", labels, trial_count)
    if labels.dtype != bool and (invalid_mask := ~np.isin(labels, (0, 1))).any():
        value = str(labels[invalid_mask][0])
        raise InputError(f"targets must be True or False (or 1 or 0), not {value}", code="invalid_label", value=value)
    return labels.astype(bool)


def _convert_speakers(speakers: ArrayLike | None, trial_count: int) -> Ints | None:
    if speakers is None:
        return None
    ids = validation.convert_array("speakers", speakers)
    validation.validate_shape("speakers", ids, trial_count, 2)
    if ids.dtype.kind == "i" and ids.min() >= 0 and ids.max() < 1 << 31:
        return ids.T
    return np.unique(ids.astype(str), return_inverse=True)[1].reshape(ids.shape).T


def _build_trials(scores: Floats, targets: ArrayLike, quality: Quality, speakers: ArrayLike | None) -> TrainingTrials:
    trial_count, system_count = scores.shape
    features = np.empty((system_count + 1, trial_count))
    features[-1] = 1
    for first_index in range(0, trial_count, _BLOCK_SIZE):
        rows = slice(first_index, first_index + _BLOCK_SIZE)
        features[:-1, rows] = scores[rows].T
    measures = np.array(convert_quality(quality, list(quality), trial_count)).reshape(-1, trial_count)
    trials = TrainingTrials(
        features, measures, _convert_targets(targets, trial_count), _convert_speakers(speakers, trial_count)
    )
    _validate_classes(trials)
    return trials


def _validate_classes(trials: TrainingTrials) -> None:
    if not 0 < trials.target_count < len(trials.targets):
        raise InputError(
            f"training needs both target and non-target trials, but {trials.target_count:,} of "
            f"{len(trials.targets):,} are targets",
            code="missing_trial_class",
        )


def _remove_outliers(trials: TrainingTrials) -> tuple[TrainingTrials, TrainingTrials]:
    """Return the trials in which no score or quality measure is an outlier, and a sample of those."""
    sample = trials.draw_sample()
    inlier_mask = np.ones(len(trials.targets), bool)
    for values, sampled in zip(
        [*trials.scores[:-1], *trials.quality], [*sample.scores[:-1], *sample.quality], strict=True
    ):
        lowest, highest = compute_inlier_range(sampled[sample.targets], sampled[~sample.targets])
        inlier_mask &= (lowest <= values) & (values <= highest)
    if inlier_mask.all():
        return trials, sample
    inliers = trials.select(np.flatnonzero(inlier_mask))
    _validate_classes(inliers)
    return inliers, inliers.draw_sample()


def _standardize(rows: Floats, sampled_rows: Floats, sample_targets: Bools) -> tuple[Floats, Floats]:
    """Standardize `rows` and `sampled_rows` in place, with equal class weights. Return the means and deviations."""
    weights = 0.5 / np.bincount(sample_targets)[sample_targets.astype(int)]
    is_constant = np.ptp(sampled_rows, axis=1) == 0
    means = np.where(is_constant, sampled_rows[:, 0], sampled_rows @ weights)
    deviations = np.sqrt((sampled_rows - means[:, None]) ** 2 @ weights)
    deviations[deviations == 0] = 1
    for array in (rows, sampled_rows):
        array -= means[:, None]
        array *= 1 / deviations[:, None]
    return means, deviations


def train_speaker_fusion(
    scores: ArrayLike,
    targets: ArrayLike,
    *,
    speakers: ArrayLike | None = None,
    quality: Quality | None = None,
    prior: float = DEFAULT_PRIOR,
    penalty: float | None = None,
    system_names: Sequence[str] | None = None,
) -> SpeakerFusion:
    """Fit a model that maps the (N, S) or (N,) `scores` of S systems to LLRs for the (N,) Boolean `targets`.

    `speakers` has the (N, 2) speaker ids of each trial's two sides; without it, the trials count as independent.
    `quality` maps names to (N,) numbers. `prior` is the target prior of the objective. `penalty` is the L2 penalty on
    standardized weights, which by default is chosen by cross-validation.
    """
    validation.validate_interval("prior", prior, validation.MIN_PRIOR, 1 - validation.MIN_PRIOR)
    validation.validate_interval("penalty", penalty, validation.MIN_PENALTY, validation.MAX_PENALTY)
    matrix, quality = convert_scores(scores), quality or {}
    names = validation.build_system_names(matrix.shape[1], system_names)
    trials, sample = _remove_outliers(_build_trials(matrix, targets, quality, speakers))
    score_ranges = [InputRange.from_values(values) for values in trials.scores[:-1]]
    quality_ranges = [InputRange.from_values(values) for values in trials.quality]
    for name, score_range in zip(names, score_ranges, strict=True):
        if score_range.minimum == score_range.maximum:
            message = f"every score of {name} is {score_range.minimum:g}"
            raise InputError(message, code="constant_scores", system=name, value=score_range.minimum)
    score_means, score_deviations = _standardize(trials.scores[:-1], sample.scores[:-1], sample.targets)
    quality_means, quality_deviations = _standardize(trials.quality, sample.quality, sample.targets)

    if penalty is None:
        strengths, figures = _cross_validate(sample, prior, trials.bounds)
        penalties = [_compute_penalty(strength, trials, prior) for strength in strengths]
    else:
        penalties, figures = [penalty] * (1 + bool(quality)), None
    weights = _fit_weights(sample, prior, penalties, None)
    if len(sample.targets) < len(trials.targets):
        weights = _fit_weights(trials, prior, penalties, weights, _LARGE_SET_TOLERANCE * 2 * min(prior, 1 - prior))

    # The second regression's own scale and offset are folded into the systems' weights.
    scales, offsets = np.array([[1.0], [0.0]]) if weights.quality is None else weights.quality.reshape(2, -1)
    system_weights = scales[0] * weights.systems[:-1] / score_deviations
    quality_scales = scales[1:] / scales[0] / quality_deviations
    quality_offsets = offsets[1:] / quality_deviations - quality_scales * offsets[0]
    quality_terms = zip(quality, quality_means, quality_scales, quality_offsets, quality_ranges, strict=True)
    return SpeakerFusion(
        systems=tuple(
            SystemTerm(name=name, weight=weight, range=score_range)
            for name, weight, score_range in zip(names, system_weights, score_ranges, strict=True)
        ),
        offset=scales[0] * weights.systems[-1] + offsets[0] - system_weights @ score_means,
        quality=tuple(
            QualityTerm(name=name, mean=mean, scale=scale, offset=offset, range=quality_range)
            for name, mean, scale, offset, quality_range in quality_terms
        ),
        bounds=trials.bounds,
        training=SpeakerTraining(
            target_count=trials.target_count,
            nontarget_count=len(trials.targets) - trials.target_count,
            target_speaker_count=trials.target_speaker_count,
            outlier_count=len(matrix) - len(trials.targets),
            prior=prior,
            penalty=penalties[0],
            quality_penalty=penalties[1] if quality else None,
            cross_validation=figures,
        ),
    )
