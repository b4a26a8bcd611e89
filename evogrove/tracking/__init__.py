"""Turns searches and their results into MLflow runs, pictures and reports."""
