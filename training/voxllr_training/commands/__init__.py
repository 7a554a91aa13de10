"""The `eval` command, and what it shares with the other commands of this package."""
