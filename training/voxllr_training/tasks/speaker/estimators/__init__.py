"""Estimators of the speaker systems."""
