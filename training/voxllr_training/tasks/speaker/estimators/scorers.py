"""Speaker scorers that need little or no fitting."""

from collections.abc import Sequence
from typing import Literal

from pydantic import PositiveInt

from voxllr.pipeline.graph import Values
from voxllr.tasks.speaker.scorers.gender import ByGender
from voxllr.tasks.speaker.scorers.jfa import JfaCompact
from voxllr.tasks.speaker.scorers.normalisation import Cohort, Normalised
from voxllr.tasks.speaker.scorers.scorer import Cosine, Scorer
from voxllr_training.errors import TooLittleDataError
from voxllr_training.estimators.job import Job

SMALLEST_COHORT = 10


def fit_cosine(job: Job) -> Cosine:
    return Cosine(job.input)


def fit_jfa_compact(job: Job) -> JfaCompact:
    return JfaCompact(job.input)


def fit_by_gender(job: Job) -> ByGender:
    """The inputs are `pitch-votes`, the female system and the male one."""
    return ByGender(job.input, job.model(1, Scorer), job.model(2, Scorer))


def make_cohort(recordings: Sequence[Values], scorer: Scorer) -> Cohort:
    if len(recordings) < SMALLEST_COHORT:
        raise TooLittleDataError(
            f"a cohort needs {SMALLEST_COHORT} speakers; there are {len(recordings)}",
            code="too_few_speakers",
            limit=SMALLEST_COHORT,
            value=len(recordings),
        )
    return Cohort.of(recordings, scorer.inputs)


def fit_norm(
    job: Job,
    *,
    method: Literal["s", "shift", "zt"] = "s",
    size: PositiveInt = 1000,
    top: PositiveInt = 200,
    most: PositiveInt = 10**9,
) -> Normalised:
    """Normalise a scorer against one recording each of `size` speakers, drawn from `most` recordings."""
    scorer = job.model(0, Scorer)
    recordings = job.data.thinned(most).sample(size, "speaker", 1, job.rng).pooled(scorer.inputs)[0]
    return Normalised(scorer, make_cohort(recordings, scorer), method, top)
