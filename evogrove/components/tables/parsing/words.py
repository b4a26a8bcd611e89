"""Reads the words of a whole column, as `cells` reads those of one text.

Texts repeat their words. So Arrow cuts them at each space, and only the distinct pieces go through
Python.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evogrove.components.tables.parsing.cells import token_hash, words_in

_CHARACTER_BITS = 21


class Words:
    """The words of some `texts`. `counts` has the number in each."""

    def __init__(self, texts: list[str], emoji: bool) -> None:
        # A piece keeps a tab for its space, since "2.0" is read otherwise if it is the whole text.
        spaced = pc.replace_substring(pa.array(texts, pa.large_string()), " ", "\t \t")
        pieces = pc.split_pattern(spaced, " ")
        coded = pieces.flatten().dictionary_encode()
        ids: dict[str, int] = {}
        distinct = [
            [ids.setdefault(word, len(ids)) for word in words_in(piece, emoji)]
            for piece in coded.dictionary.to_pylist()
        ]
        of_pieces = pa.array(distinct, pa.list_(pa.int32())).take(coded.indices)
        self._vocabulary, self._ids = ids, of_pieces.flatten().to_numpy()
        self._starts = of_pieces.offsets.to_numpy()[pieces.offsets.to_numpy()]
        self.counts = np.diff(self._starts)

    def hashes(self, limit: int) -> np.ndarray:
        """Return the hashes of each text's first words, padded with 0."""
        table = np.zeros((len(self.counts), limit), np.float32)
        if limit:
            hashes = np.array(list(map(token_hash, self._vocabulary)), np.float32)
            is_filled = np.arange(limit) < self.counts[:, None]
            positions = self._starts[:-1, None] + np.arange(limit, dtype=np.int32)
            table[is_filled] = hashes[self._ids[positions[is_filled]]]
        return table

    def trigram_hashes(self, limit: int) -> np.ndarray:
        """Return the hashes of each text's first trigrams, padded with 0."""
        if not limit:
            return self.hashes(0)
        words = pa.array(list(self._vocabulary), pa.string()).take(self._ids)
        lines = pc.binary_join(pa.ListArray.from_arrays(self._starts, words), " ").to_pylist()
        heads = np.array([f" {line} " for line in lines], f"U{limit + 2}")
        letters = heads.view(np.uint32).reshape(-1, limit + 2).astype(np.int64)
        keys = (letters[:, :-2] << _CHARACTER_BITS | letters[:, 1:-1]) << _CHARACTER_BITS
        codes, distinct = pd.factorize((keys | letters[:, 2:]).ravel())
        trigrams = distinct[:, None] >> _CHARACTER_BITS * np.array([2, 1, 0])
        hashes = [
            token_hash("#" + "".join(map(chr, trigram))) if trigram[-1] else 0
            for trigram in (trigrams % 2**_CHARACTER_BITS).tolist()
        ]
        return np.array(hashes, np.float32)[codes].reshape(-1, limit)

    def contain(self, word: str) -> np.ndarray:
        """Tell for each text whether it has this word."""
        places = np.flatnonzero(self._ids == self._vocabulary.get(word, -1))
        return np.diff(places.searchsorted(self._starts)) > 0
