"""Classifiers that fit a normal distribution to each class, and the constant model."""

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

from evogrove.components.ensembles.learners.base import Learner, Params
from evogrove.components.ensembles.tree import Step
from evogrove.components.runtime.predictors import Affine, DiagonalGaussians, Gaussians


class Constant(Learner):
    classes = ("sklearn.dummy.DummyClassifier", "sklearn.dummy.DummyRegressor")
    box = "white"

    def can_be_monotone(self, step: Step) -> bool:
        return True

    def compile(self, model: BaseEstimator, step: Step) -> Affine | None:
        if is_regressor(model):
            return Affine(np.zeros((model.n_features_in_, 1)), model.constant_[0].astype(float))
        if model.strategy != "prior":
            return None
        logits = np.log(np.maximum(model.class_prior_, 1e-300))
        return Affine(np.zeros((model.n_features_in_, len(logits))), logits)


class NaiveBayes(Learner):
    classes = ("sklearn.naive_bayes.GaussianNB",)
    box = "white"

    def complexity(self, model: BaseEstimator) -> int:
        return int(np.count_nonzero(model.theta_) + np.count_nonzero(model.var_))

    def compile(self, model: BaseEstimator, step: Step) -> DiagonalGaussians | None:
        means, variances = model.theta_.astype(float), model.var_.astype(float)
        if not variances.all():
            return None
        centre = means.mean(axis=0)
        means = means - centre
        log_priors = np.log(np.maximum(model.class_prior_.astype(float), 1e-300))
        bias = log_priors - (np.log(variances) + means**2 / variances).sum(axis=1) / 2
        return DiagonalGaussians(centre, -0.5 / variances.T, (means / variances).T, bias)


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

    def compile(self, model: BaseEstimator, step: Step) -> Gaussians:
        classes, width = model.means_.shape
        whitening = np.zeros((width, classes, width))  # a class of low rank leaves zeros
        for code, scalings in enumerate(model.scalings_):
            whitening[:, code, : len(scalings)] = model.rotations_[code] / np.sqrt(scalings)
        offsets = -np.einsum("kc,ckw->kw", model.means_, whitening)
        volumes = np.array([np.log(scalings.astype(float)).sum() for scalings in model.scalings_])
        bias = np.log(model.priors_) - volumes / 2
        return Gaussians(whitening.reshape(width, -1), offsets.ravel(), bias)
