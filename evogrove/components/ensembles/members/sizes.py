"""How much there is to read in a fitted classifier."""

from typing import Any

import numpy as np


def model_size(classifier: Any) -> int:
    """Splits, conditions, coefficients, table rows, probabilities or stored rows; at least 1."""
    return max(1, int(_size(classifier)))


def _size(model: Any) -> float:
    if hasattr(model, "size_"):
        return float(model.size_)
    if hasattr(model, "tree_"):
        return float(model.tree_.node_count // 2)
    if hasattr(model, "estimators_"):
        parts = (
            model.estimators_.ravel()
            if isinstance(model.estimators_, np.ndarray)
            else model.estimators_
        )
        return sum(map(_size, parts))
    if hasattr(model, "get_booster"):
        # Counting splits means parsing the model, which takes as long as a small fit.
        return float(len(model.get_booster().save_raw()) // 70)
    if hasattr(model, "_predictors"):
        return float(sum(len(tree.nodes) // 2 for stage in model._predictors for tree in stage))
    if hasattr(model, "support_"):
        return float(len(model.support_))
    if hasattr(model, "n_samples_fit_"):
        return float(model.n_samples_fit_)
    arrays = getattr(model, "coefs_", None) or [
        getattr(model, name, ()) for name in ("coef_", "theta_", "var_", "rotations_")
    ]
    return float(sum(np.count_nonzero(array) for array in arrays))
