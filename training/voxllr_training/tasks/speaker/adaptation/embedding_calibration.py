"""Calibration of a pretrained embedding that preserves its accuracy on ordinary audio.

Such an embedding is more robust than the network that measures a recording's traits, and a few dozen speakers cannot
fit a scale and an offset for every trait: those terms add noise to each score. Non-target scores rise only where both
recordings are damaged and have a similar channel, so the terms for damage are zero elsewhere.

That leaves more false alarms on shared channels. A second fit reduces trust there, by giving their non-target trials
more weight. It changes no sign of an LLR, where a lower offset would turn targets on ordinary audio into misses.
"""

from dataclasses import replace

import numpy as np

from voxllr.arrays import Ints
from voxllr.tasks.speaker.backend import SpeakerBackend
from voxllr.tasks.speaker.calibration import Calibration, side_terms
from voxllr_training.estimators.logistic import fit_bounded
from voxllr_training.tasks.speaker.calibration import ScoredTrials, all_terms, fit_calibration

_SIDE_TERMS = "length", "length-gap", "both-narrow", "one-narrow", "several"
_TRAIT_TERMS = "channel-gap", "shared-damage", "shared-damage*channel-match", "shared-damage*channel-match*both-narrow"
# Both penalties are divided by the number of speakers.
_LINEAR_PENALTY = 0.15
_TRUST_PENALTY = 0.045
_SHARED_CHANNEL_WEIGHT = 3.0  # of a non-target trial whose sides went through the same chain of effects


def _refit_trust(calibration: Calibration, scored: ScoredTrials, lines: Ints) -> Calibration:
    """Fit trust, the lowest LLR and one overall scale again, with `_SHARED_CHANNEL_WEIGHT`."""
    if not calibration.trust:
        return calibration
    trust_terms = [term for term in calibration.trust if term != "channel-gap"]  # it is large on ordinary audio too
    trials = scored.trials
    columns = scored.columns(calibration)
    enrollment_lines, test_lines = lines[trials.pairs]
    shared_mask = (enrollment_lines == test_lines) & (test_lines != 0) & ~trials.targets
    [scale], trust, floor = fit_bounded(
        calibration.unbounded(scored.scores, *columns)[None],
        side_terms(trust_terms, *columns),
        trials.targets,
        trials.weights * np.where(shared_mask, _SHARED_CHANNEL_WEIGHT, 1),
        np.ones(1),
        _TRUST_PENALTY / len(np.unique(trials.speakers)),
        calibration.bounds,
    )
    return replace(
        calibration,
        weights=scale * calibration.weights,
        bounds=(floor, calibration.bounds[1]),
        trust=dict(zip(trust_terms, trust.tolist(), strict=True)),
    )


def fit_embedding_calibration(backend: SpeakerBackend, lines: Ints, scored: ScoredTrials) -> Calibration:
    """Calibrate `scored`. `lines` identifies the chain of effects of each of its clips, and is 0 for none."""
    terms = (*all_terms(_SIDE_TERMS, backend.language, None), *(_TRAIT_TERMS if backend.traits else ()))
    return _refit_trust(fit_calibration(scored, terms, penalty=_LINEAR_PENALTY), scored, lines)
