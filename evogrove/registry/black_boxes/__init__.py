"""Loads anyone's MLflow model, and gets its predictions for raw rows."""
