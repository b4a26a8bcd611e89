"""Finds the family of a classifier. To add a family, write its module and list it here."""

import inspect
import pkgutil
import sys
from typing import Any

import numpy as np

from evogrove.components.ensembles.learners.base import BoxType, Learner, Params
from evogrove.components.ensembles.learners.catboost import CatBoost
from evogrove.components.ensembles.learners.gaussian import Constant, NaiveBayes, Quadratic
from evogrove.components.ensembles.learners.histogram import Histogram
from evogrove.components.ensembles.learners.kernel import Kernel
from evogrove.components.ensembles.learners.lightgbm import LightGbm
from evogrove.components.ensembles.learners.linear import Linear, LinearSvm, Logistic, Ridge
from evogrove.components.ensembles.learners.neighbours import Neighbours
from evogrove.components.ensembles.learners.network import Network
from evogrove.components.ensembles.learners.perceptron import Perceptron
from evogrove.components.ensembles.learners.svm import Svm
from evogrove.components.ensembles.learners.trees import Bagging, Boosting, DecisionTree, Forest
from evogrove.components.ensembles.learners.white_boxes import CountingBox, ModelTree
from evogrove.components.ensembles.learners.xgboost import XGBoost
from evogrove.components.ensembles.tree import Member, Step, Tree, members

_FAMILIES = (
    Bagging, Boosting, CatBoost, Constant, CountingBox, DecisionTree, Forest, Histogram, Kernel,
    LightGbm, Linear, LinearSvm, Logistic, ModelTree, NaiveBayes, Neighbours, Network, Perceptron,
    Quadratic, Ridge, Svm, XGBoost,
)  # fmt: skip
_BY_CLASS: dict[str, Learner] = {path: kind() for kind in _FAMILIES for path in kind.classes}
LINK, LINKS = "target", ("plain", "log", "poisson")
"""The parameter that says on which scale, or by which loss, a regressor is fitted."""


def learner_of(step: Step) -> Learner:
    return _BY_CLASS.get(step.name) or Learner()


def learner_of_fitted(classifier: Any) -> Learner:
    """Not always its member's: on rows of one class, a constant is fitted instead."""
    return learner_of(Step(import_path(type(classifier))))


def link_kind(step: Step) -> str:
    return str(step.get(LINK, "plain"))


def model_size(classifier: Any) -> int:
    return max(1, learner_of_fitted(classifier).complexity(classifier))


def import_path(kind: type) -> str:
    """The shortest path at which a class can be imported, as in sklearn.svm.SVC."""
    if (own := f"{kind.__module__}.{kind.__name__}") in _BY_CLASS:
        return own  # a model's own copy of this package need not be in sys.modules
    parts = kind.__module__.split(".")
    for length in range(1, len(parts) + 1):
        module = ".".join(parts[:length])
        if vars(sys.modules[module]).get(kind.__name__) is kind:
            return f"{module}.{kind.__name__}"
    raise ImportError(f"{kind.__qualname__} is not at the top of its module")


def changed_params(estimator: Any) -> Params:
    """The parameters that differ from its class's defaults."""
    declared = inspect.signature(type(estimator)).parameters
    defaults = {name: parameter.default for name, parameter in declared.items()}
    return {
        name: value
        for name, value in estimator.get_params(deep=False).items()
        if repr(value) not in (repr(defaults.get(name)), "nan")
    }


def build(step: Step, X: np.ndarray, category_counts: np.ndarray, seed: int) -> Any:
    """The unfitted classifier for the rows `X`, on one thread and seeded."""
    learner = learner_of(step)

    def built(value: Any) -> Any:
        if isinstance(value, Step):
            return build(value, X, category_counts, seed)
        return tuple(map(built, value)) if isinstance(value, tuple) else value

    params = dict(learner.defaults) | {key: built(value) for key, value in step.params}
    if params.pop(LINK, None) == "poisson":
        params |= learner.poisson
    classifier = pkgutil.resolve_name(step.name)(**learner.adapt(params, X, category_counts))
    known = {*classifier.get_params(deep=False), *inspect.signature(type(classifier)).parameters}
    fixed = {"random_state": seed} | ({} if step.name.startswith("sklearn.") else {"n_jobs": 1})
    return classifier.set_params(
        **{k: v for k, v in fixed.items() if k in known and k not in params}
    )


def shared_fit(member: Member) -> tuple[Member, int]:
    """What members that share a fit have in common, and this one's size (0 if it shares none)."""
    size = learner_of(member.classifier).shared_size(member.classifier)
    return at_size(member, -1) if size else member, size


def at_size(member: Member, size: int) -> Member:
    resized = {learner_of(member.classifier).size_parameter: size} if size else {}
    return member._replace(classifier=member.classifier.having(**resized))


def box_type(tree: Tree) -> BoxType:
    """Freitas's Figure 1: an ensemble is grey if all its members are white, and else black."""
    boxes = [_member_box(member) for member in members(tree)]
    if len(boxes) == 1:
        return boxes[0]
    return "grey" if set(boxes) == {"white"} else "black"


def _member_box(member: Member) -> BoxType:
    base = member.classifier.get("estimator")
    opaque_base = isinstance(base, Step) and learner_of(base).box != "white"
    mixed_features = member.processor is not None and member.processor.name == "pca"
    return "black" if opaque_base or mixed_features else learner_of(member.classifier).box
