"""A surrogate tree with what it needs to read raw rows, and its JSON form."""

from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.persistence.formats import Format, check_depth
from evogrove.components.surrogates import expressions
from evogrove.components.surrogates.labelled_rows import guesses
from evogrove.components.surrogates.subject import Subject
from evogrove.components.surrogates.tree import (
    Among,
    Below,
    EachCategory,
    Leaf,
    Split,
    Tree,
    features_of,
    leaf_positions,
    leaves,
    nodes,
)
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.target import Target

FORMAT = Format("evogrove.surrogate-tree", 2)
_KINDS: dict[str, Any] = {
    "value": expressions.Value,
    "indicator": expressions.Indicator,
    "same": expressions.Same,
    "arithmetic": expressions.Arithmetic,
    "weighted_sum": expressions.WeightedSum,
    "below": Below,
    "among": Among,
    "each_category": EachCategory,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}


@dataclass(frozen=True, eq=False)
class Surrogate:
    schema: Schema
    target: Target
    tree: Tree
    subject: Subject = field(default_factory=Subject)

    @property
    def classes(self) -> np.ndarray | None:
        return self.target.labels

    @cached_property
    def leaf_values(self) -> np.ndarray:
        return np.array([leaf.value for leaf in leaves(self.tree)], dtype=float)

    @cached_property
    def leaf_predictions(self) -> np.ndarray:
        return self.target.decode(guesses(leaves(self.tree), self.target))

    @cached_property
    def leaf_probabilities(self) -> np.ndarray:
        shares: np.ndarray = self.leaf_values / self.leaf_values.sum(axis=1, keepdims=True)
        return shares

    @cached_property
    def leaf_agreements(self) -> np.ndarray:
        """On the real rows that the tree was fitted on: the share for which the model says the
        same or, for numbers, 1 less the squared error over the variance of all rows' answers."""
        found = leaves(self.tree)
        rows, errors = np.array([(leaf.rows, leaf.error) for leaf in found]).T
        if self.classes is None and rows.any():
            means = self.leaf_values[:, 0]
            within = np.maximum(errors**2 - (self.leaf_predictions - means) ** 2, 0)
            between = (means - np.average(means, weights=rows)) ** 2
            errors = errors**2 / max(np.average(within + between, weights=rows), 1e-300)
        return np.where(rows > 0, np.maximum(1 - errors, 0), np.nan)

    @cached_property
    def used_features(self) -> list[int]:
        return sorted(
            {
                f
                for _, node in nodes(self.tree)
                if isinstance(node, Split)
                for f in features_of(node.test)
            }
        )

    def prediction_of(self, leaf: Leaf) -> Any:
        return self.target.decode(guesses([leaf], self.target)).tolist()[0]

    def leaf_of(self, frame: pd.DataFrame) -> np.ndarray:
        return leaf_positions(self.tree, self.schema.encode(frame))

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        predictions: np.ndarray = self.leaf_predictions[self.leaf_of(frame)]
        return predictions

    def predict_proba(self, frame: pd.DataFrame) -> np.ndarray:
        probabilities: np.ndarray = self.leaf_probabilities[self.leaf_of(frame)]
        return probabilities

    def to_json(self) -> str:
        return FORMAT.dumps(
            classes=self.target.stored(),
            subject=asdict(self.subject),
            root=node_to_dict(self.tree),
            columns=self.schema.to_list(),
        )

    @classmethod
    def from_json(cls, text: str) -> "Surrogate":
        with FORMAT.reading(text) as document:
            target = Target.from_stored(document["classes"])
            surrogate = cls(
                Schema.from_list(document["columns"]),
                target,
                node_from_dict(document["root"]),
                Subject(**document.get("subject", {})),
            )
            # Walking one row finds features and classes that do not exist.
            surrogate.leaf_predictions[
                leaf_positions(surrogate.tree, np.zeros((1, len(surrogate.schema.features))))
            ]
            return surrogate


def node_to_dict(node: Tree) -> dict[str, Any]:
    if isinstance(node, Leaf):
        return node._asdict()
    return {"test": _plain(node.test), "children": [node_to_dict(child) for child in node.children]}


def node_from_dict(node: dict[str, Any], depth: int = 0) -> Tree:
    check_depth(depth)
    if "test" not in node:
        return Leaf(tuple(node["value"]), node["rows"], node["error"], node.get("says"))
    test, children = _frozen(node["test"], 0), node["children"]
    if len(children) != (test.count if isinstance(test, EachCategory) else 2):
        raise ValueError("a split has the wrong number of children")
    return Split(test, tuple(node_from_dict(child, depth + 1) for child in children))


def _plain(value: Any) -> Any:
    if type(value) in _NAMES:
        return {"kind": _NAMES[type(value)]} | {
            f.name: _plain(getattr(value, f.name)) for f in fields(value)
        }
    return [_plain(item) for item in value] if isinstance(value, tuple) else value


def _frozen(value: Any, depth: int) -> Any:
    check_depth(depth)
    if isinstance(value, dict):
        if value.get("operator", "+") not in expressions.OPERATORS:
            raise ValueError(f"unknown operator {value['operator']!r}")
        return _KINDS[value["kind"]](
            **{k: _frozen(v, depth + 1) for k, v in value.items() if k != "kind"}
        )
    return tuple(_frozen(item, depth + 1) for item in value) if isinstance(value, list) else value
