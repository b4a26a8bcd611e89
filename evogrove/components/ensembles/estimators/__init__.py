"""The four ensemble searches as scikit-learn estimators, and the base that they share."""
