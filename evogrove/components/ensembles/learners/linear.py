"""Models whose log-odds, margins or numbers are a weighted sum."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from evogrove.components.ensembles.learners.base import BoxType, Learner, Params
from evogrove.components.ensembles.tree import Step
from evogrove.components.runtime.predictors import Affine


class Linear(Learner):
    classes: ClassVar[tuple[str, ...]] = (
        "sklearn.discriminant_analysis.LinearDiscriminantAnalysis",
    )
    box: ClassVar[BoxType] = "white"
    additive = True

    def can_be_monotone(self, step: Step) -> bool:
        return True

    def violations(self, model: BaseEstimator, signs: np.ndarray) -> np.ndarray:
        return model.coef_.ravel() * signs < 0

    def complexity(self, model: BaseEstimator) -> int:
        return int(np.count_nonzero(model.coef_))

    def compile(self, model: BaseEstimator, step: Step) -> Affine:
        weights = np.atleast_2d(model.coef_).T
        return Affine(weights.astype(float), np.zeros(weights.shape[1]) + model.intercept_)


class Logistic(Linear):
    classes = ("sklearn.linear_model.LogisticRegression",)
    defaults: ClassVar = {"max_iter": 200}

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        return ({"solver": "saga", "tol": 1e-3} | params) if params.get("l1_ratio") else params

    def compile(self, model: BaseEstimator, step: Step) -> Affine:
        """Also cover scikit-learn 1.7, where not every model's sums go straight into a softmax."""
        sums, kind = super().compile(model, step), step.get("multi_class")
        if len(model.classes_) == 2:  # a multinomial model takes the softmax of -sum and sum
            return Affine(2 * sums.weights, 2 * sums.bias) if kind == "multinomial" else sums
        if kind == "ovr" or model.solver == "liblinear":  # each class's sigmoid, normalised
            return replace(sums, transform="log_sigmoid")
        return sums


class LinearSvm(Linear):
    classes = ("sklearn.svm.LinearSVC",)
    box = "black"
    defaults: ClassVar = {"max_iter": 300}


class Ridge(Linear):
    classes = tuple(
        f"sklearn.linear_model.{name}"
        for name in ("Ridge", "LinearRegression", "Lasso", "ElasticNet", "HuberRegressor")
    )


class Glm(Linear):
    """Generalised linear models, whose number is the exponential of the sum under a log link."""

    classes = tuple(
        f"sklearn.linear_model.{name}Regressor" for name in ("Poisson", "Gamma", "Tweedie")
    )

    def compile(self, model: BaseEstimator, step: Step) -> Affine:
        link = getattr(model, "link", "log")
        has_log_link = link == "log" or (link == "auto" and model.power > 0)
        return replace(super().compile(model, step), transform="exp" if has_log_link else None)
