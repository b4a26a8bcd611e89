"""scikit-learn's histogram boosting."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.base import is_regressor

from evogrove.components.ensembles.learners.base import Learner, Params
from evogrove.components.ensembles.learners.onnx_trees import SLOTS, TreeSum
from evogrove.components.ensembles.tree import Step

if TYPE_CHECKING:
    from evogrove.components.persistence.onnx_graph import Graph


class Histogram(Learner):
    classes = (
        "sklearn.ensemble.HistGradientBoostingClassifier",
        "sklearn.ensemble.HistGradientBoostingRegressor",
    )
    box = "grey"
    monotone_parameter = "monotonic_cst"
    poisson: ClassVar = {"loss": "poisson"}

    def takes_codes(self, step: Step) -> bool:
        return True

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        grouped = category_counts > 2
        return params | {"categorical_features": grouped.tolist() if grouped.any() else None}

    def complexity(self, model: Any) -> int:
        return sum(len(tree.nodes) // 2 for stage in model._predictors for tree in stage)

    def to_onnx(self, graph: Graph, model: Any, X: str) -> Any:
        width = model.n_features_in_
        categorical = np.flatnonzero([] if model.is_categorical_ is None else model.is_categorical_)
        # Its preprocessor moves the categories to the front.
        features = [*categorical.tolist(), *np.setdiff1d(np.arange(width), categorical).tolist()]
        trees = [(output, tree) for stage in model._predictors for output, tree in enumerate(stage)]
        total = TreeSum(width)
        for number, (output, tree) in enumerate(trees):
            for position, node in enumerate(tree.nodes):
                if node["is_leaf"]:
                    total.leaf(number, position, {output: node["value"]})
                    continue
                grouped = node["is_categorical"]
                test = _goes_right(model, tree, node) if grouped else float(node["num_threshold"])
                feature, ways = features[node["feature_idx"]], (node["left"], node["right"])
                total.split(number, position, feature, test, ways, node["missing_go_to_left"])
        base = model._baseline_prediction.ravel().tolist()
        margins = total.margins(graph, X, base)
        if is_regressor(model):
            return graph.op("Exp", margins) if model.loss in ("poisson", "gamma") else margins
        return graph.softmax(margins, len(base))


def _goes_right(model: Any, tree: Any, node: Any) -> np.ndarray:
    known = model._preprocessor.named_transformers_["encoder"].categories_[node["feature_idx"]]
    codes = known[~np.isnan(known)].astype(int)
    bitset = tree.raw_left_cat_bitsets[node["bitset_idx"]].view(np.uint8)
    sides = np.full(SLOTS, not node["missing_go_to_left"])
    sides[codes + 1] = ~np.unpackbits(bitset, bitorder="little")[: len(codes)].astype(bool)
    return sides
