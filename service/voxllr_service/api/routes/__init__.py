"""Routes validate, delegate and serialise."""
