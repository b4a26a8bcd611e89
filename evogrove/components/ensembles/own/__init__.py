"""Estimators of our own. They need only NumPy, SciPy and scikit-learn: scripts carry a copy."""
