"""Alembic migrations of the speaker store."""
