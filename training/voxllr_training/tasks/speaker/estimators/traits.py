"""The textures of training audio, against which a recording's is measured."""

from dataclasses import replace

import numpy as np
from pydantic import PositiveInt

from voxllr.arrays import Bools, Floats
from voxllr.errors import InputError
from voxllr.frontends.quality import Measures
from voxllr.tasks.speaker.traits import Reference, Traits, length_basis
from voxllr_training.errors import TooLittleDataError
from voxllr_training.estimators.job import Job

_RIDGE = 0.003  # of each feature's variance
MIN_CLEAN_RECORDINGS = 10


def make_reference(textures: Floats, seconds: Floats, members: Bools, clean: Bools) -> Reference:
    """A Gaussian of the `members`. With few of them, their correlations count for less."""
    held = textures[members].astype(np.float64)
    deviations = held.std(axis=0) + 0.05 * held.std(axis=0).mean() + 1e-9
    ridge = _RIDGE + (held.shape[1] / len(held)) ** 2
    covariance = np.cov((held / deviations).T) + ridge * np.eye(held.shape[1])
    whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T / deviations[:, None]
    plain = Reference(held.mean(axis=0).astype(np.float32), whitening.astype(np.float32), np.zeros(3))
    distances = plain.excess(textures[clean], seconds[clean])
    return replace(plain, usual=np.linalg.lstsq(length_basis(seconds[clean]), distances, rcond=1e-3)[0])


def fit_traits(job: Job, *, most: PositiveInt = 50_000) -> Traits:
    """The inputs are the `texture`, `strength` and `channel` of a `voice-and-channel` stage, and `quality`."""
    if len(job.inputs) != 4:
        raise InputError(
            "it reads the texture, strength and channel of a voice-and-channel stage, and then quality",
            code="wrong_stage_input",
            stage=job.name,
        )
    values, recordings = job.data.thinned(most).pooled([texture := job.inputs[0], quality := job.inputs[3]])
    textures = np.stack([found[texture].mean(axis=0) for found in values])
    seconds = np.array([Measures.of(found[quality]).seconds for found in values])
    if (
        clean := np.array([recording.condition.channel == "clean" for recording in recordings])
    ).sum() < MIN_CLEAN_RECORDINGS:
        raise TooLittleDataError(
            f"its data set needs {MIN_CLEAN_RECORDINGS} recordings whose channel is `clean`",
            code="too_few_clean_recordings",
            limit=MIN_CLEAN_RECORDINGS,
        )
    return Traits(*(make_reference(textures, seconds, members, clean) for members in (clean, np.ones_like(clean))))
