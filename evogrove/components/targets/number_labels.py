"""Parses a file's label column as numbers or durations.

The file reader leaves that column as it is written, because its values may be classes.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from evogrove.components.base.errors import InputError
from evogrove.components.base.limits import MAX_CLASSES
from evogrove.components.tables.parsing.cells import category_text
from evogrove.components.tables.parsing.durations import HOURS_FIRST
from evogrove.components.tables.parsing.numbers import factorize, read_numbers
from evogrove.components.tables.parsing.spelling import (
    MAX_TYPO_SHARE,
    PLAIN,
    NumberText,
    Spelling,
    is_coded,
    remembered,
)
from evogrove.components.tables.parsing.text_profile import FEW_VALUES, TextProfile
from evogrove.components.tables.parsing.units import magnitudes
from evogrove.components.tables.parsing.variants import count_categories
from evogrove.components.targets.target import is_continuous


@dataclass(frozen=True, eq=False)
class NumberLabels:
    """A label column that may hold numbers.

    Attributes
    ----------
    cells
        The column.
    decimal
        The file's decimal mark, if it is known.
    trained
        The `spelling` of a model's training labels, if these are new labels for that model. They
        are then read in its unit and by its clock.
    """

    cells: pd.Series
    decimal: str | None
    trained: Spelling | None = None

    @classmethod
    def of(
        cls, table: pd.DataFrame, name: str, decimal: str | None, trained: Spelling | None = None
    ) -> "NumberLabels":
        """Take column `name` of `table`.

        If `decimal` is None, it is the mark that the `trained` labels showed, or else the one that
        the other columns show.
        """
        if decimal is None:
            marks = _shown_marks([trained or PLAIN]) or _shown_marks(remembered(table).values())
            if len(marks) == 1:
                decimal = marks.pop()
            elif (table.select_dtypes("float").head(1000) % 1 > 0).any(axis=None):
                decimal = "."
        return cls(table[name], decimal, trained)

    @property
    def are_measurements(self) -> bool:
        """Whether the labels are numbers, apart from a few typos, and too varied to be classes."""
        if self._is_numeric or self._clock:
            numbers = self.read()
        elif is_coded(self._text.bare) or self._profile.invalid_share > MAX_TYPO_SHARE:
            return False
        else:
            valid = self._text.valid_only()
            numbers = self._per_row(valid.numbers(valid.marks[0]))
        numbers = numbers[np.isfinite(numbers)]
        return is_continuous(numbers) or len(np.unique(numbers)) > MAX_CLASSES

    @property
    def first_odd(self) -> str | None:
        """The first cell that is no number, if the labels are many and mostly numbers."""
        if self._is_numeric or len(self._profile.counts) <= FEW_VALUES:
            return None
        return self._profile.first_odd if self._profile.is_mostly_numbers else None

    @cached_property
    def spelling(self) -> Spelling:
        """How `read` parses the labels. A model stores it, and gives it back as `trained`."""
        if self._is_numeric:
            return Spelling(self.decimal or ".")
        if self._clock:
            return Spelling(clock=self._clock)
        # Labels such as 850 show no mark, but a later 2.345 needs that of their file.
        return self._text.spelling(self._mark)._replace(decimal=self._mark)

    def read(self) -> np.ndarray:
        """Return the labels as floats, with NaN for a cell that is empty or infinite."""
        if self._is_numeric or self._clock:
            numbers = read_numbers(self.cells, self.trained or self.spelling)
        else:
            self._check_trained_units()
            numbers = self._per_row(self._text.numbers(self._mark))
        return np.where(np.isfinite(numbers), numbers, np.nan)

    def _check_trained_units(self) -> None:
        trained = (self.trained or PLAIN).unit_names
        text = self._text if self._text.marks else self._profile.text
        found = Spelling(units=text.units).unit_names
        if trained and not set(found) <= set(trained):
            raise InputError(
                f"The labels in {self.cells.name!r} are in {' and '.join(found)}, and the training "
                f"labels in {' and '.join(trained)}. Convert them."
            )

    @property
    def _is_numeric(self) -> bool:
        """Whether the cells need no parsing, since they are typed as numbers or are all missing."""
        return pd.api.types.is_numeric_dtype(self.cells) or not self._profile.counts

    @property
    def _clock(self) -> str | None:
        if pd.api.types.is_timedelta64_dtype(self.cells):
            return HOURS_FIRST
        return self.trained.clock if self.trained else self._profile.clock

    @property
    def _mark(self) -> str:
        name = str(self.cells.name)
        if not self._text.marks:
            odd = None if self.trained else self._profile.first_odd
            odd = odd or list(self._profile.counts)[self._text.invalid.to_pylist().index(True)]
            raise InputError(
                f"A regression needs numbers, and the label column {name!r} holds the text "
                f"{odd!r}. Correct or empty such cells, or pass `task='classification'`, or choose "
                "another `target`."
            )
        return self._text.choose_mark(name, self.decimal)

    @cached_property
    def _factorized(self) -> tuple[np.ndarray, list[object]]:
        return factorize(self.cells)

    @cached_property
    def _profile(self) -> TextProfile:
        return TextProfile(count_categories(*self._factorized), tolerant=False)

    @cached_property
    def _text(self) -> NumberText:
        """The profile's cells, read by the training labels' units if those are known."""
        if self.trained is None:
            return self._profile.text
        cells = pa.array(list(self._profile.counts), pa.string())
        # Beside training labels without a unit, 5k is 5,000 and never 5 of some unit.
        factors = self.trained.factors
        if not (self.trained.units or factors):
            factors = tuple(magnitudes(self._profile.units).items())
            if not factors:
                return self._profile.text
        return NumberText.of(cells, self.trained.units, factors)

    def _per_row(self, values: pa.Array) -> np.ndarray:
        """Expand one value for each of the profile's cells to one float for each row."""
        positions, distinct = self._factorized
        floats = np.asarray(values.cast(pa.float64(), safe=False)).tolist()
        by_text = dict(zip(self._profile.counts, floats, strict=True))
        numbers = [by_text.get(category_text(cell), np.nan) for cell in distinct]
        return np.array([*numbers, np.nan])[positions]


def _shown_marks(spellings: Iterable[Spelling]) -> set[str]:
    """Return the decimal marks of those spellings whose cells left no doubt about theirs."""
    return {s.decimal for s in spellings if s.grouped or s.decimal == ","}
