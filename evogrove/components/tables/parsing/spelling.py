"""Numbers in text: finding how a column spells them, and reading them by that."""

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

_CODE = r"^(0\d+|0[xX].*|\d{19,})$"
# Among many numbers these mean "no value"; among few they may be a real category.
PLACEHOLDER = r"(?i)^(-+|–|—|\.|none|missing|n\.a\.|na|n/a|nan|null|#[a-z/0]+[!?])$"
_SYMBOLS = ("$", "€", "£", "¥", "₹", "%")
_SPACE = "[ \u00a0\u202f]?"
_DIGIT_GAP = "(\\d)[ '\u2019\u00a0\u202f](\\d{3})"
_PLAIN = r"^-?\d+(\.\d+)?([eE][+-]?\d+)?$"
_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    decimal: rf"(?i)^[+-]?(inf(inity)?|(([1-9]\d{{0,2}}(\{group}\d{{3}})+|\d+)"
    rf"(\{decimal}\d*)?|\{decimal}\d+)(e[+-]?\d+)?)$"
    for decimal, group in _OTHER_MARK.items()
}
_FEW_VERSIONS = _MANY_DOTTED = 20
_REMEMBERED = "evogrove.spellings"


class Spelling(NamedTuple):
    """A column's `decimal` mark, whether thousands are `grouped` by the other mark, and its
    `units`. With a `clock` they are seconds, and it says what the two parts of 12:30 are.
    It is `ornate` if it has units, gaps between digits, or another sign than a leading minus."""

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
    """Note how its numbers were spelt, for a model to store. As one text, since pandas copies
    `attrs` for every column that is taken."""
    if spelt := {name: spelling for name, spelling in spellings.items() if spelling != PLAIN}:
        frame.attrs[_REMEMBERED] = json.dumps(spelt)
    return frame


def remembered(frame: pd.DataFrame) -> dict[str, Spelling]:
    stored = json.loads(frame.attrs.get(_REMEMBERED, "{}"))
    return {name: Spelling.from_list(spelling) for name, spelling in stored.items()}


def clean(cells: Cells) -> Cells:
    """Trim spaces and turn the spellings of "missing" into nulls."""
    return without_missing(pc.utf8_trim_whitespace(cells))


def without_missing(trimmed: Cells) -> Cells:
    return pc.if_else(pc.is_in(trimmed, pa.array(sorted(MISSING_TEXT))), None, trimmed)


def all_match(cells: Cells, pattern: str) -> bool:
    # Most columns fail on their first cells.
    parts = (cells[:50], cells[50:])
    return all(pc.all(pc.match_substring_regex(p, pattern), min_count=0).as_py() for p in parts)


def any_match(cells: Cells, pattern: str) -> bool:
    return any(
        pc.any(pc.match_substring_regex(p, pattern)).as_py() for p in (cells[:50], cells[50:])
    )


def is_coded(distinct: Cells) -> bool:
    """Whether digits are names: with leading zeros, all in brackets, or 3.1 beside 3.10."""
    if any_match(distinct, _CODE) or (
        distinct.null_count < len(distinct) and all_match(distinct, r"^\(\d+\)$")
    ):
        return True
    texts = set(distinct.drop_null().to_pylist()) if len(distinct) <= _FEW_VERSIONS else set()
    return any(re.fullmatch(r"\d+\.[1-9]", text) and f"{text}0" in texts for text in texts)


def looks_numeric(text: str) -> bool:
    bare = re.sub(rf"[{''.join(_SYMBOLS)}()]{_SPACE}|{_SPACE}[{''.join(_SYMBOLS)}]", "", text)
    return any(re.match(pattern, bare.replace("\u2212", "-")) for pattern in _NUMBER.values())


@dataclass(frozen=True)
class NumberText:
    """`bare` are cells without their `units`; all are numbers under each of the decimal `marks`."""

    bare: Cells
    marks: tuple[str, ...]
    units: tuple[str, ...] = ()
    ornate: bool = False

    @classmethod
    def of(cls, cells: Cells, units: Iterable[str] = ()) -> "NumberText":
        """`cells` are `clean`. Currency signs and % are known without being among the `units`."""
        found: tuple[str, ...] = ()
        if all_match(cells, r"^-?\d+$"):
            return cls(cells, (".", ","))
        if all_match(cells, _PLAIN):
            return cls(cells, (".", ",") if all_match(cells, _NUMBER[","]) else (".",))
        cells = pc.if_else(pc.match_substring_regex(cells, PLACEHOLDER), None, cells)
        bare = cells
        if any_match(cells, r"[^\d.,-]|\d-"):
            known = dict.fromkeys([*units, *_SYMBOLS])
            everything = _joined(cells)
            found = tuple(unit for unit in known if unit in everything)
            bare = _without_ornaments(cells, found)
        marks = tuple(mark for mark, pattern in _NUMBER.items() if all_match(bare, pattern))
        return cls(bare, marks, found, not bare.equals(cells))

    @property
    def strays(self) -> Cells:
        """Whether each cell is no number under the mark that fits more of them."""
        fitting = [pc.match_substring_regex(self.bare, pattern) for pattern in _NUMBER.values()]
        return pc.invert(max(fitting, key=lambda fits: pc.sum(fits, min_count=0).as_py()))

    @cached_property
    def _everything(self) -> str:
        return _joined(self.bare)

    def has(self, mark: str) -> bool:
        return mark in self._everything

    def mark(self, name: str, expected: str | None) -> str:
        """The `expected` decimal mark if the cells allow it. Without one, 1.234 is a fraction."""
        if len(self.marks) == 2 and expected is None and self.has(","):
            raise self.ambiguity(name, ",")
        if len(self.marks) == 2 and expected is None and self._dotted_above_999:
            raise self.ambiguity(name, ".")
        return expected if expected and expected in self.marks else self.marks[0]

    @property
    def _dotted_above_999(self) -> bool:
        """Hundreds without a dot beside many values like 1.557, none of which has fewer digits."""
        dotted = self._everything.count(".")
        return dotted >= _MANY_DOTTED and any_match(self.bare, r"^-?\d{3}$")

    def ambiguity(self, name: str, mark: str) -> InputError:
        example = self.bare.filter(pc.match_substring(self.bare, mark))[0].as_py()
        return InputError(
            f"In column {name!r}, the {mark!r} in {example!r} may be a decimal mark or a thousands "
            "mark. Pass --decimal ',' or --decimal '.', or give numbers instead of text."
        )

    def spelling(self, mark: str) -> Spelling:
        grouped = self.has(_OTHER_MARK[mark])
        decimal = mark if grouped or self.has(mark) else "."
        return Spelling(decimal, grouped, self.units, ornate=self.ornate)

    def numbers(self, mark: str) -> Cells:
        plain = self.bare
        for old, new in ((_OTHER_MARK[mark], ""), (",", ".")):
            plain = pc.replace_substring(plain, old, new) if self.has(old) else plain
        return plain.cast(pa.int64() if all_match(plain, r"^-?\d{1,18}$") else pa.float64())


def _joined(cells: Cells) -> str:
    """One text, which is searched far faster than its cells."""
    known = pa.chunked_array(cells.drop_null()).combine_chunks().cast(pa.large_string())
    listed = pa.LargeListArray.from_arrays([0, len(known)], known)
    return str(pc.binary_join(listed, pa.scalar(" ", pa.large_string()))[0].as_py())


def _without_ornaments(cells: Cells, units: tuple[str, ...]) -> Cells:
    """Accounts write a loss as (5) or 5-."""
    steps = []
    if any_match(cells, "[\u2212( '\u2019\u00a0\u202f]|-$"):
        cells = pc.replace_substring(cells, "\u2212", "-")
        steps = [(r"^(.*\d)-$", r"-\1"), *[(_DIGIT_GAP, r"\1\2")] * 2]  # gaps may share a digit
        steps.append((r"^\((.*)\)$", r"-\1"))
    if units:
        unit = "(?:" + "|".join(map(re.escape, units)) + ")"
        steps[:0] = [
            (rf"^([(+-]?){_SPACE}{unit}{_SPACE}", r"\1"),
            (rf"{_SPACE}{unit}([)-]?)$", r"\1"),
        ]
    for pattern, replacement in steps:
        if any_match(cells, pattern):
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells
