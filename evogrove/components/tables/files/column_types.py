"""Turns columns of text cells into numbers, booleans or text."""

import re
from collections.abc import Collection
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evogrove.components.errors import InputError
from evogrove.components.tables.cells import MISSING_TEXT

Cells: TypeAlias = pa.Array | pa.ChunkedArray

_CODE = r"^(0\d+|0[xX].*|\d{19,})$"
_ORNAMENTS = "^[$€£¥] ?|[ \u00a0]?[$€£¥%]$"
_DIGIT_GAP = "(\\d)[ '\u2019\u00a0\u202f](\\d{3})"
_NUMBER = {
    decimal: rf"(?i)^[+-]?(inf(inity)?|([1-9]\d{{0,2}}(\{group}\d{{3}})+|\d+)"
    rf"(\{decimal}\d*)?(e[+-]?\d+)?|\{decimal}\d+)$"
    for decimal, group in ((".", ","), (",", "."))
}
# Among many numbers these mean "no value"; among few they may be a real category.
_PLACEHOLDERS = r"(?i)^(-+|–|—|\.|none|missing|n\.a\.|na|n/a|nan|null|#[a-z/0]+[!?])$"
_MANY_NUMBERS = 10


def clean(cells: Cells) -> Cells:
    """Trim spaces and turn the spellings of "missing" into nulls."""
    trimmed = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(trimmed, pa.array(sorted(MISSING_TEXT))), None, trimmed)


def looks_numeric(text: str) -> bool:
    bare = re.sub(_ORNAMENTS, "", text)
    return any(re.match(pattern, bare) for pattern in _NUMBER.values())


class ColumnTyper:
    """Types the columns of one file, keeping its decimal mark from chunk to chunk."""

    def __init__(self, decimal: str | None, text_columns: Collection[str]) -> None:
        self._decimal, self._text_columns = decimal, text_columns

    def frame(self, columns: dict[str, Cells]) -> pd.DataFrame:
        spelt = {
            name: number
            for name, cells in columns.items()
            if name not in self._text_columns and (number := _spelt_numbers(cells))
        }
        if self._decimal is None:
            certain = {marks[0] for _, marks in spelt.values() if len(marks) == 1}
            self._decimal = certain.pop() if len(certain) == 1 else None
        typed = {
            name: self._numbers(name, *spelt[name]) if name in spelt else self._words(name, cells)
            for name, cells in columns.items()
        }
        return pa.table(typed).to_pandas()

    def _numbers(self, name: str, cells: Cells, marks: list[str]) -> Cells:
        decimal = self._decimal if self._decimal in marks else marks[0]
        if len(marks) == 2 and self._decimal is None:
            with_comma = cells.filter(pc.match_substring(cells, ","))
            if len(with_comma):
                raise InputError(
                    f"In column {name!r}, the comma in {with_comma[0].as_py()!r} may be a decimal "
                    "mark or a thousands mark. Pass --decimal ',' or --decimal '.'."
                )
        plain = pc.replace_substring(cells, "," if decimal == "." else ".", "")
        if decimal == ",":
            plain = pc.replace_substring(plain, ",", ".")
        return plain.cast(pa.int64() if _all_match(plain, r"^-?\d{1,18}$") else pa.float64())

    def _words(self, name: str, cells: Cells) -> Cells:
        if name not in self._text_columns and _all_match(cells, "(?i)^(true|false)$"):
            return pc.equal(pc.utf8_lower(cells), "true")
        return cells


def _all_match(cells: Cells, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(cells, pattern), min_count=0).as_py())


def _spelt_numbers(cells: Cells) -> tuple[Cells, list[str]] | None:
    """The cells without units, and the decimal marks under which all of them are numbers."""
    if _all_match(cells, r"^(0|-?[1-9]\d{0,17})$"):
        return cells, [".", ","]
    if _all_match(cells, r"^-?(0|[1-9]\d{0,17})(\.\d+)?([eE][+-]?\d+)?$"):
        return cells, [".", ","] if _all_match(cells, _NUMBER[","]) else ["."]
    if pc.any(pc.match_substring_regex(cells, _CODE)).as_py():
        return None
    bare = pc.replace_substring_regex(pc.replace_substring(cells, "\u2212", "-"), _ORNAMENTS, "")
    for _ in range(2):  # neighbouring gaps share a digit
        bare = pc.replace_substring_regex(bare, _DIGIT_GAP, r"\1\2")
    if pc.count_distinct(bare).as_py() > _MANY_NUMBERS:
        bare = pc.if_else(pc.match_substring_regex(bare, _PLACEHOLDERS), None, bare)
    marks = [decimal for decimal, pattern in _NUMBER.items() if _all_match(bare, pattern)]
    return (bare, marks) if marks else None
