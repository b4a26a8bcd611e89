"""Warns of categories that a model has not seen, and of texts longer than it reads."""

from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from evogrove.components.base.errors import quoted_list
from evogrove.components.tables.parsing.cells import OTHER
from evogrove.components.tables.parsing.numbers import factorize
from evogrove.components.tables.parsing.variants import count_categories, quoted_cell
from evogrove.components.tables.schema import Column

_MAX_UNSEEN_SHARE = 0.2
"""The share of unseen values that is tolerated, beyond those that training led to expect."""
_MAX_TRUNCATED_SHARE = 0.05
_COUNTED_EXAMPLES = 100
_FEW_CATEGORIES = 20
"""A longer list, in another library's model or an older one, may hold single people's values."""


class UnseenCategories:
    """Counts unseen categories and truncated texts in each column, over any number of chunks."""

    def __init__(self, columns: Collection[Column]) -> None:
        self._columns = [c.bare for c in columns if c.categories]
        self._texts = [column for column in columns if column.kind == "text" and column.slots[0]]
        self._filled = Counter[str]()
        self._unseen = Counter[str]()
        self._truncated = Counter[str]()
        self._examples: dict[str, Counter[str]] = {}

    def count(self, rows: pd.DataFrame) -> "UnseenCategories":
        """Add `rows` to the counts, and return self."""
        for column in self._columns:
            if column.name not in rows:
                continue
            cells = rows[column.name]
            [codes] = column.encode(cells)
            self._filled[column.name] += int((~np.isnan(codes)).sum())
            if len(unseen := cells[codes == OTHER]):
                self._unseen[column.name] += len(unseen)
                self._add_examples(column.name, count_categories(*factorize(unseen)))
        for column in self._texts:
            if column.name not in rows:
                continue
            [lengths] = column.bare.encode(rows[column.name])
            self._filled[column.name] += int((~np.isnan(lengths)).sum())
            self._truncated[column.name] += int((lengths > column.slots[0]).sum())
        return self

    def add(self, other: "UnseenCategories") -> None:
        """Add the counts of other rows."""
        for ours, theirs in zip(self._counts, other._counts, strict=True):
            ours.update(theirs)
        for name, examples in other._examples.items():
            self._add_examples(name, examples)

    def _add_examples(self, name: str, examples: Counter[str]) -> None:
        examples.update(self._examples.get(name))
        self._examples[name] = Counter(dict(examples.most_common(_COUNTED_EXAMPLES)))

    @property
    def _counts(self) -> tuple[Counter[str], ...]:
        return self._filled, self._unseen, self._truncated

    def warnings(self) -> Iterator[str]:
        for column in self._columns:
            share = self._unseen[column.name] / max(self._filled[column.name], 1)
            if share > column.unlisted + _MAX_UNSEEN_SHARE * (1 - column.unlisted):
                commonest = self._examples[column.name].most_common(3)
                examples = ", ".join(dict.fromkeys(quoted_cell(*each) for each in commonest))
                known = f"It knows {quoted_list(column.categories[:5])}. "
                yield (
                    f"In column {column.name!r}, {share:.0%} of the values match no category that "
                    f"the model knows, such as {examples}. "
                    f"{known if len(column.categories) <= _FEW_CATEGORIES else ''}"
                    "Check their spelling."
                )
        for column in self._texts:
            name, limit = column.name, column.slots[0]
            share = self._truncated[name] / max(self._filled[name], 1)
            if share > _MAX_TRUNCATED_SHARE:
                yield (
                    f"In column {name!r}, {share:.0%} of the texts go on after the {limit} words "
                    "that the model reads. Shorten them to what matters, or search on such rows."
                )
