"""scikit-learn's histogram boosting, with the ONNX splits on categories that skl2onnx lacks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.base import is_regressor

from evogrove.components.ensembles.learners.base import Learner, Params

if TYPE_CHECKING:
    from evogrove.components.onnx_graph import Graph

_SLOTS = 256
"""A category's slot is its code plus one; missing values have the last."""
_NODE_FIELDS = (
    "treeids", "nodeids", "modes", "featureids", "values",
    "truenodeids", "falsenodeids", "missing_value_tracks_true",
)  # fmt: skip
_TARGET_FIELDS = ("treeids", "nodeids", "ids", "weights")

Group = tuple[int, bytes]
"""A feature, and for each of its slots whether a row goes right."""


class Histogram(Learner):
    classes = (
        "sklearn.ensemble.HistGradientBoostingClassifier",
        "sklearn.ensemble.HistGradientBoostingRegressor",
    )
    box = "grey"
    takes_codes = True
    monotone_parameter = "monotonic_cst"
    poisson: ClassVar = {"loss": "poisson"}
    stored_types = (
        "functools.partial",  # of check_array
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.utils.validation.check_array",
    )

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        grouped = category_counts > 2
        return params | {"categorical_features": grouped.tolist() if grouped.any() else None}

    def complexity(self, model: Any) -> int:
        return sum(len(tree.nodes) // 2 for stage in model._predictors for tree in stage)

    def to_onnx(self, graph: Graph, model: Any, X: str) -> Any:
        return _converted(graph, model, X)


def _converted(graph: Graph, model: Any, X: str) -> Any:
    """A split on categories becomes an extra input column: whether the row goes right."""
    width = model.n_features_in_
    categorical = np.flatnonzero([] if model.is_categorical_ is None else model.is_categorical_)
    # Its preprocessor moves the categories to the front.
    features = [*categorical.tolist(), *np.setdiff1d(np.arange(width), categorical).tolist()]
    trees = [(target, tree) for stage in model._predictors for target, tree in enumerate(stage)]
    groups: dict[Group, int] = {}
    nodes, targets = [], []
    for number, (target, tree) in enumerate(trees):
        for position, node in enumerate(tree.nodes):
            feature = features[node["feature_idx"]]
            threshold = _rounded_down(node["num_threshold"])
            if node["is_leaf"]:
                targets.append((number, position, target, float(node["value"])))
            elif node["is_categorical"]:
                group = (feature, _goes_right(model, tree, node).tobytes())
                feature, threshold = width + groups.setdefault(group, len(groups)), 0.5
            mode = "LEAF" if node["is_leaf"] else "BRANCH_LEQ"
            ways = (int(node[name]) for name in ("left", "right", "missing_go_to_left"))
            nodes.append((number, position, mode, feature, threshold, *ways))
    if groups:
        X = graph.op("Concat", X, _group_columns(graph, list(groups), X), axis=1)
    base = model._baseline_prediction.ravel().tolist()
    margins = graph.op(
        "TreeEnsembleRegressor",
        X,
        n_targets=len(base),
        base_values=base,
        **_attributes("nodes", _NODE_FIELDS, nodes),
        **_attributes("target", _TARGET_FIELDS, targets),
    )
    if is_regressor(model):
        return graph.op("Exp", margins) if model.loss in ("poisson", "gamma") else margins
    return graph.softmax(graph.doubles(margins), len(base))


def _rounded_down(threshold: float) -> float:
    """To single precision, so that every single-precision value stays on its side."""
    single = np.float32(min(threshold, 3e38))
    return float(single if single <= threshold else np.nextafter(single, -np.inf))


def _goes_right(model: Any, tree: Any, node: Any) -> np.ndarray:
    known = model._preprocessor.named_transformers_["encoder"].categories_[node["feature_idx"]]
    codes = known[~np.isnan(known)].astype(int)
    bitset = tree.raw_left_cat_bitsets[node["bitset_idx"]].view(np.uint8)
    sides = np.full(_SLOTS, not node["missing_go_to_left"])
    sides[codes + 1] = ~np.unpackbits(bitset, bitorder="little")[: len(codes)].astype(bool)
    return sides


def _group_columns(graph: Graph, groups: list[Group], X: str) -> Any:
    codes = graph.columns(X, [feature for feature, _ in groups])
    filled = graph.op("Where", graph.op("IsNaN", codes), np.float32(_SLOTS - 2), codes)
    slots = graph.op("Add", graph.integers(filled), 1 + _SLOTS * np.arange(len(groups)))
    table = np.frombuffer(b"".join(sides for _, sides in groups), bool)
    return graph.floats(graph.op("Gather", table, slots))


def _attributes(prefix: str, fields: tuple[str, ...], records: list[Any]) -> dict[str, Any]:
    return {
        f"{prefix}_{field}": [record[position] for record in records]
        for position, field in enumerate(fields)
    }
