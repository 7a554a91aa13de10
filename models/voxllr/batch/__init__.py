"""Scoring many files. Each is processed once, and one that cannot be used spoils only its own results."""
