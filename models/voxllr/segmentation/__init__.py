"""From decoded audio to parties, each with its spans of speech."""
