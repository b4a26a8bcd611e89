"""The confusion matrix, and the F1 scores that follow from it."""

import numpy as np


def class_counts(
    groups: np.ndarray,
    y: np.ndarray,
    group_count: int,
    classes: int,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Count the rows of each class in each group, in an array of shape (groups, classes)."""
    counts = np.bincount(groups * classes + y, weights, group_count * classes)
    return counts.reshape(group_count, classes)


def confusion(
    y: np.ndarray, predicted: np.ndarray, classes: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Compute the confusion matrix, with true classes as rows and predicted ones as columns."""
    return class_counts(y, predicted, classes, classes, weights)


def class_f1(matrix: np.ndarray) -> np.ndarray:
    totals = matrix.sum(axis=0) + matrix.sum(axis=1)
    return np.asarray(2 * matrix.diagonal() / np.maximum(totals, 1e-12))


def weighted_f1(matrix: np.ndarray) -> float:
    support = matrix.sum(axis=1)
    return float(class_f1(matrix) @ support / support.sum())
