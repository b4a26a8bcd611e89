"""Gives somebody else's model the values that a file means, in the form that it was fitted on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.tables.parsing.cells import MISSING_TEXT, category_text
from evogrove.components.tables.parsing.dates import ISO, find_date_format, read_dates
from evogrove.components.tables.schema import Column


class FittedCells:
    """`categories` are those that the model tells of, by column."""

    def __init__(self, categories: Mapping[str, Sequence[Any]], day_first: bool | None) -> None:
        self._values = {
            name: [v for v in values if not pd.isna(v) and category_text(v) not in MISSING_TEXT]
            for name, values in categories.items()
        }
        self.columns = {
            name: Column(
                name,
                "category",
                categories=tuple(map(category_text, values)),
                coded=not any(isinstance(value, str) for value in values),
            )
            for name, values in self._values.items()
        }
        self._day_first, self._date_formats = day_first, dict[str, str]()

    def with_categories(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A value that matches none stays as it is."""
        rows = rows.copy(deep=False)
        for name in self.columns.keys() & set(rows):
            [codes] = self.columns[name].encode(rows[name])
            cells, known = rows[name].to_numpy(object, copy=True), codes >= 0
            cells[known] = np.array(self._values[name], object)[codes[known].astype(int)]
            rows[name] = pd.Series(cells, rows.index).infer_objects()
        return rows

    def dates(self, values: pd.Series) -> pd.Series:
        """By the format of the first rows that had any, so that all chunks are read alike."""
        name = str(values.name)
        if name not in self._date_formats and not pd.api.types.is_datetime64_any_dtype(values):
            texts = list(map(category_text, values.dropna().unique()))
            if found := find_date_format(name, texts, self._day_first):
                self._date_formats[name] = found
        moments = read_dates(values, self._date_formats.get(name, ISO))
        return moments.where(moments.between(pd.Timestamp.min, pd.Timestamp.max)).dt.as_unit("ns")
