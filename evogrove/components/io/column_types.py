"""Converts those of a file's text columns that hold numbers or booleans to those types."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evogrove.components.io.options import ReadOptions
from evogrove.components.io.typed_formats import to_frame
from evogrove.components.tables.parsing.cells import RETYPED
from evogrove.components.tables.parsing.spelling import (
    DECIMAL_KEY,
    Cells,
    NumberText,
    Spelling,
    all_match,
    any_match,
    is_coded,
    mixed_signs,
    remember,
)

_FEW_NUMBERS = 10
"""Among no more distinct values than this, a placeholder such as "-" may be a real category."""
_FIRST_CELLS = 50
"""This many cells are tried as numbers first, which rules out most columns of text quickly."""


class ColumnTyper:
    """Turns chunks of text cells into typed frames.

    What one chunk shows holds for the next: the decimal mark, and which columns are text.
    """

    def __init__(self, options: ReadOptions, decimal: str | None) -> None:
        self._decimal = decimal
        self._exact_columns = options.exact_columns
        self._text_columns = set(options.text_columns)
        self._number_columns = set[str]()
        self._mixed_columns = set[str]()
        self._tell = options.tell
        # The first column in which a dot was taken for the decimal mark without proof.
        self._assumed_dot: tuple[str, NumberText] | None = None

    def frame(self, columns: dict[str, Cells]) -> pd.DataFrame:
        """Return one chunk as a frame, which remembers how its numbers were spelt."""
        exact = set(self._exact_columns)
        if -1 in exact:
            exact.add(list(columns)[-1])
        distinct = {
            name: pc.unique(cells)
            for name, cells in columns.items()
            if name not in self._text_columns
        }
        numeric = {
            name: text
            for name, cells in distinct.items()
            if (text := self._as_numbers(name, cells, name in exact))
        }
        if self._decimal is None:
            self._find_decimal(numeric)
        spellings: dict[str, Spelling] = {}
        typed = dict(columns)
        for name in distinct:
            cells = columns[name]
            if text := numeric.get(name):
                mark = text.choose_mark(name, self._decimal)
                typed[name] = text.numbers(mark).take(pc.index_in(cells, distinct[name]))
                spellings[name] = text.spelling(mark)
                self._warn_of_mixed_signs(name, cells, text)
                if cells.null_count < len(cells):
                    self._number_columns.add(name)
            elif all_match(cells, "(?i)^(true|false)$"):
                typed[name] = pc.equal(pc.utf8_lower(cells), "true")
            else:
                self._text_columns.add(name)
        frame = to_frame(pa.table(typed))
        if self._decimal and self._text_columns:
            frame.attrs[DECIMAL_KEY] = self._decimal
        return remember(frame, spellings)

    def _warn_of_mixed_signs(self, name: str, cells: Cells, text: NumberText) -> None:
        if name not in self._mixed_columns and (warning := mixed_signs(name, cells, text.units)):
            self._mixed_columns.add(name)
            self._tell(warning)

    def _find_decimal(self, numeric: dict[str, NumberText]) -> None:
        """Settle the file's decimal mark, if the columns that allow only one mark agree on it."""
        certain = {text.marks[0] for text in numeric.values() if len(text.marks) == 1}
        if len(certain) == 1:
            self._decimal = certain.pop()
            if self._assumed_dot and self._decimal == ",":  # an earlier chunk may be misread
                name, text = self._assumed_dot
                raise text.ambiguity(name, ".")
        elif self._assumed_dot is None:
            for name, text in numeric.items():
                if len(text.marks) == 2 and text.contains("."):
                    self._assumed_dot = (name, text)
                    break

    def _as_numbers(self, name: str, distinct: Cells, exact: bool) -> NumberText | None:
        """Return a column's distinct cells as numbers, or None if the column should stay text."""
        if exact:
            # A float does not keep more than 15 digits.
            lossless = all_match(distinct, f"^{RETYPED}$") and not any_match(distinct, r"^.{16}")
            has_thousands_mark = self._decimal == "," and any_match(distinct, r"\.")
            return NumberText.of(distinct) if lossless and not has_thousands_mark else None
        if not NumberText.of(distinct[:_FIRST_CELLS]).marks or is_coded(distinct):
            return None
        text = NumberText.of(distinct)
        has_placeholders = text.bare.null_count > distinct.null_count
        if (
            has_placeholders
            and name not in self._number_columns
            and pc.count_distinct(distinct).as_py() <= _FEW_NUMBERS
        ):
            return None
        return text if text.marks else None
