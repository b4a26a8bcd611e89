"""Classifiers that fit a normal distribution to each class, and the constant model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

from evogrove.components.ensembles.learners.base import Learner, Params
from evogrove.components.ensembles.tree import Step

if TYPE_CHECKING:
    from evogrove.components.persistence.onnx_graph import Graph


class Constant(Learner):
    classes = ("sklearn.dummy.DummyClassifier", "sklearn.dummy.DummyRegressor")
    box = "white"

    def can_be_monotone(self, step: Step) -> bool:
        return True

    def to_onnx(self, graph: Graph, model: BaseEstimator, X: str) -> str:
        prediction = model.constant_[0] if is_regressor(model) else model.class_prior_
        zeros = np.zeros((model.n_features_in_, len(prediction)))
        return graph.affine(graph.doubles(graph.op("IsNaN", X)), zeros, prediction)


class NaiveBayes(Learner):
    classes = ("sklearn.naive_bayes.GaussianNB",)
    box = "white"

    def complexity(self, model: BaseEstimator) -> int:
        return int(np.count_nonzero(model.theta_) + np.count_nonzero(model.var_))


class Quadratic(Learner):
    classes = ("sklearn.discriminant_analysis.QuadraticDiscriminantAnalysis",)

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        if "shrinkage" not in params or "shrinkage" in QuadraticDiscriminantAnalysis().get_params():
            return params
        # scikit-learn 1.7 shrinks only towards the identity, which is alike on scaled columns.
        renamed = {name: value for name, value in params.items() if name != "solver"}
        renamed.setdefault("reg_param", renamed.pop("shrinkage"))
        return renamed

    def complexity(self, model: BaseEstimator) -> int:
        return int(sum(map(np.count_nonzero, model.rotations_)))

    def to_onnx(self, graph: Graph, model: BaseEstimator, X: str) -> str:
        X = graph.doubles(X)
        log_densities = []
        for mean, rotation, scaling, prior in zip(
            model.means_, model.rotations_, model.scalings_, model.priors_, strict=True
        ):
            whitening = (rotation / np.sqrt(scaling)).astype(float)
            distance = graph.op(
                "ReduceSumSquare", graph.affine(X, whitening, -mean @ whitening), [1]
            )
            log_densities.append(
                graph.affine(distance, [[-0.5]], np.log(prior) - 0.5 * np.log(scaling).sum())
            )
        return graph.op("Softmax", graph.op("Concat", *log_densities, axis=1), axis=1)
