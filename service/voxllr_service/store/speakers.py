"""Reads and writes of one tenant's speakers. Each write is one transaction, with its entry in the audit trail."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, case, delete, exists, func, insert, select, update

from voxllr.arrays import Floats
from voxllr.bundle.speaker_models import list_retired_extractors
from voxllr.errors import InputError
from voxllr.formats.names import normalize_id
from voxllr.tasks.speaker.voiceprint import Voiceprint
from voxllr_service.errors import SpeakerExistsError, UnknownSpeakerError
from voxllr_service.store.groups import resolve_group
from voxllr_service.store.names import fold_name
from voxllr_service.store.results import Speaker, SpeakerPage
from voxllr_service.store.scope import Scope, now
from voxllr_service.store.speaker_models import BundleFinder, drop_unused_models, retain_models
from voxllr_service.store.tables import members, recordings, removals, speaker_models, speakers, voiceprints

_PAGE = 5000  # vectors read in one transaction, so that writers never wait long
_HAS_AUDIO = func.length(recordings.c.audio) > 0


@dataclass(frozen=True)
class NewRecording:
    digest: str
    audio: bytes  # empty if it is not to be kept
    voiceprint: Voiceprint
    label: str | None = None


class StoredRecording(NamedTuple):
    has_audio: bool
    extractor: str | None  # of the voiceprint that is stored in place of the audio
    label: str | None
    created_at: datetime | None


@dataclass(frozen=True)
class Stored:
    """`voiceprint` is None until it has been derived for this extractor."""

    key: int
    id: str
    revision: int
    voiceprint: Voiceprint | None


def _build_content_columns(item: NewRecording) -> dict[str, Any]:
    if item.audio:
        return {"audio": item.audio, "extractor": None, "voiceprint": None}
    return {"audio": b"", "extractor": item.voiceprint.extractor, "voiceprint": item.voiceprint.to_bytes()}


class SpeakerStore:
    """The store as one extractor sees it. Other extractors' voiceprints lie beside its own.

    A speaker who has recordings without audio is seen through the extractor that made those, whose model
    `find_bundle` supplies for the store to keep.
    """

    def __init__(
        self,
        scope: Scope,
        extractor: str,
        search_vector: Callable[[Voiceprint], Floats],
        find_bundle: BundleFinder = lambda extractor: None,
    ) -> None:
        self.scope = scope
        self.extractor = extractor
        self.search_vector = search_vector
        self._find_bundle = find_bundle
        self._transaction = scope.database.transaction

    @property
    def _own(self) -> Any:
        return (voiceprints.c.speaker == speakers.c.key) & (voiceprints.c.extractor == self.extractor)

    def enrol(self, speaker_id: str, new: Sequence[NewRecording], replace: bool) -> tuple[Speaker, bool]:
        """The enrolment, and whether it took another's place. A replaced speaker stays in their groups."""
        with self._transaction() as connection:
            written, fields = self.scope.tick(connection), {"recordings": 0, "speech_seconds": 0, "created_at": now()}
            key = old = self.scope.key_of(connection, speaker_id)
            if key is None:
                key, names = (
                    self.scope.tick(connection, +1),
                    {"tenant": self.scope.tenant, "id": normalize_id(speaker_id)},
                )
                connection.execute(
                    insert(speakers), {"key": key, "revision": key, "updated_at": now()} | names | fields
                )
            elif replace:
                self._forget_voiceprints(connection, key, written)
                connection.execute(delete(recordings).where(recordings.c.speaker == key))
                connection.execute(update(speakers).where(speakers.c.key == key).values(fields))
            else:
                raise SpeakerExistsError(
                    f"{speaker_id!r} is already enrolled; set replace to overwrite, or add recordings",
                    speaker=speaker_id,
                )
            distinct = list({item.digest: item for item in new}.values())
            self._insert_recordings(connection, key, distinct)
            self._update_speaker(connection, key, Voiceprint.merge(item.voiceprint for item in distinct))
            self._retain_models(connection, key, distinct)
            self.scope.record(connection, "replace" if old else "enrol", key)
            speaker = self._described(connection, speakers.c.key == key)[0]
        if old is not None:
            drop_unused_models(self.scope.database)
        return speaker, old is not None

    def update(
        self,
        stored: Stored,
        added: Sequence[NewRecording],
        changed: Sequence[NewRecording],
        labels: Mapping[str, str | None],
        voiceprint: Voiceprint,
    ) -> Speaker | None:
        """Add recordings, erase or store the audio of the `changed` ones, and set `labels` by digest.

        `voiceprint` is that of the result. Return None, without writing, if the speaker has changed since `stored`
        was read.
        """
        with self._transaction() as connection:
            written = self.scope.tick(connection)
            if not self._is_current(connection, stored):
                return None
            self._forget_voiceprints(connection, stored.key, written)
            self._insert_recordings(connection, stored.key, added)
            for item in changed:
                row = update(recordings).filter_by(speaker=stored.key, digest=item.digest)
                connection.execute(row.values(_build_content_columns(item)))
                self.scope.record(connection, "change_keep_audio", stored.key, str(bool(item.audio)).lower())
            for digest, label in labels.items():
                connection.execute(update(recordings).filter_by(speaker=stored.key, digest=digest).values(label=label))
            self._update_speaker(connection, stored.key, voiceprint)
            self._retain_models(connection, stored.key, [*added, *changed])
            if added or not changed:
                self.scope.record(connection, "add_recordings", stored.key)
            speaker = self._described(connection, speakers.c.key == stored.key)[0]
        if changed:
            drop_unused_models(self.scope.database)
        return speaker

    def _is_current(self, connection: Connection, stored: Stored) -> bool:
        revision = connection.scalar(self.scope.select(speakers.c.revision).where(speakers.c.key == stored.key))
        return bool(revision == stored.revision)

    def _insert_recordings(self, connection: Connection, key: int, new: Sequence[NewRecording]) -> None:
        for item in new:
            row = {"speaker": key, "digest": item.digest, "label": item.label, "created_at": now()}
            connection.execute(insert(recordings), row | _build_content_columns(item))

    def _retain_models(self, connection: Connection, key: int, new: Sequence[NewRecording]) -> None:
        """Keep the models of the `new` recordings without audio, and the room to erase the speaker."""
        if extractors := {item.voiceprint.extractor for item in new if not item.audio}:
            retain_models(connection, extractors, self._find_bundle)
        self.scope.database.keep_room_to_erase(connection, key)

    def _update_speaker(self, connection: Connection, key: int, voiceprint: Voiceprint) -> None:
        """Advance the revision, and store the totals and the `voiceprint` of the speaker's present recordings."""
        written = self.scope.tick(connection)
        present = self._list_recordings(connection, key).values()
        totals = {"recordings": len(present), "speech_seconds": voiceprint.speech_seconds}
        connection.execute(
            update(speakers).where(speakers.c.key == key).values(revision=written, updated_at=now(), **totals)
        )
        # Otherwise no recording needs that extractor any more, and the voiceprint is derived again.
        if voiceprint.recordings and voiceprint.extractor in (self.extractor, *(item.extractor for item in present)):
            self._write(connection, key, written, voiceprint)

    def _write(self, connection: Connection, key: int, written: int, voiceprint: Voiceprint) -> None:
        row = {"speaker": key, "extractor": self.extractor, "written": written, "vector": b"", "content": b""}
        if voiceprint.status == "ok":
            row |= {"vector": self.search_vector(voiceprint).astype("<f4").tobytes(), "content": voiceprint.to_bytes()}
        if voiceprint.extractor != self.extractor:
            row["scoring_extractor"] = voiceprint.extractor
        connection.execute(insert(voiceprints), row)

    def _forget_voiceprints(self, connection: Connection, key: int, written: int) -> None:
        connection.execute(delete(voiceprints).where(voiceprints.c.speaker == key))
        connection.execute(insert(removals), {"written": written, "speaker": key})

    def remove(self, stored: Stored, digest: str, left: Voiceprint) -> bool:
        """Erase one recording. `left` is the voiceprint of the others.

        Return False, without writing, if the speaker has changed since `stored` was read.
        """
        is_current = False

        def work(connection: Connection) -> None:
            nonlocal is_current
            written = self.scope.tick(connection)
            if not (is_current := self._is_current(connection, stored)):
                return
            if len(self._list_recordings(connection, stored.key)) == 1:
                raise InputError(
                    f"this is the only recording of {stored.id!r}; delete or replace the speaker instead",
                    code="last_recording",
                    speaker=stored.id,
                )
            self._forget_voiceprints(connection, stored.key, written)
            connection.execute(delete(recordings).filter_by(speaker=stored.key, digest=digest))
            self._update_speaker(connection, stored.key, left)
            self.scope.record(connection, "remove_recording", stored.key)

        self.scope.database.erase(work)
        drop_unused_models(self.scope.database)
        return is_current

    def delete(self, speaker_id: str) -> None:
        def work(connection: Connection) -> None:
            written, key = self.scope.tick(connection, -1), self.scope.require(connection, speaker_id)
            self._forget_voiceprints(connection, key, written)
            connection.execute(delete(speakers).where(speakers.c.key == key))
            self.scope.record(connection, "delete", key, self.scope.hash_speaker_id(connection, speaker_id))

        self.scope.database.erase(work)
        drop_unused_models(self.scope.database)

    def keep(self, stored: Stored, voiceprint: Voiceprint) -> None:
        """Save a derived voiceprint, unless the speaker has changed meanwhile."""
        with self._transaction() as connection:
            written = self.scope.tick(connection)
            if self._is_current(connection, stored):
                connection.execute(delete(voiceprints).filter_by(speaker=stored.key, extractor=self.extractor))
                self._write(connection, stored.key, written, voiceprint)

    def _described(self, connection: Connection, *conditions: Any, limit: int = 1) -> list[Speaker]:
        has_shipped_model = recordings.c.extractor.in_([self.extractor, *list_retired_extractors()])
        has_stored_model = recordings.c.extractor.in_(select(speaker_models.c.extractor))
        derivable = exists().where(
            recordings.c.speaker == speakers.c.key, _HAS_AUDIO | has_shipped_model | has_stored_model
        )
        usable = case((voiceprints.c.written.is_(None), derivable), else_=func.length(voiceprints.c.vector) > 0)
        query = self.scope.select(speakers, usable.label("usable")).outerjoin(voiceprints, self._own)
        rows = connection.execute(query.where(*conditions).order_by(speakers.c.id).limit(limit)).all()
        groups, listed = defaultdict(list), members.c.speaker.in_([row.key for row in rows])
        for member in connection.execute(select(members).where(listed).order_by(members.c.name)):
            groups[member.speaker].append(member.name)
        return [
            Speaker(**row._mapping, status="ok" if row.usable else "enrol_again", groups=groups[row.key])
            for row in rows
        ]

    def describe(self, speaker_id: str) -> Speaker:
        with self._transaction(snapshot=True) as connection:
            return self._described(connection, speakers.c.key == self.scope.require(connection, speaker_id))[0]

    def page(self, after: str, limit: int, group: str | None = None, search: str | None = None) -> SpeakerPage:
        filters: list[Any] = [speakers.c.folded_id.contains(fold_name(search), autoescape=True)] if search else []
        with self._transaction() as connection:
            if group:
                member_keys = select(members.c.speaker).where(self.scope.owns(members))
                name = resolve_group(self.scope, connection, group)
                filters.append(speakers.c.key.in_(member_keys.filter_by(name=name)))
            found = self._described(connection, speakers.c.id > after, *filters, limit=limit + 1)
            counted = self.scope.select(func.count()).where(*filters)
            total = connection.scalars(counted).one() if filters else self.scope.state(connection)[1]
        return SpeakerPage(speakers=found[:limit], total=total, next=found[limit - 1].id if found[limit:] else None)

    def _fetch(self, connection: Connection, condition: Any) -> list[Stored]:
        query = self.scope.select(
            speakers.c.key, speakers.c.id, speakers.c.revision, voiceprints.c.content, by_key=True
        )
        empty = Voiceprint.speechless(self.extractor)
        return [
            Stored(
                key, name, revision, None if content is None else Voiceprint.from_bytes(content) if content else empty
            )
            for key, name, revision, content in connection.execute(
                query.outerjoin(voiceprints, self._own).where(condition)
            )
        ]

    def find(self, speaker_id: str) -> Stored:
        with self._transaction(snapshot=True) as connection:
            return self._fetch(connection, speakers.c.key == self.scope.require(connection, speaker_id))[0]

    def require(self, stored: Stored) -> None:
        """That the speaker has not been erased, whether or not another has their id now."""
        with self._transaction() as connection:
            if self.scope.key_of(connection, stored.id) != stored.key:
                raise UnknownSpeakerError(f"the speaker {stored.id!r} has been deleted", speaker=stored.id)

    def by_keys(self, keys: Sequence[int]) -> list[Stored]:
        with self._transaction() as connection:
            return self._fetch(connection, speakers.c.key.in_(keys))

    def pending(self, after: str, limit: int) -> list[Stored]:
        """Speakers without a voiceprint of this extractor, in order of id."""
        lacking = self.scope.select(speakers.c.key).where(speakers.c.id > after, ~exists().where(self._own))
        with self._transaction() as connection:
            keys = connection.scalars(lacking.order_by(speakers.c.id).limit(limit)).all()
        return sorted(self.by_keys(keys), key=lambda stored: keys.index(stored.key))

    def _recordings(self, key: int, *columns: Any) -> Any:
        query = self.scope.select(recordings.c.digest, *columns).join(recordings).where(speakers.c.key == key)
        return query.order_by(recordings.c.digest)

    def _list_recordings(self, connection: Connection, key: int) -> dict[str, StoredRecording]:
        query = self._recordings(key, _HAS_AUDIO, recordings.c.extractor, recordings.c.label, recordings.c.created_at)
        return {digest: StoredRecording(bool(kept), *rest) for digest, kept, *rest in connection.execute(query)}

    def list_recordings(self, key: int) -> dict[str, StoredRecording]:
        """Describe a speaker's recordings, by digest."""
        with self._transaction() as connection:
            return self._list_recordings(connection, key)

    def source(self, key: int, digest: str) -> bytes | Voiceprint | None:
        """The audio of the recording whose digest begins so, or else its voiceprint."""
        query = self._recordings(key, recordings.c.audio, recordings.c.voiceprint)
        with self._transaction() as connection:
            row = connection.execute(query.where(recordings.c.digest.startswith(digest))).first()
        if row and row.voiceprint:
            return Voiceprint.from_bytes(row.voiceprint)
        return (row.audio or None) if row else None

    def state(self) -> tuple[int, int]:
        with self._transaction() as connection:
            return self.scope.state(connection)

    def removed(self, since: int, until: int) -> Sequence[int]:
        """Keys to drop from an index. Those of other tenants are not in it."""
        query = select(removals.c.speaker).where(removals.c.written.between(since + 1, until))
        with self._transaction() as connection:
            return connection.scalars(query).all()

    def vectors(self, since: int, until: int) -> Iterator[tuple[int, str, bytes]]:
        """The search vectors that were written between two times of the clock, each with its key and extractor."""
        mine = self.scope.select(speakers.c.key).where(self._own).correlate(voiceprints).exists()
        query = select(
            voiceprints.c.written, voiceprints.c.speaker, voiceprints.c.scoring_extractor, voiceprints.c.vector
        ).where(voiceprints.c.extractor == self.extractor, mine)
        while True:
            page = query.where(voiceprints.c.written.between(since + 1, until)).order_by(voiceprints.c.written)
            with self._transaction() as connection:
                rows = connection.execute(page.limit(_PAGE)).all()
            yield from ((key, extractor or self.extractor, vector) for _, key, extractor, vector in rows)
            if len(rows) < _PAGE:
                return
            since = rows[-1].written
