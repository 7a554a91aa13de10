"""Rank a shortlist of enrolled speakers against one recording.

A shared passage raises a score, so it is looked for only among the speakers at the top. Most searches find none,
and end there. If one is found, the rest of the recording draws a second shortlist, and everyone is scored again
without the passage on the recording's side. Only the speakers who then lead have their stored audio read.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from voxllr.arrays import Ints
from voxllr.tasks.speaker.comparison import compare
from voxllr.tasks.speaker.conversion import convert_sides
from voxllr.tasks.speaker.engine import SpeakerEngine
from voxllr.tasks.speaker.results import SpeakerStatus
from voxllr.tasks.speaker.takes import Side, Take
from voxllr.tasks.speaker.voiceprint import Voiceprint
from voxllr_service.store.speakers import Stored


@dataclass
class Entry:
    stored: Stored
    llr: float
    status: SpeakerStatus = "ok"
    party: int = 0  # the likeliest, as an index of the test
    final: bool = False  # whether this is the LLR that verification gives


def _against_one(count: int) -> Ints:
    return np.stack([np.arange(count), np.zeros(count, int)])


class Search:
    def __init__(
        self,
        engine: SpeakerEngine,
        test: Side,
        shortlist: Callable[[Voiceprint], Sequence[Stored]],
        takes: Callable[[Stored, bool], Side],
        extractors: Sequence[str] = (),
    ) -> None:
        """`test` has a take for each party that may be the speaker.

        `takes` gives a speaker's recordings; its flag says whether missing fingerprints are worth deriving.
        `extractors` are those that score the speakers; `shortlist` is called with a voiceprint of each.
        """
        self._engine, self._test, self._shortlist, self._takes = engine, test, shortlist, takes
        self._entries: dict[str, Entry] = {}
        # Of each party, the least that any one speaker's passages leave.
        self.heard = [take.voiceprint for take in test]
        self._tests = {
            extractor: convert_sides(engine, [test], extractor)[0] for extractor in extractors or [engine.extractor]
        }
        # The same by extractor, which draws the shortlists.
        self._queries = {extractor: [take.voiceprint for take in side] for extractor, side in self._tests.items()}

    def rank(self, top: int) -> list[Entry]:
        """By falling LLR. The first `top` are final."""
        self._extend()
        widened = False
        while True:
            ranked = sorted(self._entries.values(), key=lambda entry: (-entry.llr, entry.stored.id))
            if not (leading := [entry for entry in ranked[:top] if not entry.final]):
                return ranked
            if self._rescore(leading, final=True) and not widened:
                widened = True
                self._extend()
                self._rescore([entry for entry in self._entries.values() if not entry.final], final=False)

    def _extend(self) -> None:
        for extractor in self._tests:
            self._add_shortlist(extractor)

    def _add_shortlist(self, extractor: str) -> None:
        found = {
            stored.id: (stored, stored.voiceprint)
            for query in self._queries[extractor]
            for stored in (self._shortlist(query) if query.status == "ok" else ())
            if stored.voiceprint and stored.voiceprint.recordings and stored.id not in self._entries
            if stored.voiceprint.extractor == extractor
        }
        if not found:
            return
        # Takes without fingerprints, in which no passage is looked for.
        known = [[Take(voiceprint)] for _, voiceprint in found.values()]
        parties = [Take(take.voiceprint, party=take.party) for take in self._tests[extractor]]
        scored = compare(self._engine, known, [parties], _against_one(len(found)))
        likeliest = [0] * len(found) if scored.likeliest is None else scored.likeliest.tolist()
        for (stored, _), llr, party in zip(found.values(), scored.llrs.tolist(), likeliest, strict=True):
            self._entries[stored.id] = Entry(stored, llr, party=party)

    def _rescore(self, entries: Sequence[Entry], final: bool) -> bool:
        """Whether any of these speakers shares a passage with the recording."""
        sides = [self._takes(entry.stored, final and entry.llr > 0) for entry in entries]
        if not final:
            sides = [[replace(take, read=None) for take in side] for side in sides]
        found = compare(self._engine, sides, [self._test], _against_one(len(entries)))
        for trial, entry in enumerate(entries):
            entry.llr, entry.status = float(found.llrs[trial]), found.status(trial)
            entry.final, entry.party = final, 0 if found.likeliest is None else int(found.likeliest[trial])
            left = found.sides(trial)[1]
            if found.trimmed[trial]:
                for voiceprints in (self.heard, self._queries.get(left.extractor)):
                    if voiceprints and left.speech_seconds < voiceprints[entry.party].speech_seconds:
                        voiceprints[entry.party] = left
        return bool(found.trimmed.any())
