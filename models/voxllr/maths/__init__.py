"""Formulas that several parts share: spectra, mixtures, subspaces and error rates."""
