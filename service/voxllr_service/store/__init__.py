"""The database of enrolled speakers, in SQLite or PostgreSQL."""
