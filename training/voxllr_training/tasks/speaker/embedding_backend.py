"""Training a back-end on precomputed embeddings.

The `train` speakers give two systems, each with adaptive s-norm: PLDA after LDA, and the cosine after centring. The
`dev` speakers give their fusion and calibration. The cosine guards against a PLDA that had too few speakers.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from voxllr.arrays import Floats, unit_rows
from voxllr.bundle.card import Card
from voxllr.bundle.embedding_bundle import EmbeddingBundle
from voxllr.errors import InputError
from voxllr.formats.embeddings import EmbeddingTable, convert_vectors
from voxllr.frontends.vectors import Projection
from voxllr.maths.metrics import DetectionFigures
from voxllr.tasks.speaker.backend import raw_scores
from voxllr.tasks.speaker.calibration import Calibration
from voxllr.tasks.speaker.embedding_backend import (
    EmbeddingBackend,
    build_side_information,
    compute_distances,
    project_vectors,
)
from voxllr.tasks.speaker.scorers.normalisation import Normalised
from voxllr.tasks.speaker.scorers.scorer import Cosine, Scorer
from voxllr_training.augmentation.conditions import Condition
from voxllr_training.console import note
from voxllr_training.corpora.clips import Clip, make_clip, teaches
from voxllr_training.corpora.folds import codes
from voxllr_training.corpora.splits import assign_splits, describe_data, speaker_tags
from voxllr_training.data.shards import Recording
from voxllr_training.errors import TooLittleDataError
from voxllr_training.estimators.scatter import Scatter, diagonalise, estimate_lda, shrink
from voxllr_training.tasks.speaker.calibration import (
    MOST_TRIALS,
    ScoredTrials,
    check_trials,
    fit_calibration,
    jackknifed,
)
from voxllr_training.tasks.speaker.estimators.plda import estimate_covariances, make_plda
from voxllr_training.tasks.speaker.estimators.scorers import SMALLEST_COHORT, make_cohort
from voxllr_training.tasks.speaker.trials import Trials

_MAX_DEFAULT_LDA_DIMENSION = 200
_MAX_COHORT_SIZE = 2000
_PRIOR_SPEAKERS_PER_DIMENSION = 3  # the weight of the uncorrelated model toward which covariances are shrunk
_SIDE_TERMS = ("several",)
_DISTANCE_QUANTILE = 0.99  # of the dev embeddings
_DISTANCE_SHRINKAGE = 0.05
_BACKGROUND_QUANTILE = 0.9  # of the dev embeddings
_MIN_BACKGROUND_LIMIT = -1.0  # a lower background LLR gives few false matches, however low that of dev is


def match_labels(table: EmbeddingTable, clips: Sequence[Clip]) -> tuple[Floats, list[Clip]]:
    """Return the vectors of `table` that `clips` name by `id` or else by `path`, and the clip of each."""
    clips_by_row: dict[int, Clip] = {}
    missing_names = []
    for clip in clips:
        row = table.find_row(clip.id) if clip.id else table.find_row_by_path(clip.path.as_posix())
        if row is None:
            missing_names.append(clip.id or clip.path.as_posix())
        elif (first := clips_by_row.setdefault(row, clip)).speaker != clip.speaker:
            raise InputError(
                f"the embedding {table.ids[row]!r} is labelled both {first.speaker!r} and {clip.speaker!r}",
                code="conflicting_speaker_labels",
                id=table.ids[row],
                speakers=[first.speaker, clip.speaker],
            )
    if not clips_by_row:
        raise InputError(
            f"no row of the data has an embedding: its ids look like {missing_names[0]!r}, "
            f"and those of the embeddings like {table.ids[0]!r}",
            code="embedding_not_found",
            id=missing_names[0],
        )
    if missing_names:
        note(f"Left out {len(missing_names):,} rows that have no embedding, such as {missing_names[0]}.")
    rows = sorted(clips_by_row, key=table.ids.__getitem__)
    return table.vectors[rows], [clips_by_row[row] for row in rows]


def _validate_training_speakers(clips: Sequence[Clip]) -> None:
    recording_counts = np.unique([clip.speaker for clip in clips], return_counts=True)[1]
    if (speaker_count := int((recording_counts > 1).sum())) < SMALLEST_COHORT:
        raise TooLittleDataError(
            f"PLDA and its cohort need {SMALLEST_COHORT} train speakers with two embeddings each; "
            f"there are {speaker_count}",
            code="too_few_training_speakers",
            minimum=SMALLEST_COHORT,
            value=speaker_count,
        )


def _build_dev_trials(clips: Sequence[Clip]) -> Trials:
    """Raise if `clips` have too few target trials for calibration."""
    try:
        check_trials(Trials.among(clips, 10_000))
    except TooLittleDataError as error:
        message = f"in the dev rows, which are every fourth speaker unless a `split` column names them, {error}"
        raise TooLittleDataError(message, code=error.code, **error.parameters) from error
    trials = Trials.across([Recording((clip,), Condition()) for clip in clips], MOST_TRIALS)
    # A larger enrollment leaves fewer sessions for target trials. With a pool for each size, the weights balance the
    # classes within it, so calibration does not mistake that lower target prior for evidence.
    sizes = np.array([len(rows) for rows in trials.enrolments(clips)])[trials.pairs[0]]
    pools = trials.pools * (sizes.max() + 1) + sizes
    return replace(trials, pools=pools).only(np.isin(pools, pools[trials.targets]))


def _choose_lda_dimension(requested: int | None, dimension: int) -> int:
    if requested is not None and not 2 <= requested <= dimension:
        raise InputError(
            f"lda_dimension must be 2 to {dimension}, the dimension of the embeddings, not {requested}",
            code="invalid_lda_dimension",
            value=requested,
            limit=dimension,
        )
    return requested or min(dimension, _MAX_DEFAULT_LDA_DIMENSION)


def _estimate_whitening(unit_vectors: Floats) -> Projection:
    covariance = shrink(np.atleast_2d(np.cov(unit_vectors.T)), _DISTANCE_SHRINKAGE)
    matrix = diagonalise(np.eye(len(covariance)), covariance)[1]
    return Projection(unit_vectors.mean(axis=0), matrix.astype(np.float32))


def _fit_systems(
    vectors: Floats, clips: Sequence[Clip], lda_dimension: int, cohort_top: int
) -> tuple[dict[str, Projection], dict[str, Scorer]]:
    unit_vectors, labels = unit_rows(vectors), codes([clip.speaker for clip in clips])
    scatter = Scatter.of(unit_vectors, labels)
    speaker_count, dimension = scatter.means.shape
    prior_speaker_count = _PRIOR_SPEAKERS_PER_DIMENSION * dimension
    shrinkage = prior_speaker_count / (prior_speaker_count + speaker_count)
    lda = estimate_lda(scatter, lda_dimension, shrinkage, unit=True)
    centring = Projection(scatter.mean.astype(np.float32), np.eye(dimension, dtype=np.float32), unit=True)
    projections = {"lda": lda, "centred": centring}

    projected_scatter = Scatter.of(lda(unit_vectors), labels)
    between, within, _ = estimate_covariances(projected_scatter)
    plda = make_plda("lda", projected_scatter.mean, shrink(between, shrinkage), shrink(within, shrinkage))

    rng = np.random.default_rng(0)
    order = rng.permutation(len(labels))
    cohort_rows = rng.permutation(order[np.unique(labels[order], return_index=True)[1]])[:_MAX_COHORT_SIZE]
    cohort_values = project_vectors(projections, vectors[cohort_rows])
    scorers = {"plda": plda, "cosine": Cosine("centred")}
    return projections, {
        name: Normalised(scorer, make_cohort(cohort_values, scorer), "s", cohort_top)
        for name, scorer in scorers.items()
    }


def _fit_fusion(scored: ScoredTrials) -> tuple[Calibration, DetectionFigures]:
    """Return the calibration of `scored` and its cross-validated figures.

    The systems are nearly collinear, so a negative weight only amplifies the noise of `dev`. That system gets none.
    """
    calibration = fit_calibration(scored, _SIDE_TERMS)
    system_weights = calibration.weights[:-1, 0]
    if system_weights.min() < 0:
        best_index = int(system_weights.argmax())
        scored = replace(scored, scores=scored.scores[[best_index]])
        weights = np.zeros_like(calibration.weights)
        calibration = fit_calibration(scored, _SIDE_TERMS)
        weights[[best_index, -1]] = calibration.weights
        calibration = replace(calibration, weights=weights)
    return calibration, jackknifed(scored, _SIDE_TERMS, "joint")


def fit_embedding_bundle(
    vectors: Floats, clips: Sequence[Clip], lda_dimension: int | None = None, cohort_top: int = 200
) -> EmbeddingBundle:
    """Train on the (N, D) `vectors`, whose labels are in `clips`. Only `train` and `dev` rows are used."""
    if cohort_top < SMALLEST_COHORT:
        message = f"cohort_top must be at least {SMALLEST_COHORT}, not {cohort_top}"
        raise InputError(message, code="invalid_cohort_top", value=cohort_top, minimum=SMALLEST_COHORT)
    lda_dimension = _choose_lda_dimension(lda_dimension, vectors.shape[1])
    # `assign_splits` drops rows, so each clip carries its row index in `id`.
    clips = assign_splits([replace(clip, id=str(row)) for row, clip in enumerate(clips) if clip.speaker])
    train_clips = [clip for clip in clips if clip.split == "train" and teaches(clip)]
    dev_clips = [clip for clip in clips if clip.split == "dev"]
    _validate_training_speakers(train_clips)
    trials = _build_dev_trials(dev_clips)
    train_vectors = vectors[[int(clip.id) for clip in train_clips]]
    dev_vectors = vectors[[int(clip.id) for clip in dev_clips]]

    projections, systems = _fit_systems(train_vectors, train_clips, lda_dimension, cohort_top)
    dev_values = project_vectors(projections, dev_vectors)
    enrollments = trials.enrolments(dev_values)
    sides = build_side_information([len(values) for values in enrollments])
    scored = ScoredTrials(trials, raw_scores(systems, enrollments, dev_values, trials.pairs), sides)
    whitening = _estimate_whitening(unit_rows(train_vectors))
    reference_distance = float(np.quantile(compute_distances(whitening, dev_vectors), _DISTANCE_QUANTILE))
    calibration, figures = _fit_fusion(scored)
    backend = EmbeddingBackend(projections, systems, calibration, whitening, reference_distance, _MIN_BACKGROUND_LIMIT)
    background_limit = np.quantile(backend.compute_background_llrs(dev_values, dev_vectors), _BACKGROUND_QUANTILE)
    backend = replace(backend, max_background_llr=max(float(background_limit), _MIN_BACKGROUND_LIMIT))

    used_clips = [*train_clips, *dev_clips]
    card = Card(
        description=f"Scores precomputed embeddings of {backend.dimension} values, and no audio: PLDA after LDA to "
        f"{lda_dimension} dimensions, fused with the cosine, each with adaptive s-norm.",
        data=describe_data(used_clips),
        results={"speaker": figures},
    )
    return EmbeddingBundle(backend, card, speaker_tags(used_clips))


def train_backend(
    vectors: ArrayLike,
    speakers: Sequence[object],
    sessions: Sequence[object],
    *,
    genders: Sequence[object] | None = None,
    splits: Sequence[object] | None = None,
    lda_dimension: int | None = None,
    cohort_top: int = 200,
) -> EmbeddingBundle:
    """Train on (N, D) `vectors`. Each sequence has N labels, as in the manifest column of that name."""
    array = convert_vectors(vectors)
    given = {"speaker": speakers, "session": sessions, "gender": genders, "split": splits}
    columns = {name: list(labels) for name, labels in given.items() if labels is not None}
    for name, labels in columns.items():
        if len(labels) != len(array):
            message = f"there are {len(array)} embeddings, but {len(labels)} {name} labels"
            raise InputError(message, code="label_count_mismatch", column=name, expected=len(array), value=len(labels))
    clips = [
        make_clip(Path(str(row)), {name: _format_label(labels[row]) for name, labels in columns.items()})
        for row in range(len(array))
    ]
    return fit_embedding_bundle(array, clips, lda_dimension, cohort_top)


def _format_label(label: object) -> str:
    """Return `label` as a manifest's cell. None and NaN, which pandas gives for an empty cell, are unknown."""
    return "" if label is None or label != label else str(label)
