"""The small networks that voxllr ships. Only this package imports torch: install the `networks` extra."""
