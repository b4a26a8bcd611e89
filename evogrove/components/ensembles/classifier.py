"""The base of the classifiers whose `fit` searches over members and ends in an `Ensemble`."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from evogrove.components import settings
from evogrove.components.budget import Budget
from evogrove.components.ensembles.members.checkpoint import Checkpoint, stored_seed
from evogrove.components.ensembles.members.fitter import Fitter
from evogrove.components.ensembles.members.fitting import TrainingData
from evogrove.components.ensembles.members.folds import affordable_folds
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.ensembles.picture import vote_svg
from evogrove.components.estimator import TableEstimator
from evogrove.components.execution.opening import open_executor
from evogrove.components.goal import Goal, GoalWarning
from evogrove.components.reasons.wording import DEFAULT_REASONS
from evogrove.components.tables.labels import as_labels
from evogrove.components.tables.splitting import Fold
from evogrove.components.tables.weights import checked_weights
from evogrove.components.target import Classes


@dataclass(kw_only=True, eq=False, repr=False)
class EnsembleClassifier(ClassifierMixin, TableEstimator):
    metric: Any = Classes.default_metric
    positive_class: Any = None
    costs: Mapping[Any, float] | None = None
    threshold: float | None = None
    cv: Any = None
    checkpoint: str | Path | None = None
    scheduler: str | None = None
    n_jobs: int | None = None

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

    def _training_data(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> TrainingData:
        """Check and encode what `fit` got. Sets `classes_` and `schema_`."""
        frame = self._training_frame(X)
        stored = stored_seed(Path(self.checkpoint)) if self.checkpoint else None
        seed = settings.draw_seed(self.random_state) if stored is None else stored
        target, codes = Classes.of(as_labels(y, len(frame)))
        self.classes_ = target.labels
        self.schema_ = self._infer_schema(frame)
        weights = checked_weights(sample_weight, len(frame))
        return TrainingData(
            X=self.schema_.encode(frame, np.float32),
            y=codes,
            target=target,
            category_counts=self.schema_.category_counts,
            folds=self._folds(codes, groups, len(self.schema_.features), seed),
            seed=seed,
            weights=weights,
            fit_weights=weights,
            loss_weights=weights,
        )

    def goal(self, target: Classes, class_weights: np.ndarray | None = None) -> Goal:
        """What the settings ask of the decisions among these classes."""
        return Goal.of(
            target, self.metric, self.positive_class, self.costs, self.threshold, class_weights
        )

    def _set_goal(self, data: TrainingData, constrained: bool = False) -> Goal:
        self.goal_ = goal = self.goal(data.target, data.class_weights)
        self.metric_, self.positive_class_ = goal.metric, self.classes_.tolist()[goal.positive]
        for caution in goal.cautions(data.y, constrained):
            warnings.warn(caution, GoalWarning, stacklevel=3)
        return goal

    @contextmanager
    def _fitting(self, data: TrainingData, budget: Budget) -> Iterator[Fitter]:
        """The workers and the checkpoint, while a signal ends the search in good order."""
        checkpoint = Checkpoint(Path(self.checkpoint), data) if self.checkpoint else None
        with (
            budget.stopping_on_signals(),
            open_executor(data, self.n_jobs, self.scheduler) as executor,
        ):
            yield Fitter(data, executor, checkpoint)

    def _folds(self, y: np.ndarray, groups: Any, features: int, seed: int) -> list[Fold]:
        return affordable_folds(self.cv, y, groups, features, seed)

    def _keep(self, model: Ensemble) -> None:
        self.model_, self.tree_ = model, model.tree
        self.decision_, self.threshold_ = model.decision_words, model.decision.threshold

    def _notebook_svg(self) -> str:
        return vote_svg(self.tree_)
