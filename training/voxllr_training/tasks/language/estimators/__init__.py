"""Estimators of the language systems."""
