"""Finds out how a column of text writes its numbers, such as 1.234,5 or ($5), and parses them.

The work is done on Arrow arrays of strings, called `Cells`, a whole column at a time.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evogrove.components.base.errors import InputError
from evogrove.components.tables.parsing.cells import MISSING_TEXT

Cells: TypeAlias = pa.Array | pa.ChunkedArray

MAX_TYPO_SHARE = 0.03
"""A column of numbers with up to this share of other text has typos, and is no category."""
_CODE = r"^(0\d+|0[xX].*|\d{19,})$"
# Among many numbers these mean "no value"; among few they may be a real category.
PLACEHOLDER = r"(?i)^(-+|–|—|\.|none|missing|n\.a\.|na|n/a|nan|null|#[a-z/0]+[!?])$"
_SYMBOLS = ("$", "€", "£", "¥", "₹", "%")
_UNIT = re.compile(r"^[(+-]?([A-Z]{3}(?= )|[A-Z]{1,2}\$)|\d ?([^\W\d_°]{2,8}|°[CF]?|[gmslK])\)?$")
_SPACE = "[ \u00a0\u202f]?"
_DIGIT_GAP = "(\\d)[ '\u2019\u00a0\u202f](\\d{3})"
_PLAIN = r"^-?\d+(\.\d+)?([eE][+-]?\d+)?$"
_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    decimal: rf"(?i)^[+-]?(inf(inity)?|(([1-9]\d{{0,2}}(\{group}\d{{3}})+|\d+)"
    rf"(\{decimal}\d*)?|\{decimal}\d+)(e[+-]?\d+)?)$"
    for decimal, group in _OTHER_MARK.items()
}
_MAX_VERSIONS = 20
"""Among more distinct values than this, 3.1 and 3.10 are numbers and not version names."""
_MANY_DOTS = 20
_FIRST_CELLS = 50
"""A pattern is tried on this many cells before the rest, since they settle most columns."""
_ATTRS_KEY = "evogrove.spellings"


class Spelling(NamedTuple):
    """How a column writes its numbers as text.

    Attributes
    ----------
    decimal
        The decimal mark, "." or ",".
    grouped
        Whether the other of those marks separates thousands.
    units
        The units and currency signs that stand beside the numbers.
    clock
        For durations and times, which are read as seconds: "h:m" or "m:s", the way to read 12:30.
    ornate
        Whether cells have units, spaces between digits, or a sign other than a leading minus.
    """

    decimal: str = "."
    grouped: bool = False
    units: tuple[str, ...] = ()
    clock: str = ""
    ornate: bool = False

    @classmethod
    def from_list(cls, stored: Sequence[Any]) -> "Spelling":
        return cls(*stored)._replace(units=tuple(stored[2]))


PLAIN = Spelling()


def remember(frame: pd.DataFrame, spellings: Mapping[str, Spelling]) -> pd.DataFrame:
    """Record in `frame.attrs` how its columns wrote their numbers, for a model to store.

    The record is one JSON string, since pandas deep-copies `attrs` whenever a column is taken.
    """
    if unusual := {name: spelling for name, spelling in spellings.items() if spelling != PLAIN}:
        frame.attrs[_ATTRS_KEY] = json.dumps(unusual)
    return frame


def remembered(frame: pd.DataFrame) -> dict[str, Spelling]:
    """Return the spellings that `remember` recorded in `frame`, by column name."""
    stored = json.loads(frame.attrs.get(_ATTRS_KEY, "{}"))
    return {name: Spelling.from_list(spelling) for name, spelling in stored.items()}


def clean(cells: Cells) -> Cells:
    """Trim spaces and turn the spellings of "missing" into nulls."""
    return without_missing(pc.utf8_trim_whitespace(cells))


def without_missing(trimmed: Cells) -> Cells:
    return pc.if_else(pc.is_in(trimmed, pa.array(sorted(MISSING_TEXT))), None, trimmed)


def all_match(cells: Cells, pattern: str) -> bool:
    parts = (cells[:_FIRST_CELLS], cells[_FIRST_CELLS:])
    return all(pc.all(pc.match_substring_regex(p, pattern), min_count=0).as_py() for p in parts)


def any_match(cells: Cells, pattern: str) -> bool:
    parts = (cells[:_FIRST_CELLS], cells[_FIRST_CELLS:])
    return any(pc.any(pc.match_substring_regex(p, pattern)).as_py() for p in parts)


def is_coded(distinct: Cells) -> bool:
    """Return whether the digits in a column's distinct cells are codes and not quantities.

    Codes have leading zeros or very many digits, are all in brackets, or have 3.1 beside 3.10.
    """
    if any_match(distinct, _CODE):
        return True
    if distinct.null_count < len(distinct) and all_match(distinct, r"^\(\d+\)$"):
        return True
    texts = set(distinct.drop_null().to_pylist()) if len(distinct) <= _MAX_VERSIONS else set()
    return any(re.fullmatch(r"\d+\.[1-9]", text) and f"{text}0" in texts for text in texts)


def looks_numeric(text: str) -> bool:
    bare = re.sub(rf"[{''.join(_SYMBOLS)}()]{_SPACE}|{_SPACE}[{''.join(_SYMBOLS)}]", "", text)
    return any(re.match(pattern, bare.replace("\u2212", "-")) for pattern in _NUMBER.values())


def units_in(text: str) -> list[str]:
    """Return the unit beside a number, as in 12 kg or EUR 5, in a list of one or none."""
    match = _UNIT.search(text)
    return [match[1] or match[2]] if match else []


@dataclass(frozen=True)
class NumberText:
    """A column of text on its way to being parsed as numbers.

    Attributes
    ----------
    bare
        The cells without units or spaces between digits, and with any minus in front.
    marks
        The decimal marks under which every cell is a number. There are two if the cells do not
        settle it, as with 1,234, and none if some cell is not a number.
    units
        The units that the cells had.
    ornate
        Whether `bare` differs from the cells.
    """

    bare: Cells
    marks: tuple[str, ...]
    units: tuple[str, ...] = ()
    ornate: bool = False

    @classmethod
    def of(cls, cells: Cells, units: Iterable[str] = ()) -> "NumberText":
        """Analyse cells from `clean`. Currency signs and % need not be among the `units`."""
        if all_match(cells, r"^-?\d+$"):
            return cls(cells, (".", ","))
        if all_match(cells, _PLAIN):
            return cls(cells, (".", ",") if all_match(cells, _NUMBER[","]) else (".",))
        cells = pc.if_else(pc.match_substring_regex(cells, PLACEHOLDER), None, cells)
        bare = cells
        used_units: tuple[str, ...] = ()
        if any_match(cells, r"[^\d.,-]|\d-"):
            joined = _join(cells)
            used_units = tuple(u for u in dict.fromkeys([*units, *_SYMBOLS]) if u in joined)
            bare = _strip_formatting(cells, used_units)
        marks = tuple(mark for mark, pattern in _NUMBER.items() if all_match(bare, pattern))
        return cls(bare, marks, used_units, ornate=not bare.equals(cells))

    @property
    def invalid(self) -> Cells:
        """A mask of the cells that are not numbers, under the decimal mark that fits the most."""
        fitting = [pc.match_substring_regex(self.bare, pattern) for pattern in _NUMBER.values()]
        return pc.invert(max(fitting, key=lambda fits: pc.sum(fits, min_count=0).as_py()))

    def valid_only(self) -> "NumberText":
        """Return the column with nulls in place of the cells that are not numbers."""
        return NumberText.of(pc.if_else(self.invalid, None, self.bare))

    @cached_property
    def _joined(self) -> str:
        return _join(self.bare)

    def contains(self, mark: str) -> bool:
        return mark in self._joined

    def choose_mark(self, name: str, expected: str | None) -> str:
        """Return the decimal mark of column `name`, which is `expected` if the cells allow it.

        If none is expected and both fit, 1.234 is a fraction and 1,234 raises an `InputError`.
        """
        if len(self.marks) == 2 and expected is None:
            if self.contains(","):
                raise self.ambiguity(name, ",")
            # Many values like 1.557 beside one like 850 suggest that the dot marks thousands.
            if self._joined.count(".") >= _MANY_DOTS and any_match(self.bare, r"^-?\d{3}$"):
                raise self.ambiguity(name, ".")
        return expected if expected and expected in self.marks else self.marks[0]

    def ambiguity(self, name: str, mark: str) -> InputError:
        example = self.bare.filter(pc.match_substring(self.bare, mark))[0].as_py()
        return InputError(
            f"In column {name!r}, the {mark!r} in {example!r} may be a decimal mark or a thousands "
            "mark. Pass --decimal ',' or --decimal '.', or give numbers instead of text."
        )

    def spelling(self, mark: str) -> Spelling:
        """Return the column's `Spelling`, given its decimal mark."""
        grouped = self.contains(_OTHER_MARK[mark])
        decimal = mark if grouped or self.contains(mark) else "."
        return Spelling(decimal, grouped, self.units, ornate=self.ornate)

    def numbers(self, mark: str) -> Cells:
        """Parse the cells with this decimal mark, as integers if they all are, else as floats."""
        plain = self.bare
        for old, new in ((_OTHER_MARK[mark], ""), (",", ".")):
            if self.contains(old):
                plain = pc.replace_substring(plain, old, new)
        return plain.cast(pa.int64() if all_match(plain, r"^-?\d{1,18}$") else pa.float64())


def _join(cells: Cells) -> str:
    """Join the cells into one string, which is far faster to search than they are."""
    filled = pa.chunked_array(cells.drop_null()).combine_chunks().cast(pa.large_string())
    as_list = pa.LargeListArray.from_arrays([0, len(filled)], filled)
    return str(pc.binary_join(as_list, pa.scalar(" ", pa.large_string()))[0].as_py())


def _strip_formatting(cells: Cells, units: tuple[str, ...]) -> Cells:
    """Remove units and spaces between digits, and rewrite accountants' (5) and 5- as -5."""
    steps = []
    if units:
        unit = "(?:" + "|".join(map(re.escape, units)) + ")"
        steps += [
            (rf"^([(+-]?){_SPACE}{unit}{_SPACE}", r"\1"),
            (rf"{_SPACE}{unit}([)-]?)$", r"\1"),
        ]
    if any_match(cells, "[\u2212( '\u2019\u00a0\u202f]|-$"):
        cells = pc.replace_substring(cells, "\u2212", "-")
        steps += [
            (r"^(.*\d)-$", r"-\1"),
            (_DIGIT_GAP, r"\1\2"),
            (_DIGIT_GAP, r"\1\2"),  # again, since the matches in 1 234 567 overlap
            (r"^\((.*)\)$", r"-\1"),
        ]
    for pattern, replacement in steps:
        if any_match(cells, pattern):
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells
