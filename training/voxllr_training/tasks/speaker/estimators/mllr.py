"""The parts of the SVM-MLLR speaker system."""

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from voxllr.frontends.vectors import RankNormalise
from voxllr.maths.gmm import Gmm
from voxllr.tasks.speaker.scorers.mllr import MllrTransforms, PhoneGmm, PhoneStatistics, align
from voxllr.tasks.speaker.scorers.svm import EnrolmentSvm
from voxllr_training.errors import TooLittleDataError
from voxllr_training.estimators.job import Job
from voxllr_training.estimators.ubm import fit_gmm


def fit_phone_gmm(
    job: Job, *, components: PositiveInt = 8, classes: PositiveInt = 2, most: PositiveInt = 1200
) -> PhoneStatistics:
    """A mixture for each phone, and classes of phones by k-means. The inputs are frames, a path and its ends."""
    from sklearn.cluster import KMeans

    tracks, paths, ends = job.data.thinned(most).windows(*job.inputs).columns
    aligned = np.concatenate([align(len(track), *found) for track, *found in zip(tracks, paths, ends, strict=True)])
    frames, sizes = np.vstack(tracks), np.bincount(aligned)
    phones = np.flatnonzero(sizes[1:] >= 20 * components) + 1
    if len(phones) < classes:
        raise TooLittleDataError(
            f"{classes} phones need {20 * components} frames each", code="too_few_frames", limit=20 * components
        )
    mixtures = [fit_gmm(frames[aligned == phone], components, 4, job.rng)[0] for phone in phones]
    centres = np.stack([mixture.weights @ mixture.means for mixture in mixtures]) / frames.std(axis=0)
    groups = KMeans(classes, n_init=5, random_state=0).fit_predict(centres, sample_weight=sizes[phones])
    weights = np.concatenate([mixture.weights * size for mixture, size in zip(mixtures, sizes[phones], strict=True)])
    gmm = Gmm(
        weights / weights.sum(), np.vstack([m.means for m in mixtures]), np.vstack([m.variances for m in mixtures])
    )
    return PhoneStatistics(PhoneGmm(gmm, phones.repeat(components), groups.repeat(components)))


def fit_mllr(job: Job, *, prior: PositiveFloat = 400.0) -> MllrTransforms:
    return MllrTransforms(job.model(0, PhoneStatistics).model, prior)


def fit_ranks(job: Job, *, most: PositiveInt = 1500) -> RankNormalise:
    vectors = job.data.thinned(most).windows(job.input).stack()
    return RankNormalise(np.quantile(vectors, (np.arange(64) + 0.5) / 64, axis=0).astype(np.float32))


def fit_enrolment_svm(
    job: Job, *, background: PositiveInt = 400, cost: PositiveFloat = 10.0, most: PositiveInt = 1500
) -> EnrolmentSvm:
    recordings = job.data.thinned(most).sample(background, "speaker", 1, job.rng).pooled([job.input])[0]
    return EnrolmentSvm(job.input, np.array([values[job.input] for values in recordings], np.float16), cost)
