"""Reads the nodes of each library's trees into one form."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

MAX_TREES = 200


class Nodes(NamedTuple):
    """A tree as arrays, with the root first. A leaf's `left` is -1.

    A row goes left if its `feature` is at most the `threshold`, or, for a node in `sets`, if it is
    one of those values. The feature is -1 where a split cannot be read. `rows` is the number, or
    the weight, of the training rows that reached the node.
    """

    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    rows: np.ndarray
    sets: dict[int, list[int]]


def sklearn_nodes(tree: Any) -> Nodes:
    children = (tree.children_left, tree.children_right)
    return Nodes(*children, tree.feature, tree.threshold, tree.n_node_samples, {})


def histogram_nodes(model: Any) -> Iterator[Nodes]:
    for predictor in [each for rounds in model._predictors for each in rounds][:MAX_TREES]:
        nodes, bits = predictor.nodes, predictor.raw_left_cat_bitsets
        sets = {
            int(node): np.flatnonzero(
                np.unpackbits(bits[nodes["bitset_idx"][node]].view(np.uint8), bitorder="little")
            ).tolist()
            for node in np.flatnonzero(nodes["is_categorical"])
        }
        left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(int))
        fields = (nodes[name] for name in ("right", "feature_idx", "num_threshold", "count"))
        yield Nodes(left, *fields, sets)  # type: ignore[call-arg]


def xgboost_nodes(booster: Any, is_sparse: bool) -> Iterator[Nodes]:
    """XGBoost stores no counts, but sums of Hessians. In its first trees those are nearly alike.

    In sparse rows it takes 0 for missing, and so cuts an indicator at 2, with the zeros beyond.
    """
    stored = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    for tree in stored.get("gbtree", stored)["model"]["trees"][:MAX_TREES]:
        left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
        sets = {}
        for position, node in enumerate(tree.get("categories_nodes", ())):
            start = tree["categories_segments"][position]
            sets[node] = tree["categories"][start : start + tree["categories_sizes"][position]]
            left[node], right[node] = right[node], left[node]  # the listed categories go right
        below = np.array(tree["split_conditions"], float)  # it tests "less than", in float32
        threshold = below - 3e-7 * np.abs(below) - 1e-12
        if is_sparse:
            default = np.array(tree["default_left"], bool)
            is_above = (np.abs(below - 2) < 1e-3) & (below > 2) & ~default & (left >= 0)
            is_under = (np.abs(below) < 1e-3) & (below < 0) & default & (left >= 0)
            left, right = np.where(is_above, right, left), np.where(is_above, left, right)
            threshold[is_above | is_under] = 0.5
        feature, count = np.array(tree["split_indices"]), np.array(tree["sum_hessian"])
        yield Nodes(left, right, feature, threshold, count, sets)


def lightgbm_nodes(dump: dict[str, Any]) -> Iterator[Nodes]:
    def read(node: dict[str, Any]) -> Any:
        if "left_child" not in node:
            return node.get("leaf_count", 0)
        test = node["threshold"]
        if node["decision_type"] == "==":
            test = list(map(int, str(test).split("||")))
        return node["split_feature"], test, node["left_child"], node["right_child"]

    return (_flattened(tree["tree_structure"], read) for tree in dump["tree_info"][:MAX_TREES])


def catboost_nodes(model: Any) -> Iterator[Nodes]:
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(str(Path(folder) / "model.json"), format="json")
        dump = json.loads((Path(folder) / "model.json").read_text("utf-8"))
    numbers = dump["features_info"].get("float_features", ())
    position = {each["feature_index"]: each["flat_feature_index"] for each in numbers}

    def test(split: dict[str, Any]) -> tuple[int, float]:
        return position.get(split.get("float_feature_index"), -1), split.get("border", np.nan)

    def read(node: dict[str, Any]) -> Any:
        if "split" not in node:
            return node["weight"]
        return (*test(node["split"]), node["left"], node["right"])

    def read_symmetric(node: tuple[list[Any], list[float]]) -> Any:
        splits, weights = node  # the first split is the lowest bit of a leaf's index
        if not splits or not any(weights):
            return sum(weights)
        return (*test(splits[0]), (splits[1:], weights[::2]), (splits[1:], weights[1::2]))

    for tree in dump.get("trees", [])[:MAX_TREES]:
        yield _flattened(tree, read)
    for tree in dump.get("oblivious_trees", [])[:MAX_TREES]:
        yield _flattened((tree["splits"], tree["leaf_weights"]), read_symmetric)


def _flattened(root: Any, read: Callable[[Any], Any]) -> Nodes:
    """Number nested nodes. `read` gives a leaf's count, or a split's feature, test and children."""
    queue, rows, sets = [root], [], {}
    for position, node in enumerate(queue):
        found = read(node)
        if not isinstance(found, tuple):
            rows.append((-1, -1, -1, np.nan, found))
            continue
        feature, test, *children = found
        if isinstance(test, list):
            sets[position], test = test, np.nan
        rows.append((len(queue), len(queue) + 1, feature, test, 0.0))
        queue += children
    left, right, feature, threshold, count = map(np.array, zip(*rows))  # noqa: B905
    for node in np.flatnonzero(left >= 0)[::-1]:
        count[node] = count[left[node]] + count[right[node]]
    return Nodes(left, right, feature, threshold, count, sets)
