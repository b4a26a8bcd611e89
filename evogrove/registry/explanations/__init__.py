"""Attaches explanations to model versions, and finds the rows to explain them on."""
