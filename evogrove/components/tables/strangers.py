"""Notices when new rows spell a column's categories in a way that the model does not know."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from evogrove.components.errors import listing
from evogrove.components.tables.cells import OTHER, category_text
from evogrove.components.tables.schema import Column

_MANY = 0.2


class Strangers:
    """Counts, over any number of chunks, the values that match none of a column's categories."""

    def __init__(self, columns: Iterable[Column]) -> None:
        self._columns = [replace(c, slots=(0, 0), words=()) for c in columns if c.categories]
        self._filled, self._unknown = Counter[str](), Counter[str]()
        self._examples: dict[str, list[str]] = {}

    def count(self, rows: pd.DataFrame) -> "Strangers":
        for column in (column for column in self._columns if column.name in rows):
            [codes] = column.encode(cells := rows[column.name])
            self._filled[column.name] += int((~np.isnan(codes)).sum())
            if len(unknown := cells[codes == OTHER]):
                self._unknown[column.name] += len(unknown)
                examples = dict.fromkeys(map(category_text, unknown.head(100)))
                self._examples.setdefault(column.name, list(examples)[:3])
        return self

    def warnings(self) -> Iterator[str]:
        for column in self._columns:
            share = self._unknown[column.name] / max(self._filled[column.name], 1)
            if share > column.unlisted + _MANY * (1 - column.unlisted):
                yield (
                    f"In column {column.name!r}, {share:.0%} of the values match no category that "
                    f"the model knows, such as {listing(self._examples[column.name])}. It knows "
                    f"{listing(column.categories[:5])}. Check their spelling."
                )
