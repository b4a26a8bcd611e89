"""Finds the columns whose words are worth reading, and how many tokens to keep of each cell."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from evogrove.components.tables.parsing.cells import MISSING_TEXT, category_text, words_in
from evogrove.components.tables.parsing.numbers import factorize
from evogrove.components.tables.parsing.variants import count_categories, rare_variants
from evogrove.components.tables.schema import Column, Schema
from evogrove.components.tables.splitting import evenly_spaced

_SAMPLE_ROWS = 3000
_FEW_CATEGORIES = 40
_MAX_WORDS = 160
_MAX_TRIGRAMS = 48
_HEADROOM = 3
"""New texts may be longer than those of the training rows, so this many times the words fit."""
_SHORT_TEXT_WORDS = 6
"""Short texts, such as names, vary in spelling, so their character trigrams are read too."""


def with_words(column: Column, values: pd.Series, requested: bool, emoji: bool) -> Column:
    """Return `column` with slots for tokens, if that is `requested` or its values share words.

    A category whose values mostly repeat stays a category as well. Any other becomes a text.
    """
    is_named = column.kind == "category" and not column.coded
    counts = count_categories(*factorize(values)) if is_named else Counter[str]()
    many_categories = len(counts) - len(rare_variants(counts)) > _FEW_CATEGORIES
    left_out_text = column.kind == "left out" and not pd.api.types.is_numeric_dtype(values)
    if not (many_categories or left_out_text or (requested and column.categories)):
        return column
    _, distinct = factorize(values.iloc[evenly_spaced(len(values), _SAMPLE_ROWS)])
    texts = [text for text in map(category_text, distinct) if text not in MISSING_TEXT]
    documents = [words_in(text, emoji) for text in texts]
    if len(texts) < 2 or not any(documents) or not (requested or _share_words(documents)):
        return column

    lengths = [len(document) for document in documents]
    words = int(np.clip(_HEADROOM * np.quantile(lengths, 0.98), 1, _MAX_WORDS))
    trigrams = 0
    if np.mean(lengths) <= _SHORT_TEXT_WORDS:
        trigrams = int(min(np.quantile([len(text) for text in texts], 0.9), _MAX_TRIGRAMS))
    slots = (words, trigrams)

    if column.categories and column.unlisted <= 0.5:
        note = f"{column.note}; its words are read too"
        return replace(column, slots=slots, note=note, emoji=emoji)
    note = f"the first {words} words are read"
    if left_out_text and trigrams:
        note = "nearly all values differ; if they name people, `drop` it"
    return Column(column.name, "text", note, incomplete=values.hasnans, slots=slots, emoji=emoji)


def long_texts(schema: Schema) -> list[str]:
    """Name the columns that hold sentences. Only shorter texts have trigrams."""
    return [column.name for column in schema.used if column.slots[0] and not column.slots[1]]


def _share_words(documents: list[list[str]]) -> bool:
    """Return whether most documents have a word in common with some of the others.

    Codes and identifiers do not: each of their words occurs in one value, or in all of them.
    """
    if np.mean([len(words) for words in documents]) < 1.5:
        return False
    frequencies = Counter(word for words in documents for word in set(words))
    shared = {
        word
        for word, count in frequencies.items()
        if 1 < count < 0.9 * len(documents) and not any(map(str.isdigit, word))
    }
    return bool(np.mean([not shared.isdisjoint(words) for words in documents]) > 0.5)
