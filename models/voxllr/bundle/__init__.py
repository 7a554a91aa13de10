"""A bundle: every model that scoring needs, and how it is named and stored."""
