"""Decide which parties of a recording are voices in `ignore`.

Every item of `ignore` (a group, or a single voice) has the same prior, which the members of a group share. With those
weights w, the likelihood ratio of party p being an ignored voice against being anyone else is

    L[p] = sum_m w[m] * exp(llr[m, p]).

If the LLRs are calibrated, L has a mean of 1 for a non-member whatever the size of the group. A set S of parties has
the prior odds b^(|S| - 1) against no party being an ignored voice, so the posterior of party p is

    L[p] * prod_{q != p} (1 + b * L[q]) / (1 + (prod_q (1 + b * L[q]) - 1) / b).

A party is removed if that outweighs the cost of removing the wrong one, which is that of naming the wrong speaker in
a search. Another party's evidence can only lower the posterior, so being the likeliest party is never enough.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from voxllr.arrays import Bools, Floats
from voxllr.errors import CodedWarning, Parameter
from voxllr.tasks.speaker.conversion import score_takes
from voxllr.tasks.speaker.decisions import NAMING_COST
from voxllr.tasks.speaker.engine import SpeakerEngine
from voxllr.tasks.speaker.takes import Side, Take, merged

REMOVAL_COST = NAMING_COST  # of removing a non-member, beside 1 for keeping a member
MIN_REMOVAL_POSTERIOR = REMOVAL_COST / (1 + REMOVAL_COST)
_MIN_REPORTED_POSTERIOR = 0.5
_FURTHER_PARTY_ODDS = 0.25  # b above: most recordings have at most one ignored voice


@dataclass(frozen=True, eq=False, kw_only=True)
class EnrolledVoice(Take):
    """An enrolled speaker in `ignore`. `group` is set if they were named as one of its members."""

    speaker_id: str
    group: str | None = None
    on_match: Callable[[], None] | None = None  # called whenever a warning names this speaker, for an audit trail


@dataclass(frozen=True, eq=False)
class IgnoreDecision:
    """`warnings` report each party that was removed, and each that was kept in doubt."""

    posteriors: Floats  # (P,) that each party is an ignored voice
    warnings: tuple[CodedWarning, ...] = ()

    @property
    def kept_mask(self) -> Bools:
        return self.posteriors < MIN_REMOVAL_POSTERIOR

    @property
    def probable_mask(self) -> Bools:
        """The parties that are more probably an ignored voice than not, whether or not they are removed."""
        return self.posteriors > _MIN_REPORTED_POSTERIOR


def compute_log_priors(groups: Sequence[str | None]) -> Floats:
    """Return (V,) log w from the group of each voice, or None for a voice that is an item by itself."""
    sizes = Counter(group for group in groups if group is not None)
    item_count = len(sizes) + groups.count(None)
    return -np.log([item_count * (1 if group is None else sizes[group]) for group in groups])


def compute_ignore_posteriors(llrs: Floats, log_priors: Floats) -> Floats:
    """Return the (P,) posteriors that each party is an ignored voice, from (V, P) `llrs` and (V,) `log_priors`."""
    log_odds = logsumexp(llrs + log_priors[:, None], axis=0) + math.log(_FURTHER_PARTY_ODDS)
    log_factors = np.logaddexp(0, log_odds)
    # The module's formula, with both its terms divided by prod_q (1 + b * L[q]) / b.
    normalizer = 1 - (1 - _FURTHER_PARTY_ODDS) * np.exp(-log_factors.sum())
    return np.exp(log_odds - log_factors) / normalizer


def _build_party_warning(party: Take, voice: Take, llr: float, posterior: float) -> CodedWarning:
    """Report that `party` was removed or kept in doubt. `voice` is the likeliest voice for it, and `llr` theirs."""
    speaker_id = voice.speaker_id if isinstance(voice, EnrolledVoice) else None
    subject = f"party {party.party}" if party.party else "a voice"
    voice_name = f"the speaker {speaker_id!r}" if speaker_id else voice.name or "a voice"
    evidence = f"{voice_name} in `ignore` (LLR {llr:+.1f}, posterior {posterior:.2f})"
    parameters: dict[str, Parameter] = {
        "party": party.party,
        "speech_seconds": party.voiceprint.speech_seconds,
        "speaker": speaker_id,
        "group": _get_group(voice),
        "llr": round(llr, 4),
        "posterior": round(posterior, 4),
    }
    if posterior >= MIN_REMOVAL_POSTERIOR:
        return CodedWarning(f"{subject} was removed: it matches {evidence}", code="party_ignored", **parameters)
    message = f"{subject} was not removed, though it may be {evidence}"
    return CodedWarning(message, code="party_possibly_ignored", **parameters)


def _get_group(voice: Take) -> str | None:
    return voice.group if isinstance(voice, EnrolledVoice) else None


def check_voice_count(log_priors: Floats, max_llr: float) -> list[CodedWarning]:
    """Warn if some voices have so small a prior that even `max_llr` would not remove them."""
    threshold = math.log(REMOVAL_COST) - float(log_priors.min())
    if threshold < max_llr:
        return []
    message = (
        f"`ignore` holds too many voices ({len(log_priors):,}) to identify one: that takes an LLR of {threshold:.1f}, "
        f"and this bundle gives at most {max_llr:.1f}; name a smaller group, or the speaker"
    )
    return [
        CodedWarning(
            message, code="too_many_ignored_voices", voice_count=len(log_priors), threshold=threshold, max_llr=max_llr
        )
    ]


def decide_ignored(engine: SpeakerEngine, parties: Sequence[Take], ignore: Sequence[Side]) -> IgnoreDecision:
    """Decide which of the `parties` of one recording are among the voices of `ignore`."""
    if not (ignore and parties):
        return IgnoreDecision(np.zeros(len(parties)))
    voices = [side[0] for side in ignore]
    # Shared audio stays in: a copy of an announcement is the very voice to remove.
    llrs = score_takes(engine, list(map(merged, ignore)), parties)
    log_priors = compute_log_priors(list(map(_get_group, voices)))
    posteriors = compute_ignore_posteriors(llrs, log_priors)
    likeliest = (llrs + log_priors[:, None]).argmax(axis=0)
    warnings = []
    for index, (party, posterior) in enumerate(zip(parties, posteriors.tolist(), strict=True)):
        if posterior > _MIN_REPORTED_POSTERIOR and party.voiceprint.status == "ok":
            voice = voices[likeliest[index]]
            warnings.append(_build_party_warning(party, voice, float(llrs[likeliest[index], index]), posterior))
            if isinstance(voice, EnrolledVoice) and voice.on_match:
                voice.on_match()
    warnings += check_voice_count(log_priors, engine.backend.calibration.bounds[1])
    return IgnoreDecision(posteriors, tuple(warnings))
