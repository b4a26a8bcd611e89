"""Profiles a column of text: whether it holds numbers, in which unit, and which cells are odd."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evogrove.components.tables.parsing.durations import are_durations, find_clock
from evogrove.components.tables.parsing.spelling import (
    CODE,
    MAX_TYPO_SHARE,
    NumberText,
    is_coded,
    units_in,
)
from evogrove.components.tables.parsing.units import (
    CURRENCY,
    Factors,
    conversions,
    is_unit,
    magnitudes,
    split_units,
    unit_key,
)

FEW_VALUES = 20
_MAX_OTHER_UNIT_SHARE = 0.1
"""Up to this share of a column may be in units that do not convert. Those cells are missing."""
_MAX_UNITS = 5
_STARTS_WITH_A_NUMBER = re.compile(r"\W*([A-Z]{0,3}|Rs|kr|Fr)\W*\d")
"""Rules out most columns of text quickly. The letters are of a currency or an ISO duration."""
_DIGITS = r"\p{Nd}[\p{Nd},'’]*(\.\p{Nd}*)?([eE][+-]?\d+)?(/\d+)?|\d{1,3}(\.\d{3})+(,\d+)?"
_SIGNS = r"[[:punct:]\s\pZ\p{Sc}±≈≤≥−–—°½¼¾★]*"
_NUMBER_LIKE = rf"^{_SIGNS}({_DIGITS})([\s\pZ]{_SIGNS}({_DIGITS}))*{_SIGNS}$"
"""Matches what a person would take for one number or several, such as ~5, 3+, 8/10 or 1.5 2.5."""
_IN_SEVERAL_UNITS = r"^\d+ ?[a-z]{1,7}\.?(,? [\d.]+ ?[a-z]{1,7}\.?)+$"
"""Matches a quantity such as 5 ft 3 in."""


@dataclass(frozen=True)
class TextProfile:
    """A column's distinct texts, in the order of their first rows, with the rows of each.

    If it is `tolerant`, rare cells in a unit that does not convert count as missing and not as odd.
    """

    counts: Counter[str]
    tolerant: bool = True

    @cached_property
    def text(self) -> NumberText:
        """The cells, read by the column's own units."""
        return NumberText.of(self._cells, *self._reading)

    @cached_property
    def is_coded(self) -> bool:
        return is_coded(self._cells)

    @cached_property
    def clock(self) -> str | None:
        """How to read the cells as durations, if they are that. With one unit, they keep it."""
        if self.text.marks and len(self.units) == 1:
            return None
        return find_clock(list(self.counts))

    @property
    def units(self) -> list[str]:
        """The keys of the units that follow the column's numbers, commonest first."""
        return [key for key, _ in self._unit_rows.most_common()]

    @property
    def invalid_share(self) -> float:
        return self._share(self._invalid)

    @property
    def first_ignored(self) -> str | None:
        """The first cell that counts as missing because its unit does not convert."""
        ignored = {key for key, factor in self.text.factors if factor is None}
        return self._first([key in ignored for key in self._keys]) if ignored else None

    @cached_property
    def is_mostly_numbers(self) -> bool:
        """Whether most rows, or most of many distinct cells, look like numbers or durations."""
        if not any(map(_STARTS_WITH_A_NUMBER.match, self.counts)):
            return False
        # Single letters, as in seat 12A, are more often parts of codes than units.
        usual = [key for key in self.units[:_MAX_UNITS] if len(key) > 1]
        known = {*usual, *dict(self._reading[1])}
        has_unit = np.array([key in known for key in self._keys], bool)
        bare = pc.if_else(has_unit, self._split[0], self._cells)
        bare = pc.replace_substring_regex(bare, self._prefix, "")
        look_so = np.asarray(pc.match_substring_regex(bare, _NUMBER_LIKE)) | self._durations
        look_so |= np.asarray(pc.match_substring_regex(self._cells, _IN_SEVERAL_UNITS))
        others = self._invalid & ~look_so
        numbers = np.asarray(self.text.bare.is_valid()) & ~others
        if numbers.sum() > max(FEW_VALUES, others.sum()):
            return True
        return bool(numbers.sum() > 1 and self._share(numbers) > self._share(others))

    @property
    def first_odd(self) -> str | None:
        """The first cell that keeps the column from being numbers or durations, if one does."""
        invalid = self._invalid
        if self._share(~self._durations) < self._share(invalid):
            return self._first(~self._durations)
        if self.is_coded:
            invalid = invalid | np.asarray(pc.match_substring_regex(self._cells, CODE))
        if invalid.any():
            return self._first(invalid)
        if self.is_coded:  # as (1) and 3.10 are
            return self._first([bool(re.search(r"^\(|\.\d0$", text)) for text in self.counts])
        return self._first(np.asarray(self.text.bare.is_null()))  # a placeholder among few values

    @cached_property
    def _reading(self) -> tuple[list[str], Factors]:
        """The units that stand beside the numbers, and the factors of those that follow them."""
        [(commonest, _)] = self.counts.most_common(1)
        prefixes = pc.struct_field(pc.extract_regex(self._cells, self._prefix), "unit")
        currency = [unit.strip() for unit, _ in self._rows_of(prefixes.to_pylist()).most_common(1)]
        rows, total = self._unit_rows, self.counts.total()
        if not rows:
            return currency, ()
        # A zero or a placeholder needs no unit.
        needs_unit = np.asarray(pc.match_substring_regex(self._cells, "[1-9]"))
        without_unit = self._rows[needs_unit & pd.isna(self._keys)].sum()
        is_mixed = bool(currency) or len(rows) > 1 or without_unit > 0
        scale = magnitudes(rows, of_money=bool(currency))
        if is_mixed and scale and rows.total() > MAX_TYPO_SHARE * total:
            return currency, tuple(scale.items())
        if rows.total() <= without_unit and not units_in(commonest):
            return currency, ()
        main = self.units[0]
        factors: dict[str, float | None] = dict(conversions(main))
        others = [key for key in rows if key not in factors]
        are_rare = sum(rows[key] for key in others) <= _MAX_OTHER_UNIT_SHARE * total
        if self.tolerant and are_rare and len(self.counts) > FEW_VALUES:
            factors |= dict.fromkeys(others[:_MAX_UNITS])
        written = self._split[1][self._keys.index(main)].as_py()
        return [*currency, written], tuple(factors.items())

    @property
    def _prefix(self) -> str:
        """A pattern for a currency before a number. Among few values, GRP 1 is rather a name."""
        any_code = "|[A-Z]{3} " if len(self.counts) > FEW_VALUES else ""
        return rf"^[(+-]?(?P<unit>{CURRENCY}{any_code})"

    @cached_property
    def _cells(self) -> pa.Array:
        return pa.array(list(self.counts), pa.string())

    @cached_property
    def _rows(self) -> np.ndarray:
        return np.array(list(self.counts.values()), int)

    @cached_property
    def _split(self) -> tuple[pa.Array, pa.DictionaryArray]:
        return split_units(self._cells)

    @cached_property
    def _keys(self) -> list[str | None]:
        """The key of each cell's unit."""
        units = self._split[1]
        keys = [unit_key(unit) if is_unit(unit) else None for unit in units.dictionary.to_pylist()]
        return list(pa.array(keys, pa.string()).take(units.indices).to_pylist())

    @cached_property
    def _unit_rows(self) -> Counter[str]:
        return self._rows_of(self._keys)

    @cached_property
    def _invalid(self) -> np.ndarray:
        return np.asarray(self.text.invalid.fill_null(False))

    @cached_property
    def _durations(self) -> np.ndarray:
        return are_durations(self._cells)

    def _rows_of(self, parts: list[str | None]) -> Counter[str]:
        """Count the rows by a part of each cell, which some cells may lack."""
        rows = Counter[str]()
        for part, count in zip(parts, self.counts.values(), strict=True):
            if part:
                rows[part] += count
        return rows

    def _share(self, mask: np.ndarray) -> float:
        return float(self._rows[mask].sum() / self._rows.sum())

    def _first(self, mask: np.ndarray | list[bool]) -> str | None:
        return next((text for text, hit in zip(self.counts, mask, strict=True) if hit), None)
