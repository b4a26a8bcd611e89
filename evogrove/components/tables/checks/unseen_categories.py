"""Notices categories that the model does not know, and more words than it reads."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from evogrove.components.base.errors import quoted_list
from evogrove.components.tables.parsing.cells import OTHER, category_text, words_in
from evogrove.components.tables.schema import Column

_MANY = 0.2
_MANY_CUT = 0.05


class UnseenCategories:
    """Counts, over any number of chunks, the values that match none of a column's categories,
    and the texts that are cut short."""

    def __init__(self, columns: Collection[Column]) -> None:
        self._rooms = {c.name: c.slots[0] for c in columns if c.kind == "text" and c.slots[0]}
        self._cut = Counter[str]()
        self._columns = [replace(c, slots=(0, 0), words=()) for c in columns if c.categories]
        self._filled, self._unknown = Counter[str](), Counter[str]()
        self._examples: dict[str, list[str]] = {}

    def count(self, rows: pd.DataFrame) -> "UnseenCategories":
        for column in (column for column in self._columns if column.name in rows):
            [codes] = column.encode(cells := rows[column.name])
            self._filled[column.name] += int((~np.isnan(codes)).sum())
            if len(unknown := cells[codes == OTHER]):
                self._unknown[column.name] += len(unknown)
                examples = dict.fromkeys(map(category_text, unknown.head(100)))
                self._examples.setdefault(column.name, list(examples)[:3])
        for name in self._rooms.keys() & set(rows):
            texts = rows[name].dropna().map(category_text)
            self._filled[name] += len(texts)
            self._cut[name] += sum(len(words_in(text)) > self._rooms[name] for text in texts)
        return self

    def warnings(self) -> Iterator[str]:
        for column in self._columns:
            share = self._unknown[column.name] / max(self._filled[column.name], 1)
            if share > column.unlisted + _MANY * (1 - column.unlisted):
                yield (
                    f"In column {column.name!r}, {share:.0%} of the values match no category that "
                    f"the model knows, such as {quoted_list(self._examples[column.name])}. It knows "
                    f"{quoted_list(column.categories[:5])}. Check their spelling."
                )
        for name, room in self._rooms.items():
            if (share := self._cut[name] / max(self._filled[name], 1)) > _MANY_CUT:
                yield (
                    f"In column {name!r}, {share:.0%} of the texts go on after the {room} words "
                    "that the model reads. Shorten them to what matters, or search on such rows."
                )
