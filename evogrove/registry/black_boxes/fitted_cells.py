"""Converts the cells of a file to the categories and dates that a foreign model was fitted on."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from evogrove.components.tables.parsing.cells import MISSING_TEXT, category_text, has_long_codes
from evogrove.components.tables.parsing.dates import ISO, find_date_format, read_dates
from evogrove.components.tables.schema import Column


class FittedCells:
    """Converts cells for one model, such as the text "1.0" to its category 1.

    `categories` are the values that the model was fitted on, by column. `columns` describes those
    columns in our own terms.
    """

    def __init__(self, categories: Mapping[str, Sequence[object]], day_first: bool | None) -> None:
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
                long_codes=has_long_codes(values),
            )
            for name, values in self._values.items()
        }
        self._day_first = day_first
        self._date_formats: dict[str, str] = {}

    def with_categories(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Replace each cell with the fitted category that it matches, if it matches one."""
        rows = rows.copy(deep=False)
        for name in self.columns.keys() & set(rows):
            [codes] = self.columns[name].encode(rows[name])
            cells = rows[name].to_numpy(object, copy=True)
            matched = codes >= 0
            cells[matched] = np.array(self._values[name], object)[codes[matched].astype(int)]
            rows[name] = pd.Series(cells, rows.index).infer_objects()
        return rows

    def dates(self, values: pd.Series) -> pd.Series:
        """Parse a column of dates. The format is detected once, so all chunks are read alike."""
        name = str(values.name)
        if name not in self._date_formats and not pd.api.types.is_datetime64_any_dtype(values):
            texts = list(map(category_text, values.dropna().unique()))
            if detected := find_date_format(name, texts, self._day_first):
                self._date_formats[name] = detected
        dates = read_dates(values, self._date_formats.get(name, ISO))
        return dates.where(dates.between(pd.Timestamp.min, pd.Timestamp.max)).dt.as_unit("ns")
