"""Fitting, adapting and evaluating the language task."""
