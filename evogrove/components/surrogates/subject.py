"""What a tree imitates: a model's answers, one class against the rest, or a class's probability."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.targets.labels import codes_among
from evogrove.components.targets.target import Classes

Reply: TypeAlias = np.ndarray | pd.DataFrame
"""From a black box: an answer for each row, or a column of probabilities for each class."""


@dataclass(frozen=True)
class Subject:
    """`column` is the name of the label, if known. With `of_class`, the tree gives that class's
    probability or, if it `imitates` labels, tells it from "not" that class."""

    column: str | None = None
    of_class: Any = None
    imitates: str = "labels"

    @classmethod
    def of(cls, reply: Reply, column: str | None, for_class: Any) -> "Subject":
        """Of two classes, a probability is by default the second's in sort order."""
        if isinstance(reply, pd.DataFrame):
            classes = Classes(reply.columns.sort_values().to_numpy())
            if for_class is None and classes.width != 2:
                raise InputError(
                    f"A tree imitates the probability of one class. Name one of "
                    f"{quoted_list(classes.names)} with --for-class."
                )
            code = 1 if for_class is None else classes.code_of(for_class, "class")
            return cls(column, classes.labels.tolist()[code], "probabilities")
        if for_class is None:
            return cls(column)
        classes = Classes.of(reply, from_model=True)[0]
        label = classes.labels.tolist()[classes.code_of(for_class, "class")]
        return cls(column, label if classes.width > 2 else None)

    @property
    def is_probability(self) -> bool:
        return self.imitates == "probabilities"

    @property
    def rest(self) -> str | None:
        """The label of all other classes, where they are taken as one."""
        return None if self.of_class is None or self.is_probability else f"not {self.of_class}"

    def answers(self, reply: Reply) -> np.ndarray:
        """What a perfect tree would say."""
        wanted = np.array([self.of_class], dtype=object)
        if isinstance(reply, pd.DataFrame):
            scores: np.ndarray = reply.to_numpy(float) @ (codes_among(reply.columns, wanted) == 0)
            return scores
        if self.rest is None:
            return reply
        names = np.array([str(self.of_class), self.rest], dtype=object)
        return names[codes_among(reply, wanted)]

    def named(self, label: object) -> str:
        """A class with its column, as in "default = 1"."""
        if self.column is None:
            return str(label)
        if label == self.rest:
            return f"{self.column} ≠ {self.of_class}"
        return f"{self.column} = {label}"
