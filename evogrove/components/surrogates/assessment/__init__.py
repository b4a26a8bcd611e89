"""Measures on held-out rows how far a surrogate tree can be trusted."""
