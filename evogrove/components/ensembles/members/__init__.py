"""Fitting members: their preprocessing, shared fits and cached predictions."""
