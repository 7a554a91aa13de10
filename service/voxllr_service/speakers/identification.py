"""Who among a tenant's speakers, or those of one group, is in a recording.

Each party is searched separately, since several enrolled speakers may be in one call. A speaker matches if their LLR
passes a threshold that allows for the number of speakers searched, however well another speaker matches.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxllr.arrays import Floats
from voxllr.errors import CodedWarning
from voxllr.tasks.speaker.comparison import compare
from voxllr.tasks.speaker.conversion import check_extractor
from voxllr.tasks.speaker.decisions import (
    NAMING_COST,
    check_threshold,
    compute_match_threshold,
    decide,
    decide_identity,
    identify_posteriors,
)
from voxllr.tasks.speaker.mismatch import find_mismatch
from voxllr.tasks.speaker.results import SpeakerStatus
from voxllr.tasks.speaker.takes import Side, Take, warnings_of
from voxllr.tasks.speaker.voiceprint import Voiceprint
from voxllr_service.errors import EnrolAgainError, UnknownSpeakerError
from voxllr_service.speakers.enrolments import Enrolments
from voxllr_service.speakers.index import SearchIndex
from voxllr_service.speakers.results import Identification, Match
from voxllr_service.speakers.search import Entry, Search
from voxllr_service.store.speakers import Stored

_SHORTLIST = 64  # speakers who are scored beyond `top`
_MAX_SCORE_KEY_SPEAKERS = 10  # that a reply names to a key that may not list speakers
_MIN_EXCLUDED_SECONDS = 0.05  # a smaller loss of speech is rounding


@dataclass(frozen=True)
class Question:
    group: str | None = None
    top: int = 5
    prior_nobody: float = 0.5
    cost_miss: float = 1.0
    cost_false_alarm: float = NAMING_COST


@dataclass(frozen=True, eq=False)
class _PartyRanking:
    """The result of searching for one party."""

    take: Take
    remainder: Voiceprint  # what is left of the party without the audio that it shares with an enrollment
    entries: Sequence[Entry]  # by falling LLR
    threshold: float

    @property
    def llrs(self) -> Floats:
        return np.array([entry.llr for entry in self.entries])


class _Searcher:
    """One request's search of the speakers that `question` selects."""

    def __init__(self, enrolments: Enrolments, index: SearchIndex, question: Question) -> None:
        self._enrolments = enrolments
        self._index = index
        self._question = question
        self._engine = enrolments.recognizer.speakers
        self._group_keys = enrolments.groups.keys(question.group) if question.group else None
        self._takes: dict[tuple[int, bool], Side] = {}
        index.refresh()
        self._extractors = index.get_extractors(self._group_keys)
        self.census = index.census(self._group_keys)

    def _load_shortlist(self, voiceprint: Voiceprint) -> list[Stored]:
        count = self._question.top + _SHORTLIST
        keys = self._index.find_nearest(voiceprint, count, self._group_keys)
        return self._enrolments.store.by_keys(keys)

    def _load_takes(self, stored: Stored, derive: bool) -> Side:
        """A speaker who cannot be derived again, such as one who was just deleted, does not fail the search."""
        if (key := (stored.key, derive)) not in self._takes:
            try:
                self._takes[key] = self._enrolments.takes(stored, derive)
            except EnrolAgainError, UnknownSpeakerError:
                self._takes[key] = self._enrolments.takes(stored, derive=False)
        return self._takes[key]

    def rank_party(self, take: Take) -> _PartyRanking:
        """Rank the speakers for `take`. The LLRs of the first `top`, and of all who pass the threshold, are final."""
        question = self._question
        search = Search(self._engine, [take], self._load_shortlist, self._load_takes, self._extractors)
        final_count = question.top
        while True:
            entries = search.rank(final_count)
            llrs = np.array([entry.llr for entry in entries])
            threshold = compute_match_threshold(
                llrs, self.census.enrolled, question.prior_nobody, question.cost_miss, question.cost_false_alarm
            )
            passing_count = sum(decide(entry.llr, threshold) == "same" for entry in entries)
            if passing_count <= final_count:
                return _PartyRanking(take, search.heard[0], entries, threshold)
            final_count = passing_count

    def combine_parties(self, rankings: Sequence[_PartyRanking]) -> list[Entry]:
        """Return the leading speakers of all parties by falling LLR, each scored as verification would."""
        finals = [entry for ranking in rankings for entry in ranking.entries if entry.final]
        if len(rankings) == 1 or not finals:
            return finals
        leaders = list({entry.stored.key: entry for entry in sorted(finals, key=lambda entry: entry.llr)}.values())
        copied_keys = {entry.stored.key for entry in finals if entry.status == "shared_audio"}
        sides = [self._load_takes(entry.stored, entry.llr > 0 or entry.stored.key in copied_keys) for entry in leaders]
        pairs = np.indices((len(leaders), 1)).reshape(2, -1)
        found = compare(self._engine, sides, [[ranking.take for ranking in rankings]], pairs)
        assert found.likeliest is not None
        entries = [
            Entry(entry.stored, float(found.llrs[trial]), found.status(trial), int(found.likeliest[trial]), final=True)
            for trial, entry in enumerate(leaders)
        ]
        return sorted(entries, key=lambda entry: (-entry.llr, entry.stored.id))


def _compute_posteriors(
    rankings: Sequence[_PartyRanking], speaker_count: int, prior_nobody: float
) -> tuple[list[dict[int, float]], float]:
    """Return each party's posteriors by speaker key, and the posterior that no party is one of the speakers."""
    party_count = sum(bool(ranking.entries) for ranking in rankings)
    if not party_count:
        return [{} for _ in rankings], prior_nobody if speaker_count else 1.0
    by_party = []
    odds = 0.0
    for ranking in rankings:
        llrs = ranking.llrs - math.log(party_count)
        posteriors, nobody = identify_posteriors(llrs, max(speaker_count, len(llrs)), prior_nobody)
        by_party.append(dict(zip((entry.stored.key for entry in ranking.entries), posteriors.tolist(), strict=True)))
        odds += (1 - nobody) / nobody if nobody else math.inf
    return by_party, 1 / (1 + odds)


def _find_copied_ids(rankings: Sequence[_PartyRanking]) -> list[str]:
    """Return the speakers who cannot be scored against a party, because one side is a copy of the other."""
    entries = (entry for ranking in rankings for entry in ranking.entries)
    return sorted({entry.stored.id for entry in entries if entry.status == "shared_audio"})


def _check_shared_audio(rankings: Sequence[_PartyRanking], copied_ids: Sequence[str]) -> list[CodedWarning]:
    if copied_ids:
        message = (
            f"the recording repeats the enrollment audio of {', '.join(map(repr, copied_ids))}, which is no evidence "
            "of who speaks; send another recording"
        )
        return [CodedWarning(message, code="enrollment_audio_repeated", speakers=copied_ids)]
    seconds = sum(ranking.take.voiceprint.speech_seconds - ranking.remainder.speech_seconds for ranking in rankings)
    if seconds < _MIN_EXCLUDED_SECONDS:
        return []
    message = f"{seconds:.1f} s of speech that an enrollment also holds was excluded"
    return [CodedWarning(message, code="shared_audio_excluded", test_seconds=round(seconds, 2))]


def _check_matches(matches: Sequence[Match]) -> list[CodedWarning]:
    """Warn if the party of the first match, who is named, matches other speakers too."""
    speaker_ids = [match.id for match in matches if match.party == matches[0].party]
    if len(speaker_ids) < 2:
        return []
    message = f"one voice matches {', '.join(map(repr, speaker_ids))}: they are one person, or sound alike"
    return [CodedWarning(message, code="multiple_matches", speakers=speaker_ids, party=matches[0].party)]


def search_speakers(
    enrolments: Enrolments, index: SearchIndex, test: Side, question: Question
) -> tuple[Identification, list[int]]:
    """Search for each party of `test`. Also return the keys of the speakers in `matches`, for the audit trail."""
    searcher = _Searcher(enrolments, index, question)
    census = searcher.census
    rankings = [searcher.rank_party(take) for take in test]
    entries = searcher.combine_parties(rankings)
    posteriors, nobody_posterior = _compute_posteriors(rankings, census.enrolled, question.prior_nobody)
    threshold = max(ranking.threshold for ranking in rankings)
    copied_ids = _find_copied_ids(rankings)

    # A copy of one speaker's enrollment must not be attributed to another who sounds alike.
    passing = [
        entry
        for entry in entries
        if rankings[entry.party].remainder.status == "ok" and decide(entry.llr, threshold) == "same"
    ]
    best = next(iter(passing or entries), None)
    remainder = rankings[best.party if best else 0].remainder
    status: SpeakerStatus = remainder.status
    if not passing and any(ranking.remainder.status == "shared_audio" for ranking in rankings):
        status = "shared_audio"
    has_unscored = bool(copied_ids or census.pending or census.enrol_again or find_mismatch(test))
    best_llr = best.llr if best and status == best.status == "ok" and not has_unscored else None
    decision = decide_identity(bool(passing), best_llr, nobody_posterior)

    listed = entries[: question.top]
    if not enrolments.scope.can_list_speakers:
        listed = [entry for entry in listed if entry.llr > 0][:_MAX_SCORE_KEY_SPEAKERS]
        passing = passing[:_MAX_SCORE_KEY_SPEAKERS]
        copied_ids = copied_ids[:_MAX_SCORE_KEY_SPEAKERS]

    def build_match(entry: Entry) -> Match:
        posterior = posteriors[entry.party].get(entry.stored.key, 0.0)
        party = test[entry.party].party
        return Match(id=entry.stored.id, status=entry.status, llr=entry.llr, posterior=posterior, party=party)

    matches = list(map(build_match, passing))
    warnings = [*warnings_of(test), *_check_shared_audio(rankings, copied_ids), *_check_matches(matches)]
    engine = enrolments.recognizer.speakers
    extractors = {entry.stored.voiceprint.extractor for entry in (*listed, *passing) if entry.stored.voiceprint}
    warnings += (warning for extractor in sorted(extractors) for warning in check_extractor(engine, extractor))
    if entries and not matches:
        max_llr = engine.backend.calibration.bounds[1] - math.log(len(test))
        warnings += check_threshold(threshold, (-math.inf, max_llr), "`prior_nobody`, the costs and the speaker count")
    identification = Identification(
        status=status,
        decision=decision,
        speaker=matches[0].id if matches else None,
        speech_seconds=remainder.speech_seconds,
        quality=enrolments.recognizer.quality(remainder),
        threshold=threshold,
        matches=matches,
        speakers=list(map(build_match, listed)),
        nobody_posterior=nobody_posterior,
        parties=test[0].parties,
        warnings=tuple(warnings),
        **census._asdict(),
    )
    return identification, [entry.stored.key for entry in passing]
