"""One tenant's speakers under the current bundle: enrol, look up, and derive voiceprints again."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial

from voxllr.arrays import Floats
from voxllr.audio.files import AudioFile
from voxllr.batch.failures import Failure
from voxllr.errors import LimitError
from voxllr.recognizer import Recognizer
from voxllr.segmentation.segmenter import Party
from voxllr.tasks.speaker.conversion import check_extractor, find_required_extractor
from voxllr.tasks.speaker.ignoring import EnrolledVoice
from voxllr.tasks.speaker.mismatch import reject_mismatched_takes
from voxllr.tasks.speaker.selection import Selector
from voxllr.tasks.speaker.strangers import require_one_speaker
from voxllr.tasks.speaker.takes import Side, Take, merged, take_of, warnings_of
from voxllr.tasks.speaker.voiceprint import Voiceprint, validate_one_extractor
from voxllr_service.errors import EnrolAgainError, NotFoundError, UnavailableError
from voxllr_service.speakers.names import checked_name
from voxllr_service.speakers.recordings import (
    ID_DIGITS,
    Prepared,
    encode_wav,
    has_audio,
    is_linked,
    linked,
    prepare,
    recording_id,
    speech_of,
    values_digest,
)
from voxllr_service.speakers.resending import UploadPlan, plan_uploads
from voxllr_service.speakers.results import Enrolled, Recording
from voxllr_service.store.audit import AuditTrail
from voxllr_service.store.groups import GroupStore
from voxllr_service.store.results import Speaker
from voxllr_service.store.scope import Action, Scope
from voxllr_service.store.speakers import SpeakerStore, Stored

_MOST_IGNORED = 2000  # speakers of a group


@dataclass(frozen=True)
class Policy:
    """How recordings are enrolled."""

    keep_audio: bool = True
    force: bool = False
    replace: bool = False
    label: str | None = None  # of every recording; the default is its file name


def _index_parts(voiceprint: Voiceprint) -> dict[str, Voiceprint]:
    return {recording_id(part): part for part in voiceprint.parts() if part.recordings}


class Enrolments:
    def __init__(self, recognizer: Recognizer, scope: Scope, trail: AuditTrail) -> None:
        self.recognizer, self.scope, self.trail = recognizer, scope, trail
        self.store = SpeakerStore(
            scope, recognizer.bundle.extractor, self.search_vector, recognizer.find_speaker_bundle
        )
        self.groups = GroupStore(scope)

    def search_vector(self, voiceprint: Voiceprint) -> Floats:
        return self.recognizer.speakers.get_engine(voiceprint.extractor).backend.search_vector(voiceprint.recordings)

    def note(self, action: Action, speaker: int | None, detail: str | None = None) -> None:
        self.trail.note(self.scope.entry(action, speaker, detail))

    def prepare(self, selector: Selector, given: Sequence[AudioFile | Voiceprint], policy: Policy) -> list[Prepared]:
        """Of those with one voiceprint, such as a file and the voiceprint that was made of it, the first counts."""
        voiceprints = [item for item in given if isinstance(item, Voiceprint)]
        extractor = validate_one_extractor(voiceprints) or self.store.extractor
        distinct: dict[str, Prepared] = {}
        for recording in given:
            for item in prepare(selector, recording, policy.keep_audio, policy.label, extractor):
                distinct.setdefault(values_digest(item.recording.voiceprint), item)
        return list(distinct.values())

    def _build_reply(self, speaker: Speaker, prepared: Sequence[Prepared], extractor: str) -> Enrolled:
        warnings = warnings_of([item.take for item in prepared]) + check_extractor(self.recognizer.speakers, extractor)
        return Enrolled(**vars(speaker), warnings=warnings)

    def enrol(self, speaker_id: str, prepared: Sequence[Prepared], policy: Policy) -> tuple[Enrolled, bool]:
        """The enrolment, and whether it took another's place."""
        takes = [item.take for item in prepared]
        if not policy.force:
            reject_mismatched_takes(takes)
            require_one_speaker(self.recognizer.speakers, [[take] for take in takes])
        speaker, replaced = self.store.enrol(speaker_id, [item.recording for item in prepared], policy.replace)
        return self._build_reply(speaker, prepared, takes[0].voiceprint.extractor), replaced

    def _plan_uploads(self, stored: Stored, prepared: Sequence[Prepared], policy: Policy) -> tuple[Stored, UploadPlan]:
        """Bring the speaker and the uploads to one extractor, and match the uploads to the stored recordings."""
        voiceprint = self.voiceprint(stored)
        stored_takes = self.takes(replace(stored, voiceprint=voiceprint)) if voiceprint.recordings else []
        sent_takes = [item.take for item in prepared if not item.prepare_again]
        extractor = find_required_extractor([*stored_takes, *sent_takes]) or voiceprint.extractor
        if extractor != voiceprint.extractor:
            voiceprint = self._build_voiceprint(stored.key, extractor)
        uploads = [item.convert(extractor) for item in prepared]
        plan = plan_uploads(
            self.store, stored.key, _index_parts(voiceprint), uploads, policy.keep_audio, bool(policy.label)
        )
        return replace(stored, voiceprint=voiceprint), plan

    def compare_uploads(self, speaker_id: str, prepared: Sequence[Prepared], policy: Policy) -> UploadPlan:
        """Return what `add` would change. Raise if that is no new recording, and the speaker cannot be scored."""
        stored, plan = self._plan_uploads(self.store.find(speaker_id), prepared, policy)
        if not plan.added and not plan.changed:
            self.takes(stored)
        return plan

    def add(self, speaker_id: str, prepared: Sequence[Prepared], policy: Policy) -> Enrolled:
        """Add recordings, and apply `keep_audio` and `label` to those that the speaker has already.

        The check runs outside the store's lock, and runs again if the enrolment has changed by the write.
        """
        if not policy.force:
            reject_mismatched_takes([item.take for item in prepared])
        while True:
            stored, plan = self._plan_uploads(self.store.find(speaker_id), prepared, policy)
            enrolled = self.takes(stored)
            if not policy.force:
                sides = [enrolled, *([item.take] for item in plan.added)]
                require_one_speaker(self.recognizer.speakers, sides, anchored=True)
            added = [item.recording for item in plan.added]
            parts = _index_parts(merged(enrolled))
            parts |= {recording_id(item.voiceprint): item.voiceprint for item in (*plan.changed, *added)}
            voiceprint = Voiceprint.merge(parts.values())
            if speaker := self.store.update(stored, added, plan.changed, plan.labels, voiceprint):
                return self._build_reply(speaker, prepared, self._refresh_voiceprint(stored.key))

    def _refresh_voiceprint(self, key: int) -> str:
        """Derive the speaker's voiceprint if a write has left none, and return its extractor."""
        found = self.store.by_keys([key])
        return self.voiceprint(found[0]).extractor if found else self.store.extractor

    def recordings(self, speaker_id: str) -> list[Recording]:
        """In the order of the voiceprint, and then those that are not in it."""
        stored = self.store.find(speaker_id)
        parts = _index_parts(self.voiceprint(stored))
        rows = {digest[:ID_DIGITS]: row for digest, row in self.store.list_recordings(stored.key).items()}
        return [
            Recording(
                id=name,
                audio=row.has_audio,
                speech_seconds=parts[name].speech_seconds if name in parts else 0,
                label=row.label,
                created_at=row.created_at,
            )
            for name in parts | rows
            if (row := rows.get(name))
        ]

    def _find_digest(self, stored: Stored, recording: str) -> str:
        for digest in self.store.list_recordings(stored.key):
            if digest[:ID_DIGITS] == recording:
                return digest
        message = f"{stored.id!r} has no recording {recording!r}"
        raise NotFoundError(message, code="unknown_recording", speaker=stored.id, recording=recording)

    def read_wav(self, speaker_id: str, recording: str) -> bytes:
        """Return the kept audio of `recording` as a WAV file, once its playback is in the audit trail."""
        stored = self.store.find(speaker_id)
        audio = self.store.source(stored.key, self._find_digest(stored, recording))
        if not isinstance(audio, bytes):
            message = f"the store keeps no audio of the recording {recording!r} of {stored.id!r}"
            raise NotFoundError(message, code="audio_not_kept", speaker=stored.id, recording=recording)
        with self.scope.database.transaction() as connection:
            self.scope.record(connection, "play_recording", stored.key, recording)
        return encode_wav(audio)

    def remove(self, speaker_id: str, recording: str) -> None:
        """The remaining voiceprint is computed outside the store's lock, and again if the enrolment has changed."""
        while True:
            stored = self.store.find(speaker_id)
            digest = self._find_digest(stored, recording)
            parts = _index_parts(self.voiceprint(stored))
            remaining = self._merged([part for name, part in parts.items() if name != recording])
            if self.store.remove(stored, digest, remaining):
                self._refresh_voiceprint(stored.key)
                return

    def _merged(self, parts: Sequence[Voiceprint]) -> Voiceprint:
        return Voiceprint.merge(parts or [Voiceprint.speechless(self.store.extractor)])

    def voiceprint(self, stored: Stored) -> Voiceprint:
        """One that is missing, unusable, or stored without links to its recordings, is derived from them."""
        voiceprint = stored.voiceprint
        return voiceprint if voiceprint and voiceprint.recordings and is_linked(voiceprint) else self.derive(stored)

    def _choose_extractor(self, key: int) -> str:
        """Return the available extractor that can use most of the speaker's recordings. The current one wins a tie."""
        counts = Counter(row.extractor for row in self.store.list_recordings(key).values() if row.extractor)
        available = [extractor for extractor in sorted(counts) if self.recognizer.find_speaker_bundle(extractor)]
        return max([self.store.extractor, *available], key=counts.__getitem__)

    def _build_voiceprint(self, key: int, extractor: str) -> Voiceprint:
        engine = self.recognizer.speakers.get_engine(extractor)
        parts = []
        for digest in self.store.list_recordings(key):
            source = self.store.source(key, digest)
            if isinstance(source, bytes):
                speech = speech_of(engine, source)
                take = take_of(speech, engine.voiceprint_of(speech, check_voices=False))
                parts.append(linked(take.voiceprint, digest, True))
            elif source and source.extractor == extractor:
                parts.append(source)
        return self._merged(parts)

    def derive(self, stored: Stored) -> Voiceprint:
        """Nothing is refused here. A recording that cannot be used adds nothing, but stays stored."""
        voiceprint = self._build_voiceprint(stored.key, self._choose_extractor(stored.key))
        if voiceprint.recordings or stored.voiceprint is None or stored.voiceprint.recordings:
            with suppress(UnavailableError):  # a full disk need not stop verification
                self.store.keep(stored, voiceprint)
        return voiceprint

    def takes(self, stored: Stored, derive: bool = True) -> list[Take]:
        """Without `derive`, a voiceprint that has no links to its audio is used as it is."""
        voiceprint = (None if derive else stored.voiceprint) or self.voiceprint(stored)
        if voiceprint.status != "ok":
            self.store.require(stored)
            raise EnrolAgainError(
                f"enroll {stored.id!r} again, with `replace`: the store holds neither speech to derive a voiceprint "
                "from, nor the speaker model that made theirs",
                speaker=stored.id,
            )
        warnings = check_extractor(self.recognizer.speakers, voiceprint.extractor)
        takes = [replace(take, warnings=warnings) for take in Take.all_of(voiceprint)]
        if not is_linked(voiceprint):
            return takes
        return [
            replace(take, read=partial(self._read, stored.key, take.voiceprint), check_voices=False)
            if has_audio(take.voiceprint)
            else take
            for take in takes
        ]

    def _read(self, key: int, part: Voiceprint) -> Party:
        if not isinstance(audio := self.store.source(key, recording_id(part)), bytes):
            message = "the speaker was changed or deleted while this request ran; send it again"
            raise UnavailableError(message, code="speaker_changed")
        return speech_of(self.recognizer.speakers.get_engine(part.extractor), audio)

    def for_trials(self, speaker_id: str) -> Side | Failure:
        self.note("trials", (stored := self.store.find(speaker_id)).key)
        try:
            return self.takes(stored)
        except EnrolAgainError as error:
            return Failure("enrol_again", str(error), error.code, error.parameters)

    def _load_voice(self, stored: Stored, group: str | None = None) -> EnrolledVoice:
        """A member of `group` enters the audit trail once, when a party first matches them."""
        on_match = cache(partial(self.note, "ignore", stored.key, group)) if group else None
        voiceprint = merged(self.takes(stored, derive=False))
        return EnrolledVoice(voiceprint, speaker_id=stored.id, group=group, on_match=on_match)

    def voices(self, reference: str) -> list[EnrolledVoice]:
        """Of `speaker:ID`, or of each member of `group:NAME`."""
        kind, _, name = reference.partition(":")
        name = checked_name(name)
        if kind == "speaker":
            stored = self.store.find(name)
            self.note("ignore", stored.key)
            return [self._load_voice(stored)]
        if len(keys := self.groups.keys(name)) > _MOST_IGNORED:
            message = f"the group {name!r} has more than the limit of {_MOST_IGNORED:,} speakers to ignore"
            raise LimitError(message, code="ignored_group_too_large", group=name, limit=_MOST_IGNORED)
        self.note("ignore", None, name)
        try:
            return [self._load_voice(stored, name) for stored in self.store.by_keys(keys)]
        except EnrolAgainError:
            if self.scope.can_list_speakers:
                raise
            raise EnrolAgainError(f"a member of the group {name!r} must be enrolled again", group=name) from None
