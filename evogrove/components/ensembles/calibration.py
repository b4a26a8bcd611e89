"""Calibration, fitted on out-of-fold predictions.

Scores of shape (rows, classes) become probabilities by Platt scaling: each member's before a soft
vote, and the vote's after it. A vote's numbers are corrected by a straight line instead.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import Bounds, minimize

from evogrove.components.runtime.outputs import FLOOR, TINY_FLOOR, Calibration, Line
from evogrove.components.tables.splitting import evenly_spaced

_MAX_FITTED_ROWS = 4000
_MIN_SLOPE = 0.01
_SHRINKAGE_ROWS = 100
"""With this many rows, a member's calibration is shrunk half of the way to no change."""
_OFFSET_PENALTY = 4.0
"""The L2 penalty on each class's own offset. It outweighs the evidence of only a few rows."""
_PRIOR_ROWS = 8.0
"""This many rows are added to each class's count, so that a class without any is not ruled out."""
_VOTE_SLOPE_PENALTY = 200.0
"""The L2 penalty that holds a vote's slope near 1. It is added to the log loss of all rows."""
_MIN_T_SQUARED = 4.0
"""A linear correction is used only beyond this squared t-statistic: two standard errors."""
_MAX_SLOPE_CHANGE = 0.5
_MIN_RELATIVE_GAIN = 0.005
"""The share of the loss that a line must remove to be preferred to the identity."""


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


def fit_calibration(scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Calibration:
    """Calibrate a member on its out-of-fold `scores`. With few rows, it changes them little."""
    has_rare_class = np.bincount(y).min() <= len(y) / 100
    kept = evenly_spaced(len(y), len(y) if has_rare_class else _MAX_FITTED_ROWS)
    trust = len(y[kept]) / (len(y[kept]) + _SHRINKAGE_ROWS)
    problem = _PlattProblem(scores[kept], y[kept], weights[kept], slope_penalty=0.0)
    return problem.solve(with_floor=True, tolerance=1e-5, trust=trust)


def fit_final_calibration(
    scores: np.ndarray, y: np.ndarray, weights: np.ndarray, averaged: bool, additive: bool = False
) -> Calibration:
    """Calibrate a whole tree, so that each class's mean probability is near its frequency.

    Scores that are `averaged` from calibrated members are nearly right already, so their slope is
    held near 1. A lone member's scores may be far off, and exact zeros among them need a floor.
    An `additive` member gets no floor, so that its logits stay a sum of terms that can be shown.
    """
    problem = _PlattProblem(scores, y, weights, _VOTE_SLOPE_PENALTY if averaged else 1.0)
    with_floor = not (averaged or additive or scores.min() > 0)
    return problem.solve(with_floor, tolerance=1e-11)


class _PlattProblem:
    """Finds the `Calibration` with the lowest penalised log loss on Platt's smoothed targets.

    A class's offset is a multiple of its log frequency, which corrects a wrong prior, plus a part
    of its own. Only that part is penalised, so classes with few rows are corrected together.
    """

    def __init__(
        self, scores: np.ndarray, y: np.ndarray, weights: np.ndarray, slope_penalty: float
    ) -> None:
        rows, classes = scores.shape
        self._scores = np.ascontiguousarray(scores.T, dtype=float)
        self._weights = weights
        self._slope_penalty = slope_penalty
        self._targets = np.full((classes, rows), 1 / (classes * (rows + 1)))
        self._targets[y, np.arange(rows)] += rows / (rows + 1)
        self._targets *= weights
        self._counts = self._targets.sum(axis=1) + 1e-12
        self._log_prior = np.log((self._counts + _PRIOR_ROWS) / (self._counts.max() + _PRIOR_ROWS))

    def solve(self, with_floor: bool, tolerance: float, trust: float = 1.0) -> Calibration:
        """Go the share `trust` of the way from no change to the best calibration.

        The result is never worse on these rows than no change, even if the solver fails.
        """
        classes = len(self._counts)
        identity = Calibration.identity(classes)
        # All classes' floors add up to the same small probability, however many there are.
        floors = [FLOOR * 2 / classes, TINY_FLOOR] if with_floor else [TINY_FLOOR]
        for floor in floors:
            slope, offsets = self._minimise(floor, tolerance)
            found = Calibration(1 + trust * (slope - 1), tuple((trust * offsets).tolist()), floor)
            if self._log_loss(found) <= self._log_loss(identity):
                return found
        return identity

    def _log_loss(self, calibration: Calibration) -> float:
        probabilities = calibration.apply(self._scores.T).T
        return float(-np.vdot(self._targets, np.log(probabilities + 1e-300)))

    def _minimise(self, floor: float, tolerance: float) -> tuple[float, np.ndarray]:
        """Run L-BFGS from no change, over [slope - 1, the prior's factor, *own offsets]."""
        logits = np.log(self._scores + floor)
        logits -= logits.max(axis=0)
        target_logits = np.vdot(self._targets, logits)
        # The chance variation in the log frequencies is penalised as the own offsets are.
        noise = (self._counts / (self._counts + _PRIOR_ROWS) ** 2).sum()
        penalties = np.r_[self._slope_penalty, _OFFSET_PENALTY * np.r_[noise, np.ones(len(logits))]]
        # The variables are scaled by their rough curvatures, which saves most of the steps.
        curvatures = np.r_[np.vdot(self._targets, logits**2), self._counts @ self._log_prior**2]
        scales = 1 / np.sqrt(np.r_[curvatures, self._counts] + penalties + 1)

        def offsets_of(values: np.ndarray) -> np.ndarray:
            return np.asarray(values[1] * self._log_prior + values[2:])

        def loss_and_gradient(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            values = scaled * scales
            slope, offsets = 1 + values[0], offsets_of(values)
            shifted = slope * logits + offsets[:, None]
            largest = shifted.max(axis=0)
            odds = np.exp(shifted - largest)
            totals = odds.sum(axis=0)
            loss = self._weights @ (np.log(totals) + largest)
            loss += penalties @ values**2 / 2 - slope * target_logits - offsets @ self._counts
            expected = odds * (self._weights / totals)
            by_offset = expected.sum(axis=1) - self._counts
            by_slope = np.vdot(expected, logits) - target_logits
            gradient = np.concatenate([[by_slope, by_offset @ self._log_prior], by_offset])
            return loss, (gradient + penalties * values) * scales

        # A negative slope would only exploit the anticorrelation that cross-validation creates.
        lowest = np.r_[(_MIN_SLOPE - 1) / scales[0], np.full(len(scales) - 1, -np.inf)]
        result = minimize(
            loss_and_gradient,
            np.zeros(len(scales)),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(lowest, np.inf),
            options={"ftol": tolerance, "maxiter": 200},
        )
        values = result.x * scales
        return float(1 + values[0]), offsets_of(values)
