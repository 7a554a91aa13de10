"""What speaker scoring keeps of one or more recordings."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from voxllr.arrays import Bools, Floats, Ints
from voxllr.errors import InputError, VoiceprintError
from voxllr.frontends.quality import seconds_of
from voxllr.pipeline.graph import Values
from voxllr.tasks.speaker.results import SpeakerStatus, Speechless

NOTE = "@"  # begins the name of an optional array, which no system scores
FINGERPRINT = NOTE + "fingerprint"
_MAGIC = b"voxllr1:"
_PACKAGING = b' \t\r\n"\xef\xbb\xbf'  # what saving a string from JSON leaves around it
_EXTRACTOR, _CHECKSUM = 24, 8  # bytes
_LARGEST = 1e9  # no stage yields more, and squares of it do not overflow


def is_voiceprint_text(start: bytes) -> bool:
    return start.lstrip(_PACKAGING).startswith(_MAGIC)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:_CHECKSUM]


def build_mismatch_error(extractors: Iterable[str]) -> VoiceprintError:
    names = sorted(extractors)
    return VoiceprintError(
        f"voiceprints of the extractors {' and '.join(names)} cannot be compared or merged; "
        "send the audio in place of one of them",
        code="extractor_mismatch",
        extractors=names,
    )


def validate_one_extractor(voiceprints: Iterable[Voiceprint]) -> str | None:
    """Return the extractor of `voiceprints`, or None if there are none. Raise if they have several."""
    extractors = {voiceprint.extractor for voiceprint in voiceprints}
    if len(extractors) > 1:
        raise build_mismatch_error(extractors)
    return min(extractors, default=None)


@dataclass(frozen=True, eq=False)
class Voiceprint:
    """Biometric data. It holds `recordings` only if its status is `ok`."""

    extractor: str
    status: SpeakerStatus
    speech_seconds: float
    recordings: tuple[Values, ...] = ()
    notes: tuple[Values, ...] = ()  # the optional arrays of each recording, if any has them
    without_speech: tuple[Speechless, ...] = ()  # what `Recognizer.enrol` left out; this is not saved
    warnings: tuple[str, ...] = ()  # nor are these

    @classmethod
    def merge(cls, voiceprints: Iterable[Voiceprint]) -> Voiceprint:
        """One speaker's enrolment. A recording without speech, or given twice, adds nothing."""
        parts = list(voiceprints)
        if not parts:
            raise InputError("an enrolment needs at least one recording", code="empty_enrollment")
        if len(parts) == 1:
            return parts[0]
        extractor = parts[0].extractor
        validate_one_extractor(parts)
        if any(part.status == "multiple_speakers" for part in parts):
            return cls(extractor, "multiple_speakers", round(sum(part.speech_seconds for part in parts), 2))
        distinct: dict[bytes, tuple[Values, Values]] = {}
        for values, notes in (recording for part in parts for recording in part._annotated()):
            known = distinct.get(key := save(dict(values)), (values, {}))[1]
            distinct[key] = values, {**known, **notes}
        if not distinct:
            return max(parts, key=lambda part: part.speech_seconds)
        return cls.of(extractor, *zip(*distinct.values(), strict=True))

    @classmethod
    def speechless(cls, extractor: str, seconds: float = 0.0) -> Voiceprint:
        return cls(extractor, "insufficient_speech", seconds)

    @classmethod
    def of(cls, extractor: str, recordings: Iterable[Values], notes: Iterable[Values] = ()) -> Voiceprint:
        held = tuple(recordings)
        return cls(extractor, "ok", round(sum(seconds_of(values) for values in held), 2), held, tuple(notes))

    def _annotated(self) -> Iterable[tuple[Values, Values]]:
        none: Values = {}
        return zip_longest(self.recordings, self.notes[: len(self.recordings)], fillvalue=none)

    def parts(self) -> list[Voiceprint]:
        """A voiceprint of each recording."""
        if len(self.recordings) < 2:
            return [self]
        return [self.of(self.extractor, [values], [notes]) for values, notes in self._annotated()]

    def noting(self, name: str, array: Floats) -> Voiceprint:
        """With an optional array, whose name begins with `NOTE`, beside each recording."""
        return replace(self, notes=tuple({**notes, name: array} for _, notes in self._annotated()))

    def to_bytes(self) -> bytes:
        if self.status != "ok":
            raise InputError(
                f"no voiceprint can be made: {self.status.replace('_', ' ')}",
                code="voiceprint_without_speech",
                status=self.status,
            )
        arrays = {
            f"{index}/{name}": value
            for index, (values, notes) in enumerate(self._annotated())
            for name, value in {**values, **notes}.items()
        }
        body = self.extractor.encode() + save(arrays)
        return _MAGIC + _checksum(body) + body

    def to_text(self) -> str:
        """Safe in URLs, forms and JSON."""
        return (_MAGIC + base64.urlsafe_b64encode(self.to_bytes().removeprefix(_MAGIC))).decode()

    @classmethod
    def from_text(cls, text: str | bytes) -> Voiceprint:
        content = (text.encode() if isinstance(text, str) else text).strip(_PACKAGING).removeprefix(_MAGIC)
        try:
            content = base64.urlsafe_b64decode(content + b"==")
        except ValueError:
            content = b""
        return cls.from_bytes(_MAGIC + content)

    @classmethod
    def from_bytes(cls, content: bytes) -> Voiceprint:
        body = content[len(_MAGIC) + _CHECKSUM :]
        try:
            if content[: len(_MAGIC) + _CHECKSUM] != _MAGIC + _checksum(body):
                raise ValueError
            recordings: dict[int, dict[str, np.ndarray]] = defaultdict(dict)
            notes: dict[int, dict[str, np.ndarray]] = defaultdict(dict)
            for key, value in load(body[_EXTRACTOR:]).items():
                if value.dtype != np.float32 or not np.abs(value).max() < _LARGEST:
                    raise ValueError
                index, name = key.split("/", 1)
                (notes if name.startswith(NOTE) else recordings)[int(index)][name] = value
            order = sorted(recordings)
            voiceprint = cls.of(
                body[:_EXTRACTOR].decode(), map(recordings.__getitem__, order), map(notes.__getitem__, order)
            )
            if voiceprint.speech_seconds <= 0:
                raise ValueError
        except ValueError, LookupError, TypeError, SafetensorError:
            raise VoiceprintError(
                "this is not a voiceprint, or it is damaged; make it again from the audio", code="damaged_voiceprint"
            ) from None
        return voiceprint


def trials_with_speech(
    enrolments: Sequence[Voiceprint], tests: Sequence[Voiceprint], pairs: Ints
) -> tuple[Bools, list[tuple[Values, ...]], list[Values], Ints]:
    """Which of (2, N) `pairs` are `ok` on both sides; the values of such sides; and those pairs as indices of them."""
    usable = [np.array([item.status == "ok" for item in side], bool) for side in (enrolments, tests)]
    scored = usable[0][pairs[0]] & usable[1][pairs[1]]
    renumbered = [(np.cumsum(ok, dtype=np.int32) - 1)[side[scored]] for ok, side in zip(usable, pairs, strict=True)]
    enrolled = [item.recordings for item in enrolments if item.recordings]
    return scored, enrolled, [item.recordings[0] for item in tests if item.recordings], np.stack(renumbered)
