"""The base of the estimators whose `fit` searches over members and ends in an `Ensemble`."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from evogrove.components.base import validation
from evogrove.components.base.budget import Budget
from evogrove.components.ensembles.members.checkpoint import Checkpoint, stored_header
from evogrove.components.ensembles.members.folds import affordable_folds
from evogrove.components.ensembles.members.scheduler import FitScheduler
from evogrove.components.ensembles.members.training_data import TrainingData
from evogrove.components.ensembles.picture import vote_svg
from evogrove.components.execution.opening import open_executor
from evogrove.components.tables.estimator import TableEstimator
from evogrove.components.tables.splitting import Fold
from evogrove.components.targets.goal import Goal, GoalWarning
from evogrove.components.targets.labels import as_labels
from evogrove.components.targets.target import Target
from evogrove.components.targets.weights import checked_weights


@dataclass(kw_only=True, eq=False, repr=False)
class EnsembleEstimator(TableEstimator, ABC):
    metric: Any = None
    cv: Any = None
    checkpoint: str | Path | None = None
    scheduler: str | None = None
    n_jobs: int | None = None

    _target_kind: ClassVar[type[Target]]
    _space_file: ClassVar[str]

    @abstractmethod
    def goal(self, target: Any, class_weights: np.ndarray | None = None) -> Goal:
        """What the settings ask of a model of this target."""

    def _training_data(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> TrainingData:
        """Check and encode what `fit` got. Sets `schema_`."""
        frame = self._training_frame(X)
        stored = stored_header(self.checkpoint)
        seed = validation.draw_seed(self.random_state) if stored is None else stored.seed
        target, encoded = self._target_kind.of(as_labels(y, len(frame)))
        self.schema_ = self._infer_schema(frame)
        weights = checked_weights(sample_weight, len(frame))
        return TrainingData(
            X=self.schema_.encode(frame, np.float32),
            y=encoded,
            target=target,
            category_counts=self.schema_.category_counts,
            folds=self._folds(
                target.strata(encoded), groups, len(self.schema_.plain.features), seed
            ),
            seed=seed,
            weights=weights,
            fit_weights=weights,
            loss_weights=weights,
            groups=None if groups is None else pd.factorize(np.asarray(groups))[0],
        )

    def _set_goal(self, data: TrainingData, constrained: bool = False) -> Goal:
        self.goal_ = goal = self.goal(data.target, data.class_weights)
        self.metric_ = goal.metric
        for caution in goal.cautions(data.y, constrained):
            warnings.warn(caution, GoalWarning, stacklevel=3)
        return goal

    @contextmanager
    def _fitting(self, data: TrainingData, budget: Budget) -> Iterator[FitScheduler]:
        """The workers and the checkpoint, while a signal ends the search in good order."""
        checkpoint = Checkpoint(Path(self.checkpoint), data) if self.checkpoint else None
        with (
            budget.stopping_on_signals(),
            open_executor(data, self.n_jobs, self.scheduler, budget.excuse) as executor,
        ):
            yield FitScheduler(data, executor, checkpoint)

    def _folds(self, y: np.ndarray, groups: Any, features: int, seed: int) -> list[Fold]:
        return affordable_folds(self.cv, y, groups, features, seed)

    def _keep(self, model: Any) -> None:
        self.model_, self.tree_ = model, model.tree

    def _notebook_svg(self) -> str:
        return vote_svg(self.tree_)
