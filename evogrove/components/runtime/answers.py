"""A model's whole answer in one call: its prediction, how sure it is, and warnings on the row."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.base.number_text import number_text, significant_digits
from evogrove.components.runtime import records
from evogrove.components.tables.parsing.cells import OTHER, category_text
from evogrove.components.tables.schema import Column, Schema

_CHUNK_CELLS = 4_000_000
_QUOTED_CHARACTERS = 60
_USUAL_UNLISTED_SHARE = 0.05
"""If this share of the training rows had a rare category, one more is nothing to warn of."""


class Answering(ABC):
    """Gives ensembles and surrogates their `predict_all` and `predict_row`."""

    schema: Schema

    @abstractmethod
    def answers(self, X: np.ndarray, threshold: float | None = None) -> dict[str, np.ndarray]:
        """Return the columns of `predict_all`, but for the warnings, for encoded rows."""

    def predict_all(self, frame: pd.DataFrame, threshold: float | None = None) -> pd.DataFrame:
        size = max(1, _CHUNK_CELLS // len(self.schema.features))
        if len(frame) > size:
            chunks = (frame.iloc[start : start + size] for start in range(0, len(frame), size))
            return pd.concat([self.predict_all(chunk, threshold) for chunk in chunks])
        X = records.encode(self.schema, frame)
        warnings = np.fromiter(self._checks.of_frame(frame, X), object, len(X))
        columns = self.answers(X, threshold) | {"warnings": warnings}
        return pd.DataFrame(columns, frame.index, copy=False)

    def predict_row(
        self, record: Mapping[str, object], threshold: float | None = None
    ) -> dict[str, object]:
        if not hasattr(record, "items") or isinstance(record, pd.DataFrame):
            raise InputError(
                f"predict_row takes one row as a dictionary of its columns, not a "
                f"{type(record).__name__}. For a table, use predict_all."
            )
        X = records.encode_record(self.schema, record)
        answer = {name: values.tolist()[0] for name, values in self.answers(X, threshold).items()}
        [answer["warnings"]] = self._checks.warnings(
            X, lambda name: [value for key, value in record.items() if str(key) == name]
        )
        return answer

    @cached_property
    def _checks(self) -> "RowChecks":
        return RowChecks(self.schema)


class RowChecks:
    """Finds cells unlike those of the training rows, by each column's first encoded feature."""

    def __init__(self, schema: Schema) -> None:
        self._columns, self._features = schema.used, _first_features(schema)
        self._low, self._high = np.reshape(list(map(_usual_range, schema.used)), (-1, 2)).T
        self._complete = np.array([not column.incomplete for column in schema.used])

    def of_frame(self, frame: pd.DataFrame, X: np.ndarray | None = None) -> list[list[str]]:
        """Give the sentences for each row of `frame`. `X` is its encoding, if that is at hand."""
        if not self._columns:
            return [[] for _ in range(len(frame))]

        def cells_of(name: str) -> list[object]:
            return list(frame.iloc[:, list(map(str, frame.columns)).index(name)].tolist())

        if X is not None:
            return self.warnings(X, cells_of)
        bare = Schema(tuple(column.bare for column in self._columns))
        return self._sentences(records.encode(bare, frame)[:, _first_features(bare)], cells_of)

    def warnings(self, X: np.ndarray, cells_of: Callable[[str], list[object]]) -> list[list[str]]:
        """Give the sentences for each row. `cells_of` gives a column's raw cells by its name."""
        return self._sentences(X.take(self._features, axis=1), cells_of)

    def _sentences(
        self, values: np.ndarray, cells_of: Callable[[str], list[object]]
    ) -> list[list[str]]:
        missing = np.isnan(values)
        odd = (values < self._low) | (values > self._high) | (missing & self._complete)
        found: list[list[str]] = [[] for _ in range(len(values))]
        if not (odd | missing).any():
            return found
        for position in np.flatnonzero(odd.any(axis=0)):
            column = self._columns[position]
            cells = cells_of(column.name)
            for row in np.flatnonzero(odd[:, position]):
                found[row].append(_sentence(column, cells[row], values[row, position]))
        for row in np.flatnonzero(missing.all(axis=1)):
            found[row].insert(0, "Every column is missing.")
        return found


def _first_features(schema: Schema) -> np.ndarray:
    return np.cumsum([0, *(column.width for column in schema.used)])[:-1]


def _usual_range(column: Column) -> tuple[float, float]:
    """Give the encoded values that need no warning.

    A number may lie beyond its training range by that range's width, but not take a new sign
    or be twenty times nearer to 0, as in another unit.
    """
    if column.kind == "text":
        return 0, column.slots[0] or np.inf
    if column.categories:
        return (OTHER if column.unlisted >= _USUAL_UNLISTED_SHARE else 0), np.inf
    if column.kind != "number" or not column.span:
        return -np.inf, np.inf
    low, high = column.span
    least, most = 2 * low - high, 2 * high - low
    return (max(least, low / 20) if low >= 0 else least), (
        min(most, high / 20) if high <= 0 else most
    )


def _sentence(column: Column, cell: object, value: float) -> str:
    name = column.name
    if np.isnan(value):
        return f"{name} is missing, which it never was in training."
    if column.kind == "text":
        return f"{name} has {value:,.0f} words, and only the first {column.slots[0]} are read."
    if column.kind == "number":
        digits = significant_digits(max(map(abs, column.span)), float(np.ptp(column.span)), 6)
        given, low, high = (number_text(number, digits) for number in (value, *column.span))
        return f"{name} is {given}, far outside training's {low} to {high}."
    rare = ", or saw too rarely" if column.unlisted else ""
    text = category_text(cell)[:_QUOTED_CHARACTERS]
    return f"{name} is {text!r}, a category that the model never saw{rare}."
