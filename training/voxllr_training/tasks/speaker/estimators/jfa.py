"""JFA in the order of but-sre2008 section 4.1.2: eigenvoices, eigenchannels by channel type, the diagonal."""

import math
from collections import Counter
from typing import Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from voxllr.arrays import Floats
from voxllr.frontends.frames import Statistics
from voxllr.maths.subspace import Subspace
from voxllr.model import Model
from voxllr.tasks.speaker.scorers.jfa import Jfa, JfaFrames, JfaLinear, JfaSides
from voxllr_training.errors import TooLittleDataError
from voxllr_training.estimators.classes import ClassReader, class_totals
from voxllr_training.estimators.job import Job
from voxllr_training.estimators.subspace import compact, fit_subspace, memory_sweep, shard_sweep


def estimate_diagonal(counts: Floats, residuals: Floats, passes: int = 20) -> Floats:
    """(C, F) deviations of what remains of each speaker, by EM."""
    variance = np.full(residuals.shape[1:], 0.01, np.float32)
    for _ in range(passes):
        doubt = variance / (1 + counts[..., None] * variance)
        variance = (doubt + (doubt * residuals) ** 2).mean(axis=0)
    return np.sqrt(variance)


def fit_jfa(
    job: Job,
    *,
    voices: PositiveInt = 100,
    channels: PositiveInt = 50,
    diagonal: bool = False,
    diagonal_speakers: Literal["random", "fewest"] = "random",
    relevance: PositiveFloat = math.inf,
    passes: PositiveInt = 4,
    most_speakers: PositiveInt = 2500,
    scoring: Literal["linear", "sides"] = "linear",
) -> Model:
    """`channels` are estimated for each channel type, and stacked. With `diagonal`, an eighth of the speakers
    (`random` ones, or those with the `fewest` recordings) are kept out of the subspaces to estimate it, and it is at
    least that of MAP with this `relevance`. `sides` scoring gives a stage for `jfa-compact`.
    """
    ubm = job.model(0, Statistics).ubm
    components, size = ubm.means.shape
    names = job.rng.permutation(job.data.names("speaker"))[:most_speakers].tolist()
    if diagonal_speakers == "fewest":
        names.sort(key=Counter(recording.speaker for recording in job.data.recordings).__getitem__)
    places = {name: place for place, name in enumerate(names)}
    spare = len(names) // 8 if diagonal else 0
    voices = job.at_most("voices", voices, (len(names) - spare) * 2 // 3)
    channels = job.at_most("channels", channels, len(job.data.recordings) // 10)
    data = job.data.where(lambda recording: recording.speaker in places)
    counts, sums = class_totals(data, job.input, ClassReader(size, "speaker", places), components)
    eigenvoices, history = fit_subspace(
        memory_sweep(counts[spare:], sums[spare:]), ubm.weights, size, voices, passes, job.rng
    )
    job.report("eigenvoices, objective a frame", history)

    reader = ClassReader(size, "speaker", places, eigenvoices.estimate(counts, sums), eigenvoices)
    blocks = []
    for kind, part in data.where(lambda recording: places[recording.speaker] >= spare).by_channel_type().items():
        if len(part.recordings) > 2 * channels:
            sweep = shard_sweep(part, job.input, reader, components)
            subspace, history = fit_subspace(sweep, ubm.weights, size, channels, passes, job.rng)
            job.report(f"{kind} eigenchannels, objective a frame", history)
            blocks.append(subspace.loadings)
    if not blocks:
        raise TooLittleDataError(
            f"{channels} eigenchannels need more than {2 * channels} recordings of one channel type",
            code="too_few_examples",
            limit=2 * channels + 1,
        )
    eigenchannels, deviations = Subspace(np.concatenate(blocks, axis=2)), None
    if spare:
        held = data.where(lambda recording: places[recording.speaker] < spare)
        counts, residuals = class_totals(held, job.input, reader, components, eigenchannels)
        deviations = np.maximum(estimate_diagonal(counts[:spare], residuals[:spare]), relevance**-0.5)
    model = Jfa(compact(eigenvoices), compact(eigenchannels), deviations)
    return JfaSides(model) if scoring == "sides" else JfaLinear(job.input, model)


def fit_top_scoring(job: Job, *, top: PositiveInt = 10) -> JfaFrames:
    """Score frames instead of statistics. The inputs are the frames, their UBM and a linear JFA system."""
    return JfaFrames(job.input, job.model(2, JfaLinear).model, job.model(1, Statistics).ubm, top)
