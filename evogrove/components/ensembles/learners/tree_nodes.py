"""Compiles any library's decision trees to `Trees`, from flat arrays of their nodes."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from evogrove.components.runtime.trees import Trees

_MODES = np.array([b"BRANCH_LEQ", b"BRANCH_EQ", b"LEAF"], object)
_NO_CODE = -2
MAX_GRAPH_BYTES = 2_000_000_000
"""An ONNX model is one protobuf message, and those end at 2 GiB."""
_NODE_BYTES, _VALUE_BYTES = 44, 18
"""The most that a node, and one value of a leaf, take in that message."""
_FIELDS = {int: "ints", float: "floats", bytes: "strings"}


class Nodes(NamedTuple):
    """The nodes of some trees, each tree's together and its root first.

    `left` and `right` are positions in these arrays, and `left` is -1 at a leaf. A split sends a
    row left if its `feature` is at most the `threshold`, or is missing and `missing_left`. A split
    in `categories` sends only the listed codes left. A leaf adds its row of `values` to the outputs
    from the position `output` on.
    """

    tree: np.ndarray
    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    values: np.ndarray
    output: np.ndarray
    categories: dict[int, list[int]] | None = None

    @classmethod
    def of_trees(cls, trees: Sequence[Sequence[ArrayLike]], outputs: ArrayLike = 0) -> "Nodes":
        """Join trees that each give the fields from `left` to `values`, with positions of its own.

        `outputs` is each tree's `output`.
        """
        sizes = [np.size(tree[0]) for tree in trees]
        tree = np.repeat(np.arange(len(trees)), sizes)
        roots = (np.cumsum(sizes) - sizes)[tree]
        left, right, feature, threshold, missing_left, values = (
            np.concatenate(arrays) for arrays in zip(*trees, strict=True)
        )
        return cls(
            tree,
            np.where(left < 0, -1, left + roots),
            right + roots,
            feature,
            threshold,
            missing_left,
            values.reshape(len(tree), -1),
            np.broadcast_to(outputs, len(trees))[tree],
        )


def compile_trees(
    nodes: Nodes,
    base: ArrayLike,
    scale: float = 1.0,
    transform: Literal["exp", "log"] | None = None,
) -> Trees | None:
    """Write the nodes as one ONNX operator, with as many outputs as `base` has values.

    Return None if they might not fit into it.
    """
    from onnx import AttributeProto, helper

    from evogrove.components.persistence.onnx_graph import FLOAT, Graph

    base = np.asarray(base, float).ravel()
    leaves = np.flatnonzero(nodes.left < 0)
    values = nodes.values[leaves]
    leaf, offset = np.nonzero((values != 0) | (np.arange(values.shape[1]) == 0))
    tests = len(nodes.tree) + sum(map(len, (nodes.categories or {}).values()))
    if tests * _NODE_BYTES + len(leaf) * _VALUE_BYTES > MAX_GRAPH_BYTES:
        return None
    table, ids = _node_table(nodes)
    table |= {
        "target_treeids": nodes.tree[leaves[leaf]],
        "target_nodeids": ids[leaves[leaf]],
        "target_ids": nodes.output[leaves[leaf]] + offset,
        "target_weights": values[leaf, offset].astype(float),
    }
    graph = Graph()
    attributes = {name: array.tolist() for name, array in table.items()}
    graph.inputs.append(helper.make_tensor_value_info("X", FLOAT, [None, None]))
    sums = graph.op("TreeEnsembleRegressor", "X", n_targets=len(base))
    # ONNX's helper would check the type of every item, which takes seconds for a large forest.
    for name, items in attributes.items():
        field = _FIELDS[type(items[0])]
        kind = AttributeProto.AttributeType.Value(field.upper())
        getattr(graph.nodes[-1].attribute.add(name=name, type=kind), field).extend(items)
    written = graph.model([("sums", sums, FLOAT, 2)]).SerializeToString()
    return Trees(np.frombuffer(written, np.uint8), base, scale, transform)


def compile_sklearn_trees(trees: Sequence[BaseEstimator]) -> Trees | None:
    """Compile the mean of scikit-learn's decision trees."""
    fields = ("children_left", "children_right", "feature", "threshold", "missing_go_to_left")
    nodes = Nodes.of_trees(
        [[*(getattr(tree.tree_, name) for name in fields), tree.tree_.value] for tree in trees]
    )
    transform: Literal["log"] | None = "log" if hasattr(trees[0], "classes_") else None
    return compile_trees(nodes, np.zeros(nodes.values.shape[1]), 1 / len(trees), transform)


def _node_table(nodes: Nodes) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Make the operator's `nodes_` attributes, and give each node's position in them.

    A categorical split becomes a chain of equality tests, which all lead to its left child.
    """
    listed = nodes.categories or {}
    lengths = np.ones(len(nodes.tree), int)
    lengths[list(listed)] = [max(1, len(codes)) for codes in listed.values()]
    source = np.repeat(np.arange(len(lengths)), lengths)
    ids, positions = lengths.cumsum() - lengths, np.arange(len(source))
    is_leaf, is_listed = nodes.left[source] < 0, np.isin(source, list(listed))
    thresholds = _rounded_down(nodes.threshold[source])
    thresholds[is_listed] = [code for n in sorted(listed) for code in listed[n] or [_NO_CODE]]

    def of_splits(values: np.ndarray) -> np.ndarray:
        return np.where(is_leaf, 0, values)

    chain_goes_on = np.diff(source, append=-1) == 0
    false_ids = np.where(chain_goes_on, positions + 1, ids[of_splits(nodes.right[source])])
    table = {
        "nodes_treeids": nodes.tree[source],
        "nodes_nodeids": positions,
        "nodes_modes": _MODES[np.where(is_leaf, 2, is_listed)],
        "nodes_featureids": of_splits(nodes.feature[source].astype(int)),
        "nodes_values": of_splits(thresholds).astype(float),
        "nodes_truenodeids": of_splits(ids[nodes.left[source]]),
        "nodes_falsenodeids": of_splits(false_ids),
        "nodes_missing_value_tracks_true": of_splits((nodes.missing_left[source] > 0) & ~is_listed),
    }
    return table, ids


def _rounded_down(thresholds: np.ndarray) -> np.ndarray:
    """Round thresholds down to single precision, so that no float32 value changes sides."""
    largest = float(np.finfo(np.float32).max)
    singles = np.clip(thresholds, -largest / 2, largest).astype(np.float32)
    return np.where(singles <= thresholds, singles, np.nextafter(singles, np.float32(-np.inf)))
