"""Overrides for what the reader would otherwise work out."""

import codecs
from dataclasses import dataclass

from evogrove.components.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """`None` means "work it out". `text_columns` are never read as numbers."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    text_columns: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and len(self.delimiter) != 1:
            raise InputError(f"--delimiter takes one character or 'tab', not {self.delimiter!r}.")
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
