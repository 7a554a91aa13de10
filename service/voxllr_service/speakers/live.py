"""A stream that verifies or searches enrolled speakers."""

import json
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from voxllr.batch.outputs import without_defaults
from voxllr.live.stream import Stream, Update
from voxllr.tasks.speaker.takes import Take
from voxllr.warning_fields import build_warning_fields
from voxllr_service.errors import UnavailableError
from voxllr_service.speakers.enrolments import Enrolments
from voxllr_service.speakers.identification import Question, search_speakers
from voxllr_service.speakers.index import SearchIndex
from voxllr_service.speakers.results import Identification
from voxllr_service.store.scope import Action


class EnrolledStream:
    """The audit trail gets an entry for each decision, when the stream first reaches it.

    A speaker is verified as they were enrolled when the stream opened, and no longer once they are erased.
    """

    def __init__(
        self,
        enrolments: Enrolments,
        index: SearchIndex,
        speaker_id: str | None,
        search: Question | None,
        **options: Any,
    ) -> None:
        """`options` go to `Stream`."""
        self._enrolments, self._index, self._search = enrolments, index, search
        self._noted: set[tuple[Action, int | None, str | None]] = set()
        self._seen, self._stored = index.seen, enrolments.store.find(speaker_id) if speaker_id else None
        if self._stored:
            options["enroll"] = enrolments.takes(self._stored)
        if search and search.group:
            enrolments.groups.keys(search.group)
        self.stream = Stream(enrolments.recognizer, identify=self._identify if search else None, **options)

    def _note(self, action: Action, speaker: int | None, detail: str | None) -> None:
        if (entry := (action, speaker, detail)) not in self._noted:
            self._enrolments.note(*entry)
            self._noted.add(entry)

    def _identify(self, voice: Take) -> Identification:
        assert self._search
        found, matched_keys = search_speakers(self._enrolments, self._index, [voice], self._search)
        for key in matched_keys or (None,):
            self._note("identify", key, self._search.group)
        return found

    def message(self, update: Update) -> str:
        if self._stored and update.verify:
            if (seen := self._index.seen) != self._seen:  # the tenant's speakers have changed
                with suppress(UnavailableError):
                    self._enrolments.store.require(self._stored)
                    self._seen = seen
            self._note("verify", self._stored.key, update.verify.decision)
        return stream_message(update, self._enrolments.recognizer.bundle.id)


def stream_message(update: Update, bundle: str) -> str:
    """JSON, in which each result is as its HTTP endpoint gives it."""
    results = {
        "language": update.language and without_defaults(update.language),
        "verify": update.verify and asdict(update.verify),
        "identify": update.identify and update.identify.model_dump(),
    }
    given = {name: result | {"bundle": bundle} for name, result in results.items() if result}
    warnings = {"warnings": update.warnings, **build_warning_fields(update.warnings)} if update.warnings else {}
    return json.dumps({"type": update.type, "seconds": update.seconds, **given, **warnings})
