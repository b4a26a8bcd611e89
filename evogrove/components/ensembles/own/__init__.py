"""Our own estimators. Exported scripts copy them, so they use only NumPy, SciPy and sklearn."""
