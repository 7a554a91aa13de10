"""Training a `LanguageFusion`: Gaussian back-ends, then multiclass logistic regression under a flat prior.

The regression sees each segment through back-ends that were fitted without its speaker, or it would overrate them.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from voxllr.arrays import Bools, Floats, Ints
from voxllr.errors import InputError
from voxllr.maths.metrics import cavg, multiclass_cllr
from voxllr_training.corpora.folds import folds_of
from voxllr_training.errors import TooLittleDataError
from voxllr_training.estimators.logistic import fit_multiclass
from voxllr_training.fusion import validation
from voxllr_training.fusion.language import (
    LanguageFusion,
    LanguageSystem,
    LanguageTraining,
    bound_log_likelihoods,
    center_scores,
)
from voxllr_training.fusion.limits import InputRange, compute_inlier_range, compute_llr_bound, count_independent
from voxllr_training.fusion.regularization import FOLD_COUNT, STRENGTHS, select_strength
from voxllr_training.tasks.language.gaussian import fit_gaussian_backend

MIN_SPEAKERS = 3  # of each language, so that every fold's complement has two
_OFFSET_STRENGTH = 0.1  # in segments of each language


def _convert_ids(name: str, ids: ArrayLike, segment_count: int) -> np.ndarray:
    array = validation.convert_array(name, ids, str)
    validation.validate_shape(name, array, segment_count)
    return array


def _find_inliers(matrices: Sequence[Floats]) -> Bools:
    spreads = [np.ptp(matrix, axis=1) for matrix in matrices]
    return np.all([spread <= compute_inlier_range(spread, np.zeros(1))[1] for spread in spreads], axis=0)


def _count_min_speakers(languages: Sequence[str], labels: Ints, speakers: np.ndarray) -> int:
    """Return the lowest number of speakers of any of `languages`, if it suffices."""
    if len(languages) < 2:
        message = f"training needs two languages, but the labels have only {languages[0]}"
        raise TooLittleDataError(message, code="too_few_languages", languages=list(languages))
    counts = [len(np.unique(speakers[labels == index])) for index in range(len(languages))]
    if min(counts) < MIN_SPEAKERS:
        language = languages[counts.index(min(counts))]
        raise TooLittleDataError(
            f"each language needs {MIN_SPEAKERS} speakers, or segments if speakers are unknown; "
            f"{language} has {min(counts)}",
            code="too_few_calibration_speakers",
            language=language,
            speaker_count=min(counts),
            minimum=MIN_SPEAKERS,
        )
    return min(counts)


def _predict_gaussian(matrix: Floats, labels: Ints, folds: Ints) -> Floats:
    """Return the (N, L) log-likelihoods of each fold under a back-end that is fitted on the other folds."""
    log_likelihoods = np.zeros((len(labels), labels.max() + 1))
    for fold in np.unique(folds):
        mask = folds == fold
        weights, offsets = fit_gaussian_backend(matrix[~mask], labels[~mask], labels.max() + 1, mmi=False)
        log_likelihoods[mask] = matrix[mask] @ weights + offsets
    return log_likelihoods


def _fit_scales(terms: Floats, gaussian_count: int, labels: Ints, penalty: float) -> tuple[Floats, Floats]:
    """Return the (J,) scales of (J, N, L) `terms`, and (L,) offsets. The first `gaussian_count` are not negative.

    In a small set, held-out Gaussian scores can oppose the labels, which the final back-end does not.
    """
    active_mask = np.ones(len(terms), bool)
    offset_penalty = _OFFSET_STRENGTH * terms.shape[2] / len(labels)
    while active_mask.any():
        scales, basis = np.zeros(len(terms)), np.ones((len(labels), 1))
        start = scales[active_mask]
        scales[active_mask], offsets = fit_multiclass(terms[active_mask], basis, labels, offset_penalty, start, penalty)
        if (scales[:gaussian_count] >= 0).all():
            return scales, offsets[0]
        active_mask[:gaussian_count] &= scales[:gaussian_count] >= 0
    return np.zeros(len(terms)), np.zeros(terms.shape[2])


def _validate_columns(names: Sequence[str], columns: Sequence[Sequence[str]]) -> None:
    validation.validate_system_count(len(columns), names)
    for name, own_columns in zip(names, columns, strict=True):
        if isinstance(own_columns, str) or len(set(own_columns)) < max(2, len(own_columns)):
            message = f"{name} needs two or more distinct column names, not {own_columns!r}"
            raise InputError(message, code="invalid_score_columns", system=name, columns=list(own_columns))


def train_language_fusion(
    scores: Sequence[ArrayLike],
    labels: ArrayLike,
    columns: Sequence[Sequence[str]],
    *,
    speakers: ArrayLike | None = None,
    penalty: float | None = None,
    system_names: Sequence[str] | None = None,
) -> LanguageFusion:
    """Fit a model that maps each system's (N, K) `scores` to log-likelihoods of the languages in the (N,) `labels`.

    `columns` has the K column names of each system, which need not be those languages. `speakers` has (N,) ids;
    without it, the segments count as independent. `penalty` is by default chosen by cross-validation.
    """
    validation.validate_interval("penalty", penalty, validation.MIN_PENALTY, validation.MAX_PENALTY)
    names = validation.build_system_names(len(scores), system_names)
    _validate_columns(names, columns)
    matrices = center_scores(scores, list(map(len, columns)))
    inlier_mask = _find_inliers(matrices)
    label_names = _convert_ids("labels", labels, len(inlier_mask))
    speaker_ids = _convert_ids("speakers", range(len(inlier_mask)) if speakers is None else speakers, len(inlier_mask))
    distinct_labels, label_indices = np.unique(label_names, return_inverse=True)
    languages = distinct_labels.tolist()
    matrices = [matrix[inlier_mask] for matrix in matrices]
    label_indices, speaker_ids = label_indices[inlier_mask], speaker_ids[inlier_mask]
    min_speaker_count = _count_min_speakers(languages, label_indices, speaker_ids)
    spreads = [InputRange(minimum=0, maximum=np.ptp(matrix, axis=1).max()) for matrix in matrices]
    for name, spread in zip(names, spreads, strict=True):
        if not spread.maximum:
            raise InputError(f"{name} scores all its columns equally", code="constant_scores", system=name)

    speaker_indices = np.unique(speaker_ids, return_inverse=True)[1]
    counts = [count_independent(speaker_indices[label_indices == index]) for index in range(len(languages))]
    effective_count = len(counts) ** 2 / sum(1 / count for count in counts)
    bound = compute_llr_bound(round(effective_count / len(counts)), sum(counts) - max(counts))
    folds = folds_of(speaker_ids.tolist(), label_names[inlier_mask].tolist(), FOLD_COUNT)
    deviations = [matrix.std() for matrix in matrices]
    matrices = [matrix / deviation for matrix, deviation in zip(matrices, deviations, strict=True)]
    direct_terms = {
        index: matrices[index][:, [list(own_columns).index(language) for language in languages]]
        for index, own_columns in enumerate(columns)
        if set(languages) <= set(own_columns)
    }
    terms = np.stack(
        [*(_predict_gaussian(matrix, label_indices, folds) for matrix in matrices), *direct_terms.values()]
    )

    def predict_held_out(strength: float) -> Floats:
        log_likelihoods = np.zeros(terms.shape[1:])
        for fold in np.unique(folds):
            mask = folds == fold
            fold_penalty = strength / (effective_count * np.mean(~mask))
            scales, offsets = _fit_scales(terms[:, ~mask], len(names), label_indices[~mask], fold_penalty)
            log_likelihoods[mask] = np.tensordot(scales, terms[:, mask], 1) + offsets
        return bound_log_likelihoods(log_likelihoods, bound)

    strength, held_out = select_strength(
        predict_held_out,
        lambda log_likelihoods: multiclass_cllr(log_likelihoods, label_indices),
        STRENGTHS if penalty is None else [penalty * effective_count],
    )
    scales, offsets = _fit_scales(terms, len(names), label_indices, strength / effective_count)
    direct_scales = dict(zip(direct_terms, scales[len(names) :], strict=True))
    systems = []
    for index, name in enumerate(names):
        weights, gaussian_offsets = fit_gaussian_backend(matrices[index], label_indices, len(languages), mmi=False)
        offsets = offsets + scales[index] * gaussian_offsets
        systems.append(
            LanguageSystem(
                name=name,
                columns=tuple(columns[index]),
                scale=direct_scales.get(index, 0) / deviations[index],
                gaussian=(scales[index] * weights / deviations[index]).tolist(),
                spread=spreads[index],
            )
        )
    figures = {"cavg": cavg(held_out, label_indices), "cllr": multiclass_cllr(held_out, label_indices)}
    training = LanguageTraining(
        segment_count=len(label_indices),
        min_speaker_count=min_speaker_count,
        outlier_count=len(inlier_mask) - len(label_indices),
        penalty=strength / effective_count,
        cross_validation={name: round(value, 5) for name, value in figures.items()},
    )
    return LanguageFusion(
        languages=languages, systems=tuple(systems), offsets=offsets.tolist(), bound=bound, training=training
    )
