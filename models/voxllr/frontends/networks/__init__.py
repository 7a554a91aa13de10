"""Stages on trained neural networks."""
