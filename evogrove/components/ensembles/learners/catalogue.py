"""Finds and builds a member's estimator. To add a family, write its module and list it here."""

import inspect
import pkgutil
import re
import sys
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from evogrove.components.ensembles.learners.base import BoxType, Learner, Params
from evogrove.components.ensembles.learners.catboost import CatBoost
from evogrove.components.ensembles.learners.gaussian import Constant, NaiveBayes, Quadratic
from evogrove.components.ensembles.learners.histogram import Histogram
from evogrove.components.ensembles.learners.kernel import Kernel
from evogrove.components.ensembles.learners.lightgbm import LightGbm
from evogrove.components.ensembles.learners.linear import Glm, Linear, LinearSvm, Logistic, Ridge
from evogrove.components.ensembles.learners.neighbours import Neighbours
from evogrove.components.ensembles.learners.network import Network
from evogrove.components.ensembles.learners.perceptron import Perceptron
from evogrove.components.ensembles.learners.svm import Svm
from evogrove.components.ensembles.learners.trees import Bagging, Boosting, DecisionTree, Forest
from evogrove.components.ensembles.learners.white_boxes import CategoricalWhiteBox, ModelTree
from evogrove.components.ensembles.learners.xgboost import XGBoost
from evogrove.components.ensembles.tree import Member, Step, Tree, members

_FAMILIES = (
    Bagging, Boosting, CatBoost, CategoricalWhiteBox, Constant, DecisionTree, Forest, Glm,
    Histogram, Kernel, LightGbm, Linear, LinearSvm, Logistic, ModelTree, NaiveBayes, Neighbours,
    Network, Perceptron, Quadratic, Ridge, Svm, XGBoost,
)  # fmt: skip
_BY_CLASS: dict[str, Learner] = {path: kind() for kind in _FAMILIES for path in kind.classes}
LINK = "target"
"""The parameter that says on which scale, or with which loss, a regressor is fitted."""
LINKS = ("plain", "log", "poisson")
_LOSS_PARAMETERS = ("loss", "criterion", "objective", "loss_function", "application", "app")
_AMOUNT_LOSSES = re.compile("poisson|gamma|tweedie", re.IGNORECASE)


def learner_of(step: Step) -> Learner:
    return _BY_CLASS.get(step.name) or Learner()


def class_of(step: Step) -> Any:
    """Import a step's class. Without the colon, every call would try to import it as a module.

    That takes a lock, and a worker that another thread forked meanwhile would wait for it for ever.
    """
    return pkgutil.resolve_name(":".join(step.name.rsplit(".", 1)))


def learner_of_fitted(classifier: BaseEstimator) -> Learner:
    """Return the `Learner` of a fitted model's class, which is `Constant` for a dummy model."""
    return learner_of(Step(import_path(type(classifier))))


def link_kind(step: Step) -> str:
    """Return the scale on which a member gets a numeric target, as one of `LINKS`."""
    return "poisson" if _models_amounts(step) else str(step.get(LINK, "plain"))


def _models_amounts(step: Step) -> bool:
    """Tell whether it, or an estimator inside it, has a Poisson, gamma or Tweedie loss.

    These losses measure the target from its true 0, so it must not be centred.
    """
    if step.name == "sklearn.linear_model.TweedieRegressor":
        return step.get("power", 0) != 0 or step.get("link") == "log"
    losses = [step.title, *(value for name, value in step.params if name in _LOSS_PARAMETERS)]
    inner = (value for _, value in step.params if isinstance(value, Step))
    return bool(_AMOUNT_LOSSES.search(str(losses))) or any(map(_models_amounts, inner))


def model_size(classifier: BaseEstimator) -> int:
    return max(1, learner_of_fitted(classifier).complexity(classifier))


def import_path(kind: type) -> str:
    """Return the path by which a class is stored: the shortest, as in sklearn.svm.SVC.

    Our own estimators keep their full path, which stored models name and which seeds their fits.
    """
    full_path = f"{kind.__module__}.{kind.__name__}"
    if full_path in _BY_CLASS:
        return full_path  # a served model's copy of this package may not be in sys.modules
    parts = kind.__module__.split(".")
    for length in range(1, len(parts) + 1):
        module = ".".join(parts[:length])
        if vars(sys.modules[module]).get(kind.__name__) is kind:
            return f"{module}.{kind.__name__}"
    raise ImportError(f"{kind.__qualname__} is not at the top of its module")


def changed_params(estimator: BaseEstimator) -> Params:
    """Return the estimator's parameters that differ from its class's defaults."""
    declared = inspect.signature(type(estimator)).parameters
    defaults = {name: parameter.default for name, parameter in declared.items()}
    return {
        name: value
        for name, value in estimator.get_params(deep=False).items()
        if repr(value) not in (repr(defaults.get(name)), "nan")
    }


def build(step: Step, X: np.ndarray, category_counts: np.ndarray, seed: int) -> BaseEstimator:
    """Return the unfitted estimator for the rows `X`, seeded and set to use one thread."""
    learner = learner_of(step)

    def built(value: object) -> object:
        if isinstance(value, Step):
            return build(value, X, category_counts, seed)
        return tuple(map(built, value)) if isinstance(value, tuple) else value

    params = dict(learner.defaults) | {key: built(value) for key, value in step.params}
    if params.pop(LINK, None) == "poisson":
        params |= learner.poisson
    estimator = class_of(step)(**learner.adapt(params, X, category_counts))
    accepted = {*estimator.get_params(deep=False), *inspect.signature(type(estimator)).parameters}
    settings = {"random_state": seed}
    if not step.name.startswith("sklearn."):  # whose default is already one thread
        settings["n_jobs"] = 1
    unset = accepted - params.keys()
    return estimator.set_params(**{key: value for key, value in settings.items() if key in unset})


def shared_fit(member: Member) -> tuple[Member, int]:
    """Split a member into a base, which all its sizes have in common, and its own size.

    A member that cannot share a fit is its own base, and has the size 0.
    """
    size = learner_of(member.classifier).shared_size(member.classifier)
    base = at_size(member, -1) if size else member
    return base, size


def at_size(member: Member, size: int) -> Member:
    """Return the member with another size, or unchanged if `size` is 0."""
    resized = {learner_of(member.classifier).size_parameter: size} if size else {}
    return member._replace(classifier=member.classifier.having(**resized))


def box_type(tree: Tree) -> BoxType:
    """Return a tree's box type. As in Freitas's Figure 1, only a vote of white boxes is grey."""
    boxes = [_member_box(member) for member in members(tree)]
    if len(boxes) == 1:
        return boxes[0]
    return "grey" if set(boxes) == {"white"} else "black"


def _member_box(member: Member) -> BoxType:
    base = member.classifier.get("estimator")
    opaque_base = isinstance(base, Step) and learner_of(base).box != "white"
    mixed_features = member.processor is not None and member.processor.name == "pca"
    return "black" if opaque_base or mixed_features else learner_of(member.classifier).box
