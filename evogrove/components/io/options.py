"""The file reader's options."""

import codecs
import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.base.validation import check_choice, check_count

WHITESPACE = "whitespace"
QUOTES = {"double": '"', "single": "'", "none": None}


class ReadingWarning(UserWarning):
    """The reader skipped or guessed something."""


def _warn(note: str) -> None:
    warnings.warn(note, ReadingWarning, stacklevel=2)


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file.

    Attributes
    ----------
    delimiter, decimal, encoding, header, skip_rows, sheet, text_columns, quote, query, missing
        As for `read_table`. What is None is detected from the file.
    exact_columns
        Columns that are parsed as numbers only if that loses nothing of their spelling, so that
        3.10 stays text. -1 stands for the last column.
    needed
        Columns that are kept whole, even if they look like a saved index or hold records. A column
        whose name differs from one of them only in case gets that name.
    only
        The columns to read, in any case, or None for all. Names that the source lacks are ignored.
        A field `a.b` may be named by itself or by its record `a`.
    skipped
        Columns that are not read.
    copied_columns
        Columns in which only an empty cell is missing, so that Namibia's NA stays what it is.
    every_row
        Whether to keep rows whose cells are all empty.
    for_unknown_categories
        Whether the cells go to a model that does not say how its categories are spelt.
    late_text
        Further columns that stay text. Unless it is None, a stream ends with `LateTextError` at a
        column that should have been among them.
    tell
        The function that gets a note on each thing that was skipped or guessed.
    """

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    text_columns: frozenset[str] = frozenset()
    quote: str | None = None
    query: str | None = None
    missing: Collection[str] | None = None
    exact_columns: frozenset[str | int] = frozenset()
    needed: frozenset[str] = frozenset()
    only: frozenset[str] | None = None
    skipped: frozenset[str] = frozenset()
    copied_columns: frozenset[str] = frozenset()
    every_row: bool = False
    for_unknown_categories: bool = False
    late_text: frozenset[str] | None = None
    tell: Callable[[str], None] = _warn

    def __post_init__(self) -> None:
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter not in (None, WHITESPACE) and len(self.delimiter or "") != 1:
            raise InputError(
                f"`delimiter` takes one character, 'tab' or 'whitespace', not {self.delimiter!r}."
            )
        given = self.missing.split(",") if isinstance(self.missing, str) else self.missing or ()
        object.__setattr__(self, "missing", frozenset(str(mark).strip() for mark in given))
        check_choice("quote", self.quote, (None, *QUOTES))
        check_choice("decimal", self.decimal, (None, ".", ","))
        check_count("skip_rows", self.skip_rows, least=0)
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise InputError(
                f"Unknown `encoding` {self.encoding!r}. Use a name such as utf-8 or cp1252."
            ) from None

    def reads(self, name: str) -> bool:
        """Tell whether a column is wanted, or is a record with a field that is."""
        if name in self.skipped or self.only is None:
            return name not in self.skipped
        wanted, records = self._wanted
        return name.casefold() in records or not wanted.isdisjoint(_stems(name))

    def chosen(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the frame without the columns that are not to be read."""
        unwanted = [name for name in frame.columns if not self.reads(str(name))]
        return frame.drop(columns=unwanted) if unwanted else frame

    @cached_property
    def _wanted(self) -> tuple[set[str], set[str]]:
        names = {name.casefold() for name in self.only or ()}
        return names, {stem for name in names for stem in _stems(name)}


def _stems(name: str) -> list[str]:
    """Give `a` and `a.b` for `A.b`."""
    return list(accumulate(name.casefold().split("."), "{}.{}".format))
