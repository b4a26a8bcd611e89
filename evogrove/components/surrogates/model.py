"""A fitted surrogate tree that predicts from raw rows, and its JSON form."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.persistence.formats import Format, check_depth
from evogrove.components.persistence.plain_state import PlainState
from evogrove.components.runtime import records
from evogrove.components.runtime.answers import Answering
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
from evogrove.components.tables import expressions
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.target import Classes, Target

FORMAT = Format("evogrove.surrogate-tree", 4)
NO_SURROGATE_THRESHOLD = (
    "A surrogate imitates its model's decisions, and takes no threshold. Leave it out, or ask the "
    "model itself."
)
_KINDS = expressions.KINDS | {"below": Below, "among": Among, "each_category": EachCategory}


@dataclass(frozen=True, eq=False)
class Surrogate(PlainState, Answering):
    """A tree that imitates a black box.

    The `schema` encodes rows for the `tree`, the `target` decodes its predictions, and the
    `subject` says which output of the black box it imitates. The `leaf_*` arrays have one entry
    for each leaf, in the order of `leaves(tree)`.
    """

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
        counts = self.leaf_values
        probabilities: np.ndarray = counts / counts.sum(axis=1, keepdims=True)
        return probabilities

    @cached_property
    def leaf_agreements(self) -> np.ndarray:
        """How well each leaf matches the black box on its real training rows; NaN if it has none.

        For classes this is the share of rows on which they agree. For numbers it is 1 minus the
        leaf's mean squared error over the variance of the black box's predictions on all rows.
        """
        rows, errors = np.array([(leaf.rows, leaf.error) for leaf in leaves(self.tree)]).T
        if self.classes is None and rows.any():
            # The total variance is that within the leaves plus that between them.
            means = self.leaf_values[:, 0]
            within = np.maximum(errors**2 - (self.leaf_predictions - means) ** 2, 0)
            between = (means - np.average(means, weights=rows)) ** 2
            errors = errors**2 / max(np.average(within + between, weights=rows), 1e-300)
        return np.where(rows > 0, np.maximum(1 - errors, 0), np.nan)

    @cached_property
    def used_features(self) -> list[int]:
        tests = [node.test for _, node in nodes(self.tree) if isinstance(node, Split)]
        return sorted({feature for test in tests for feature in features_of(test)})

    def named_like(self, names: Sequence[str]) -> "Surrogate":
        """Take these names for the columns, if the tree knows them only as x0, x1 and so on."""
        columns = self.schema.columns
        own = [column.name for column in columns]
        if own != [f"x{position}" for position in range(len(names))] or set(own) == set(names):
            return self
        named = (replace(column, name=name) for column, name in zip(columns, names, strict=True))
        return replace(self, schema=Schema(tuple(named)))

    def prediction_of(self, leaf: Leaf) -> object:
        return self.target.decode(guesses([leaf], self.target)).tolist()[0]

    def leaf_of(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the position of each row's leaf."""
        if len(frame) <= records.FEW_ROWS:
            return leaf_positions(self.tree, records.encode(self.schema, frame))
        used = {self.schema.features[feature].column.name for feature in self.used_features}
        return leaf_positions(self.tree, self.schema.encode(frame, only=used))

    def answers(self, X: np.ndarray, threshold: float | None = None) -> dict[str, np.ndarray]:
        if threshold is not None:
            raise InputError(NO_SURROGATE_THRESHOLD)
        leaf = leaf_positions(self.tree, X)
        columns = {"prediction": self.leaf_predictions[leaf]}
        if isinstance(self.target, Classes):
            probabilities = self.leaf_probabilities[leaf].T
            columns.update(zip(self.target.probability_columns, probabilities, strict=True))
        return columns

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
            # Predicting one row raises if the tree names a feature or class that does not exist.
            row = np.zeros((1, len(surrogate.schema.features)))
            surrogate.leaf_predictions[leaf_positions(surrogate.tree, row)]
            return surrogate


def node_to_dict(node: Tree) -> dict[str, Any]:
    if isinstance(node, Leaf):
        return node._asdict()
    return {
        "test": expressions.serialise(node.test, _KINDS),
        "children": [node_to_dict(child) for child in node.children],
    }


def node_from_dict(node: dict[str, Any], depth: int = 0) -> Tree:
    check_depth(depth)
    if "test" not in node:
        return Leaf(tuple(node["value"]), node["rows"], node["error"], node.get("says"))
    test = expressions.deserialise(node["test"], _KINDS)
    children = node["children"]
    if len(children) != (test.count if isinstance(test, EachCategory) else 2):
        raise ValueError("a split has the wrong number of children")
    return Split(test, tuple(node_from_dict(child, depth + 1) for child in children))
