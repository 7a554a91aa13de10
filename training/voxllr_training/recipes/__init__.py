"""Recipes: their format, the built-in ones, and fitting their stages in order."""
