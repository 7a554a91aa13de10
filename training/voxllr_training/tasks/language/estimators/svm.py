"""Linear SVMs, one language against the rest, on any vectors and on GMM supervectors."""

from collections.abc import Callable

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from voxllr.arrays import Floats, Ints
from voxllr.frontends.frames import Statistics
from voxllr.tasks.language.classifiers import Classifier, LinearClassifier, MeanScores
from voxllr.tasks.language.supervectors import StatisticsClassifier, gaussian_weights
from voxllr_training.data.sets import Batch
from voxllr_training.estimators.job import Job
from voxllr_training.tasks.language.estimators.gmm import smoothed_gaussians


def one_against_rest(kernel: Floats, labels: Ints, cost: float) -> tuple[Floats, Floats]:
    """(L, N) signed dual weights and (L,) offsets. `cost` is for a kernel whose diagonal averages 1."""
    from sklearn.svm import SVC

    scale = kernel.diagonal().mean()
    kernel = kernel.astype(np.float64) / scale
    duals, offsets = (np.zeros((labels.max() + 1, len(labels)), np.float32), np.zeros(labels.max() + 1, np.float32))
    for language in range(len(duals)):
        svm = SVC(C=cost, kernel="precomputed", class_weight="balanced", tol=0.01).fit(kernel, labels == language)
        duals[language, svm.support_], offsets[language] = svm.dual_coef_[0] / scale, svm.intercept_[0]
    return duals, offsets


def _examples(job: Job, most: int, convert: Callable[[Floats], Floats]) -> tuple[Floats, tuple[str, ...], Ints]:
    """At most `most` windows as (N, D) rows, since the kernel grows with the square of their number."""
    data = job.data.sample(most, "language", max(1, 2 * most // len(job.data.names("language"))), job.rng)
    batch = Batch.join(
        Batch([list(map(convert, part.values))], part.recordings) for part in data.batches(job.input, keep=False)
    )
    chosen = np.sort(job.rng.permutation(len(batch))[:most])
    batch = Batch([[batch.values[row] for row in chosen]], [batch.recordings[row] for row in chosen])
    return batch.stack(), *batch.labels("language")


def fit_svm(
    job: Job, *, cost: PositiveFloat = 0.05, components: PositiveInt | None = None, most: PositiveInt = 6000
) -> LinearClassifier:
    """With `components`, the vectors are first reduced by PCA (but-lre2009 section 7.4)."""
    from sklearn.utils.extmath import randomized_svd

    vectors, languages, labels = _examples(job, most, lambda vector: vector)
    vectors -= (mean := vectors.mean(axis=0))
    basis = (
        randomized_svd(vectors, min(components, *vectors.shape), n_iter=2, random_state=0)[2] if components else None
    )
    reduced = vectors if basis is None else vectors @ basis.T
    duals, offsets = one_against_rest(reduced @ reduced.T, labels, cost)
    weights = duals @ reduced if basis is None else duals @ reduced @ basis
    return LinearClassifier(languages, weights, offsets - weights @ mean)


def fit_mean_scores(job: Job) -> MeanScores:
    found = {job.model(position, Classifier).languages for position in range(len(job.inputs))}
    if len(found) > 1:
        raise ValueError("the inputs must score the same languages")
    return MeanScores(found.pop())


def fit_gsv(
    job: Job, *, cost: PositiveFloat = 0.05, relevance: PositiveFloat = 16.0, most: PositiveInt = 6000
) -> StatisticsClassifier:
    """SVMs on mean and variance supervectors under the KL kernel, pushed back into a target and a non-target
    GMM for each language: the weighted means of its two kinds of support vectors (mitll-lre2011 3.1.3).
    """
    stage = job.model(0, Statistics)
    if stage.order != 2:
        raise ValueError("variance supervectors need a UBM with order = 2")
    roots = np.sqrt(stage.ubm.weights)[:, None] * np.array([1, 0.5**0.5], np.float32)[:, None, None]

    def supervector(statistics: Floats) -> Floats:
        means, variances = smoothed_gaussians(statistics, relevance, 0.0, 1.0)
        return (np.stack([means, variances - 1]) * roots).ravel()

    vectors, languages, labels = _examples(job, most, supervector)
    duals = one_against_rest(vectors @ vectors.T, labels, cost)[0]
    sides = []
    for shares in (duals.clip(0), -duals.clip(None, 0)):
        pushed = (shares @ vectors / shares.sum(axis=1, keepdims=True)).reshape(
            len(languages), 2, *stage.ubm.means.shape
        ) / roots
        sides.append(gaussian_weights(pushed[:, 0], pushed[:, 1] + 1))
    weights = sides[0] - sides[1]
    # As for MAP means: a language's model should not score more wildly for having less data.
    weights /= np.sqrt(np.einsum("kcf,c->k", weights[..., 1:] ** 2, stage.ubm.weights))[:, None, None]
    return StatisticsClassifier(languages, weights.astype(np.float16), np.arange(len(languages)))
