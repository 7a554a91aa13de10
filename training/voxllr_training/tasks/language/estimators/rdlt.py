"""Discriminative training of region-dependent linear transforms (but-lre2009 section 6.2).

The transforms raise the log posterior of the right language for one-second segments, under language GMMs
that are fitted again to the transformed features after every pass. Two departures: the GMMs keep the regions'
alignment, and each half of the speakers is scored by GMMs of the other half, since on a small corpus the
transforms would otherwise learn the speakers.
"""

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from voxllr.arrays import Floats, Ints, log_softmax
from voxllr.frontends.adaptive import Rdlt, by_region
from voxllr.maths.gmm import Gmm, map_offsets
from voxllr_training.corpora.folds import folds_of, owner_of
from voxllr_training.estimators.job import Job
from voxllr_training.estimators.ubm import fit_gmm

SEGMENT = 100  # frames
_BATCH = 64
_RELEVANCE = 100.0
_SCALE = 4.0  # turns a score a frame into a log-likelihood
_DECAY = 0.02


def language_means(stage: Rdlt, segments: Floats, classes: Ints, count: int) -> tuple[Floats, Floats, Floats]:
    """Of the transformed frames: each region's (C, F) mean and variance, and the classes' (K, C, F) offsets."""
    regions, size = stage.regions.means.shape
    totals = np.zeros((count, regions, 1 + 2 * size))
    for frames, index in zip(segments, classes, strict=True):
        moved = stage(frames)
        totals[index] += stage.regions.posteriors(frames).T @ np.column_stack([np.ones(len(moved)), moved, moved**2])
    mean, square = np.split(totals.sum(axis=0)[:, 1:] / (totals.sum(axis=0)[:, :1] + 1e-6), 2, axis=1)
    offsets = map_offsets(totals[..., 0], totals[..., 1 : 1 + size] - totals[..., :1] * mean, _RELEVANCE)
    return mean.astype(np.float32), (square - mean**2 + 1e-3).astype(np.float32), offsets.astype(np.float32)


def objective(
    stage: Rdlt, segments: Floats, labels: Ints, mean: Floats, variance: Floats, offsets: Floats
) -> tuple[float, Floats]:
    """The mean log posterior of (N, T, F) segments, and its gradient in the transforms."""
    count, length, size = segments.shape
    frames = segments.reshape(-1, size)
    posteriors = stage.regions.posteriors(frames)
    inputs, shares = by_region(posteriors, frames), posteriors.reshape(count, length, -1)
    moved, counts = (frames + inputs @ stage.transforms).reshape(segments.shape), shares.sum(axis=1)
    sums, weights = (
        shares.transpose(0, 2, 1) @ moved - counts[..., None] * mean,
        (offsets / variance).reshape(len(offsets), -1),
    )
    scores = sums.reshape(count, -1) @ weights.T - counts @ (offsets**2 / variance).sum(axis=2).T / 2
    log_posteriors = log_softmax(scores * (_SCALE / length))
    errors = np.eye(len(offsets), dtype=np.float32)[labels] - np.exp(log_posteriors)
    slopes = shares @ (errors @ weights).reshape(sums.shape) * (_SCALE / length / count)
    return float(log_posteriors[np.arange(count), labels].mean()), inputs.T @ slopes.reshape(-1, size)


def estimate_rdlt(
    regions: Gmm, segments: Floats, labels: Ints, halves: Ints, passes: int, rate: float, rng: np.random.Generator
) -> tuple[Rdlt, list[float]]:
    """By Adam, with one step size for each region. Returns the mean objective during each pass."""
    (count, size), languages = regions.means.shape, labels.max() + 1
    transforms = np.zeros((count * (size + 1), size), np.float32)
    momentum, history = np.zeros_like(transforms), []
    power: Floats = np.zeros((count, 1), np.float32)
    for turn in range(passes):
        mean, variance, offsets = language_means(
            Rdlt(regions, transforms), segments, halves * languages + labels, 2 * languages
        )
        batches = [
            (half, rows)
            for half in (0, 1)
            for rows in np.array_split(
                rng.permutation(np.flatnonzero(halves == half)), max(1, len(labels) // 2 // _BATCH)
            )
        ]
        values = []
        for half, rows in (batches[index] for index in rng.permutation(len(batches))):
            others = offsets[(1 - half) * languages :][:languages]
            value, slope = objective(Rdlt(regions, transforms), segments[rows], labels[rows], mean, variance, others)
            momentum = 0.9 * momentum + 0.1 * slope
            sizes = (slope.reshape(count, -1) ** 2).mean(axis=1, keepdims=True)
            power = 0.95 * power + 0.05 * sizes if power.any() else sizes
            step = (momentum.reshape(count, -1) / np.sqrt(power + 1e-12)).reshape(transforms.shape)
            transforms = transforms + rate * (1 - turn / passes) * (step - _DECAY * np.sqrt(size) * transforms)
            transforms = transforms.astype(np.float32)
            values.append(value)
        history.append(float(np.mean(values)))
    return Rdlt(regions, transforms), history


def fit_rdlt(
    job: Job,
    *,
    regions: PositiveInt = 32,
    passes: PositiveInt = 4,
    rate: PositiveFloat = 5e-4,
    most: PositiveInt = 5000,
) -> Rdlt:
    """On at most `most` recordings, which are held in memory."""
    batch = job.data.sample(most, "language", most, job.rng).windows(job.input)
    cuts = [
        frames[: len(frames) // SEGMENT * SEGMENT].reshape(-1, SEGMENT, frames.shape[1])[:5] for frames in batch.values
    ]
    segments, owners = np.concatenate(cuts), np.repeat(np.arange(len(cuts)), [len(cut) for cut in cuts])
    clips = [recording.clip for recording in batch.recordings]
    halves = folds_of([owner_of(clip) for clip in clips], [clip.language for clip in clips], 2)
    gmm = fit_gmm(segments[:, ::5].reshape(-1, segments.shape[2]), regions, 4, job.rng)[0]
    stage, history = estimate_rdlt(
        gmm, segments, batch.labels("language")[1][owners], halves[owners], passes, rate, job.rng
    )
    job.report("log posterior of the language", history)
    return stage
