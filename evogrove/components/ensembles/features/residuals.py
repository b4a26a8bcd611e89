"""Scores a candidate feature by how much of a vote's residuals it explains, with no fit.

The feature is cut into quantile bins, and each bin takes one Newton step, as a leaf of a boosted
tree does. The gain is the chi-square of those steps, less twice their degrees of freedom (Akaike's
estimate for new rows), at the best of several resolutions. Some rows choose features, and the
others only confirm them. Residuals and their variances have the shape (outputs, rows).
"""

from typing import NamedTuple

import numpy as np

_BINS = 32
_QUANTILES = (1 - np.cos(np.linspace(0, np.pi, _BINS + 1)[1:-1])) / 2
"""The bins are narrower in the tails, where a rare class often lies."""
_RESOLUTIONS = (2, 4, 8, 16, 32)
_MERGES = [np.arange(_BINS + 1) // (_BINS // count) for count in _RESOLUTIONS]
"""For each resolution, the coarse bin of each fine one. Missing values have the last bin."""
_MERGING = np.hstack([np.eye(merge[-1] + 1)[merge] for merge in _MERGES])
_FIRST_BINS = np.cumsum([0, *(count + 1 for count in _RESOLUTIONS[:-1])])
_PRIOR_ROWS = 4
"""A bin's step is shrunk as if it had this many more rows with no residual."""
_MAX_OUTPUTS = 8
_LEVELS = 8


class Confirmation(NamedTuple):
    """A feature's test on held-out rows: its z-score, and the share of error that it removes."""

    z_score: float
    gain: float


class Residuals:
    """Out-of-fold residuals.

    Features are selected on the first `n_choosing` rows and tested on the rest.
    """

    def __init__(self, residuals: np.ndarray, variances: np.ndarray, n_choosing: int) -> None:
        kept = np.argsort(-variances.sum(axis=1), kind="stable")[:_MAX_OUTPUTS]
        self._both = np.stack([residuals[kept], variances[kept] + 1e-12]).astype(float)
        self._residuals, self._variances = self._both
        self.n_choosing = n_choosing
        self._weights = self._variances.sum(axis=0)
        typical = (self._variances**2).sum(axis=1) / self._variances.sum(axis=1)
        self._prior = _PRIOR_ROWS * typical[:, None]

    @classmethod
    def of_classes(
        cls, truth: np.ndarray, probabilities: np.ndarray, weights: np.ndarray, n_choosing: int
    ) -> "Residuals":
        """`truth` and `probabilities` have the shape (rows, classes)."""
        outputs = slice(1 if truth.shape[1] == 2 else 0, None)
        p = probabilities.T[outputs].clip(1e-4, 1 - 1e-4)
        return cls(weights * (truth.T[outputs] - p), weights**2 * p * (1 - p), n_choosing)

    @classmethod
    def of_numbers(
        cls, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray, n_choosing: int
    ) -> "Residuals":
        """Outliers are clipped, and each level of the prediction has its own variance."""
        residuals = y - predictions
        residuals = residuals.clip(*np.quantile(residuals, [0.005, 0.995]))
        level = np.argsort(np.argsort(predictions)) * _LEVELS // len(y)
        variances = np.bincount(level, residuals**2) / np.maximum(np.bincount(level), 1)
        return cls((weights * residuals)[None], (weights**2 * variances[level])[None], n_choosing)

    def gain(self, values: np.ndarray) -> float:
        """Estimate a feature's gain, as a chi-square, from its values on the choosing rows."""
        return float(self._fit(values[: self.n_choosing])[2].max(axis=1).sum())

    def confirm(self, values: np.ndarray) -> Confirmation:
        """Test a feature's steps, which the choosing rows give, on the other rows."""
        others = np.s_[:, self.n_choosing :]
        steps, residuals = self._steps(values)[others], self._residuals[others]
        variances = self._variances[others]
        # The mean of the expected and the observed variance guards against a fault in either.
        spread = np.sqrt((steps**2 * (variances + residuals**2) / 2).sum())
        moves = steps * variances
        cosine = (moves * residuals).sum() / (
            np.linalg.norm(moves) * np.linalg.norm(residuals) + 1e-30
        )
        return Confirmation(
            float((steps * residuals).sum() / (spread + 1e-30)), max(cosine, 0) ** 2
        )

    def absorb(self, values: np.ndarray) -> None:
        """Remove what a feature explains, so that no other gets credit for the same."""
        self._residuals -= self._steps(values) * self._variances

    def _fit(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the bins' edges, their steps at all resolutions, and each resolution's gain."""
        order = values.argsort()  # NaN sorts last
        ordered = values[order]
        present = int(ordered.searchsorted(np.nan))
        weights = self._weights[order[: max(present, 1)]].cumsum()
        edges = ordered[weights.searchsorted(_QUANTILES * weights[-1])]
        ends = np.concatenate([ordered.searchsorted(edges, "right"), [present, len(values)]])
        ends[:-1] = np.minimum(ends[:-1], present)
        totals = self._both.take(order, axis=2).cumsum(axis=2)[..., ends - 1] * (ends > 0)
        totals[..., 1:] -= totals[..., :-1].copy()
        residuals, variances = totals @ _MERGING
        shrunk = variances + self._prior
        gains = (residuals**2 - 2 * variances) / shrunk
        return edges, residuals / shrunk, np.add.reduceat(gains, _FIRST_BINS, axis=1)

    def _steps(self, values: np.ndarray) -> np.ndarray:
        """Return each row's step, at each output's best resolution. It is 0 if there is no gain."""
        edges, steps, gains = self._fit(values[: self.n_choosing])
        bins = np.where(np.isnan(values), _BINS, edges.searchsorted(values))
        best = gains.argmax(axis=1)
        columns = _FIRST_BINS[best, None] + np.array(_MERGES)[best][:, bins]
        return np.take_along_axis(steps, columns, axis=1) * (gains.max(axis=1) > 0)[:, None]
