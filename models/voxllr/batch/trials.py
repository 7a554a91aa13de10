"""Scoring a trial list."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np

from voxllr.arrays import Ints
from voxllr.audio.files import AudioFile
from voxllr.batch.failures import Failure
from voxllr.batch.results import TrialResults
from voxllr.errors import InputError
from voxllr.excerpt import ANY, Excerpt
from voxllr.formats.names import NameIndex, normalize_id
from voxllr.formats.tables import locate_errors
from voxllr.formats.trials import Mention, TrialList, read_enrolments, read_trials
from voxllr.runtime.parallel import Executor
from voxllr.runtime.progress import hold
from voxllr.tasks.speaker.comparison import Comparison, compare
from voxllr.tasks.speaker.engine import SpeakerEngine
from voxllr.tasks.speaker.results import Speechless
from voxllr.tasks.speaker.selection import Selector
from voxllr.tasks.speaker.strangers import mutual_llrs, objection
from voxllr.tasks.speaker.takes import Side, Take, warnings_of, without_speech
from voxllr.tasks.speaker.voiceprint import Voiceprint

ENROLLED = "speaker:"
_BYTES_A_BYTE = 10  # of memory, for the text of a list and all that is made of it


def split_side(index: NameIndex, written: str) -> tuple[str, str]:
    """An id without its `:A` or `:B`, and that side."""
    suffixed = None if index.matches(written) else re.fullmatch(r"(.+):([abAB12])", written)
    return (suffixed[1], suffixed[2]) if suffixed else (written, "")


def names_a_file(index: NameIndex, written: str) -> bool:
    return bool(index.matches(split_side(index, written)[0]))


def _takes(selector: Selector, file: AudioFile) -> Side | Failure:
    try:
        return selector.takes(file, test=True)
    except Exception as error:
        return Failure.of(error, file.name)


@dataclass(frozen=True, eq=False)
class ScoredList(TrialResults[Side]):
    comparison: Comparison

    @classmethod
    def score(
        cls,
        engine: SpeakerEngine,
        trials: TrialList,
        enrolments: Sequence[Side | Failure],
        tests: Sequence[Side | Failure],
        executor: Executor | None = None,
    ) -> ScoredList:
        empty = [Take(Voiceprint.speechless(engine.extractor))]
        enrolled, tested = (
            [empty if isinstance(item, Failure) else item for item in side] for side in (enrolments, tests)
        )
        found = compare(engine, enrolled, tested, trials.pairs, executor)
        return cls(trials, enrolments, tests, found.llrs, found.statuses, found)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        return warnings_of(*(item for item in (*self.enrolments, *self.tests) if not isinstance(item, Failure)))

    @cached_property
    def parties(self) -> Ints:
        """(N,) the party of each trial's test recording that was scored or is likeliest; 0 if none was chosen."""
        numbers = [[0] if isinstance(side, Failure) else [take.party or 0 for take in side] for side in self.tests]
        firsts = np.cumsum([0, *map(len, numbers)], dtype=np.int32)[self.trials.pairs[1]]
        likeliest = self.comparison.likeliest
        return np.concatenate(numbers, dtype=np.int8)[firsts if likeliest is None else firsts + likeliest]

    @cached_property
    def without_speech(self) -> list[tuple[str, Speechless]]:
        """The recordings that add nothing to a model of several, each with the model's id."""
        return [
            (mention.id, item)
            for mention, model in zip(self.trials.enrolments, self.enrolments, strict=True)
            if not isinstance(model, Failure) and len(model) > 1
            for item in without_speech([[take] for take in model])
        ]


_Part = tuple[int, Excerpt]  # a file's place, and what to read of it


@dataclass
class TrialScorer:
    """Resolves ids to files, to models of an enrolment map, or through `enrolled` to stored speakers.

    Unless `force` is set, a model whose recordings do not sound like one person fails, in its own trials alone.
    """

    selector: Selector
    files: Sequence[AudioFile]
    enrolled: Callable[[str], Side | Failure] | None = None
    force: bool = False
    fixed_channels: bool = False  # whether the channel of a file is part of its id, as for a Kaldi utterance
    _models: Mapping[str, list[Mention]] = field(default_factory=dict)

    @cached_property
    def _index(self) -> NameIndex:
        return NameIndex([file.name for file in self.files])

    def _knows(self, written: str) -> bool:
        return (
            normalize_id(written) in self._models or written.startswith(ENROLLED) or names_a_file(self._index, written)
        )

    def _source(self, mention: Mention, listing: str, test: bool = False) -> _Part:
        """The list's side and party win over those of the file. The file's party is that of test recordings."""
        name, side = split_side(self._index, mention.id)
        with locate_errors(listing, mention.line):
            excerpt = mention.apply_segments(self.files[place := self._index.find(name)].excerpt)
            if (party := mention.party or (excerpt.party if test else None)) == ANY and not test:
                raise InputError("the party `any` is for test recordings", code="party_any_unsupported")
            selected = replace(excerpt, channel=side or mention.side or excerpt.channel, party=party)
            if self.fixed_channels and excerpt.channel not in (None, selected.channel):
                raise InputError(
                    f"the utterance {name} is on channel {excerpt.channel}, not {selected.channel}",
                    code="conflicting_channel",
                    id=name,
                    values=[excerpt.channel, selected.channel],
                )
            return place, selected

    def _stored(self, mention: Mention, listing: str) -> Side | Failure:
        with locate_errors(listing, mention.line):
            if self.enrolled is None:
                raise InputError(
                    f"{mention.id} names an enrolled speaker, which only the service has",
                    code="store_required",
                    id=mention.id,
                )
            return self.enrolled(normalize_id(mention.id.removeprefix(ENROLLED)))

    def score(
        self,
        trials: tuple[bytes, str],
        enrolments: tuple[bytes, str] | None,
        executor: Executor,
        most: float = math.inf,
    ) -> ScoredList:
        """Each list is its content and its name. Every id is resolved before any audio is read."""
        hold("lists", _BYTES_A_BYTE * (len(trials[0]) + len(enrolments[0] if enrolments else b"")))
        if enrolments:
            self._models = read_enrolments(*enrolments, self._knows)
        listed = read_trials(*trials, self._knows, most)
        plans: dict[int, list[_Part]] = {}
        models: dict[int, Side | Failure] = {}
        for place, mention in enumerate(listed.enrolments):
            if enrolments and (model := normalize_id(mention.id)) in self._models:
                plans[place] = [self._source(part, enrolments[1]) for part in self._models[model]]
            elif mention.id.startswith(ENROLLED) and not self._index.matches(mention.id):
                models[place] = self._stored(mention, listed.name)
            else:
                plans[place] = [self._source(mention, listed.name)]
        tests = [self._source(mention, listed.name, test=True) for mention in listed.tests]
        sources = list(dict.fromkeys(chain(tests, *plans.values())))
        made = executor.map(
            _takes, self.selector, [replace(self.files[at], excerpt=excerpt) for at, excerpt in sources]
        )
        found = dict(zip(sources, made, strict=True))
        gathered = {place: _gather([found[source] for source in plan]) for place, plan in plans.items()}
        models |= gathered | ({} if self.force else self._mixed(gathered, listed, executor))
        enrolled = [models[place] for place in range(len(models))]
        return ScoredList.score(
            self.selector.engine, listed, enrolled, [_gather([found[source]]) for source in tests], executor
        )

    def _mixed(self, models: Mapping[int, Side | Failure], listed: TrialList, executor: Executor) -> dict[int, Failure]:
        several = {
            place: [[take] for take in model]
            for place, model in models.items()
            if not isinstance(model, Failure) and len(model) > 1
        }
        llrs = mutual_llrs(self.selector.engine, list(several.values()), executor)
        return {
            place: Failure("mixed_enrolment", f"{listed.enrolments[place].id}: {error}", error.code, error.parameters)
            for (place, given), among in zip(several.items(), llrs, strict=True)
            if (error := objection(given, among))
        }


def _gather(parts: Sequence[Side | Failure]) -> Side | Failure:
    failures = [part for part in parts if isinstance(part, Failure)]
    return failures[0] if failures else [take for part in parts if not isinstance(part, Failure) for take in part]
