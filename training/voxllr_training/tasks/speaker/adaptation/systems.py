"""Ways to adapt one speaker system.

Calibration is fitted on scores from adapters that saw only some of the speakers, and then serves the adapter that saw
them all. So an adapter moves equally far whichever share of the speakers it is given, which keeps its scale.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from voxllr.arrays import Ints
from voxllr.pipeline.graph import Values
from voxllr.tasks.speaker.scorers.normalisation import Cohort, Normalised
from voxllr.tasks.speaker.scorers.plda import Plda
from voxllr.tasks.speaker.scorers.scorer import Cosine, Scorer
from voxllr_training.estimators.scatter import Scatter, shrink
from voxllr_training.tasks.speaker.estimators.plda import adapt_plda, make_plda

_COHORT = 400  # of the user's recordings
_RELEVANCES = 2.0, 0.3
_FEWEST_TO_LEARN_FROM = 6  # speakers

Adapter = Callable[[Sequence[Values], Ints], Scorer]  # from recordings and their speakers


@dataclass(frozen=True, eq=False)
class Fixed:
    """An adapter that learns nothing."""

    scorer: Scorer

    def __call__(self, recordings: Sequence[Values], speakers: Ints) -> Scorer:
        return self.scorer


def _scatter(input_: str, recordings: Sequence[Values], speakers: Ints) -> Scatter:
    return Scatter.of(np.stack([values[input_] for values in recordings]), speakers)


def _some(recordings: Sequence[Values]) -> list[Values]:
    return [recordings[index] for index in np.random.default_rng(0).permutation(len(recordings))[:_COHORT].tolist()]


def _adapted(scorer: Scorer, caution: float, recordings: Sequence[Values], speakers: Ints) -> Scorer:
    """`caution` is a relevance divided by the number of all the user's speakers."""
    if isinstance(scorer, Plda):
        scatter = _scatter(scorer.input, recordings, speakers)
        return adapt_plda(scorer, scatter, caution * len(scatter.counts))
    if isinstance(scorer, Normalised):
        kept = scorer.cohort.recordings[-4 * _COHORT :]
        cohort = Cohort.of([*kept, *_some(recordings)[: len(kept) // 2]], scorer.inputs)
        return replace(scorer, scorer=_adapted(scorer.scorer, caution, recordings, speakers), cohort=cohort)
    return scorer


def adapters(scorer: Scorer, speakers: int) -> dict[str, Adapter]:
    """The scorer as it is, first; then with its PLDA and cohort moved toward the user's `speakers`."""
    found: dict[str, Adapter] = {"unchanged": Fixed(scorer)}
    if speakers < _FEWEST_TO_LEARN_FROM:
        return found
    inner = scorer.scorer if isinstance(scorer, Normalised) else scorer
    if isinstance(inner, Plda) and len(inner.mean) <= max(256, 8 * speakers):  # fewer could not move it
        for value in _RELEVANCES:
            found[f"PLDA adapted with relevance {value:g}"] = partial(_adapted, scorer, value / speakers)
    elif isinstance(scorer, Normalised) and scorer.method != "zt":
        found["cohort adapted"] = partial(_adapted, scorer, 1 / speakers)
    return found


def _plda_from_cosine(input_: str, caution: float, recordings: Sequence[Values], speakers: Ints) -> Scorer:
    scatter = _scatter(input_, recordings, speakers)
    round_model = make_plda(input_, 0 * scatter.mean, shrink(scatter.between, 1), shrink(scatter.within, 1))
    return adapt_plda(round_model, scatter, caution * len(scatter.counts))


def _normalised_cosine(input_: str, recordings: Sequence[Values], speakers: Ints) -> Scorer:
    cohort = _some(recordings)
    return Normalised(Cosine(input_), Cohort.of(cohort, [input_]), top=max(2, len(cohort) // 4))


def embedding_adapters(input_: str, speakers: int) -> dict[str, Adapter]:
    """Ways to score a new embedding, from the most cautious."""
    found: dict[str, Adapter] = {"cosine": Fixed(Cosine(input_))}
    if speakers >= _FEWEST_TO_LEARN_FROM:
        found["cosine with s-norm"] = partial(_normalised_cosine, input_)
        for value in _RELEVANCES:
            found[f"PLDA with relevance {value:g}"] = partial(_plda_from_cosine, input_, value / speakers)
    return found
