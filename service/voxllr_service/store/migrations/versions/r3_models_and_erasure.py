"""The initial key, keyed hashes of erased ids, speaker models, recordings' dates and labels, and folded ids."""

import sqlalchemy as sa
from alembic import op

from voxllr_service.store.names import fold_name

revision = "3"
down_revision = "2"


def _add_folded_ids() -> None:
    op.add_column("speakers", sa.Column("folded_id", sa.Text))
    connection = op.get_bind()
    rows = connection.execute(sa.text("SELECT key, id FROM speakers"))
    if values := [{"key": key, "folded_id": fold_name(speaker_id)} for key, speaker_id in rows]:
        connection.execute(sa.text("UPDATE speakers SET folded_id = :folded_id WHERE key = :key"), values)
    with op.batch_alter_table("speakers") as speakers:
        speakers.alter_column("folded_id", nullable=False)
    op.create_index("speakers_by_folded_id", "speakers", ["tenant", "folded_id"])


def upgrade() -> None:
    op.add_column("api_keys", sa.Column("initial", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_table(
        "audit_secrets",
        sa.Column("tenant", sa.String(256), primary_key=True),
        sa.Column("secret", sa.String(64), primary_key=True),
    )
    is_deletion = sa.text("action = 'delete'")
    op.create_index("audit_by_erased_id", "audit", ["detail"], sqlite_where=is_deletion, postgresql_where=is_deletion)
    op.create_table(
        "speaker_models",
        sa.Column("extractor", sa.String(64), primary_key=True),
        sa.Column("model_id", sa.String(64), nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.add_column("recordings", sa.Column("created_at", sa.DateTime))
    op.add_column("recordings", sa.Column("label", sa.Text))
    op.create_index("recordings_by_extractor", "recordings", ["extractor"])
    op.add_column("voiceprints", sa.Column("scoring_extractor", sa.String(64)))
    _add_folded_ids()
