"""What a search's estimator is when it predicts classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from evogrove.components.ensembles.model import ClassEnsemble
from evogrove.components.ensembles.searching import EnsembleEstimator
from evogrove.components.reasons.wording import DEFAULT_REASONS
from evogrove.components.targets.class_goal import ClassGoal
from evogrove.components.targets.target import Classes


@dataclass(kw_only=True, eq=False, repr=False)
class EnsembleClassifier(ClassifierMixin, EnsembleEstimator):
    metric: Any = Classes.default_metric
    positive_class: Any = None
    costs: Mapping[Any, float] | None = None
    threshold: float | None = None

    _target_kind, _space_file = Classes, "default.yaml"

    def predict(self, X: Any, threshold: float | None = None) -> np.ndarray:
        """The labels, of shape (n_samples,), as they were given to `fit`.

        They follow the stored `decision_`, or else the positive class's `threshold`, and so need
        not be the likeliest classes.
        """
        frame = self._new_frame(X)
        return self.model_.predict(frame, threshold)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities of shape (n_samples, n_classes).

        Hard votes and the thesis preset give their vote shares instead.
        """
        frame = self._new_frame(X)
        return self.model_.predict_proba(frame)

    def contributions(self, X: Any, for_class: Any = None) -> pd.DataFrame:
        """Each column's signed share of a probability, of shape (n_samples, n_features).

        The probability is that of `for_class`: by default the positive class of two, and among
        more the class that `predict` gives the row. A row's shares are Shapley values, and add
        up to its probability less the `baseline` of `predict_reasons`.
        """
        frame = self._new_frame(X)
        return self.model_.contributions(frame, for_class)

    def predict_reasons(
        self, X: Any, reasons: int = DEFAULT_REASONS, for_class: Any = None
    ) -> pd.DataFrame:
        """Each row's prediction and its largest `contributions`, in words with the row's values."""
        frame = self._new_frame(X)
        return self.model_.predict_reasons(frame, reasons, for_class)

    def goal(self, target: Any, class_weights: np.ndarray | None = None) -> ClassGoal:
        return ClassGoal.of(
            target, self.metric, self.positive_class, self.costs, self.threshold, class_weights
        )

    def _keep(self, model: Any) -> None:
        super()._keep(model)
        self.model_: ClassEnsemble = model
        self.classes_ = model.classes
        self.positive_class_ = model.classes.tolist()[model.decision.positive]
        self.decision_, self.threshold_ = model.decision_words, model.decision.threshold
