"""Fitting that both tasks use. A function named `fit_*` with a `Job` is a kind of stage in a recipe."""
