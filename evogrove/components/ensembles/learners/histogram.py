"""scikit-learn's histogram boosting. Its trees are private, and only `_read_trees` reads them."""

from typing import ClassVar, Literal, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from evogrove.components.ensembles.learners.base import Learner, Params
from evogrove.components.ensembles.learners.tree_nodes import Nodes, compile_trees
from evogrove.components.ensembles.tree import Step
from evogrove.components.runtime.trees import Trees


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

    def compile(self, model: BaseEstimator, step: Step) -> Trees | None:
        trees, base, categories = _read_trees(model)
        categorical = np.flatnonzero([] if model.is_categorical_ is None else model.is_categorical_)
        # Its preprocessor moves the categorical columns to the front.
        features = np.r_[categorical, np.setdiff1d(np.arange(model.n_features_in_), categorical)]
        listed, tables = {}, []
        start = 0
        for tree in trees:
            nodes = tree.nodes
            left, right = nodes["left"].astype(int), nodes["right"].astype(int)
            for position in np.flatnonzero(nodes["is_categorical"] > nodes["is_leaf"]).tolist():
                node = nodes[position]
                listed[start + position] = _apart_from_missing(tree, node, categories)
                if node["missing_go_to_left"]:
                    left[position], right[position] = right[position], left[position]
            left[nodes["is_leaf"] > 0] = -1
            tests = (features[nodes["feature_idx"]], nodes["num_threshold"])
            tables.append([left, right, *tests, nodes["missing_go_to_left"], nodes["value"]])
            start += len(nodes)
        joined = Nodes.of_trees(tables, [tree.output for tree in trees])
        transform: Literal["exp"] | None = "exp" if model.loss in ("poisson", "gamma") else None
        return compile_trees(joined._replace(categories=listed), base, transform=transform)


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


def _apart_from_missing(tree: _Tree, node: np.void, categories: list[np.ndarray]) -> list[int]:
    """List the codes that a split does not send the way of missing and unknown values."""
    known = categories[node["feature_idx"]]
    codes = known[~np.isnan(known)].astype(int)
    bitset = tree.left_bitsets[node["bitset_idx"]].view(np.uint8)
    goes_left = np.unpackbits(bitset, bitorder="little")[: len(codes)]
    return list(codes[goes_left != node["missing_go_to_left"]].tolist())
