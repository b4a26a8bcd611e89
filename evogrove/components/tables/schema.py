"""The schema, which encodes raw rows as an array in the same way in training and serving."""

import re
from collections.abc import Container, Iterable
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from itertools import chain
from typing import Any, Literal

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.tables.encoder import Encoder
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
from evogrove.components.tables.parsing.marks import without_marks
from evogrove.components.tables.parsing.numbers import factorize, read_numbers
from evogrove.components.tables.parsing.spelling import PLAIN, Spelling, remember
from evogrove.components.tables.parsing.words import Words

Kind = Literal["number", "category", "boolean", "date", "text", "left out"]
MAX_CATEGORIES = 250
"""The most categories that a tree can split on."""

NO_CATEGORIES = ("",)
"""The categories of a column with no value to name. No cell matches, since "" is missing."""


class LeftOut(StrEnum):
    """Why a column is left out. Models store the value as its `note`, so it must not change."""

    ON_REQUEST = "on request"
    CONSTANT = "constant"
    EMPTY = "empty"
    IDENTIFIER = "identifier"
    ROW_COUNTER = "row counter"
    FREE_TEXT = "free text"
    RARE_VALUES = "no value is in 5 rows"


@dataclass(frozen=True)
class Column:
    """How one column of the user's table is read and encoded.

    A number or a category is one feature, and a date is one feature for each of its parts. A text's
    first feature is its word count. A text or a category may go on with `slots` or with `words`.

    Attributes
    ----------
    name, kind
        The column's name, and what it is taken as.
    note
        A remark for people to read. For a column that is left out, it is a value of `LeftOut`.
    categories
        The categories that enough rows had, commonest first. A category's code is its position
        here, and any other value is `OTHER`.
    coded
        Whether the categories were numbers in the training rows.
    date_format, date_parts
        The format of a date, and the keys of `DATE_PARTS` that become features.
    incomplete
        Whether the training rows had missing values.
    spelling
        How a number is written when it arrives as text.
    origin
        The offset subtracted from a number, or a date's day, before rounding to single precision.
    variants
        Rare spellings in the training rows that count as one of the `categories`.
    unlisted
        The share of new values that is expected to match no category.
    slots
        How many features hold hashed words, and how many hold hashed character trigrams. A third
        entry is the number that hold the vector from the `encoder`.
    words
        The words that each get a feature, which says whether the cell contains the word.
    emoji
        Whether emoji count as words. They do not in models of format versions 1 and 2.
    long_codes
        Whether some categories are whole numbers that a float may round to their neighbours.
    zoned
        Whether a date's cells had a time zone, and so are instants and not times on a clock.
    span, whole
        A number's lowest and highest training values, rounded inwards, and whether all were whole.
        Models of format versions 1 and 2 have no span.
    title, reason_code, group
        From a glossary: the name for readers, the code of its reasons, and the group that is
        credited as one.
    missing
        The user's own marks and codes for a missing value.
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
    slots: tuple[int, ...] = (0, 0)
    words: tuple[str, ...] = ()
    emoji: bool = False
    long_codes: bool = False
    zoned: bool = False
    span: tuple[float, ...] = ()
    whole: bool = False
    title: str = ""
    reason_code: str = ""
    group: str = ""
    missing: tuple[str, ...] = ()
    encoder: Encoder | None = field(default=None, compare=False, repr=False)

    @property
    def shown(self) -> str:
        """The name for readers."""
        return self.title or self.name

    @classmethod
    def left_out(cls, name: str, reason: LeftOut) -> "Column":
        return cls(name, "left out", reason.value)

    @property
    def never_varied(self) -> bool:
        """Whether the column is left out because the training rows had one value, or none."""
        return self.kind == "left out" and self.note in (LeftOut.CONSTANT, LeftOut.EMPTY)

    @property
    def takes_text(self) -> bool:
        """Whether the column's cells must arrive as written, and not parsed as numbers."""
        return self.kind != "number" or self.spelling != PLAIN

    @cached_property
    def _lookup(self) -> Categories:
        return Categories(self.categories, self.coded)

    def code(self, value: object) -> float:
        """Return the category code of one cell: NaN if it is missing, `OTHER` if unknown."""
        text = category_text(value)
        if text in MISSING_TEXT:
            return np.nan
        if self.kind == "boolean":
            return BOOLEAN_CODES.get(folded(text), OTHER)
        return self._lookup.code(value)

    @property
    def width(self) -> int:
        """The number of features that the column is encoded as."""
        return len(self.date_parts) or 1 + sum(self.slots) + len(self.words)

    @property
    def bare(self) -> "Column":
        """The column without slots and words, so that a text is only its word count."""
        return replace(self, slots=(0, 0), words=(), encoder=None)

    @property
    def plain(self) -> "Column":
        """The bare column, with only the categories that a tree can use."""
        return replace(self.bare, categories=self.categories[:MAX_CATEGORIES])

    @property
    def embedded(self) -> bool:
        return len(self.slots) > 2

    def encode(self, values: pd.Series) -> list[np.ndarray]:
        """Return one array for each of the column's features. NaN marks a missing value."""
        values = without_marks(values, self.missing)
        if self.kind == "number":
            # A model without spans may be so old that it stored durations as plain seconds.
            numbers = read_numbers(values, self.spelling, assume_seconds=not self.span)
            return [np.where(np.abs(numbers) <= LARGEST_NUMBER, numbers, np.nan)]
        if self.kind == "date":
            timestamps = read_dates(values, self.date_format)
            return [DATE_PARTS[part](timestamps).to_numpy(float) for part in self.date_parts]
        # Each distinct value is encoded once. A missing one has position -1, and so comes last.
        positions, distinct = factorize(values)
        if self.long_codes:
            self._refuse_rounded(distinct, _has_single_precision(values))
        if self.kind != "text" and self.width == 1:
            return [np.array([*map(self.code, distinct), np.nan], dtype=float)[positions]]
        return [feature[positions] for feature in self._encode_texts([*distinct, ""])]

    def _encode_texts(self, values: list[object]) -> list[np.ndarray]:
        """Do what `encode_text` does, for many cells. Return an array for each feature."""
        texts = list(map(_text_of, values))
        words = Words(texts, self.emoji)
        if self.kind == "text":
            first = np.where(list(map(bool, texts)), words.counts, np.nan)
        else:
            first = np.array(list(map(self.code, values)))
        features = [first, *words.hashes(self.slots[0]).T, *words.trigram_hashes(self.slots[1]).T]
        if self.encoder and self.embedded:
            features += [*np.array(list(map(self.encoder.vector, texts))).T]
        features += map(words.contain, self.words)
        return [feature.astype(np.float32, copy=False) for feature in features]

    def _refuse_rounded(self, cells: list[object], single: bool) -> None:
        for cell in cells:
            if self._lookup.may_be_rounded(cell, single):
                raise InputError(
                    f"Column {self.name!r} holds long codes, and {cell!r} is a float, which may "
                    "have lost the last digits of one. Give the codes as text."
                )

    def encode_text(self, value: object) -> list[float]:
        """Return the features of one cell of a column whose words are read."""
        text = _text_of(value)
        words = words_in(text, self.emoji) if self.kind == "text" or self.words else []
        word_count = len(words) if text else np.nan
        first = word_count if self.kind == "text" else self.code(value)
        hashes = tokens(text, self.slots[0], self.slots[1], self.emoji)
        vector = self.encoder.vector(text).tolist() if self.encoder and self.embedded else ()
        return [first, *hashes, *vector, *(word in words for word in self.words)]


def _text_of(value: object) -> str:
    text = category_text(value)
    return "" if text in MISSING_TEXT else text


def _has_single_precision(values: pd.Series) -> bool:
    if values.dtype == object:
        return np.float32 in set(map(type, values))
    return getattr(values.dtype, "itemsize", 8) < 8


@dataclass(frozen=True)
class Feature:
    """One column of the encoded array.

    It may be a `date_part` of its `column`, a `slot` that holds a token for `LearntFeatures`, or
    an indicator of a `word`. Otherwise it is the column's number, category code or word count.
    Its `name` is for readers.
    """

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
    """The columns of a table, each with the way that it is encoded as features."""

    columns: tuple[Column, ...]

    @cached_property
    def used(self) -> tuple[Column, ...]:
        """The columns that are not left out."""
        return tuple(column for column in self.columns if column.kind != "left out")

    @cached_property
    def text_columns(self) -> frozenset[str]:
        """The names of the columns that a file reader must not parse as numbers."""
        return frozenset(column.name for column in self.used if column.takes_text)

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        features = []
        for column in self.used:
            if column.kind == "text":
                features.append(Feature(f"{column.shown} (words)", column))
            elif column.spelling.clock:
                features.append(Feature(f"{column.shown} (seconds)", column))
            elif column.kind != "date":
                features.append(Feature(column.shown, column))
            features += [Feature(column.shown, column, slot=True)] * sum(column.slots)
            for word in column.words:
                features.append(Feature(f'{column.shown} contains "{word}"', column, word=word))
            for part in column.date_parts:
                name = column.shown if part == "date" else f"{column.shown} ({part})"
                features.append(Feature(name, column, part))
        return tuple(features)

    @cached_property
    def category_counts(self) -> np.ndarray:
        """The number of categories of each feature, which is 0 for a number."""
        return np.array([len(feature.categories) for feature in self.features], dtype=int)

    @cached_property
    def origins(self) -> np.ndarray:
        return np.array([feature.origin for feature in self.features])

    @cached_property
    def plain(self) -> "Schema":
        """The schema of `plain` columns, for rules, drift and checks, which cannot use tokens."""
        return Schema(tuple(column.plain for column in self.columns))

    @cached_property
    def texts(self) -> tuple[tuple[int, int, int], ...]:
        """For each column with slots: (its first feature's position, words, trigrams).

        Its embedding, if any, follows as (the position before it, 0, its size).
        """
        starts = np.cumsum([0, *(column.width for column in self.used)]).tolist()
        texts = []
        for start, column in zip(starts, self.used, strict=False):
            words, trigrams, *sizes = column.slots
            texts += [(start, words, trigrams)] if words else []
            texts += [(start + words + trigrams, 0, size) for size in sizes]
        return tuple(texts)

    @cached_property
    def embedded(self) -> list[str]:
        """The names of the columns that the `encoder` reads."""
        return [column.name for column in self.used if column.embedded]

    @property
    def embedding_features(self) -> list[range]:
        """The positions of each `embedded` column's vector."""
        return [range(at + 1, at + 1 + size) for at, words, size in self.texts if not words]

    @property
    def encoder(self) -> Encoder | None:
        return next((column.encoder for column in self.used if column.embedded), None)

    def embedding(self, encoder: Encoder | None, names: Container[str] = ()) -> "Schema":
        """Return the schema in which the `encoder` reads these columns, and no others."""
        if not encoder and not self.embedded:
            return self
        return Schema(
            tuple(
                replace(column, slots=(*column.slots[:2], encoder.size), encoder=encoder)
                if encoder and column.name in names
                else replace(column, slots=column.slots[:2], encoder=None)
                for column in self.columns
            )
        )

    def without_embeddings(self, X: np.ndarray) -> np.ndarray:
        """Return the encoded `X` without its embeddings, whose digits depend on the processor."""
        spans = self.embedding_features
        return np.delete(X, np.concatenate(spans), axis=1) if spans else X

    def worded_among(self, positions: Iterable[int]) -> list[str]:
        """Return the names of the columns whose words the features at `positions` read."""
        features = (self.features[position] for position in positions)
        return list(dict.fromkeys(f.column.name for f in features if f.reads_words))

    def without_slots(self, X: np.ndarray) -> np.ndarray:
        """Return the encoded array `X` without the features that hold tokens."""
        return X.take(self._plain_features, axis=1) if self.texts else X

    @cached_property
    def _plain_features(self) -> np.ndarray:
        return np.flatnonzero([not feature.slot for feature in self.features])

    def reading_dates(self, day_first: bool | None) -> "Schema":
        """Return a schema that reads dates such as 01/02/2024 in this order, if one is given."""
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
        """Return `frame` with its number columns parsed, and their spellings remembered."""
        numeric = [c for c in self.used if c.kind == "number" and c.name in frame]
        typed = frame.copy(deep=False)
        for column in numeric:
            if not pd.api.types.is_numeric_dtype(frame[column.name]):
                [typed[column.name]] = column.encode(frame[column.name])
        return remember(typed, {column.name: column.spelling for column in numeric})

    def encode(
        self, frame: pd.DataFrame, dtype: type = np.float64, only: Container[str] | None = None
    ) -> np.ndarray:
        """Encode `frame` as an array of shape (rows, features).

        Columns are matched by name, and extra ones are ignored. In single precision, each feature
        has its origin subtracted. If `only` some columns are named, the others count as missing.
        """
        given = {str(name): values for name, values in frame.items()}
        self.check_present(given)
        encoded: np.ndarray = np.empty((len(frame), len(self.features)), dtype, order="F")
        arrays = chain.from_iterable(
            column.encode(given[column.name])
            if only is None or column.name in only
            else [np.array(np.nan)] * column.width
            for column in self.used
        )
        origins = self.origins if dtype is np.float32 else np.zeros_like(self.origins)
        for position, array in enumerate(arrays):
            encoded[:, position] = array - origins[position]
        return encoded

    def check_present(self, names: Container[str]) -> None:
        if absent := [column.name for column in self.used if column.name not in names]:
            raise InputError(
                f"The rows lack the column(s) {quoted_list(absent)}. Add them by name."
            )

    def in_single_precision(self, X: np.ndarray) -> np.ndarray:
        """Convert rows that were encoded in double precision to what `encode` gives in single."""
        return (X - self.origins).astype(np.float32)

    def to_list(self) -> list[dict[str, Any]]:
        """Return the columns as JSON values, without the fields that have their default."""
        default = asdict(Column("", "number"))
        return [
            {k: v for k, v in fields.items() if k in ("name", "kind") or v != default[k]}
            for fields in (asdict(replace(column, encoder=None)) for column in self.columns)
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
