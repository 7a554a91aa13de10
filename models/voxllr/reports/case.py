"""One comparison, written up for a case file: the evidence and its strength, with no prior and no verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from voxllr.audio.files import AudioFile
from voxllr.errors import CodedWarning, InputError
from voxllr.excerpt import ANY, WHOLE, Excerpt
from voxllr.recognizer import Recognizer
from voxllr.reports.details import NO_DETAILS, CaseDetails
from voxllr.reports.pages import render
from voxllr.reports.provenance import Provenance, sha256
from voxllr.reports.validation import Validation
from voxllr.segmentation.turns import PartySummary
from voxllr.segments import LabelFile, TimeRange
from voxllr.tasks.speaker.comparison import compare
from voxllr.tasks.speaker.conversion import unify_extractors
from voxllr.tasks.speaker.results import AudioQuality, Bound, VerifyResult
from voxllr.tasks.speaker.selection import Selector, SpeakerInput
from voxllr.tasks.speaker.strangers import mutual_llrs, outsiders
from voxllr.tasks.speaker.takes import Side, merged
from voxllr.tasks.speaker.voiceprint import Voiceprint

_ROUNDING = 0.05  # seconds
_SAME_LLR = 1e-3


@dataclass(frozen=True)
class SavedVoiceprint:
    """A voiceprint that stands in for a recording, and the file that held it."""

    file: AudioFile
    voiceprint: Voiceprint


@dataclass(frozen=True)
class StoredVoices:
    """The enrolled speakers that `speaker:ID` or `group:NAME` stood for."""

    name: str
    voiceprints: Sequence[SpeakerInput]


Voices = AudioFile | SavedVoiceprint | StoredVoices


@dataclass(frozen=True)
class IgnoredVoice:
    name: str
    sha256: str | None  # None for enrolled speakers
    people: int


@dataclass(frozen=True)
class Exhibit:
    name: str
    sha256: str
    excerpt: Excerpt | None  # None for a voiceprint
    speech_seconds: float
    quality: AudioQuality | None
    party: int | None = None  # whose speech was used, if it was chosen
    parties: Sequence[PartySummary] = ()  # everyone who is heard, if there are several

    @property
    def diarized(self) -> bool:
        """Whether the speech that was used had to be told from another person's on its channel."""
        own = [item.channel for item in self.parties if item.party == self.party]
        return any(item.channel in own and item.party != self.party for item in self.parties)

    @property
    def settings(self) -> dict[str, Any]:
        """The fields of the excerpt that were set, but for `segments`, and the channel that an RTTM file chose."""
        excerpt = self.excerpt or WHOLE
        given = {item.name: getattr(excerpt, item.name) for item in fields(Excerpt)}
        given |= {"channel": excerpt.resolve_segments(self.name)[0].channel, "segments": None, "segment_label": None}
        return {name: value for name, value in given.items() if value != getattr(WHOLE, name)}

    @property
    def segments(self) -> list[TimeRange]:
        """The marked ranges that were read."""
        return (self.excerpt or WHOLE).resolve_segments(self.name)[1]

    @property
    def label_file(self) -> LabelFile | None:
        segments = (self.excerpt or WHOLE).segments
        return segments if isinstance(segments, LabelFile) else None


def check_rereadable(files: Sequence[AudioFile]) -> None:
    for file in files:
        if not file.rereadable:
            raise InputError(
                f"a report holds each file's checksum, but {file.name} is missing or is not a plain file",
                code="file_not_rereadable",
                file_name=file.name,
            )


def _exhibit(recognizer: Recognizer, item: AudioFile | SavedVoiceprint, side: Side) -> Exhibit:
    file, excerpt = (item.file, None) if isinstance(item, SavedVoiceprint) else (item, item.excerpt)
    made, [first, *_] = merged(side), side
    quality = recognizer.quality(made)
    return Exhibit(file.name, sha256(file), excerpt, made.speech_seconds, quality, first.party, first.parties)


def _scored(item: AudioFile | SavedVoiceprint) -> SpeakerInput:
    return item.voiceprint if isinstance(item, SavedVoiceprint) else item


def _ignored(recognizer: Recognizer, item: Voices) -> tuple[IgnoredVoice, Sequence[Side]]:
    if isinstance(item, StoredVoices):
        sides = recognizer.selector(list(item.voiceprints)).ignore
        return IgnoredVoice(item.name, None, len(sides)), sides
    file, sides = item.file if isinstance(item, SavedVoiceprint) else item, recognizer.selector(_scored(item)).ignore
    return IgnoredVoice(file.name, sha256(file), len(sides)), sides


@dataclass(frozen=True, eq=False)
class Case:
    recognizer: Recognizer
    known: Sequence[Exhibit]
    questioned: Exhibit
    ignored: Sequence[IgnoredVoice]
    result: VerifyResult
    enrolment: Voiceprint  # of the known recordings, before any shared passage is set aside
    warnings: Sequence[str]
    weighed: Sequence[int]  # with `party=any`, the parties whose likelihood ratios were averaged
    trimmed: bool  # whether a shared passage was set aside
    held_back: bool  # whether the ratio was lowered because the questioned speech may be of several people
    at_bound: Bound | None

    @classmethod
    def of(
        cls,
        recognizer: Recognizer,
        known: Sequence[AudioFile | SavedVoiceprint],
        questioned: AudioFile,
        result: VerifyResult,
        ignore: Sequence[Voices] = (),
    ) -> Case:
        """`result` is what `recognizer.verify` gave for these files and `ignore`. Its steps are taken again."""
        check_rereadable([item for item in (*known, questioned, *ignore) if isinstance(item, AudioFile)])
        engine, ignored = recognizer.speakers, [_ignored(recognizer, item) for item in ignore]
        selector = Selector(engine, [side for _, sides in ignored for side in sides])
        given = unify_extractors(engine, [selector.takes(_scored(item)) for item in known])
        tested = selector.takes(questioned, test=True)
        enrolled, trial = [take for side in given for take in side], np.zeros((2, 1), np.int32)
        whole = compare(engine, [enrolled], [tested], trial)
        if whole.status(0) != result.status or abs(whole.llrs[0] - result.llr) > _SAME_LLR:
            raise InputError(
                "the result is not that of these files; give the report the same files and `ignore`",
                code="report_result_mismatch",
            )
        pairs = np.indices((1, len(tested)), np.int32).reshape(2, -1)
        each = compare(engine, [enrolled], [[take] for take in tested], pairs)
        weighed = [take.party or 1 for at, take in enumerate(tested) if each.status(at) == "ok"]
        first, second = whole.sides(0)
        plain = float(engine.score_pairs([first], [second], trial)[0]) if result.status == "ok" else 0.0
        backend = engine.get_engine(first.extractor).backend
        held_back = len(tested) == 1 and plain > result.llr + _SAME_LLR
        warnings = list(result.warnings)
        if rows := outsiders(mutual_llrs(engine, [given])[0])[0]:
            unlike = ", ".join(f"recording {row + 1}" for row in rows)
            message = f"`force` made the known recordings one person's, though {unlike} sounds like another's"
            warnings.append(CodedWarning(message, code="forced_enrollment", recordings=[int(row) + 1 for row in rows]))
        return cls(
            recognizer,
            [_exhibit(recognizer, item, side) for item, side in zip(known, given, strict=True)],
            replace(
                _exhibit(recognizer, questioned, [whole.likeliest_of(tested, 0)]),
                speech_seconds=result.test_speech_seconds,
                quality=result.quality.test,
            ),
            [voice for voice, _ in ignored],
            result,
            merged(enrolled),
            warnings,
            weighed if questioned.excerpt.party == ANY and len(weighed) > 1 else [],
            bool(whole.trimmed[0]),
            held_back,
            None if held_back else backend.bound_reached(plain, first.recordings, second.recordings),
        )

    @property
    def seconds_set_aside(self) -> float:
        """Of the known speech, because the questioned recording holds the same passage."""
        lost = self.enrolment.speech_seconds - self.result.enroll_speech_seconds
        return lost if lost > _ROUNDING else 0.0

    def report(
        self,
        command: str,
        population: str | None = None,
        validation: Validation | None = None,
        details: CaseDetails = NO_DETAILS,
    ) -> str:
        """An HTML page. `command` says how the result was obtained, and `population` who else could be speaking."""
        details.validate_exhibit_count(len(self.known))
        bundle = self.recognizer.find_speaker_bundle(self.enrolment.extractor)
        assert bundle
        return render(
            "voxllr.reports",
            "case.html",
            case=self,
            bundle=bundle.describe(),
            provenance=Provenance(command),
            population=(population or "").strip(),
            validation=validation,
            calibration=validation.calibration if validation else None,
            details=details,
        )
