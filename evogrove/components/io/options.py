"""Overrides for what the reader would otherwise work out."""

import codecs
import warnings
from collections.abc import Callable
from dataclasses import dataclass

from evogrove.components.base.errors import InputError
from evogrove.components.base.validation import check_choice

WHITESPACE = "whitespace"
QUOTES = {"double": '"', "single": "'", "none": None}


class ReadingWarning(UserWarning):
    """The reader skipped or guessed something."""


def warn(note: str) -> None:
    warnings.warn(note, ReadingWarning, stacklevel=2)


@dataclass(frozen=True)
class ReadOptions:
    """`None` means "work it out".

    `text_columns` are never read as numbers, and `exact_columns` only if no spelling is lost; -1
    is the last column. `needed` columns are kept even if they look like a saved index.
    `every_row` keeps rows whose cells are all empty. `tell` gets notes on what was skipped or
    guessed; that a file is Unicode, only if it `tells_all`.
    """

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    text_columns: frozenset[str] = frozenset()
    quote: str | None = None
    exact_columns: frozenset[str | int] = frozenset()
    needed: frozenset[str] = frozenset()
    every_row: bool = False
    tells_all: bool = False
    tell: Callable[[str], None] = warn

    def __post_init__(self) -> None:
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter not in (None, WHITESPACE) and len(self.delimiter or "") != 1:
            raise InputError(
                f"--delimiter takes one character, 'tab' or 'whitespace', not {self.delimiter!r}."
            )
        check_choice("--quote", self.quote, (None, *QUOTES))
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.skip_rows is not None and self.skip_rows < 0:
            raise InputError(f"--skip-rows takes 0 or more, not {self.skip_rows}.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise InputError(
                f"Unknown --encoding {self.encoding!r}. Use a name such as utf-8 or cp1252."
            ) from None
