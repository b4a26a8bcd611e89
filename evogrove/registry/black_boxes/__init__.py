"""Loads anyone's MLflow model, and asks it about raw rows."""
