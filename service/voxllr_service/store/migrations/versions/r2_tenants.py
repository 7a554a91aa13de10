"""Tenants, keys, groups, the audit trail, and recordings without audio. Every speaker joins the tenant `default`."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def _text(name: str, length: int = 256, primary_key: bool = False) -> sa.Column[str]:
    return sa.Column(name, sa.String(length), nullable=False, primary_key=primary_key)


def upgrade() -> None:
    op.create_table(
        "tenants",
        _text("name", primary_key=True),
        sa.Column("changed", sa.BigInteger, nullable=False),
        sa.Column("speakers", sa.BigInteger, nullable=False),
    )
    op.execute("INSERT INTO tenants SELECT 'default', now, speakers FROM clock")
    with op.batch_alter_table("clock") as clock:
        clock.drop_column("speakers")
    op.add_column("speakers", sa.Column("tenant", sa.String(256), nullable=False, server_default="default"))
    # SQLite left the constraint unnamed. The convention gives it the name that PostgreSQL chose.
    with op.batch_alter_table("speakers", naming_convention={"uq": "%(table_name)s_%(column_0_name)s_key"}) as speakers:
        speakers.drop_constraint("speakers_id_key", type_="unique")
        speakers.create_unique_constraint("speakers_by_id", ["tenant", "id"])
        speakers.alter_column("tenant", server_default=None)
    op.add_column("recordings", sa.Column("extractor", sa.String(64)))
    op.add_column("recordings", sa.Column("voiceprint", sa.LargeBinary))
    op.create_table(
        "api_keys",
        _text("id", 16, primary_key=True),
        _text("digest", 64),
        _text("tenant"),
        _text("role", 16),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("revoked_at", sa.DateTime),
    )
    op.create_table(
        "members",
        sa.Column("speaker", sa.BigInteger, sa.ForeignKey("speakers.key", ondelete="CASCADE"), primary_key=True),
        _text("name", primary_key=True),
        _text("tenant"),
        sa.Index("members_by_group", "tenant", "name", "speaker"),
    )
    op.create_table(
        "audit",
        _text("id", 32, primary_key=True),
        _text("tenant"),
        sa.Column("time", sa.DateTime, nullable=False, index=True),
        _text("key", 32),
        _text("action", 32),
        sa.Column("speaker", sa.BigInteger, index=True),
        sa.Column("detail", sa.String(256)),
        sa.Index("audit_by_tenant", "tenant", "id"),
    )
