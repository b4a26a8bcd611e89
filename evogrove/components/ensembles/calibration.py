"""Calibration, fitted on out-of-fold predictions.

Scores of shape (rows, classes) become probabilities by Platt scaling: each member's before a soft
vote, and the vote's after it. A vote's numbers are corrected by a straight line instead.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from evogrove.components.tables.splitting import evenly_spaced

FLOOR = 1e-3
"""Added before the logarithm, since forests and neighbours give exact zeros."""
_MAX_FITTED_ROWS = 4000
_MIN_SLOPE = 0.01
_SHRINKAGE_ROWS = 100
"""With this many rows, a member's calibration is shrunk half of the way to no change."""
_TINY_FLOOR = 1e-12
_VOTE_SLOPE_PENALTY = 200.0
"""The L2 penalty that holds a vote's slope near 1. It is added to the log loss of all rows."""
_MIN_T_SQUARED = 4.0
"""A linear correction is used only beyond this squared t-statistic: two standard errors."""
_MAX_SLOPE_CHANGE = 0.5
_MIN_RELATIVE_GAIN = 0.005
"""The share of the loss that a line must remove to be preferred to the identity."""


class Calibration(NamedTuple):
    """Platt scaling for any number of classes: softmax(slope * log(p + floor) + offsets)."""

    slope: float
    offsets: tuple[float, ...]
    floor: float = FLOOR

    def apply(self, scores: np.ndarray) -> np.ndarray:
        logits = np.log(np.ascontiguousarray(scores.T, dtype=float) + self.floor)
        return _softmax_by_column(self.slope * logits + np.array(self.offsets)[:, None]).T


class Line(NamedTuple):
    """A linear correction of predicted numbers: max(slope * y + offset, floor)."""

    slope: float = 1.0
    offset: float = 0.0
    floor: float | None = None

    def apply(self, scores: np.ndarray) -> np.ndarray:
        corrected = self.slope * scores + self.offset
        return corrected if self.floor is None else np.maximum(corrected, self.floor)


def fit_line(
    predictions: np.ndarray, y: np.ndarray, weights: np.ndarray, floor: float | None
) -> Line:
    """Fit a line to the residuals by least squares, and shrink it where chance may explain it."""
    weights = weights / weights.sum()
    residuals = y - predictions
    mean = float(weights @ predictions)

    def shrunk_coefficient(regressor: np.ndarray) -> float:
        terms = weights * regressor * residuals / max(weights @ regressor**2, 1e-300)
        estimate = terms.sum()
        if not estimate:
            return 0.0
        variance = ((terms - weights * estimate) ** 2).sum()
        return float(estimate * max(0.0, 1 - _MIN_T_SQUARED * variance / estimate**2))

    # Out of fold, a nearly constant model is anticorrelated with the target: a fold with high
    # values leaves low ones to train on. The cap keeps that artefact from reversing the slope.
    change = shrunk_coefficient(predictions - mean)
    change = float(np.clip(change, -_MAX_SLOPE_CHANGE, _MAX_SLOPE_CHANGE))
    return Line(1 + change, shrunk_coefficient(np.ones(len(y))) - change * mean, floor)


def best_line(score: Callable[[Line], float], floor: float | None) -> Line:
    """Search for the line with the highest `score`, which is 1 for a perfect model.

    This serves metrics that least squares does not, such as the pinball loss of a quantile.
    """

    def line(values: np.ndarray) -> Line:
        return Line(float(values[0]), float(values[1]), floor)

    start = np.array([[1, 0], [0.9, 0], [1, -0.1]])
    result = minimize(
        lambda values: -score(line(values)),
        start[0],
        method="Nelder-Mead",
        bounds=[(_MIN_SLOPE, None), (None, None)],
        options={"initial_simplex": start, "maxfev": 80},
    )
    identity = line(start[0])
    worthwhile = 1 + result.fun < (1 - _MIN_RELATIVE_GAIN) * (1 - score(identity))
    return line(result.x.round(4)) if worthwhile else identity


def _softmax_by_column(logits: np.ndarray) -> np.ndarray:
    """Take the softmax of a (classes, rows) array, the layout that NumPy reduces fastest."""
    probabilities = np.exp(logits - logits.max(axis=0))
    probabilities /= probabilities.sum(axis=0)
    return probabilities


def shares_of_margins(margins: np.ndarray) -> np.ndarray:
    """Turn decision values into probabilities of shape (rows, classes).

    Margins of shape (rows,) are the log-odds of the second class against the first.
    """
    logits = np.stack([np.zeros_like(margins), margins]) if margins.ndim == 1 else margins.T
    return _softmax_by_column(logits).T


def fit_calibration(scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Calibration:
    """Calibrate a member on its out-of-fold `scores`. With few rows, it changes them little."""
    has_rare_class = np.bincount(y).min() <= len(y) / 100
    kept = evenly_spaced(len(y), len(y) if has_rare_class else _MAX_FITTED_ROWS)
    best = _platt(scores[kept], y[kept], weights[kept], FLOOR, slope_penalty=0.0, tolerance=1e-4)
    trust = len(y[kept]) / (len(y[kept]) + _SHRINKAGE_ROWS)
    return Calibration(float(trust * best[0] + 1 - trust), tuple((trust * best[1:]).tolist()))


def fit_final_calibration(
    scores: np.ndarray, y: np.ndarray, weights: np.ndarray, averaged: bool, additive: bool = False
) -> Calibration:
    """Calibrate a whole tree, so that each class's mean probability equals its frequency.

    Scores that are `averaged` from calibrated members are nearly right already, so their slope is
    held near 1. A lone member's scores may be far off, and exact zeros among them need a floor.
    An `additive` member gets no floor, so that its logits stay a sum of terms that can be shown.
    """
    floor = _TINY_FLOOR if averaged or additive or scores.min() > 0 else FLOOR
    slope_penalty = _VOTE_SLOPE_PENALTY if averaged else 1.0
    best = _platt(scores, y, weights, floor, slope_penalty, tolerance=1e-8)
    return Calibration(float(best[0]), tuple(best[1:].tolist()), floor)


def _platt(
    scores: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    floor: float,
    slope_penalty: float,
    tolerance: float,
) -> np.ndarray:
    """Return [slope, *offsets], by Newton's method on the log loss of Platt's smoothed targets."""
    logits = np.log(np.ascontiguousarray(scores.T, dtype=float) + floor)
    classes, rows = logits.shape
    targets = np.full((classes, rows), 1 / (classes * (rows + 1)))
    targets[y, np.arange(rows)] += rows / (rows + 1)
    targets *= weights
    target_logit = np.vdot(targets, logits)
    target_counts = targets.sum(axis=1)
    prior_only = np.r_[_MIN_SLOPE, np.log(target_counts / target_counts.sum() + 1e-12)]
    best, best_loss = prior_only, np.inf
    step = np.zeros(classes + 1)
    hessian = np.empty((classes + 1, classes + 1))
    for _ in range(25):
        trial = best - step
        probabilities = _softmax_by_column(trial[0] * logits + trial[1:, None])
        log_loss = -np.vdot(targets, np.log(probabilities + 1e-300))
        loss = log_loss + slope_penalty / 2 * (trial[0] - 1) ** 2
        if loss > best_loss:
            step /= 2
            continue
        gain = best_loss - loss
        best, best_loss = trial, loss
        if gain < tolerance * loss:
            break
        weighted = probabilities * weights
        centred = logits - (probabilities * logits).sum(axis=0)
        spread = weighted * centred
        hessian[0, 0] = np.vdot(spread, centred) + slope_penalty
        hessian[0, 1:] = hessian[1:, 0] = spread.sum(axis=1)
        hessian[1:, 1:] = np.diag(weighted.sum(axis=1)) - weighted @ probabilities.T
        gradient = np.r_[
            np.vdot(weighted, logits) - target_logit + slope_penalty * (best[0] - 1),
            weighted.sum(axis=1) - target_counts,
        ]
        step = np.linalg.solve(hessian + 1e-3 * np.eye(classes + 1), gradient)
    # A negative slope would only exploit the anticorrelation that cross-validation creates.
    return best if best[0] >= _MIN_SLOPE else prior_only
