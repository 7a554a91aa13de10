"""Bayes decisions from LLRs and the caller's priors and costs."""

import math

import numpy as np

from voxllr.arrays import Floats
from voxllr.errors import CodedWarning, InputError
from voxllr.tasks.speaker.results import Decision

DEFAULT_PRIOR = 0.05  # that a trial is a target
NAMING_COST = 10.0  # of naming the wrong speaker in a search, beside 1 for naming nobody


def bayes_threshold(prior: float = DEFAULT_PRIOR, cost_miss: float = 1.0, cost_false_alarm: float = 1.0) -> float:
    """The LLR at which accepting and rejecting cost the same."""
    if not 0 < prior < 1:
        raise InputError(f"prior must lie strictly between 0 and 1, not {prior}", code="invalid_prior", prior=prior)
    if not (0 < cost_miss < math.inf and 0 < cost_false_alarm < math.inf):
        raise InputError(
            f"cost_miss and cost_false_alarm must be positive and finite, not {cost_miss} and {cost_false_alarm}",
            code="invalid_costs",
            cost_miss=cost_miss,
            cost_false_alarm=cost_false_alarm,
        )
    return math.log(cost_false_alarm) - math.log(cost_miss) + math.log1p(-prior) - math.log(prior)


def decide(llr: float, threshold: float) -> Decision:
    """A decision takes both the threshold and evidence on its side: a prior alone decides nothing."""
    if llr >= threshold:
        return "same" if llr > 0 else "inconclusive"
    return "different" if llr < 0 else "inconclusive"


def identify_posteriors(llrs: Floats, enrolled: int, prior_nobody: float) -> tuple[Floats, float]:
    """Posteriors of a shortlist and of nobody enrolled. Those off the list count as no likelier than its last."""
    if not len(llrs):
        return llrs, 1.0
    ratios = np.exp(llrs) * (1 - prior_nobody) / enrolled
    rest = (enrolled - len(llrs)) * min(float(ratios.min()), (1 - prior_nobody) / enrolled)
    total = ratios.sum() + rest + prior_nobody
    return ratios / total, float(prior_nobody / total)


def compute_match_threshold(
    llrs: Floats, speaker_count: int, prior_nobody: float, cost_miss: float, cost_false_alarm: float
) -> float:
    """Return the LLR from which one of `speaker_count` speakers matches. `llrs` are those of a shortlist of them.

    The alternative to a speaker is nobody enrolled, or any other speaker. Another speaker's likelihood ratio counts
    for at most 1, since a second high one is usually the same person under another id.
    """
    speaker_count = max(speaker_count, len(llrs), 1)
    ratios = np.sort(np.exp(llrs.clip(max=0)))
    rival_total = ratios[:-1].sum() + (speaker_count - len(llrs)) * ratios[0] if len(llrs) else speaker_count - 1
    odds_against = speaker_count * prior_nobody / (1 - prior_nobody) + rival_total
    return math.log(cost_false_alarm) - math.log(cost_miss) + math.log(odds_against)


def decide_identity(has_match: bool, best_llr: float | None, nobody_posterior: float) -> Decision:
    """Decide a search. `best_llr` is None unless every speaker could be scored.

    LLRs are bounded, so among very many speakers even the right one stays improbable. Nobody is therefore the answer
    only if the best would also fail verification.
    """
    if has_match:
        return "same"
    if best_llr is not None and best_llr < bayes_threshold() and nobody_posterior > 0.5:
        return "different"
    return "inconclusive"


def check_threshold(
    threshold: float, llr_bounds: tuple[float, float], settings: str = "`prior` and the costs"
) -> tuple[CodedWarning, ...]:
    """Warn if `threshold`, which follows from `settings`, lies outside the `llr_bounds` of the bundle."""
    min_llr, max_llr = llr_bounds
    cause = f"{settings} set the threshold to {threshold:.1f}, and this bundle's LLRs are"
    if threshold >= max_llr:
        message = f"the decision cannot be `same`: {cause} below {max_llr:.1f}"
        return (CodedWarning(message, code="same_unreachable", threshold=threshold, max_llr=max_llr),)
    if threshold <= min_llr:
        message = f"the decision cannot be `different`: {cause} above {min_llr:.1f}"
        return (CodedWarning(message, code="different_unreachable", threshold=threshold, min_llr=min_llr),)
    return ()
