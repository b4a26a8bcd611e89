"""Parses a file's label column as numbers.

The file reader leaves that column as it is written, because its values may be classes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from evogrove.components.base.errors import InputError
from evogrove.components.base.limits import MAX_CLASSES
from evogrove.components.tables.parsing.numbers import factorize
from evogrove.components.tables.parsing.spelling import (
    MAX_TYPO_SHARE,
    NumberText,
    Spelling,
    clean,
    is_coded,
    remembered,
    units_in,
)
from evogrove.components.targets.labels import is_continuous


@dataclass(frozen=True, eq=False)
class NumberLabels:
    """A label column that may hold numbers. `decimal` is the file's decimal mark, if known."""

    cells: pd.Series
    decimal: str | None

    @classmethod
    def of(
        cls, table: pd.DataFrame, name: str, decimal: str | None, trained: Spelling | None = None
    ) -> "NumberLabels":
        """Take column `name` of `table`. If `decimal` is None, infer it from the other columns."""
        if trained:
            labels = cls(table[name], decimal or trained.decimal)
            labels.check_units(" and ".join(trained.units))
            return labels
        if decimal is None:
            spellings = remembered(table).values()
            marks = {s.decimal for s in spellings if s.grouped or s.decimal == ","}
            if len(marks) == 1:
                decimal = marks.pop()
            elif (table.select_dtypes("float").head(1000) % 1 > 0).any(axis=None):
                decimal = "."
        return cls(table[name], decimal)

    @property
    def are_measurements(self) -> bool:
        """Whether the labels are numbers, apart from a few typos, and too varied to be classes."""
        if self._is_numeric:
            numbers = self.read()
        else:
            text = self._text
            positions, _ = self._factorized
            typos = (self._per_row(text.invalid) == 1).sum()
            if is_coded(text.bare) or typos > MAX_TYPO_SHARE * (positions >= 0).sum():
                return False
            valid = text.valid_only()
            numbers = self._per_row(valid.numbers(valid.marks[0]))
        numbers = numbers[np.isfinite(numbers)]
        return is_continuous(numbers) or len(np.unique(numbers)) > MAX_CLASSES

    @property
    def units(self) -> str:
        return "" if self._is_numeric else " and ".join(self._text.units)

    @property
    def spelling(self) -> Spelling:
        if self._is_numeric:
            return Spelling()
        return self._text.spelling(self._text.choose_mark("", self.decimal))

    def check_units(self, trained: str) -> None:
        """Refuse labels whose units differ from `trained`, those of the training labels."""
        if self.units and trained and self.units != trained:
            raise InputError(
                f"The labels in {self.cells.name!r} are in {self.units}, and the training labels "
                f"in {trained}. Convert them."
            )

    def read(self) -> np.ndarray:
        """Return the labels as floats, with NaN for a cell that is empty or infinite."""
        if self._is_numeric:
            numbers = self.cells.to_numpy(float, na_value=np.nan)
        else:
            text = self._text
            name = str(self.cells.name)
            if not text.marks:
                raise InputError(
                    f"A regression needs numbers, and the label column {name!r} holds the text "
                    f"{text.bare.filter(text.invalid)[0].as_py()!r}. Correct or empty such cells, "
                    "or pass --task classification, or choose another --target."
                )
            numbers = self._per_row(text.numbers(text.choose_mark(name, self.decimal)))
        return np.where(np.isfinite(numbers), numbers, np.nan)

    @property
    def _is_numeric(self) -> bool:
        return pd.api.types.is_numeric_dtype(self.cells)

    @cached_property
    def _factorized(self) -> tuple[np.ndarray, list[object]]:
        return factorize(self.cells)

    @cached_property
    def _text(self) -> NumberText:
        """The distinct cells, with the unit of the first one."""
        _, distinct = self._factorized
        texts = clean(pa.array(list(map(str, distinct)), pa.string()))
        first = next(map(str, texts.drop_null()), "")
        return NumberText.of(texts, units_in(first))

    def _per_row(self, values: pa.Array) -> np.ndarray:
        """Expand one value for each distinct cell to one float for each row."""
        positions, _ = self._factorized
        floats = np.asarray(values.cast(pa.float64(), safe=False))
        per_row: np.ndarray = np.append(floats, np.nan)[positions]
        return per_row
