"""The stored decisions that turn raw rows into an array, in training and serving alike."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.tables.parsing.cells import (
    BOOLEAN_CODES,
    LARGEST_NUMBER,
    MISSING_TEXT,
    OTHER,
    Categories,
    category_text,
    folded,
    tokens,
    words_in,
)
from evogrove.components.tables.parsing.dates import DATE_PARTS, ISO, read_dates
from evogrove.components.tables.parsing.numbers import factorize, read_numbers
from evogrove.components.tables.parsing.spelling import PLAIN, Spelling, remember

Kind = Literal["number", "category", "boolean", "date", "text", "left out"]
MAX_CATEGORIES = 250
"""The most that a tree can split on."""


@dataclass(frozen=True)
class Column:
    """What was decided for one raw column.

    `categories` are in order of falling frequency; `coded` means they were numbers.
    `incomplete` means that the training rows had missing values. `variants` are other spellings of
    categories that they had, and `unlisted` is the share of new values that will match none.
    The `origin` is taken from a number or a date's day before it is rounded to single precision.

    A text's first feature is its number of words. It, or a category that is made of words, goes on
    with `slots` for so many words and triples of letters, or with whether it holds each of `words`.
    """

    name: str
    kind: Kind
    note: str = ""
    categories: tuple[str, ...] = ()
    coded: bool = False
    date_format: str = ISO
    date_parts: tuple[str, ...] = ()
    incomplete: bool = False
    spelling: Spelling = PLAIN
    origin: float = 0.0
    variants: tuple[str, ...] = ()
    unlisted: float = 0.0
    slots: tuple[int, int] = (0, 0)
    words: tuple[str, ...] = ()

    @property
    def takes_text(self) -> bool:
        """Whether its cells must arrive as they are written."""
        return self.kind != "number" or self.spelling != PLAIN

    @cached_property
    def _known(self) -> Categories:
        return Categories(self.categories, self.coded)

    def code(self, value: object) -> float:
        text = category_text(value)
        if text in MISSING_TEXT:
            return np.nan
        if self.kind == "boolean":
            return BOOLEAN_CODES.get(folded(text), OTHER)
        return self._known.code(value)

    @property
    def width(self) -> int:
        """Its number of features."""
        return len(self.date_parts) or 1 + sum(self.slots) + len(self.words)

    @property
    def plain(self) -> "Column":
        """With no more than its first feature, and the categories that a tree can split on."""
        return replace(self, slots=(0, 0), words=(), categories=self.categories[:MAX_CATEGORIES])

    def encode(self, values: pd.Series) -> list[np.ndarray]:
        """One array per feature; NaN is missing."""
        if self.kind == "number":
            numbers = read_numbers(values, self.spelling)
            return [np.where(np.abs(numbers) <= LARGEST_NUMBER, numbers, np.nan)]
        if self.kind == "date":
            moments = read_dates(values, self.date_format)
            return [DATE_PARTS[part](moments).to_numpy(float) for part in self.date_parts]
        positions, distinct = factorize(values)
        if self.kind != "text" and self.width == 1:
            return [np.array([*map(self.code, distinct), np.nan], dtype=float)[positions]]
        table = np.array([*map(self._read_words, distinct), self._read_words("")], dtype=np.float32)
        return [feature[positions] for feature in table.T]

    def _read_words(self, value: object) -> list[float]:
        text = "" if (text := category_text(value)) in MISSING_TEXT else text
        found = words_in(text) if self.kind == "text" or self.words else []
        first = (len(found) if text else np.nan) if self.kind == "text" else self.code(value)
        return [first, *tokens(text, *self.slots), *(word in found for word in self.words)]


@dataclass(frozen=True)
class Feature:
    """One column of the encoded array. A `slot` holds a token for `LearntFeatures`."""

    name: str
    column: Column
    date_part: str | None = None
    slot: bool = False
    word: str | None = None

    @property
    def categories(self) -> tuple[str, ...]:
        if self.word is not None:
            return ("false", "true")
        return () if self.slot else self.column.categories

    @property
    def reads_words(self) -> bool:
        return self.slot or self.word is not None or self.column.kind == "text"

    @property
    def origin(self) -> float:
        return self.column.origin if self.date_part in (None, "date") else 0.0


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]

    @cached_property
    def used(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.kind != "left out")

    @cached_property
    def text_columns(self) -> frozenset[str]:
        """Those that a reader must not turn into numbers."""
        return frozenset(column.name for column in self.used if column.takes_text)

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        features = []
        for column in self.used:
            if column.kind != "date":
                unit = (
                    " (words)"
                    if column.kind == "text"
                    else " (seconds)" * bool(column.spelling.clock)
                )
                features.append(Feature(column.name + unit, column))
            features += [Feature(column.name, column, slot=True)] * sum(column.slots)
            features += [
                Feature(f'{column.name} contains "{w}"', column, word=w) for w in column.words
            ]
            for part in column.date_parts:
                name = column.name if part == "date" else f"{column.name} ({part})"
                features.append(Feature(name, column, part))
        return tuple(features)

    @cached_property
    def category_counts(self) -> np.ndarray:
        """Per feature, the number of categories; 0 for a number."""
        return np.array([len(feature.categories) for feature in self.features], dtype=int)

    @cached_property
    def origins(self) -> np.ndarray:
        return np.array([feature.origin for feature in self.features])

    @cached_property
    def plain(self) -> "Schema":
        """For all that works on single features: rules, drift and checks of the rows."""
        return Schema(tuple(column.plain for column in self.columns))

    @cached_property
    def texts(self) -> tuple[tuple[int, int, int], ...]:
        """For each column with slots: the position of its first feature, and the slots."""
        starts = np.cumsum([0, *(column.width for column in self.used)]).tolist()
        pairs = zip(starts, self.used, strict=False)
        return tuple((start, *column.slots) for start, column in pairs if any(column.slots))

    def worded_among(self, positions: Iterable[int]) -> list[str]:
        """The columns whose words those features read."""
        features = (self.features[position] for position in positions)
        return list(dict.fromkeys(f.column.name for f in features if f.reads_words))

    def without_slots(self, X: np.ndarray) -> np.ndarray:
        return X[:, [not feature.slot for feature in self.features]] if self.texts else X

    def reading_dates(self, day_first: bool | None) -> "Schema":
        """For rows that may put the day and the month in another order than the training rows."""
        if day_first is None:
            return self
        order = r"%d\1%m" if day_first else r"%m\1%d"
        return Schema(
            tuple(
                replace(c, date_format=re.sub(r"^%[dm](\W)%[dm]", order, c.date_format))
                for c in self.columns
            )
        )

    def typed(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The frame with its numbers read, and a note of how they were spelt."""
        numeric = [c for c in self.used if c.kind == "number" and c.name in frame]
        typed = frame.copy(deep=False)
        for column in numeric:
            if not pd.api.types.is_numeric_dtype(frame[column.name]):
                [typed[column.name]] = column.encode(frame[column.name])
        return remember(typed, {column.name: column.spelling for column in numeric})

    def encode(self, frame: pd.DataFrame, dtype: type = np.float64) -> np.ndarray:
        """An array of shape (rows, features). Columns are taken by name; others are ignored.

        In single precision, the features count from their `origins`.
        """
        given = {str(name): values for name, values in frame.items()}
        if absent := [column.name for column in self.used if column.name not in given]:
            raise InputError(
                f"The rows lack the column(s) {quoted_list(absent)}. Add them by name."
            )
        encoded: np.ndarray = np.empty((len(frame), len(self.features)), dtype, order="F")
        arrays = (array for column in self.used for array in column.encode(given[column.name]))
        for position, array in enumerate(arrays):
            encoded[:, position] = array - self.origins[position] * (dtype is np.float32)
        return encoded

    def to_list(self) -> list[dict[str, Any]]:
        blank = asdict(Column("", "number"))
        return [
            {k: v for k, v in asdict(column).items() if k in ("name", "kind") or v != blank[k]}
            for column in self.columns
        ]

    @classmethod
    def from_list(cls, columns: list[dict[str, Any]]) -> "Schema":
        def column(stored: dict[str, Any]) -> Column:
            fields: dict[str, Any] = {
                k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()
            }
            fields["spelling"] = Spelling.from_list(stored.get("spelling", PLAIN))
            return Column(**fields)

        return cls(tuple(map(column, columns)))
