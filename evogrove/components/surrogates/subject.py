"""What a tree imitates: a model's answers, one class against the rest, or a class's probability."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.targets.positive_class import positive_class
from evogrove.components.targets.predictions import Predictions
from evogrove.components.targets.target import Classes, codes_among

Imitated = Literal["labels", "probabilities"]


@dataclass(frozen=True)
class Subject:
    """What a surrogate tree imitates.

    `column` is the name of the label, if it is known. With `of_class`, the tree gives that class's
    probability or, if it `imitates` labels, tells that class from all others.
    """

    column: str | None = None
    of_class: object = None
    imitates: Imitated = "labels"

    @classmethod
    def of_probability(cls, labels: ArrayLike, column: str | None, for_class: object) -> "Subject":
        """Imitate one class's probability; of two `labels`, by default the positive one."""
        classes = Classes(pd.Index(labels).sort_values().to_numpy())
        if for_class is None and classes.width != 2:
            raise InputError(
                f"A tree imitates the probability of one class. Name one of "
                f"{quoted_list(classes.names)} with `for_class`."
            )
        named = None if for_class is None else classes.code_of(for_class, "class")
        code = positive_class(classes).code if named is None else named
        return cls(column, classes.labels.tolist()[code], "probabilities")

    @classmethod
    def of(cls, predictions: Predictions, column: str | None, for_class: object) -> "Subject":
        """Imitate the probabilities if the predictions have any, and else their values."""
        if predictions.probabilities is not None:
            return cls.of_probability(predictions.probabilities.columns, column, for_class)
        if for_class is None:
            return cls(column)
        classes, _ = Classes.of(predictions.values, from_model=True)
        label = classes.labels.tolist()[classes.code_of(for_class, "class")]
        return cls(column, label if classes.width > 2 else None)

    @property
    def is_probability(self) -> bool:
        return self.imitates == "probabilities"

    @property
    def rest(self) -> str | None:
        """The label of all other classes, where they are taken as one."""
        return None if self.of_class is None or self.is_probability else f"not {self.of_class}"

    def answers(self, predictions: Predictions) -> np.ndarray:
        """Derive from a black box's predictions what a perfect tree would predict."""
        label = np.array([self.of_class], dtype=object)
        if self.is_probability:
            table = predictions.probabilities
            assert table is not None
            return np.asarray(table.to_numpy(float) @ (codes_among(table.columns, label) == 0))
        if self.rest is None:
            return predictions.values
        names = np.array([str(self.of_class), self.rest], dtype=object)
        return names[codes_among(predictions.values, label)]

    def named(self, label: object) -> str:
        """Write a class with its column's name, as in "default = 1"."""
        if self.column is None:
            return str(label)
        if label == self.rest:
            return f"{self.column} ≠ {self.of_class}"
        return f"{self.column} = {label}"
