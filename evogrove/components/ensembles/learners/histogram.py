"""scikit-learn's histogram boosting. Its trees are private, and only `_read_trees` reads them."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_regressor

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

    def can_be_monotone(self, step: Step) -> bool:
        # The other losses set each leaf's value anew after the tree is grown.
        return step.get("loss", "log_loss") in ("log_loss", "squared_error", "poisson", "gamma")

    def adapt(self, params: Params, X: np.ndarray, category_counts: np.ndarray) -> Params:
        categorical = category_counts > 2
        mask = categorical.tolist() if categorical.any() else None
        return params | {"categorical_features": mask}

    def complexity(self, model: BaseEstimator) -> int:
        return sum(len(tree.nodes) // 2 for tree in _read_trees(model)[0])

    def to_onnx(self, graph: Graph, model: BaseEstimator, X: str) -> str:
        trees, base, categories = _read_trees(model)
        width = model.n_features_in_
        categorical = np.flatnonzero([] if model.is_categorical_ is None else model.is_categorical_)
        # Its preprocessor moves the categorical columns to the front.
        features = [*categorical.tolist(), *np.setdiff1d(np.arange(width), categorical).tolist()]
        tree_sum = TreeSum(width)
        for number, tree in enumerate(trees):
            for position, node in enumerate(tree.nodes):
                if node["is_leaf"]:
                    tree_sum.leaf(number, position, {tree.output: node["value"]})
                    continue
                test: float | np.ndarray = float(node["num_threshold"])
                if node["is_categorical"]:
                    test = _goes_right(tree, node, categories[node["feature_idx"]])
                feature = features[node["feature_idx"]]
                children = (node["left"], node["right"])
                tree_sum.split(
                    number, position, feature, test, children, node["missing_go_to_left"]
                )
        margins = tree_sum.margins(graph, X, base)
        if is_regressor(model):
            return graph.op("Exp", margins) if model.loss in ("poisson", "gamma") else margins
        return graph.softmax(margins, len(base))


class _Tree(NamedTuple):
    output: int
    nodes: np.ndarray
    left_bitsets: np.ndarray


def _read_trees(model: BaseEstimator) -> tuple[list[_Tree], list[float], list[np.ndarray]]:
    """Return the trees, each output's initial margin, and each categorical column's values."""
    trees = [
        _Tree(output, tree.nodes, tree.raw_left_cat_bitsets)
        for stage in model._predictors
        for output, tree in enumerate(stage)
    ]
    categories = []
    if model.is_categorical_ is not None:
        categories = model._preprocessor.named_transformers_["encoder"].categories_
    return trees, model._baseline_prediction.ravel().tolist(), categories


def _goes_right(tree: _Tree, node: np.void, categories: np.ndarray) -> np.ndarray:
    """Return for each slot whether a categorical split sends it right."""
    codes = categories[~np.isnan(categories)].astype(int)
    bitset = tree.left_bitsets[node["bitset_idx"]].view(np.uint8)
    sides = np.full(SLOTS, not node["missing_go_to_left"])
    sides[codes + 1] = ~np.unpackbits(bitset, bitorder="little")[: len(codes)].astype(bool)
    return sides
