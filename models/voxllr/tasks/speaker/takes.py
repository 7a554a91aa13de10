"""One recording as a speaker trial needs it: its voiceprint, its fingerprint, and a way back to its audio."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from voxllr.errors import CodedWarning
from voxllr.runtime.parallel import one_blas_thread
from voxllr.segmentation.segmenter import Party
from voxllr.segmentation.turns import PartySummary
from voxllr.tasks.speaker.passages.fingerprint import Fingerprint
from voxllr.tasks.speaker.results import Speechless
from voxllr.tasks.speaker.voiceprint import FINGERPRINT, Voiceprint


class Extraction(NamedTuple):
    """The fields of a `Take` that depend on the extractor."""

    voiceprint: Voiceprint
    fingerprint: Fingerprint | None
    suspects: Sequence[Voiceprint]
    remainders: dict[bytes, Voiceprint]


@dataclass(frozen=True, eq=False)
class Take:
    voiceprint: Voiceprint  # of this recording alone
    fingerprint: Fingerprint | None = None
    read: Callable[[], Party] | None = None  # None if only the voiceprint is at hand
    name: str | None = None
    check_voices: bool = True
    party: int | None = None  # its number, if one was chosen
    parties: tuple[PartySummary, ...] = ()  # everyone who is heard, if there are several
    warnings: tuple[CodedWarning, ...] = ()
    suspects: Sequence[Voiceprint] = ()  # of its parts, if they may be different people
    remainders: dict[bytes, Voiceprint] = field(default_factory=dict)  # what each cut made so far has left
    extractions: dict[str, Extraction] = field(default_factory=dict)  # by other extractors, as computed so far

    @classmethod
    def all_of(cls, voiceprint: Voiceprint, name: str | None = None) -> list[Take]:
        """A take for each recording of a voiceprint."""
        arrays = ((part, part.notes[0].get(FINGERPRINT) if part.notes else None) for part in voiceprint.parts())
        return [
            cls(part, None if array is None else Fingerprint.from_array(array), name=name) for part, array in arrays
        ]


Side = Sequence[Take]  # of a trial; or one of the things given as an enrolment, since a voiceprint may hold several


def take_of(speech: Party, voiceprint: Voiceprint) -> Take:
    """A recording with two voices has a fingerprint too, since one of them may be a shared announcement's."""
    if voiceprint.status == "insufficient_speech":
        return Take(voiceprint, read=lambda: speech, check_voices=False)
    with one_blas_thread():
        fingerprint = Fingerprint.of(speech)
    noted = voiceprint.noting(FINGERPRINT, fingerprint.to_array())
    return Take(noted, fingerprint, lambda: speech, check_voices=voiceprint.status != "ok")


def merged(side: Side) -> Voiceprint:
    return Voiceprint.merge(take.voiceprint for take in side)


def warnings_of(*sides: Side) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text for side in sides for take in side for text in take.warnings))


def without_speech(given: Sequence[Side]) -> tuple[Speechless, ...]:
    """Which of the things given as an enrolment add nothing to it."""
    return tuple(
        Speechless(place, takes[0].name)
        for place, takes in enumerate(given, 1)
        if takes[0].voiceprint.status == "insufficient_speech"
    )
