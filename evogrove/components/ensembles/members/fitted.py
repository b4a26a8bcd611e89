"""A fitted member: its preprocessing, its estimator, and the coding of its target."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from evogrove.components.ensembles.learners.catalogue import (
    changed_params,
    import_path,
    learner_of_fitted,
)
from evogrove.components.ensembles.members.learnt import LearntFeatures
from evogrove.components.ensembles.tree import Member, Step
from evogrove.components.runtime.formulas import Formulas
from evogrove.components.runtime.learnt import LearntTables
from evogrove.components.runtime.outputs import Link, SeenClasses
from evogrove.components.runtime.predictors import Library, estimator_outputs
from evogrove.components.runtime.preprocessing import Preprocessing
from evogrove.components.runtime.program import CompiledFit


@dataclass(frozen=True, eq=False)
class FittedMember:
    """A member with its library's own fitted estimator, as searches use it. Models are compiled.

    The rows pass through `formulas` and `learnt` (if any), `preprocessing`, `classifier` (which may
    be a regressor) and `coding`. If it `takes_codes`, its preprocessing only selects columns. An
    averaged member predicts the mean of itself and its `twins`, which were fitted on other folds.
    """

    preprocessing: Preprocessing
    takes_codes: bool
    classifier: BaseEstimator
    coding: SeenClasses | Link
    learnt: LearntFeatures | None = None
    twins: tuple["FittedMember", ...] = ()
    formulas: Formulas | None = None

    @property
    def parts(self) -> tuple["FittedMember", ...]:
        return (self, *self.twins)

    @property
    def seen(self) -> np.ndarray:
        assert isinstance(self.coding, SeenClasses)
        return self.coding.seen

    def prepare(self, X: np.ndarray) -> np.ndarray:
        return self.preprocessing.select(X) if self.takes_codes else self.preprocessing.apply(X)

    def scores(self, prepared: np.ndarray) -> np.ndarray:
        """Return this part's scores of preprocessed rows, of shape (rows, the target's width)."""
        rows = learner_of_fitted(self.classifier).inputs(self.classifier, prepared)
        return self.coding.decode(estimator_outputs(self.classifier, rows, self._n_classes))

    @property
    def _n_classes(self) -> int:
        return len(self.coding.seen) if isinstance(self.coding, SeenClasses) else 0

    def compiled(self, step: Step, learnt: LearntTables | None) -> CompiledFit:
        """Compile this part alone. `step` is its member's estimator, and `learnt` its tables."""
        estimator = self.classifier
        params = changed_params(estimator)
        predictor = learner_of_fitted(estimator).compile(estimator, step)
        if predictor is None:
            predictor = Library(estimator, self._n_classes, tuple(params.get("cat_features", ())))
        if isinstance(predictor, Library):
            params = {}  # the estimator has them, and they may be estimators themselves
        path = import_path(type(estimator))
        stages = (self.preprocessing, self.takes_codes, predictor, self.coding)
        return CompiledFit(learnt, *stages, path, params, self.formulas)


def with_evolved(X: np.ndarray, evolved: np.ndarray, learnt: LearntFeatures | None) -> np.ndarray:
    """Insert the `evolved` columns into rows that have been through `learnt`, ahead of its own."""
    passed = len(learnt.layout.passed) if learnt else X.shape[1]
    return np.hstack([X[:, :passed], evolved, X[:, passed:]])


def compile_members(fitted: Mapping[Member, FittedMember]) -> dict[Member, tuple[CompiledFit, ...]]:
    """Compile all members. Those that learnt their features from the same rows share them."""
    by_rows: dict[str, LearntTables] = {}

    def compiled(member: Member, part: FittedMember) -> CompiledFit:
        learnt = part.learnt and by_rows.setdefault(part.learnt.rows_name_, part.learnt.tables)
        return part.compiled(member.classifier, learnt)

    return {
        member: tuple(compiled(member, part) for part in model.parts)
        for member, model in fitted.items()
    }
