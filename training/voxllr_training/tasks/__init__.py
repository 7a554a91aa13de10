"""Fitting, adapting and evaluating each task."""
