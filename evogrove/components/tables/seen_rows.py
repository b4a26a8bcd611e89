"""Recognises a model's training rows without holding them.

Each row sets one bit of a filter with 64 bits for each row. So one new row in 64 looks seen too,
and the rows cannot be listed by trying every possible one.
"""

import base64
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

_BITS_PER_ROW = 64
_ROWS_ARE_UNIQUE = 0.02
"""If shuffled columns give fewer equal rows than this share, equal rows are copies."""
_STANDARD_ERRORS = 3
_MAX_CHANCE = 0.25
_BLOCK_ROWS = 4096
"""So many rows stay in the processor's cache while their columns are hashed."""


@dataclass(frozen=True)
class SeenRows:
    """A filter of `size` bits. `gaps` holds the distances between the set ones, compressed.

    `chance` is the share of new rows that look seen.
    """

    size: int
    gaps: str
    chance: float

    @classmethod
    def of(cls, X: np.ndarray) -> "SeenRows":
        """Make the filter of rows that a schema has encoded in single precision."""
        hashes, size = row_hashes(X), _BITS_PER_ROW * len(X)
        gaps = np.diff(np.unique(hashes % np.uint64(size)).astype(np.int64), prepend=0)
        packed = base64.b85encode(zlib.compress(gaps.astype("<u2").tobytes())).decode()
        equal_by_chance = 0.0 if are_unique_by_nature(X) else _repeated_share(hashes)
        return cls(size, packed, min(1.0, equal_by_chance + 1 / _BITS_PER_ROW))

    def may_hold(self, X: np.ndarray) -> np.ndarray:
        """Tell for each encoded row whether it looks seen."""
        bits = (row_hashes(X) % np.uint64(self.size)).astype(np.int64)
        return np.asarray(self._filter[bits >> 3] >> (bits & 7) & 1, bool)

    def among(self, chunks: Iterable[np.ndarray]) -> np.ndarray | None:
        """Tell the same of chunks of rows, as far as that is `beyond_chance`."""
        return self.beyond_chance(np.concatenate([np.zeros(0, bool), *map(self.may_hold, chunks)]))

    def beyond_chance(self, seen: np.ndarray) -> np.ndarray | None:
        """Mark no row if chance explains how many look `seen`.

        Return None if it does not, but too many new rows look seen to single the others out.
        """
        chance = self.chance
        variance = chance * (1 - chance) * (1 / max(len(seen), 1) + 2 * _BITS_PER_ROW / self.size)
        if seen.sum() <= len(seen) * (chance + _STANDARD_ERRORS * np.sqrt(variance)) + 1:
            return np.zeros_like(seen)
        return seen if chance <= _MAX_CHANCE or seen.all() else None

    @cached_property
    def _filter(self) -> np.ndarray:
        gaps = np.frombuffer(zlib.decompress(base64.b85decode(self.gaps)), "<u2")
        bits = np.zeros(self.size, bool)
        bits[gaps.cumsum(dtype=np.int64)] = True
        return np.packbits(bits, bitorder="little")


def trained_share(X: np.ndarray, known: np.ndarray, n_trained: int) -> float:
    """Estimate the share of rows that are among `n_trained` rows, by a `known` sample of those."""
    hashes, scale = row_hashes(known), max(1.0, n_trained / len(known))
    found = np.isin(row_hashes(X), hashes).mean()
    chance = 0.0 if scale == 1 and are_unique_by_nature(known) else _repeated_share(hashes)
    # Each match stands for `scale` rows, so one that luck explains must not count.
    luck = _STANDARD_ERRORS * np.sqrt(chance * (1 / len(X) + 2 / len(known))) + 1 / len(X)
    return float(np.clip((found - chance) * scale - luck * (scale - 1), 0, 1))


def row_hashes(X: np.ndarray) -> np.ndarray:
    """Hash each encoded row. Models store the result, so it must never change."""
    hashes = np.zeros(len(X), np.uint64)
    for start in range(0, len(X), _BLOCK_ROWS):
        rows, part = X[start : start + _BLOCK_ROWS], hashes[start : start + _BLOCK_ROWS]
        # Adding 0 gives -0.0 the bits of 0.0.
        for feature in np.where(np.isnan(rows), np.inf, rows + 0).astype(np.float32).T:
            part ^= feature.view(np.uint32)
            part *= np.uint64(0x9E3779B97F4A7C15)
            part ^= part >> np.uint64(29)
    return hashes


def are_unique_by_nature(X: np.ndarray) -> bool:
    """Tell whether the columns vary so much that two rows are hardly ever equal by chance."""
    shuffled = np.random.default_rng(0).permuted(X, axis=0)
    return _repeated_share(row_hashes(shuffled)) < _ROWS_ARE_UNIQUE


def _repeated_share(hashes: np.ndarray) -> float:
    return float(1 - (np.unique(hashes, return_counts=True)[1] == 1).sum() / len(hashes))
