"""What a search's estimator is when it predicts numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from evogrove.components.base import validation
from evogrove.components.base.errors import InputError
from evogrove.components.ensembles.model import NumberEnsemble
from evogrove.components.ensembles.searching import EnsembleEstimator
from evogrove.components.reasons.wording import DEFAULT_REASONS
from evogrove.components.targets.goal import NumberGoal
from evogrove.components.targets.number_metrics import NumberMetric
from evogrove.components.targets.target import Standardised

DEFAULT_COVERAGE = 0.9


@dataclass(kw_only=True, eq=False, repr=False)
class EnsembleRegressor(RegressorMixin, EnsembleEstimator):
    metric: Any = Standardised.default_metric
    coverage: float = DEFAULT_COVERAGE

    _target_kind, _space_file = Standardised, "regression.yaml"

    def predict(self, X: Any) -> np.ndarray:
        """The numbers, of shape (n_samples,)."""
        frame = self._new_frame(X)
        return self.model_.predict(frame)

    def predict_interval(self, X: Any) -> np.ndarray:
        """The lower and the upper end of each row's interval, of shape (n_samples, 2).

        Of rows like the training rows, about the share `coverage` lie within theirs.
        """
        frame = self._new_frame(X)
        return self.model_.predict_interval(frame)

    def contributions(self, X: Any) -> pd.DataFrame:
        """Each column's signed share of the prediction, of shape (n_samples, n_features).

        A row's shares are Shapley values, and add up to its prediction less the `baseline` of
        `predict_reasons`.
        """
        frame = self._new_frame(X)
        return self.model_.contributions(frame)

    def predict_reasons(self, X: Any, reasons: int = DEFAULT_REASONS) -> pd.DataFrame:
        """Each row's prediction and its largest `contributions`, in words with the row's values."""
        frame = self._new_frame(X)
        return self.model_.predict_reasons(frame, reasons)

    def check_settings(self) -> None:
        super().check_settings()
        validation.check_share("coverage", self.coverage, ends=False)
        if self.preset == "thesis":
            raise InputError(
                "The thesis preset is a published method for classes, and this target is numbers. "
                "Leave out the preset."
            )

    def goal(self, target: Standardised, class_weights: np.ndarray | None = None) -> NumberGoal:
        return NumberGoal(target, NumberMetric(self.metric), self.coverage)

    def _keep(self, model: Any) -> None:
        super()._keep(model)
        self.model_: NumberEnsemble = model
