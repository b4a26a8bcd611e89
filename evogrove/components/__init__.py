"""The algorithms, as scikit-learn estimators. Nothing here imports MLflow."""
