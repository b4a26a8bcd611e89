"""Finds out how a column of text writes its numbers, such as 1.234,5 or ($5), and parses them.

The work is done on Arrow arrays of strings, called `Cells`, a whole column at a time.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evogrove.components.base.errors import InputError
from evogrove.components.tables.parsing.cells import MISSING_TEXT
from evogrove.components.tables.parsing.units import CURRENCY, Factors, split_units, unit_key
from evogrove.components.tables.parsing.variants import quoted_cell

Cells: TypeAlias = pa.Array | pa.ChunkedArray

MAX_TYPO_SHARE = 0.03
"""A column of numbers with up to this share of other text has typos, and is no category."""
CODE = r"^(0\d+|0[xX].*|\d{19,})$|^\d{4,} \d|\d \d{4}|\d[.,]\d+ +\d"
"""Matches digits that are no quantity: 007, 0x1F, very many, or several numbers, as in 1.5 200."""
# Among many numbers these mean "no value"; among few they may be a real category.
PLACEHOLDER = (
    r"(?i)^(-+|–|—|\.+|…|\*+|none|missing|no data|not available|n\.a\.|na|n/a|nan|null|"
    r"#[a-z/0]+[!?])$"
)
YEAR_AND_MONTH = r"^(19|20)\d\d\.(0?[1-9]|1[0-2])$"
_SYMBOLS = ("$", "€", "£", "¥", "₹", "%")
_UNIT = re.compile(r"^[(+-]?([A-Z]{3}(?= )|[A-Z]{1,2}\$)|\d ?([^\W\d_°]{2,8}|°[CF]?|[gmslK])\)?$")
_SPACE = "[ \u00a0\u202f]*"
_DASH = "[-–—]"
_DIGIT_GAP = "(\\d)[ '\u2019\u00a0\u202f](\\d{3})"
_PLAIN = r"^-?\d+(\.\d+)?([eE][+-]?\d+)?$"
_OTHER_MARK = {".": ",", ",": "."}
_GROUPED = {
    ".": r"[1-9]\d{0,2}(,\d{3})+|[1-9]\d?(,\d\d)+,\d{3}",  # the second is India's 4,25,000
    ",": r"[1-9]\d{0,2}(\.\d{3})+",
}
_NUMBER = {
    decimal: rf"(?i)^[+-]?(inf(inity)?|(({grouped}|\d+)"
    rf"(\{decimal}\d*)?|\{decimal}\d+)(e[+-]?\d+)?)$"
    for decimal, grouped in _GROUPED.items()
}
_MAX_VERSIONS = 20
"""Among more distinct values than this, 3.1 and 3.10 are numbers and not version names."""
_MANY_DOTS = 20
_FIRST_CELLS = 50
"""A pattern is tried on this many cells before the rest, since they settle most columns."""
_ATTRS_KEY = "evogrove.spellings"
DECIMAL_KEY = "evogrove.decimal"
"""The key in a frame's `attrs` of its file's decimal mark, for the numbers that are still text."""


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
    factors
        The units that may follow a number, each with the factor that converts it. A factor of None
        makes the cell missing. Models of format versions 1 and 2 have none.
    """

    decimal: str = "."
    grouped: bool = False
    units: tuple[str, ...] = ()
    clock: str = ""
    ornate: bool = False
    factors: Factors = ()

    @classmethod
    def from_list(cls, stored: Sequence[Any]) -> "Spelling":
        """Rebuild a spelling from its JSON form."""
        loose = cls(*stored)
        factors = tuple((key, factor) for key, factor in loose.factors)
        return loose._replace(units=tuple(loose.units), factors=factors)

    @property
    def unit_names(self) -> list[str]:
        """What the parsed numbers count, such as kg or seconds. R$ is not also $."""
        if self.clock:
            return ["seconds"]
        return [unit for unit in self.units if sum(unit in other for other in self.units) == 1]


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
    is_missing = pc.is_in(trimmed, pa.array(sorted(MISSING_TEXT)))
    return pc.if_else(is_missing, None, trimmed) if pc.any(is_missing).as_py() else trimmed


def all_match(cells: Cells, pattern: str) -> bool:
    parts = (cells[:_FIRST_CELLS], cells[_FIRST_CELLS:])
    return all(pc.all(pc.match_substring_regex(p, pattern), min_count=0).as_py() for p in parts)


def any_match(cells: Cells, pattern: str) -> bool:
    parts = (cells[:_FIRST_CELLS], cells[_FIRST_CELLS:])
    return any(pc.any(pc.match_substring_regex(p, pattern)).as_py() for p in parts)


def is_coded(distinct: Cells) -> bool:
    """Return whether the digits in a column's distinct cells are codes and not quantities.

    Codes have leading zeros or very many digits, are all in brackets, are months such as
    2023.10, or have 3.1 beside 3.10.
    """
    if any_match(distinct, CODE):
        return True
    if distinct.null_count < len(distinct) and all_match(distinct, r"^\(\d+\)$"):
        return True
    if all_match(distinct, YEAR_AND_MONTH) and any_match(distinct, r"\.1[0-2]$"):
        return True
    texts = set(distinct.drop_null().to_pylist()) if len(distinct) <= _MAX_VERSIONS else set()
    return any(re.fullmatch(r"\d+\.[1-9]", text) and f"{text}0" in texts for text in texts)


def plain_numbers(cells: Cells) -> Cells | None:
    """Parse cells quickly, if all are made of digits, minus signs, dots and exponents."""
    signs = _join(cells, "").encode().translate(None, b"0123456789-")
    if signs.strip(b".eE+"):
        return None
    try:
        return cells.cast(pa.float64() if signs else pa.int64())
    except pa.ArrowInvalid:
        return None


def looks_numeric(text: str) -> bool:
    bare = re.sub(rf"[{''.join(_SYMBOLS)}()]{_SPACE}|{_SPACE}[{''.join(_SYMBOLS)}]", "", text)
    if bare != text and re.fullmatch(_DASH, bare):  # the accounting zero
        return True
    return any(re.match(pattern, bare.replace("\u2212", "-")) for pattern in _NUMBER.values())


def mixed_signs(name: str, cells: Cells, units: Iterable[str]) -> str | None:
    """Return a warning if a column has several signs, such as $ and €, that count as one unit."""
    rows = {
        sign: pc.sum(pc.match_substring(cells, sign)).as_py() for sign in units if sign in _SYMBOLS
    }
    if len(rows) < 2:
        return None
    usual, other, *_ = sorted(rows, key=lambda sign: -rows[sign])
    odd = cells.filter(pc.match_substring(cells, other))[0].as_py()
    return (
        f"Column {name!r} is mostly in {usual}, but also holds {quoted_cell(odd, rows=1)}, whose "
        "number is taken as it is. Convert such cells to one unit."
    )


def units_in(text: str) -> list[str]:
    """Return the unit beside a number, as in 12 kg or EUR 5, in a list of one or none."""
    match = _UNIT.search(text)
    return [match[1] or match[2]] if match else []


@dataclass(frozen=True)
class NumberText:
    """A column of text that has been analysed for parsing as numbers.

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
    factors, scales
        The factors of a `Spelling`, and the one that applies to each cell.
    """

    bare: Cells
    marks: tuple[str, ...]
    units: tuple[str, ...] = ()
    ornate: bool = False
    factors: Factors = ()
    scales: pa.Array | None = None

    @classmethod
    def of(cls, cells: Cells, units: Iterable[str] = (), factors: Factors = ()) -> "NumberText":
        """Analyse cells from `clean`. Currency signs and % need not be among the `units`."""
        if all_match(cells, r"^-?\d+$"):
            return cls(cells, (".", ","))
        if all_match(cells, _PLAIN):
            return cls(cells, (".", ",") if all_match(cells, _NUMBER[","]) else (".",))
        cells = pc.if_else(pc.match_substring_regex(cells, PLACEHOLDER), None, cells)
        bare = cells
        used_units: tuple[str, ...] = ()
        scales = None
        if any_match(cells, r"[^\d.,-]|\d-"):
            joined = _join(cells)
            used_units = tuple(u for u in dict.fromkeys([*units, *_SYMBOLS]) if u in joined)
            if factors:
                bare, scales = _without_suffixes(cells, dict(factors))
            bare = _strip_formatting(_with_blanks_read(bare, used_units), used_units)
        marks = tuple(mark for mark, pattern in _NUMBER.items() if all_match(bare, pattern))
        return cls(bare, marks, used_units, not bare.equals(cells), factors, scales)

    @property
    def invalid(self) -> Cells:
        """A mask of the cells that are not numbers, under the decimal mark that fits the most."""
        fitting = [pc.match_substring_regex(self.bare, pattern) for pattern in _NUMBER.values()]
        return pc.invert(max(fitting, key=lambda fits: pc.sum(fits, min_count=0).as_py()))

    def valid_only(self) -> "NumberText":
        """Return the column with nulls in place of the cells that are not numbers."""
        valid = NumberText.of(pc.if_else(self.invalid, None, self.bare))
        return replace(valid, scales=self.scales)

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
            "mark. Pass `decimal=','` or `decimal='.'`, or give numbers instead of text."
        )

    def spelling(self, mark: str) -> Spelling:
        """Return the column's `Spelling`, given its decimal mark."""
        grouped = self.contains(_OTHER_MARK[mark])
        decimal = mark if grouped or self.contains(mark) else "."
        return Spelling(decimal, grouped, self.units, ornate=self.ornate, factors=self.factors)

    def numbers(self, mark: str) -> Cells:
        """Parse the cells with this decimal mark, as integers if they all are, else as floats."""
        plain = self.bare
        for old, new in ((_OTHER_MARK[mark], ""), (",", ".")):
            if self.contains(old):
                plain = pc.replace_substring(plain, old, new)
        if self.scales is not None:
            return pc.multiply(plain.cast(pa.float64()), self.scales)
        return plain.cast(pa.int64() if all_match(plain, r"^-?\d{1,18}$") else pa.float64())


def _join(cells: Cells, gap: str = " ") -> str:
    """Join the cells into one string, which is far faster to search than they are."""
    filled = pa.chunked_array(cells.drop_null()).combine_chunks().cast(pa.large_string())
    as_list = pa.LargeListArray.from_arrays([0, len(filled)], filled)
    return str(pc.binary_join(as_list, pa.scalar(gap, pa.large_string()))[0].as_py())


def _without_suffixes(cells: Cells, factors: dict[str, float | None]) -> tuple[Cells, pa.Array]:
    """Remove the units that have `factors`, and return each cell's factor, which is else 1."""
    numbers, units = split_units(cells)
    keys = list(map(unit_key, units.dictionary.to_pylist()))
    known = pa.array([key in factors for key in keys], pa.bool_()).take(units.indices)
    known = known.fill_null(False)
    scales = pa.array([factors.get(key) for key in keys], pa.float64()).take(units.indices)
    return pc.if_else(known, numbers, cells), pc.if_else(known, scales, 1.0)


def _with_blanks_read(cells: Cells, units: tuple[str, ...]) -> Cells:
    """Read cells that have a unit but no digit: accountants' $- is 0, and null kW is missing."""
    if not units or all_match(cells, r"\d"):
        return cells
    zero = f"^({CURRENCY}{_SPACE}{_DASH}|{_DASH}{_SPACE}{CURRENCY})$"
    unit = "|".join(map(re.escape, units))
    rest = pc.replace_substring_regex(cells, f"^({unit}){_SPACE}|{_SPACE}({unit})$", "")
    missing = pc.match_substring_regex(rest, rf"{PLACEHOLDER}|^(\?|<NA>|#N/A)$")
    # A sign on its own stays text, since $ and $$ are price classes.
    words = pa.array([unit for unit in units if len(unit) > 1], cells.type)
    blanked = pc.if_else(pc.or_(missing, pc.is_in(cells, words)), None, cells)
    return pc.if_else(pc.match_substring_regex(cells, zero), "0", blanked)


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
