"""Finds the columns whose words are worth reading, and how much room their tokens need."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from evogrove.components.tables.parsing.cells import MISSING_TEXT, category_text, words_in
from evogrove.components.tables.parsing.numbers import factorize
from evogrove.components.tables.schema import Column
from evogrove.components.tables.splitting import evenly_spaced

_JUDGED_ROWS = 3000
_FEW_CATEGORIES = 40
_MOST_WORDS, _MOST_TRIPLES = 160, 48
_HEADROOM = 3
"""New rows may be wordier than those at hand."""
_SHORT = 6
"""In texts of up to so many words, such as names, spelling varies, so letters are read too."""


def with_words(column: Column, values: pd.Series, asked: bool) -> Column:
    """The column as it is, unless it is `asked` for or made of words that its values share."""
    many = len(column.categories) > _FEW_CATEGORIES and not column.coded
    unique = column.kind == "left out" and not pd.api.types.is_numeric_dtype(values)
    if not (many or unique or (asked and column.categories)):
        return column
    cells = map(category_text, factorize(values.iloc[evenly_spaced(len(values), _JUDGED_ROWS)])[1])
    texts = [text for text in cells if text not in MISSING_TEXT]
    worded = list(map(words_in, texts))
    if len(texts) < 2 or not any(worded) or not (asked or _share_words(worded)):
        return column
    words = int(np.clip(_HEADROOM * np.quantile(list(map(len, worded)), 0.98), 1, _MOST_WORDS))
    letters = int(min(np.quantile(list(map(len, texts)), 0.9), _MOST_TRIPLES))
    slots = (words, letters if np.mean(list(map(len, worded))) <= _SHORT else 0)
    if column.categories and column.unlisted <= 0.5:
        return replace(column, slots=slots, note=f"{column.note}; its words are read too")
    note = f"the first {words} words are read"
    if unique and slots[1]:
        note = "nearly all values differ; if they name people, --drop it"
    return Column(column.name, "text", note, incomplete=values.hasnans, slots=slots)


def _share_words(texts: list[list[str]]) -> bool:
    """Unlike codes and identifiers, where a word is in one value or in all."""
    counts = Counter(word for words in texts for word in set(words))
    shared = (word for word, count in counts.items() if 1 < count < 0.9 * len(texts))
    telling = {word for word in shared if not any(map(str.isdigit, word))}
    several = np.mean(list(map(len, texts))) >= 1.5
    return bool(several and np.mean([not telling.isdisjoint(words) for words in texts]) > 0.5)
