"""What a family of learners can tell the searches, the storage and the exports."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils.validation import has_fit_parameter

from evogrove.components.ensembles.learners.early_stopping import EarlyStopping, Rows
from evogrove.components.ensembles.tree import Step
from evogrove.components.runtime.predictors import Predictor

if TYPE_CHECKING:
    from evogrove.components.persistence.onnx_graph import Graph

BoxType = Literal["white", "grey", "black"]
Params = dict[str, Any]
Stages = Iterator[np.ndarray]


class Learner:
    """What evogrove knows about one family of estimators, beyond scikit-learn's interface.

    This base class serves any estimator that has no family of its own. A member's "size" is its
    number of trees, neighbours or weight updates.

    Attributes
    ----------
    classes : The import paths of the family's classifiers and regressors.
    box : How interpretable it is, in Freitas's taxonomy.
    defaults : Parameters that apply unless the member sets them, such as iteration caps.
    additive : Whether its log-odds are sums, so that a probability of 0 is only an underflow.
    holds_rows : Whether a fitted model contains training rows.
    max_rows : It is fitted on a sample of at most this many rows, to bound time or memory.
    size_parameter : Members that differ only in this parameter share one fit.
    rungs, rung_ratio : How many sizes are worth comparing, and the ratio between neighbours.
    size_counts_trees : Whether its time to predict and its file grow with its size.
    stops_early : Whether its `fit` obeys an `EarlyStopping`.
    uses_minibatches : Whether its time to fit depends on its size alone, and not on the rows.
    averaged : Whether the final model is the mean of its fold models, since one fit is noisy.
    monotone_parameter : The parameter that takes a monotone constraint for each column.
    poisson : The parameters that give its regressor the Poisson loss, if it has that loss.
    """

    classes: ClassVar[tuple[str, ...]] = ()
    box: ClassVar[BoxType] = "black"
    defaults: ClassVar[Mapping[str, Any]] = {}
    additive = False
    holds_rows = False
    max_rows: ClassVar[int | None] = None
    size_parameter: ClassVar[str] = ""
    rungs, rung_ratio = 4, 2.0
    size_counts_trees = False
    stops_early = False
    uses_minibatches = False
    averaged = False
    monotone_parameter: ClassVar[str] = ""
    poisson: ClassVar[Mapping[str, Any]] = {}

    def takes_codes(self, step: Step) -> bool:
        """Return whether the estimator handles category codes and missing values itself."""
        return False

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        """Return the constructor's parameters for a fit on the preprocessed rows `X`."""
        return params

    def fit(self, model: BaseEstimator, rows: Rows, early_stopping: EarlyStopping | None) -> None:
        X, y, weights = rows
        if weights is not None and has_fit_parameter(model, "sample_weight"):
            model.fit(X, y, sample_weight=weights)
        else:
            model.fit(X, y)

    def inputs(self, model: BaseEstimator, X: np.ndarray) -> ArrayLike:
        """Convert preprocessed rows to the form that the model takes."""
        return X

    def can_be_monotone(self, step: Step) -> bool:
        return bool(self.monotone_parameter)

    def monotone_params(self, signs: np.ndarray) -> Params:
        """Return the parameters that make the output rise (1) or fall (-1) with each column."""
        return {self.monotone_parameter: signs.tolist()} if self.monotone_parameter else {}

    def violations(self, model: BaseEstimator, signs: np.ndarray) -> np.ndarray:
        """Return a mask of the columns in which the fitted model breaks its monotone constraint."""
        return np.zeros(len(signs), bool)

    def shared_size(self, step: Step) -> int:
        """Return the step's size, or 0 if it cannot share a fit with other sizes."""
        return int(step.get(self.size_parameter) or 0)

    def stages(self, model: BaseEstimator, X: np.ndarray, sizes: Sequence[int]) -> Stages:
        """Yield the predicted probabilities or numbers at each of the rising sizes."""
        raise NotImplementedError

    def truncate(self, model: BaseEstimator, size: int) -> BaseEstimator:
        """Return the smaller model that a separate fit of that size would give."""
        raise NotImplementedError

    def complexity(self, model: BaseEstimator) -> int:
        """Return the model's size, such as its number of splits, coefficients or stored rows."""
        return 0

    def compile(self, model: BaseEstimator, step: Step) -> Predictor | None:
        """Turn the model that `step` describes into plain arrays. None leaves it to its library."""
        return None

    def requirements(self) -> list[str]:
        """Return what a model needs to run this library. If empty, its package is pinned."""
        return []

    def faithful_in_onnx(self, step: Step) -> bool:
        """Return whether the ONNX form predicts exactly as the model does."""
        return bool(self.classes)

    def to_onnx(self, graph: Graph, model: BaseEstimator, X: str) -> str:
        """Convert a model that does not compile. Return its output for the preprocessed `X`."""
        from skl2onnx import to_onnx

        sample = np.zeros((1, model.n_features_in_), np.float32)
        options = None if is_regressor(model) else {id(model): {"zipmap": False}}
        converted = to_onnx(model, sample, options=options, target_opset=graph.opsets)
        return graph.embed(converted, X, output=-1)


def has_only(step: Step, safe: Collection[str], **choices: Collection[object]) -> bool:
    """Tell whether a step sets only `safe` parameters, or others to one of their `choices`.

    Boosters have hundreds of parameters and aliases, so a family lists those that it has checked.
    """
    return all(
        value is None or name in safe or value in choices.get(name, ())
        for name, value in step.params
    )


class IterativeLearner(Learner):
    """A family that is fitted step by step, so that `EarlyStopping` can end the fit."""

    stops_early = True
    rungs, rung_ratio = 15, 2**0.5
    metric_parameters: ClassVar[tuple[str, ...]] = ()
    """These are left out of a fit, so that it stops by its own loss and not by a rising score."""

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        return {name: value for name, value in params.items() if name not in self.metric_parameters}

    def fit(self, model: BaseEstimator, rows: Rows, early_stopping: EarlyStopping | None) -> None:
        if early_stopping is None:
            super().fit(model, rows, None)
        else:
            self.fit_until_stopped(model, rows, early_stopping)

    def fit_until_stopped(
        self, model: BaseEstimator, rows: Rows, early_stopping: EarlyStopping
    ) -> None:
        raise NotImplementedError
