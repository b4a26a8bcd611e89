"""Writes boosted trees as one ONNX operator, including the categorical splits that it lacks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from evogrove.components.persistence.onnx_graph import Graph

SLOTS = 256
"""A category's slot is its code plus one; missing values have the last."""
_NODE_FIELDS = (
    "treeids", "nodeids", "modes", "featureids", "values",
    "truenodeids", "falsenodeids", "missing_value_tracks_true",
)  # fmt: skip
_TARGET_FIELDS = ("treeids", "nodeids", "ids", "weights")


class TreeSum:
    """Collects the nodes of a sum of trees. Each tree's root must be added first.

    A categorical split becomes a numeric split on an extra input column, which says whether the
    row goes right.
    """

    def __init__(self, width: int) -> None:
        self._width = width
        self._categorical_splits: dict[tuple[int, bytes], int] = {}
        self._nodes: list[tuple[object, ...]] = []
        self._targets: list[tuple[object, ...]] = []

    def leaf(self, tree: int, node: int, values: dict[int, float]) -> None:
        """Add a leaf. `values` maps an output's position to what the leaf adds to it."""
        self._nodes.append((tree, node, "LEAF", 0, 0.0, 0, 0, 0))
        self._targets += [(tree, node, output, float(value)) for output, value in values.items()]

    def split(
        self,
        tree: int,
        node: int,
        feature: int,
        test: float | np.ndarray,
        children: tuple[int, int],
        missing_left: bool,
    ) -> None:
        """Add a split. `test` is the largest value to go left, or a mask of slots to go right."""
        if isinstance(test, np.ndarray):
            column = self._categorical_splits.setdefault(
                (feature, test.tobytes()), len(self._categorical_splits)
            )
            feature, test = self._width + column, 0.5
        rule = (tree, node, "BRANCH_LEQ", feature, _rounded_down(test))
        self._nodes.append((*rule, *map(int, children), int(missing_left)))

    def margins(self, graph: Graph, X: str, base: list[float]) -> str:
        """Add nodes that give `base` plus the trees' sum, as doubles of shape (rows, outputs)."""
        if self._categorical_splits:
            X = graph.op("Concat", X, self._split_columns(graph, X), axis=1)
        sums = graph.op(
            "TreeEnsembleRegressor",
            X,
            n_targets=len(base),
            base_values=base,
            **_attributes("nodes", _NODE_FIELDS, self._nodes),
            **_attributes("target", _TARGET_FIELDS, self._targets),
        )
        return graph.doubles(sums)

    def _split_columns(self, graph: Graph, X: str) -> str:
        """Add the extra input columns, one for each distinct categorical split."""
        codes = graph.columns(X, [feature for feature, _ in self._categorical_splits])
        filled = graph.op("Where", graph.op("IsNaN", codes), np.float32(SLOTS - 2), codes)
        slots = graph.op(
            "Add", graph.integers(filled), 1 + SLOTS * np.arange(len(self._categorical_splits))
        )
        table = np.frombuffer(b"".join(sides for _, sides in self._categorical_splits), bool)
        return graph.floats(graph.op("Gather", table, slots))


def _rounded_down(threshold: float) -> float:
    """Round a threshold down to single precision, so that no float32 value changes sides."""
    single = np.float32(np.clip(threshold, -3e38, 3e38))
    return float(
        single if float(single) <= threshold else np.nextafter(single, np.float32(-np.inf))
    )


def _attributes(
    prefix: str, fields: tuple[str, ...], records: list[tuple[object, ...]]
) -> dict[str, Any]:
    return {
        f"{prefix}_{field}": [record[position] for record in records]
        for position, field in enumerate(fields)
    }
