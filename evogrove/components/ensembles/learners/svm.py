"""Support vector machines with a kernel."""

import itertools
from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator, is_regressor

from evogrove.components.ensembles.learners.base import Learner, Params, has_only
from evogrove.components.ensembles.tree import Step
from evogrove.components.runtime.predictors import SupportVectors

_SAFE = frozenset(
    [
        "C",
        "gamma",
        "relative_gamma",
        "degree",
        "coef0",
        "epsilon",
        "tol",
        "max_iter",
        "shrinking",
        "cache_size",
        "class_weight",
        "random_state",
        "target",
    ]
)


class Svm(Learner):
    classes = ("sklearn.svm.SVC", "sklearn.svm.SVR")
    defaults: ClassVar = {"max_iter": 50_000}
    holds_rows = True
    max_rows = 12_000

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        if "relative_gamma" in params:
            params["gamma"] = params.pop("relative_gamma") / max(float(X.var(axis=0).sum()), 1e-9)
        return params

    def complexity(self, model: BaseEstimator) -> int:
        return len(model.support_)

    def faithful_in_onnx(self, step: Step) -> bool:
        return has_only(
            step, _SAFE, kernel=["rbf", "poly", "linear"], decision_function_shape=["ovr"]
        )

    def compile(self, model: BaseEstimator, step: Step) -> SupportVectors | None:
        if not self.faithful_in_onnx(step):
            return None
        gamma = float(model._gamma)  # the public `gamma` may be "scale" or "auto"
        kernel = {
            "rbf": (gamma, None, 0.0),
            "poly": (gamma, int(model.degree), float(model.coef0)),
            "linear": (1.0, 1, 0.0),
        }[model.kernel]
        weights, signs = model.dual_coef_.T, None
        if not is_regressor(model) and len(model.classes_) > 2:
            weights, signs = _one_against_one(model)
        return SupportVectors(model.support_vectors_, weights, model.intercept_, *kernel, signs)


def _one_against_one(model: BaseEstimator) -> tuple[np.ndarray, np.ndarray]:
    """Give each support vector's weight in each pair of classes, and each pair's signs."""
    classes = len(model.classes_)
    pairs = list(itertools.combinations(range(classes), 2))
    vector_class = np.repeat(np.arange(classes), model.n_support_)
    duals = [
        model.dual_coef_[j - 1] * (vector_class == i) + model.dual_coef_[i] * (vector_class == j)
        for i, j in pairs
    ]
    first, second = np.eye(classes)[np.transpose(pairs)]
    return np.transpose(duals), first - second
