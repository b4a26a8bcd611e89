"""Converts those of a file's text columns that hold numbers or booleans to those types."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evogrove.components.io.conversion import to_frame
from evogrove.components.io.data_rows import TEXT_KEY
from evogrove.components.io.layout import unique_names
from evogrove.components.io.options import ReadOptions
from evogrove.components.tables.parsing.cells import RETYPED
from evogrove.components.tables.parsing.spelling import (
    CODE,
    DECIMAL_KEY,
    YEAR_AND_MONTH,
    Cells,
    NumberText,
    all_match,
    any_match,
    is_coded,
    mixed_signs,
    plain_numbers,
    remember,
    without_missing,
)
from evogrove.components.tables.row_numbers import is_counter

_BOOLEAN = "(?i)^(true|false)$"
_FEW_NUMBERS = 10
"""Among no more distinct values than this, a placeholder such as "-" may be a real category."""
_FIRST_CELLS = 100
"""These cells are tried first. They rule out most columns of text, and settle most of numbers."""
_MAX_INDEX_STEP = 20
"""A saved index is still recognised if only one in this many of the rows was kept."""


class LateTextError(Exception):
    """The column that it names is text, though earlier chunks gave it as numbers or booleans."""


class ColumnTyper:
    """Turns chunks of text cells into typed frames.

    What one chunk shows holds for the next: the columns, their types and the decimal mark.
    """

    def __init__(self, options: ReadOptions) -> None:
        self._options, self._decimal = options, options.decimal
        self._kept: dict[str, int] = {}
        self._types = dict.fromkeys(
            [*options.text_columns, *(options.late_text or ())], pa.string()
        )
        self._warned = set[str]()
        # The first column in which a dot was taken for the decimal mark without proof.
        self._assumed_dot: tuple[str, NumberText] | None = None

    def frame(self, table: pa.Table) -> pd.DataFrame:
        """Return one chunk as a frame, which remembers how its numbers were spelt."""
        self._decimal = self._decimal or table.schema.metadata[TEXT_KEY].decode() or None
        self._kept = self._kept or self._kept_columns(table)
        read = {name: n for name, n in self._kept.items() if self._options.reads(name)}
        found = {name: self._analysed(name, table[n]) for name, n in read.items()}
        texts = {name: text for name, (_, text) in found.items() if text}
        if self._decimal is None:
            # A column that is not read may show the mark.
            for name, n in self._kept.items() if any(map(_is_in_doubt, texts.values())) else ():
                if name not in read and (text := self._analysed(name, table[n])[1]):
                    texts[name] = text
            self._find_decimal(texts)
        columns, spellings = {}, {}
        for name, (cells, text) in found.items():
            if text and cells.type == pa.string():
                mark = text.choose_mark(name, self._decimal)
                spellings[name] = text.spelling(mark)
                if warning := name not in self._warned and mixed_signs(name, cells, text.units):
                    self._warned.add(name)
                    self._options.tell(warning)
                cells = text.numbers(mark).take(pc.index_in(cells, pc.unique(cells)))
            elif not text and self._types.get(name) != pa.string() and all_match(cells, _BOOLEAN):
                cells = pc.equal(pc.utf8_lower(cells), "true")
            columns[name] = self._steady(name, cells)
        frame = to_frame(pa.table(columns)) if columns else pd.DataFrame(index=range(len(table)))
        if self._decimal and pa.string() in self._types.values():
            frame.attrs[DECIMAL_KEY] = self._decimal
        return remember(frame, spellings)

    def _kept_columns(self, table: pa.Table) -> dict[str, int]:
        """Give unique names and positions, without unnamed columns that are empty or an index."""
        kept, names = {}, table.column_names
        for position, (name, cells) in enumerate(
            zip(unique_names(names), table.columns, strict=True)
        ):
            may_drop = names[position] in ("", "Unnamed: 0") and name not in self._options.needed
            if not (
                may_drop
                and (not without_missing(cells).drop_null() or (position == 0 and _is_index(cells)))
            ):
                kept[name] = position
        return kept

    def _steady(self, name: str, cells: Cells) -> Cells:
        """Give a column the type that it had in the last chunk, if that loses nothing."""
        known = self._types.get(name)
        if cells.null_count == len(cells):
            return pa.nulls(len(cells), known or cells.type)
        if known == pa.float64() and cells.type == pa.int64():
            with suppress(pa.ArrowInvalid):
                cells = cells.cast(known)
        is_other_kind = known and (known == pa.bool_()) != (cells.type == pa.bool_())
        if (
            self._options.late_text is not None
            and known
            and (is_other_kind or known != cells.type == pa.string())
        ):
            raise LateTextError(name)
        self._types[name] = cells.type
        return cells

    def _analysed(self, name: str, cells: Cells) -> tuple[Cells, NumberText | None]:
        """Return the cells, parsed already if they are plain, and how they write numbers if so."""
        options, written = self._options, cells
        is_last = name == next(reversed(self._kept))
        is_exact = name in options.exact_columns or (is_last and -1 in options.exact_columns)
        is_free = not (is_exact or options.missing or self._types.get(name) == pa.string())
        if is_free and (plain := _if_plain(cells)):
            return plain
        if name not in options.copied_columns:
            cells = without_missing(cells)
            if marks := [mark.lower() for mark in options.missing or ()]:
                cells = pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(marks)), None, cells)
        if self._types.get(name) == pa.string():
            return cells, None
        if is_exact:
            # A float does not keep more than 15 digits.
            distinct = pc.unique(cells)
            lossless = all_match(distinct, f"^{RETYPED}$") and not any_match(distinct, r"^.{16}")
            has_thousands_mark = self._decimal == "," and any_match(distinct, r"\.")
            return cells, NumberText.of(distinct) if lossless and not has_thousands_mark else None
        if cells is not written and (plain := _if_plain(cells)):
            return plain
        if not NumberText.of(cells[:_FIRST_CELLS]).marks:
            return cells, None
        text = NumberText.of(distinct := pc.unique(cells))
        if self._types.get(name) in (pa.int64(), pa.float64()):
            is_text = any_match(distinct, CODE)
        else:
            has_placeholders = text.bare.null_count > distinct.null_count
            is_few = len(distinct.drop_null()) <= _FEW_NUMBERS
            is_text = (has_placeholders and is_few) or is_coded(distinct)
        return cells, text if text.marks and not is_text else None

    def _find_decimal(self, numeric: dict[str, NumberText]) -> None:
        """Settle the file's decimal mark, if the columns that allow only one mark agree on it."""
        certain = {text.marks[0] for text in numeric.values() if len(text.marks) == 1}
        if len(certain) == 1:
            self._decimal = certain.pop()
            if self._assumed_dot and self._decimal == ",":  # an earlier chunk may be misread
                name, text = self._assumed_dot
                raise text.ambiguity(name, ".")
        elif self._assumed_dot is None:
            dotted = ((n, t) for n, t in numeric.items() if _is_in_doubt(t) and t.contains("."))
            self._assumed_dot = next(dotted, None)


def _if_plain(cells: Cells) -> tuple[Cells, NumberText] | None:
    """Parse plain numbers at once, unless they may be codes, versions, months or in thousands."""
    if (numbers := plain_numbers(cells)) is None:
        return None
    first = NumberText.of(cells[:_FIRST_CELLS])
    if numbers.type == pa.float64():
        is_varied = len(pc.unique(first.bare)) > _FIRST_CELLS // 4
        if not is_varied or first.marks != (".",) or all_match(first.bare, YEAR_AND_MONTH):
            return None
        cells = cells.filter(pc.ascii_is_decimal(cells))
    odd = pc.or_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 18))
    return None if any_match(pc.unique(cells.filter(odd)), CODE) else (numbers, first)


def _is_in_doubt(text: NumberText) -> bool:
    return len(text.marks) == 2 and (text.contains(".") or text.contains(","))


def _is_index(cells: Cells) -> bool:
    are_whole = not cells.null_count and all_match(cells, r"^\d{1,15}$")
    return are_whole and is_counter(np.asarray(cells.cast(pa.int64())), _MAX_INDEX_STEP)
