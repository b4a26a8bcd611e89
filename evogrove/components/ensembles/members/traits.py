"""What is known about particular classifiers. One that is not listed works too, with no traits."""

import inspect
import pkgutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from evogrove.components.ensembles.members import sharing
from evogrove.components.ensembles.members.sharing import Sharing
from evogrove.components.ensembles.tree import Member, Step, Tree, members

BoxType = Literal["white", "grey", "black"]
Params = dict[str, Any]
_ROWS_PER_LEAF_ROW = 15_000


@dataclass(frozen=True)
class Traits:
    """
    box : its place in Freitas's taxonomy
    defaults : parameters unless the member says otherwise; iteration caps belong here
    adapt : changes to the parameters, given them, the prepared rows and the category counts
    takes_codes : it reads category codes and missing values itself
    max_rows : it is fitted on a sample of this size, to bound time or memory
    onnx : whether, with these parameters, it converts faithfully
    """

    box: BoxType = "black"
    defaults: Mapping[str, Any] = field(default_factory=dict)
    adapt: Callable[[Params, np.ndarray, np.ndarray], Params] = lambda params, X, counts: params
    takes_codes: bool = False
    max_rows: int | None = None
    sharing: Sharing | None = None
    onnx: Callable[[Step], bool] = lambda step: True


def _adapt_forest(params: Params, X: np.ndarray, counts: np.ndarray) -> Params:
    leaf = params.get("min_samples_leaf", 1)
    if isinstance(leaf, int):  # full-grown trees on many rows take gigabytes
        return params | {"min_samples_leaf": max(leaf, len(X) // _ROWS_PER_LEAF_ROW)}
    return params


def _adapt_svm(params: Params, X: np.ndarray, counts: np.ndarray) -> Params:
    if "relative_gamma" in params:
        params["gamma"] = params.pop("relative_gamma") / max(float(X.var(axis=0).sum()), 1e-9)
    return params


def _adapt_logistic(params: Params, X: np.ndarray, counts: np.ndarray) -> Params:
    return ({"solver": "saga", "tol": 1e-3} | params) if params.get("l1_ratio") else params


def _adapt_neighbours(params: Params, X: np.ndarray, counts: np.ndarray) -> Params:
    return params | {"n_neighbors": min(params.get("n_neighbors", 5), len(X))}


def _adapt_histogram(params: Params, X: np.ndarray, counts: np.ndarray) -> Params:
    return params | {"categorical_features": (counts > 2).tolist() if (counts > 2).any() else None}


def _adapt_perceptron(params: Params, X: np.ndarray, counts: np.ndarray) -> Params:
    """Hold the number of weight updates, not of epochs, about level."""
    batch = int(np.clip(len(X) // 6, 16, 256))
    epochs = int(np.clip(params.pop("updates", 2000) * batch / len(X), 5, 200))
    return {"batch_size": min(batch, len(X)), "max_iter": epochs} | params


def _with_category_counts(params: Params, X: np.ndarray, counts: np.ndarray) -> Params:
    return params | {"category_counts": tuple(counts.tolist())}


_FOREST = Traits("grey", adapt=_adapt_forest, max_rows=100_000, sharing=sharing.FOREST)
_OUR_WHITE_BOX = Traits(
    "white", adapt=_with_category_counts, takes_codes=True, max_rows=50_000, onnx=lambda step: False
)
_TRAITS = {
    "sklearn.dummy.DummyClassifier": Traits("white"),
    "sklearn.tree.DecisionTreeClassifier": Traits("white"),
    "sklearn.naive_bayes.GaussianNB": Traits("white"),
    "sklearn.discriminant_analysis.LinearDiscriminantAnalysis": Traits("white"),
    "sklearn.discriminant_analysis.QuadraticDiscriminantAnalysis": Traits("black"),
    "sklearn.linear_model.LogisticRegression": Traits("white", {"max_iter": 200}, _adapt_logistic),
    "sklearn.neighbors.KNeighborsClassifier": Traits(
        "white",
        {"algorithm": "brute"},
        _adapt_neighbours,
        max_rows=50_000,
        sharing=sharing.NEIGHBOURS,
        onnx=lambda step: False,  # it converts, but breaks ties between neighbours differently
    ),
    "sklearn.ensemble.RandomForestClassifier": _FOREST,
    "sklearn.ensemble.ExtraTreesClassifier": _FOREST,
    "sklearn.ensemble.BaggingClassifier": Traits("grey"),
    "sklearn.ensemble.AdaBoostClassifier": Traits("grey", sharing=sharing.BOOSTING),
    "sklearn.ensemble.GradientBoostingClassifier": Traits("grey", sharing=sharing.BOOSTING),
    "sklearn.ensemble.HistGradientBoostingClassifier": Traits(
        "grey", adapt=_adapt_histogram, takes_codes=True
    ),
    "xgboost.XGBClassifier": Traits(
        "grey", {"verbosity": 0}, sharing=sharing.XGBOOST, onnx=sharing.XGBOOST.applies
    ),
    "sklearn.svm.SVC": Traits("black", {"max_iter": 50_000}, _adapt_svm, max_rows=12_000),
    "sklearn.svm.LinearSVC": Traits("black", {"max_iter": 300}),
    "sklearn.neural_network.MLPClassifier": Traits("black", adapt=_adapt_perceptron),
    "evogrove.components.tradeoff.evolved_tree.EvolvedTree": _OUR_WHITE_BOX,
    "evogrove.components.tradeoff.rule_list.RuleList": _OUR_WHITE_BOX,
    "evogrove.components.tradeoff.decision_table.DecisionTable": _OUR_WHITE_BOX,
    "evogrove.components.tradeoff.bayes_network.BayesNetwork": _OUR_WHITE_BOX,
    "evogrove.components.tradeoff.model_tree.LogisticModelTree": Traits(
        "white", max_rows=50_000, onnx=lambda step: False
    ),
}


def traits_of(step: Step) -> Traits:
    return _TRAITS.get(step.name) or Traits()


def converts_to_onnx(step: Step) -> bool:
    return step.name in _TRAITS and _TRAITS[step.name].onnx(step)


def import_path(kind: type) -> str:
    """The shortest path at which a class can be imported, as in sklearn.svm.SVC."""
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
    traits = traits_of(step)

    def built(value: Any) -> Any:
        if isinstance(value, Step):
            return build(value, X, category_counts, seed)
        return tuple(map(built, value)) if isinstance(value, tuple) else value

    params = dict(traits.defaults) | {key: built(value) for key, value in step.params}
    classifier = pkgutil.resolve_name(step.name)(**traits.adapt(params, X, category_counts))
    known = classifier.get_params(deep=False)
    fixed = {"random_state": seed} | ({} if step.name.startswith("sklearn.") else {"n_jobs": 1})
    return classifier.set_params(
        **{k: v for k, v in fixed.items() if k in known and k not in params}
    )


def shared_fit(member: Member) -> tuple[Member, int]:
    """What members that share a fit have in common, and this one's size (0 if it shares none)."""
    rule = traits_of(member.classifier).sharing
    if (
        rule is None
        or not rule.applies(member.classifier)
        or not member.classifier.get(rule.parameter)
    ):
        return member, 0
    return at_size(member, -1), member.classifier.get(rule.parameter)


def at_size(member: Member, size: int) -> Member:
    rule = traits_of(member.classifier).sharing
    if rule is None or not size:
        return member
    return member._replace(classifier=member.classifier.having(**{rule.parameter: size}))


def box_type(tree: Tree) -> BoxType:
    """Freitas's Figure 1: an ensemble is grey if all its members are white, and else black."""
    boxes = [_member_box(member) for member in members(tree)]
    if len(boxes) == 1:
        return boxes[0]
    return "grey" if set(boxes) == {"white"} else "black"


def _member_box(member: Member) -> BoxType:
    base = member.classifier.get("estimator")
    opaque_base = isinstance(base, Step) and traits_of(base).box != "white"
    mixed_features = member.processor is not None and member.processor.name == "pca"
    return "black" if opaque_base or mixed_features else traits_of(member.classifier).box
