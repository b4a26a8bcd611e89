"""scikit-learn's decision tree, and its ensembles that are lists of trees."""

import copy
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator, is_regressor

from evogrove.components.ensembles.learners.base import Learner, Params, Stages
from evogrove.components.ensembles.learners.tree_nodes import compile_sklearn_trees
from evogrove.components.ensembles.tree import Step
from evogrove.components.runtime.trees import Trees

_MAX_LEAVES = 15_000
"""A forest's `min_samples_leaf` is raised so that a tree has at most about this many leaves."""


def _class_paths(*names: str) -> tuple[str, ...]:
    return tuple(f"sklearn.{name}{kind}" for name in names for kind in ("Classifier", "Regressor"))


class DecisionTree(Learner):
    classes = _class_paths("tree.DecisionTree")
    box = "white"
    monotone_parameter = "monotonic_cst"

    def complexity(self, model: BaseEstimator) -> int:
        return int(model.tree_.node_count // 2)

    def compile(self, model: BaseEstimator, step: Step) -> Trees | None:
        return compile_sklearn_trees([model])


class Bagging(Learner):
    classes: ClassVar[tuple[str, ...]] = _class_paths("ensemble.Bagging")
    box = "grey"

    def faithful_in_onnx(self, step: Step) -> bool:
        base = step.get("estimator")
        of_trees = base is None or base.name in DecisionTree.classes
        return of_trees and step.get("init") is None

    def truncate(self, model: BaseEstimator, size: int) -> BaseEstimator:
        smaller = copy.copy(model)
        for name in ("estimators_", "estimator_weights_", "estimator_errors_", "train_score_"):
            if hasattr(model, name):
                setattr(smaller, name, getattr(model, name)[:size])
        if hasattr(model, "n_estimators_"):
            smaller.n_estimators_ = size
        return smaller.set_params(n_estimators=size)

    def complexity(self, model: BaseEstimator) -> int:
        parts = model.estimators_
        parts = parts.ravel() if isinstance(parts, np.ndarray) else parts
        return sum(part.tree_.node_count // 2 if hasattr(part, "tree_") else 1 for part in parts)


class Forest(Bagging):
    classes = _class_paths("ensemble.RandomForest", "ensemble.ExtraTrees")
    max_rows = 100_000
    size_parameter = "n_estimators"
    size_counts_trees = True
    rungs = 1
    monotone_parameter = "monotonic_cst"

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        leaf = params.get("min_samples_leaf", 1)
        if isinstance(leaf, int):  # full-grown trees on many rows take gigabytes
            return params | {"min_samples_leaf": max(leaf, len(X) // _MAX_LEAVES)}
        return params

    def compile(self, model: BaseEstimator, step: Step) -> Trees | None:
        return compile_sklearn_trees(model.estimators_)

    def stages(self, model: BaseEstimator, X: np.ndarray, sizes: Sequence[int]) -> Stages:
        method = "predict" if is_regressor(model) else "predict_proba"
        total = np.zeros(1)
        for count, tree in enumerate(model.estimators_, start=1):
            total = total + getattr(tree, method)(X, check_input=False)
            if count in sizes:
                yield total / count


class Boosting(Bagging):
    classes = _class_paths("ensemble.AdaBoost", "ensemble.GradientBoosting")
    size_counts_trees = True
    size_parameter = "n_estimators"

    def shared_size(self, step: Step) -> int:
        return 0 if step.get("n_iter_no_change") else super().shared_size(step)

    def stages(self, model: BaseEstimator, X: np.ndarray, sizes: Sequence[int]) -> Stages:
        count, predictions = 0, np.empty(0)
        staged = model.staged_predict if is_regressor(model) else model.staged_predict_proba
        for count, predictions in enumerate(staged(X), start=1):
            if count in sizes:
                yield predictions
        # AdaBoost stops early once it fits perfectly.
        yield from (predictions for size in sizes if size > count)
