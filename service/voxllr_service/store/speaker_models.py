"""The speaker models behind recordings without audio. A model is kept while any tenant has such a recording."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from sqlalchemy import Connection, delete, exists, insert, select, update

from voxllr.bundle.contents import Bundle
from voxllr.bundle.folder import deserialize_bundle, read_bundle, serialize_bundle
from voxllr.bundle.speaker_models import get_speaker_model, load_retired_model
from voxllr.errors import InputError
from voxllr.runtime.settings import RuntimeSettings
from voxllr_service.errors import UnavailableError
from voxllr_service.store.database import Database
from voxllr_service.store.tables import clock, recordings, speaker_models

type BundleFinder = Callable[[str], Bundle | None]

_IS_UNUSED = ~exists().where(recordings.c.extractor == speaker_models.c.extractor)


def _lock_clock(connection: Connection) -> None:
    """Wait for other writers of speakers, and exclude them until the transaction ends."""
    connection.execute(update(clock).values(now=clock.c.now))


def _list_model_extractors(connection: Connection) -> set[str]:
    return set(connection.scalars(select(speaker_models.c.extractor)))


def _list_required_extractors(connection: Connection) -> Sequence[str]:
    query = select(recordings.c.extractor).where(recordings.c.extractor.is_not(None)).distinct()
    return connection.scalars(query).all()


def _insert_model(connection: Connection, bundle: Bundle) -> None:
    model = get_speaker_model(bundle)
    row = {"extractor": model.extractor, "model_id": model.id, "content": serialize_bundle(model)}
    connection.execute(insert(speaker_models), row)


def read_model(database: Database, extractor: str) -> bytes | None:
    with database.transaction() as connection:
        return connection.scalar(select(speaker_models.c.content).where(speaker_models.c.extractor == extractor))


def retain_models(connection: Connection, extractors: Iterable[str], find_bundle: BundleFinder) -> None:
    """Add the models of those `extractors` that the store lacks. The caller has locked the clock."""
    for extractor in set(extractors) - _list_model_extractors(connection):
        if bundle := find_bundle(extractor):
            _insert_model(connection, bundle)


def add_missing_models(database: Database, find_bundle: BundleFinder) -> None:
    """Add the models of recordings that were migrated or imported without theirs, where they are available."""
    with database.transaction() as connection:
        missing = set(_list_required_extractors(connection)) - _list_model_extractors(connection)
    if available := [extractor for extractor in missing if find_bundle(extractor)]:
        with database.transaction() as connection:
            _lock_clock(connection)
            retain_models(connection, available, find_bundle)


def drop_unused_models(database: Database) -> None:
    """This is no part of an erasure's transaction, which must succeed on a full disk. A failure is retried later."""
    with suppress(UnavailableError):
        with database.transaction() as connection:
            has_unused = connection.scalar(select(speaker_models.c.extractor).where(_IS_UNUSED).limit(1))
        if has_unused:
            with database.transaction() as connection:
                _lock_clock(connection)
                connection.execute(delete(speaker_models).where(_IS_UNUSED))


def export_models(reading: Connection, writing: Connection) -> None:
    """Copy the models of the recordings that `writing` holds."""
    query = select(speaker_models).where(speaker_models.c.extractor.in_(_list_required_extractors(writing)))
    for row in reading.execute(query).mappings():
        writing.execute(insert(speaker_models), dict(row))


def _find_packaged_copy(model: Bundle, settings: RuntimeSettings) -> Bundle | None:
    """Return the speaker model of this package that has the same parameters as `model`."""
    packaged = get_speaker_model(load_retired_model(model.extractor, settings) or read_bundle(None, settings))
    return packaged if packaged.id == get_speaker_model(model).id else None


def import_models(reading: Connection, writing: Connection, trust_models: bool = False) -> None:
    """Add the models of an export. One that the store already has is never replaced.

    A model holds ONNX graphs that the server runs, may name files to read or download, and sets the scores of every
    tenant's voiceprints of its extractor. So one that this package does not ship needs `trust_models`.
    """
    settings = RuntimeSettings()
    known_extractors = _list_model_extractors(writing)
    query = select(speaker_models).where(speaker_models.c.extractor.not_in(known_extractors))
    for row in reading.execute(query):
        model = deserialize_bundle(row.content, settings)
        if model.extractor != row.extractor or not model.speaker:
            message = f"the export's speaker model {row.extractor} is not the model of that extractor"
            raise InputError(message, code="invalid_speaker_model", extractor=row.extractor)
        packaged = _find_packaged_copy(model, settings)
        if not (packaged or trust_models):
            raise InputError(
                f"the export holds the speaker model {row.extractor}, which this voxllr does not ship and whose ONNX "
                "graphs the server would run; add --trust-models if you trust its source",
                code="untrusted_speaker_model",
                extractor=row.extractor,
            )
        _insert_model(writing, packaged or model)
