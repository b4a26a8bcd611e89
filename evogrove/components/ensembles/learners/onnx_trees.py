"""Sums of trees as one ONNX operator, with the splits on categories that its converters lack."""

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
    """Collects nodes, each tree's root first. A split on categories becomes an extra input column:
    whether the row goes right."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._groups: dict[tuple[int, bytes], int] = {}
        self._nodes: list[tuple[Any, ...]] = []
        self._targets: list[tuple[Any, ...]] = []

    def leaf(self, tree: int, node: int, values: dict[int, float]) -> None:
        """`values` are by output."""
        self._nodes.append((tree, node, "LEAF", 0, 0.0, 0, 0, 0))
        self._targets += [(tree, node, output, float(value)) for output, value in values.items()]

    def split(
        self, tree: int, node: int, feature: int, test: Any, ways: tuple[int, int], gaps_left: bool
    ) -> None:
        """`test` is the largest number that goes left, or for each slot whether it goes right."""
        if isinstance(test, np.ndarray):
            group = self._groups.setdefault((feature, test.tobytes()), len(self._groups))
            feature, test = self._width + group, 0.5
        rule = (tree, node, "BRANCH_LEQ", feature, _rounded_down(test))
        self._nodes.append((*rule, *map(int, ways), int(gaps_left)))

    def margins(self, graph: Graph, X: str, base: list[float]) -> Any:
        """Doubles of shape (rows, outputs)."""
        if self._groups:
            X = graph.op("Concat", X, self._group_columns(graph, X), axis=1)
        sums = graph.op(
            "TreeEnsembleRegressor",
            X,
            n_targets=len(base),
            base_values=base,
            **_attributes("nodes", _NODE_FIELDS, self._nodes),
            **_attributes("target", _TARGET_FIELDS, self._targets),
        )
        return graph.doubles(sums)

    def _group_columns(self, graph: Graph, X: str) -> Any:
        codes = graph.columns(X, [feature for feature, _ in self._groups])
        filled = graph.op("Where", graph.op("IsNaN", codes), np.float32(SLOTS - 2), codes)
        slots = graph.op("Add", graph.integers(filled), 1 + SLOTS * np.arange(len(self._groups)))
        table = np.frombuffer(b"".join(sides for _, sides in self._groups), bool)
        return graph.floats(graph.op("Gather", table, slots))


def _rounded_down(threshold: float) -> float:
    """To single precision, so that every single-precision value stays on its side."""
    single = np.float32(np.clip(threshold, -3e38, 3e38))
    return float(
        single if float(single) <= threshold else np.nextafter(single, np.float32(-np.inf))
    )


def _attributes(prefix: str, fields: tuple[str, ...], records: list[Any]) -> dict[str, Any]:
    return {
        f"{prefix}_{field}": [record[position] for record in records]
        for position, field in enumerate(fields)
    }
