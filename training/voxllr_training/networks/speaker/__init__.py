"""Training of the embedded speaker network."""
