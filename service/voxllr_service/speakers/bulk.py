"""Enrol many speakers from files and a map. Each is one transaction, so a run that was cut off can be repeated."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from voxllr.audio.files import AudioFile
from voxllr.batch.failures import Failure
from voxllr.batch.trials import names_a_file, split_side
from voxllr.formats.names import NameIndex
from voxllr.formats.trials import Mention, read_enrolments
from voxllr.tasks.speaker.selection import Selector
from voxllr.tasks.speaker.takes import warnings_of
from voxllr_service.errors import SpeakerExistsError
from voxllr_service.speakers.enrolments import Enrolments, Policy
from voxllr_service.speakers.names import checked_name
from voxllr_service.speakers.results import BulkResult


class BulkEnrolment:
    """`listing` is the map's content and its name."""

    def __init__(
        self,
        enrolments: Enrolments,
        selector: Selector,
        files: Sequence[AudioFile],
        listing: tuple[bytes, str],
        policy: Policy,
        group: str | None,
    ) -> None:
        self._enrolments, self._selector, self._policy, self._group = enrolments, selector, policy, group
        self._files, self._index = files, NameIndex([file.name for file in files])
        self.models = read_enrolments(*listing, partial(names_a_file, self._index))

    def _file(self, mention: Mention) -> AudioFile:
        name, side = split_side(self._index, mention.id)
        excerpt = mention.apply_segments((file := self._files[self._index.find(name)]).excerpt)
        chosen = replace(excerpt, channel=side or mention.side or excerpt.channel, party=mention.party or excerpt.party)
        return replace(file, excerpt=chosen)

    def enrol(self, speaker_id: str) -> BulkResult:
        try:
            result = self._store(checked_name(speaker_id))
            if self._group:
                self._enrolments.groups.join(self._group, speaker_id)
        except SpeakerExistsError as error:
            detail = "this id is enrolled with other recordings; set `replace` to overwrite it"
            return BulkResult(
                id=speaker_id, status="exists", detail=detail, code=error.code, parameters=error.parameters
            )
        except Exception as error:
            failure = Failure.of(error, speaker_id)
            return BulkResult(
                id=speaker_id,
                status="failed",
                detail=failure.detail,
                code=failure.code,
                parameters=dict(failure.parameters),
            )
        return result

    def _store(self, speaker_id: str) -> BulkResult:
        enrolments, policy = self._enrolments, self._policy
        prepared = enrolments.prepare(self._selector, list(map(self._file, self.models[speaker_id])), policy)
        try:
            speaker, replaced = enrolments.enrol(speaker_id, prepared, policy)
        except SpeakerExistsError:
            plan = enrolments.compare_uploads(speaker_id, prepared, policy)
            if plan.added:
                raise
            if plan.changed:
                speaker = enrolments.add(speaker_id, prepared, policy)
                return BulkResult(id=speaker_id, status="updated", warnings=speaker.warnings)
            return BulkResult(id=speaker_id, status="unchanged", warnings=warnings_of([item.take for item in prepared]))
        return BulkResult(id=speaker_id, status="replaced" if replaced else "enrolled", warnings=speaker.warnings)
