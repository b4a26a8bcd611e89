"""Evaluates a model from its predictions for some rows: scores, curves, slices and drift."""
