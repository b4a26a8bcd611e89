"""Turns a file's columns of text into numbers, booleans or text."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evogrove.components.io.options import ReadOptions
from evogrove.components.tables.parsing.cells import RETYPED
from evogrove.components.tables.parsing.spelling import (
    Cells,
    NumberText,
    Spelling,
    all_match,
    any_match,
    is_coded,
    remember,
)

_MANY_NUMBERS = 10
_GLANCE = 50


class ColumnTyper:
    """What it finds in one chunk of a file holds for the next: the decimal mark, and which columns
    are text."""

    def __init__(self, options: ReadOptions, decimal: str | None) -> None:
        self._decimal, self._exact = decimal, options.exact_columns
        self._text, self._words, self._numeric = options.text_columns, set[str](), set[str]()
        self._unsure: tuple[str, NumberText] | None = None

    def frame(self, columns: dict[str, Cells]) -> pd.DataFrame:
        exact = self._exact | ({list(columns)[-1]} if -1 in self._exact else set())
        distinct = {
            name: pc.unique(cells) for name, cells in columns.items() if self._is_open(name)
        }
        spelt = {
            name: text
            for name, cells in distinct.items()
            if (text := self._number_text(name, cells, name in exact))
        }
        self._find_decimal(spelt)
        spellings: dict[str, Spelling] = {}
        typed = dict(columns)
        for name, cells in columns.items():
            if name in spelt:
                mark = spelt[name].mark(name, self._decimal)
                typed[name] = spelt[name].numbers(mark).take(pc.index_in(cells, distinct[name]))
                spellings[name] = spelt[name].spelling(mark)
                self._numeric |= {name} if cells.null_count < len(cells) else set()
            elif self._is_open(name) and all_match(cells, "(?i)^(true|false)$"):
                typed[name] = pc.equal(pc.utf8_lower(cells), "true")
            else:
                self._words.add(name)
        return remember(pa.table(typed).to_pandas(), spellings)

    def _is_open(self, name: str) -> bool:
        return name not in self._text and name not in self._words

    def _find_decimal(self, spelt: dict[str, NumberText]) -> None:
        if self._decimal is not None:
            return
        certain = {text.marks[0] for text in spelt.values() if len(text.marks) == 1}
        self._decimal = certain.pop() if len(certain) == 1 else None
        if self._unsure and self._decimal == ",":
            raise self._unsure[1].ambiguity(self._unsure[0], ".")
        if self._decimal is None:
            unsure = (pair for pair in spelt.items() if len(pair[1].marks) == 2)
            self._unsure = self._unsure or next((p for p in unsure if p[1].has(".")), None)

    def _number_text(self, name: str, cells: Cells, exact: bool) -> NumberText | None:
        if exact:
            lossless = all_match(cells, f"^{RETYPED}$") and not any_match(cells, r"^.{16}")
            dotted = self._decimal == "," and any_match(cells, r"\.")
            return NumberText.of(cells) if lossless and not dotted else None
        if not NumberText.of(cells[:_GLANCE]).marks or is_coded(cells):
            return None
        text = NumberText.of(cells)
        if text.bare.null_count > cells.null_count and name not in self._numeric:
            text = (
                text if pc.count_distinct(cells).as_py() > _MANY_NUMBERS else NumberText(cells, ())
            )
        return text if text.marks else None
