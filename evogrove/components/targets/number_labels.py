"""A file's label column as numbers. The reader leaves its cells as written, in case of classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evogrove.components.base.errors import InputError
from evogrove.components.base.limits import MAX_CLASSES
from evogrove.components.tables.inference import units_in
from evogrove.components.tables.parsing.numbers import factorize
from evogrove.components.tables.parsing.spelling import NumberText, clean, is_coded, remembered
from evogrove.components.targets.labels import is_continuous

_STRAY_SHARE = 0.03


@dataclass(frozen=True, eq=False)
class NumberLabels:
    """`decimal` is the file's mark, if it is known."""

    cells: pd.Series
    decimal: str | None

    @classmethod
    def of(cls, table: pd.DataFrame, name: str, decimal: str | None) -> "NumberLabels":
        """Without a `decimal`, the other columns may show it."""
        spelt = {s.decimal for s in remembered(table).values() if s.grouped or s.decimal == ","}
        if decimal is None and len(spelt) == 1:
            decimal = spelt.pop()
        elif decimal is None and (table.select_dtypes("float").head(1000) % 1 > 0).any(axis=None):
            decimal = "."
        return cls(table[name], decimal)

    @property
    def are_measurements(self) -> bool:
        """Whether they are numbers, but for a few strays, and too varied to be classes."""
        if self._typed:
            numbers = self.read()
        else:
            positions, text = self._text
            strays = self._per_row(text.strays.cast(pa.float64())) == 1
            if is_coded(text.bare) or strays.sum() > _STRAY_SHARE * (positions >= 0).sum():
                return False
            rest = NumberText.of(pc.if_else(text.strays, None, text.bare))
            numbers = self._per_row(rest.numbers(rest.marks[0]))
        numbers = numbers[np.isfinite(numbers)]
        return is_continuous(numbers) or len(np.unique(numbers)) > MAX_CLASSES

    @property
    def units(self) -> str:
        return "" if self._typed else " and ".join(self._text[1].units)

    def check_units(self, trained: str) -> None:
        if self.units and trained and self.units != trained:
            raise InputError(
                f"The labels in {self.cells.name!r} are in {self.units}, and the training labels "
                f"in {trained}. Convert them."
            )

    def read(self) -> np.ndarray:
        """NaN for a cell that is empty or infinite."""
        if self._typed:
            numbers = self.cells.to_numpy(float, na_value=np.nan)
        else:
            text, name = self._text[1], str(self.cells.name)
            if not text.marks:
                raise InputError(
                    f"A regression needs numbers, and the label column {name!r} holds the text "
                    f"{text.bare.filter(text.strays)[0].as_py()!r}. Correct or empty such cells, "
                    "or pass --task classification, or choose another --target."
                )
            numbers = self._per_row(text.numbers(text.mark(name, self.decimal)))
        return np.where(np.isfinite(numbers), numbers, np.nan)

    @property
    def _typed(self) -> bool:
        return pd.api.types.is_numeric_dtype(self.cells)

    @cached_property
    def _text(self) -> tuple[np.ndarray, NumberText]:
        """Each row's position among the distinct cells, and those."""
        positions, distinct = factorize(self.cells)
        texts = clean(pa.array(list(map(str, distinct)), pa.string()))
        return positions, NumberText.of(
            texts, units_in(next(iter(map(str, texts.drop_null())), ""))
        )

    def _per_row(self, values: pa.Array) -> np.ndarray:
        by_cell = np.asarray(values.cast(pa.float64(), safe=False))
        per_row: np.ndarray = np.append(by_cell, np.nan)[self._text[0]]
        return per_row
