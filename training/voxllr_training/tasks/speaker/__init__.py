"""Fitting, adapting and evaluating the speaker task."""
