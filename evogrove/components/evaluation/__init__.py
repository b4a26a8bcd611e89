"""Judges a model by its answers for some rows, with no search and no store."""
