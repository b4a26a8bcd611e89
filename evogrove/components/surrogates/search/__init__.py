"""Searches surrogate trees with NSGA-II, by local search or by the thesis's random operators."""
