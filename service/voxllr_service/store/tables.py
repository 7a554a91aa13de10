"""The schema at the latest migration.

Every write to a speaker first advances the one `clock` row. That puts writes in a single order, so a process that keeps
an index in memory can ask for exactly the changes that it has not seen. Times are in UTC.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    UniqueConstraint,
    false,
    text,
)

from voxllr_service.store.names import fold_name

REVISION = "3"
IS_DELETION = text("action = 'delete'")  # a literal, so that queries can use the partial index
metadata = MetaData()


def _owner() -> Column[int]:
    return Column("speaker", BigInteger, ForeignKey("speakers.key", ondelete="CASCADE"), primary_key=True)


clock = Table("clock", metadata, Column("now", BigInteger, nullable=False))
tenants = Table(
    "tenants",
    metadata,
    Column("name", String(256), primary_key=True),
    Column("changed", BigInteger, nullable=False),  # the clock at the last write
    Column("speakers", BigInteger, nullable=False),
)
keys = Table(
    "api_keys",
    metadata,
    Column("id", String(16), primary_key=True),
    Column("digest", String(64), nullable=False),  # SHA-256; the key is random, so a slow hash would add nothing
    Column("tenant", String(256), nullable=False),
    Column("role", String(16), nullable=False),
    Column("created_at", DateTime, nullable=False),
    Column("revoked_at", DateTime),
    Column("initial", Boolean, nullable=False, server_default=false()),  # created by the server, not configured
)
speakers = Table(
    "speakers",
    metadata,
    Column("key", BigInteger, primary_key=True, autoincrement=False),  # the clock at enrolment
    Column("id", String(256), nullable=False),
    Column("revision", BigInteger, nullable=False),  # the clock at the last change
    Column("recordings", Integer, nullable=False),
    Column("speech_seconds", Float, nullable=False),
    Column("created_at", DateTime, nullable=False),
    Column("updated_at", DateTime, nullable=False),
    Column("tenant", String(256), nullable=False),
    Column("folded_id", Text, nullable=False, default=lambda row: fold_name(row.get_current_parameters()["id"])),
    UniqueConstraint("tenant", "id", name="speakers_by_id"),
    Index("speakers_by_folded_id", "tenant", "folded_id"),
)
recordings = Table(
    "recordings",
    metadata,
    _owner(),
    Column("digest", String(64), primary_key=True),
    Column("audio", LargeBinary, nullable=False),  # WavPack; empty if the audio was not kept
    Column("extractor", String(64)),  # these two stand in for audio that was not kept
    Column("voiceprint", LargeBinary),
    Column("created_at", DateTime),  # both are null for a recording that was stored before revision 3
    Column("label", Text),
    Index("recordings_by_extractor", "extractor"),
)
# Shared by all tenants. A model is kept while a recording without audio needs it.
speaker_models = Table(
    "speaker_models",
    metadata,
    Column("extractor", String(64), primary_key=True),
    Column("model_id", String(64), nullable=False),
    Column("content", LargeBinary, nullable=False),
)
voiceprints = Table(
    "voiceprints",
    metadata,
    _owner(),
    Column("extractor", String(64), primary_key=True),
    Column("written", BigInteger, nullable=False),
    Column("vector", LargeBinary, nullable=False),  # little-endian float32; both are empty if nothing can be scored
    Column("content", LargeBinary, nullable=False),  # with a part for each recording
    Column("scoring_extractor", String(64)),  # null unless `vector` and `content` are of another extractor
    Index("voiceprints_by_time", "extractor", "written"),
)
members = Table(
    "members",
    metadata,
    _owner(),
    Column("name", String(256), primary_key=True),  # of the group
    Column("tenant", String(256), nullable=False),
    Index("members_by_group", "tenant", "name", "speaker"),
)
# When a speaker's voiceprints were dropped. A key says nothing about who it was.
removals = Table(
    "removals",
    metadata,
    Column("written", BigInteger, primary_key=True, autoincrement=False),
    Column("speaker", BigInteger, nullable=False),
)
audit = Table(
    "audit",
    metadata,
    Column("id", String(32), primary_key=True),  # a UUID of version 7, which sorts by time
    Column("tenant", String(256), nullable=False),
    Column("time", DateTime, nullable=False, index=True),
    Column("key", String(32), nullable=False),
    Column("action", String(32), nullable=False),
    Column("speaker", BigInteger, index=True),  # a key, which names nobody once the speaker is erased
    Column("detail", String(256)),  # of a deletion: the keyed hash of the speaker's id
    Index("audit_by_tenant", "tenant", "id"),
    Index("audit_by_erased_id", "detail", sqlite_where=IS_DELETION, postgresql_where=IS_DELETION),
)
# The keys of those hashes. A tenant has more than one only after an import.
audit_secrets = Table(
    "audit_secrets",
    metadata,
    Column("tenant", String(256), primary_key=True),
    Column("secret", String(64), primary_key=True),
)
