"""Sets of indicator columns that stand for one category, as one-hot encoding makes them."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from evogrove.components.tables.schema import Column

_MIN_EXPECTED_OVERLAP = 5
"""Unrelated names make a set only if chance would have put them together in this many rows."""


class Indicators(NamedTuple):
    """Columns of which a row has at most one set. If they are `complete`, it has exactly one."""

    names: list[str]
    complete: bool


class _Set(NamedTuple):
    """Some columns, and the `rows` in which one of them is set, as the bits of a number."""

    names: list[str]
    rows: int


def off_and_on(column: Column) -> tuple[int, int] | None:
    """Return the encoded values for 0 and 1, if the column could be an indicator."""
    if column.kind in ("number", "boolean"):
        return 0, 1
    if sorted(column.categories) == ["0", "1"]:
        return column.categories.index("0"), column.categories.index("1")
    return None


def find_indicators(encoded: Mapping[Column, np.ndarray]) -> list[Indicators]:
    """Find the columns of 0 and 1 that are never set together, from their encoded cells."""
    on, known, size = {}, {}, 0
    for column, cells in encoded.items():
        pair, size = off_and_on(column), len(cells)
        if pair and np.isin(cells[~np.isnan(cells)], pair).all() and (cells == pair[1]).any():
            on[column.name], known[column.name] = _bits(cells == pair[1]), _bits(~np.isnan(cells))
    by_name: list[_Set] = []
    for name in sorted(on, key=lambda name: -on[name].bit_count()):
        fits = [s for s in by_name if not s.rows & on[name] and _stem(s.names[0]) == _stem(name)]
        best = max(fits, key=lambda s: _shared_start([name, *s.names]), default=None)
        _join(by_name, best, _Set([name], on[name]))
    sets: list[_Set] = []
    for new in sorted(by_name, key=lambda each: -each.rows.bit_count()):
        least = _MIN_EXPECTED_OVERLAP * size / new.rows.bit_count()
        fits = [s for s in sets if not s.rows & new.rows and s.rows.bit_count() >= least]
        _join(sets, max(fits, key=lambda s: s.rows.bit_count(), default=None), new)
    return [
        Indicators(sorted(names), all(rows | known[name] == rows for name in names))
        for names, rows in sets
        if len(names) > 1
    ]


def _join(sets: list[_Set], old: _Set | None, new: _Set) -> None:
    if old:
        sets[sets.index(old)] = _Set(old.names + new.names, old.rows | new.rows)
    else:
        sets.append(new)


def _shared_start(names: list[str]) -> int:
    """Count the characters with which all the names begin."""
    alike = [len(set(characters)) == 1 for characters in zip(*names, strict=False)]
    return [*alike, False].index(False)


def _bits(mask: np.ndarray) -> int:
    return int.from_bytes(np.packbits(mask).tobytes())


def _stem(name: str) -> str:
    """Return the first word of a name, as "home" of "home_rent" or "homeRent"."""
    return re.split(r"[\W_]|(?<=[a-z])(?=[A-Z])", name)[0]
