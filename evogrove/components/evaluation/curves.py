"""The ROC, precision-recall, cost and reliability curves of the positive class."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from evogrove.components.evaluation.scores import Scores, rate

_MAX_POINTS = 200
_MAX_BINS = 10
_MIN_ROWS_PER_BIN = 20


class Curves(NamedTuple):
    """The ROC, precision-recall and cost curves by threshold, and the calibration curve by bin."""

    thresholds: pd.DataFrame
    reliability: pd.DataFrame


def curves(scores: Scores) -> Curves | None:
    """Compute the curves, if there are probabilities and both positive and negative rows."""
    scorer = scores.scorer
    positive = scores.y == scorer.positive
    if scores.probabilities is None or positive.all() or not positive.any():
        return None
    order = np.argsort(-scores.probabilities[:, scorer.positive], kind="stable")
    probabilities = scores.probabilities[order, scorer.positive]
    positive, weights = positive[order], scores.weights[order]
    costs = weights * scorer.cost.per_class[scores.y[order]] if scorer.cost else weights
    ends = _threshold_positions(probabilities, positive)
    true_positives = (weights * positive).cumsum()[ends]
    false_positives = (weights * ~positive).cumsum()[ends]
    cost_of_misses = costs @ positive - (costs * positive).cumsum()[ends]
    thresholds = pd.DataFrame(
        {
            "threshold": probabilities[ends],
            "recall": true_positives / true_positives[-1],
            "false_positive_rate": false_positives / false_positives[-1],
            "precision": true_positives / np.maximum(true_positives + false_positives, 1e-12),
            "cost": (cost_of_misses + (costs * ~positive).cumsum()[ends]) / weights.sum(),
        }
    )
    return Curves(thresholds, _reliability(probabilities, positive, weights))


def _threshold_positions(probabilities: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Pick the last row at or above each threshold to draw, from rows of falling probability.

    They are spread evenly by rank and by positives found, so that a rare class keeps its detail.
    """
    ends = np.flatnonzero(np.diff(probabilities, append=-1))
    progress = (ends / len(positive) + positive.cumsum()[ends] / positive.sum()) / 2
    steps = np.ceil(progress * _MAX_POINTS)
    return ends[np.diff(steps, append=np.inf) > 0]


def _reliability(
    probabilities: np.ndarray, positive: np.ndarray, weights: np.ndarray
) -> pd.DataFrame:
    """Set predicted beside observed rates, in bins with equal shares of rows plus positives."""
    count = int(np.clip(len(probabilities) // _MIN_ROWS_PER_BIN, 1, _MAX_BINS))
    mass = (probabilities / max(probabilities.sum(), 1e-12) + 1 / len(probabilities)).cumsum()
    bins = np.minimum(mass * count / mass[-1], count - 1).astype(int)
    bins = bins[np.searchsorted(-probabilities, -probabilities)]  # equal ones stay together

    def summary(rows: np.ndarray) -> dict[str, float]:
        in_bin = weights[rows] + 1e-12
        effective_rows = round(in_bin.sum() ** 2 / (in_bin @ in_bin))
        positives = round(effective_rows * np.average(positive[rows], weights=in_bin))
        predicted = float(np.average(probabilities[rows], weights=in_bin))
        return {"predicted": predicted} | rate("observed", positives, effective_rows)

    return pd.DataFrame(summary(bins == n) for n in np.unique(bins))
