"""A member's fitted preprocessing, as plain arrays. Exported scripts carry a copy of it."""

from dataclasses import dataclass, replace

import numpy as np

LARGEST_INPUT = 1e30


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """A fitted imputer, scaler, one-hot encoder and feature processor.

    Missing values get the `fills`. The columns are then expanded into three blocks:

    1. the features at `numbers`, less `centre`, over `scale`, and through asinh if `squash`;
    2. an indicator for each pair from `indicator_features` and `indicator_codes`;
    3. a missing-value flag for each of the features at `flagged`.

    Last, the columns at `kept` are selected and projected by PCA's `mean` and `components`. An
    empty `kept` or `components` skips its step.
    """

    fills: np.ndarray
    numbers: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    squash: bool
    indicator_features: np.ndarray
    indicator_codes: np.ndarray
    flagged: np.ndarray
    kept: np.ndarray
    mean: np.ndarray
    components: np.ndarray

    def apply(self, X: np.ndarray) -> np.ndarray:
        missing = np.isnan(X)
        filled = np.where(missing, self.fills, X) if missing.any() else X
        numbers = filled[:, self.numbers]
        numbers -= self.centre
        numbers /= self.scale
        if self.squash:
            # In double precision, which gives every processor and ONNX the same last digit.
            numbers = np.arcsinh(numbers, dtype=float)
        indicators = filled[:, self.indicator_features] == self.indicator_codes
        return self.reduce(
            np.hstack([numbers, indicators, missing[:, self.flagged]], dtype=np.float32)
        )

    def select(self, X: np.ndarray) -> np.ndarray:
        """Apply the selection alone, for an estimator that takes the codes and gaps as they are."""
        return X[:, self.kept] if self.kept.size else X

    def reduce(self, expanded: np.ndarray) -> np.ndarray:
        """Apply the selection and the projection alone."""
        return self.project(self.select(expanded))

    def project(self, selected: np.ndarray) -> np.ndarray:
        if self.components.size:
            # In double precision, so that a row's result does not depend on its batch.
            selected = (selected - self.mean) @ self.components.T
        clipped = np.minimum(np.maximum(selected, -LARGEST_INPUT), LARGEST_INPUT)
        return np.ascontiguousarray(clipped, dtype=np.float32)

    def signs(self, by_feature: np.ndarray, takes_codes: bool) -> np.ndarray:
        """Map the features' monotone signs to the output columns. False counts as below true."""
        if not takes_codes:
            indicators = by_feature[self.indicator_features] * np.where(self.indicator_codes, 1, -1)
            by_feature = np.r_[by_feature[self.numbers], indicators, 0 * self.flagged]
        return by_feature[self.kept] if self.kept.size else by_feature

    def keeping(self, columns: np.ndarray) -> "Preprocessing":
        """Return a copy that keeps only these of the present output columns."""
        return replace(self, kept=self.kept[columns] if self.kept.size else columns)
