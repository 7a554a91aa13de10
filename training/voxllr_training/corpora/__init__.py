"""Labelled audio as users bring it, and which of its rows may be fitted on."""
