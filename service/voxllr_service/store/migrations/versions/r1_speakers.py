"""Speakers, their recordings and their voiceprints."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def _owner() -> sa.Column[int]:
    return sa.Column("speaker", sa.BigInteger, sa.ForeignKey("speakers.key", ondelete="CASCADE"), primary_key=True)


def upgrade() -> None:
    clock = op.create_table(
        "clock", sa.Column("now", sa.BigInteger, nullable=False), sa.Column("speakers", sa.BigInteger, nullable=False)
    )
    op.bulk_insert(clock, [{"now": 0, "speakers": 0}])
    op.create_table(
        "speakers",
        sa.Column("key", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("id", sa.String(256), nullable=False, unique=True),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("recordings", sa.Integer, nullable=False),
        sa.Column("speech_seconds", sa.Float, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("updated_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "recordings",
        _owner(),
        sa.Column("digest", sa.String(64), primary_key=True),
        sa.Column("audio", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "voiceprints",
        _owner(),
        sa.Column("extractor", sa.String(64), primary_key=True),
        sa.Column("written", sa.BigInteger, nullable=False),
        sa.Column("vector", sa.LargeBinary, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_index("voiceprints_by_time", "voiceprints", ["extractor", "written"])
    op.create_table(
        "removals",
        sa.Column("written", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("speaker", sa.BigInteger, nullable=False),
    )
