"""The stored decisions that turn raw rows into an array, in training and serving alike."""

import contextlib
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from evogrove.components.errors import InputError, listing
from evogrove.components.tables.cells import LARGEST_NUMBER, MISSING_TEXT, category_text
from evogrove.components.tables.dates import DATE_PARTS, ISO, parse_dates

Kind = Literal["number", "category", "boolean", "date", "left out"]
OTHER = -1
"""The code of a category that the schema does not list."""
BOOLEAN_CODES = {"false": 0, "0": 0, "no": 0, "true": 1, "1": 1, "yes": 1}


@dataclass(frozen=True)
class Column:
    """What was decided for one raw column.

    `categories` are in order of falling frequency; `coded` means they were numbers.
    `incomplete` means that the training rows had missing values.
    """

    name: str
    kind: Kind
    note: str = ""
    categories: tuple[str, ...] = ()
    coded: bool = False
    date_format: str = ISO
    date_parts: tuple[str, ...] = ()
    incomplete: bool = False

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {category: code for code, category in enumerate(self.categories)}

    def code(self, value: object) -> float:
        text = category_text(value)
        if text in MISSING_TEXT:
            return np.nan
        if self.kind == "boolean":
            return BOOLEAN_CODES.get(text.lower(), OTHER)
        if self.coded:
            with contextlib.suppress(ValueError):
                text = category_text(float(text))
        return self._codes.get(text, OTHER)

    def encode(self, values: pd.Series) -> list[np.ndarray]:
        """One array per feature; NaN is missing."""
        if self.kind == "number":
            return [self._numbers(values)]
        if self.kind == "date":
            moments = parse_dates(values, self.date_format)
            self._refuse_unread(values[moments.isna().to_numpy()], "a date such as 2024-12-31")
            return [DATE_PARTS[part](moments).to_numpy(float) for part in self.date_parts]
        positions, distinct = factorize(values)
        return [np.array([*map(self.code, distinct), np.nan], dtype=float)[positions]]

    def _numbers(self, values: pd.Series) -> np.ndarray:
        if not pd.api.types.is_numeric_dtype(values):
            parsed = pd.to_numeric(values.astype(object), errors="coerce")
            self._refuse_unread(values[parsed.isna().to_numpy()], "a number")
            values = parsed
        numbers = values.to_numpy(float, na_value=np.nan)
        return np.where(np.abs(numbers) <= LARGEST_NUMBER, numbers, np.nan)

    def _refuse_unread(self, unread: pd.Series, expected: str) -> None:
        for value in factorize(unread)[1]:
            if category_text(value) not in MISSING_TEXT:
                raise InputError(
                    f"Column {self.name!r} holds {value!r} where the model expects {expected}. "
                    "Correct the value or leave it empty."
                )


@dataclass(frozen=True)
class Feature:
    """One column of the encoded array."""

    name: str
    column: Column
    date_part: str | None = None

    @property
    def categories(self) -> tuple[str, ...]:
        return self.column.categories


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]

    @cached_property
    def used(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.kind != "left out")

    @cached_property
    def text_columns(self) -> frozenset[str]:
        """Those that a reader must not turn into numbers."""
        return frozenset(column.name for column in self.used if column.kind != "number")

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        features = []
        for column in self.used:
            if column.kind != "date":
                features.append(Feature(column.name, column))
            for part in column.date_parts:
                name = column.name if part == "date" else f"{column.name} ({part})"
                features.append(Feature(name, column, part))
        return tuple(features)

    @cached_property
    def category_counts(self) -> np.ndarray:
        """Per feature, the number of categories; 0 for a number."""
        return np.array([len(feature.categories) for feature in self.features], dtype=int)

    def encode(self, frame: pd.DataFrame, dtype: type = np.float64) -> np.ndarray:
        """An array of shape (rows, features). Columns are taken by name; others are ignored."""
        given = {str(name): values for name, values in frame.items()}
        if absent := [column.name for column in self.used if column.name not in given]:
            raise InputError(f"The rows lack the column(s) {listing(absent)}. Add them by name.")
        encoded: np.ndarray = np.empty((len(frame), len(self.features)), dtype, order="F")
        arrays = (array for column in self.used for array in column.encode(given[column.name]))
        for position, array in enumerate(arrays):
            encoded[:, position] = array
        return encoded

    def to_list(self) -> list[dict[str, Any]]:
        blank = asdict(Column("", "number"))
        return [
            {k: v for k, v in asdict(column).items() if k in ("name", "kind") or v != blank[k]}
            for column in self.columns
        ]

    @classmethod
    def from_list(cls, columns: list[dict[str, Any]]) -> "Schema":
        return cls(
            tuple(
                Column(**{k: tuple(v) if isinstance(v, list) else v for k, v in column.items()})  # type: ignore[arg-type]
                for column in columns
            )
        )


def factorize(values: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's position among the distinct values (-1 if missing), and those values."""
    try:
        positions, distinct = pd.factorize(values)
    except TypeError:  # lists and dicts, as JSON gives them
        positions, distinct = pd.factorize(values.map(str, na_action="ignore"))
    return positions, distinct.tolist()
