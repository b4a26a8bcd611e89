"""Stores our models as files, and wraps these as an MLflow model."""
