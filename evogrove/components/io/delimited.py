"""Reads CSV, TSV and other delimited text as chunks of text cells."""

import csv
import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from evogrove.components.base.errors import InputError
from evogrove.components.base.limits import check_size
from evogrove.components.io.dialects import DELIMITERS, Dialect, find_dialect
from evogrove.components.io.layout import SAMPLE_ROWS, Grid, find_layout
from evogrove.components.io.options import WHITESPACE, ReadOptions
from evogrove.components.io.streams import LONGEST_ROW
from evogrove.components.tables.parsing.spelling import NumberText, clean, looks_numeric

_SAMPLE_CELLS = 2000
_MISFIT = -1000
"""The score of a field that does not fit its column. It outweighs all the fields that do."""
_END = "\x04"
"""Begins a row that is added to each block. If it ends up in a cell, a quote is still open."""


def delimited_cells(
    name: str, sample: str, blocks: Iterator[str], options: ReadOptions
) -> Iterator[Grid]:
    """Yield the rows below the header, of the first block `sample` and the other `blocks`."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
    check_size(name, columns=max(map(sample.partition("\n")[0].count, DELIMITERS)))
    dialect = find_dialect(name, sample, options)
    head = list(islice(dialect.rows(sample), SAMPLE_ROWS + (options.skip_rows or 0)))
    layout = find_layout(name, head, options)
    body = head[layout.first_data_row :]
    if dialect.delimiter == ";" and not options.decimal:
        _refuse_doubtful_dots(layout.names, body, options)
    if options.for_unknown_categories and any(re.match(r" +[^\W\d]", c) for c in chain(*body[:50])):
        options.tell(
            f"The spaces before the cells of {name} are skipped. If the model was fitted "
            "with them, as pandas keeps them, its answers will be wrong: give it Parquet."
        )
    top_lines = sum("".join(row).count("\n") + 1 for row in head[: layout.first_data_row])
    splitter = _Splitter(name, dialect, layout.names, layout.first_data_row, options)
    waiting = ""
    for text in chain(sample.split("\n", top_lines)[top_lines:], blocks):
        grid, waiting = splitter.split(waiting + text)
        yield grid
        if len(waiting) > LONGEST_ROW // 8:
            break
    if waiting:
        raise splitter.stray_quote(splitter.rows + 1)


def _refuse_doubtful_dots(names: list[str], rows: list[list[str]], options: ReadOptions) -> None:
    """Ask what 45.300 is, unless a column shows the mark. Semicolons often go with 45300."""
    filled = [row for row in rows if len(row) == len(names)]
    doubtful = []
    for name, cells in zip(names, zip(*filled, strict=True), strict=False):
        text = NumberText.of(clean(pa.array(cells, pa.string())))
        if len(text.marks) == 1:
            return
        if text.marks and text.contains(".") and name not in options.text_columns:
            doubtful.append(text.ambiguity(name, "."))
    if doubtful:
        raise doubtful[0]


class _Splitter:
    """Splits a file's blocks. Messages number the rows as a spreadsheet does, from 1 at the top."""

    def __init__(
        self, name: str, dialect: Dialect, names: list[str], rows: int, options: ReadOptions
    ) -> None:
        self._file, self._dialect, self._names, self._options = name, dialect, names, options
        self._width, self.rows = len(names), rows

    def split(self, text: str) -> tuple[Grid, str]:
        """Return a block's rows, and the start of a last row that ends in a later block."""
        text = self._dialect.plain(text if text[-1:] in "\n" else f"{text}\n")
        end = f"{_END}{self._dialect.quote or ''}{self._dialect.delimiter * self._width}"
        table, (*odd, last) = self._parse(text + end)
        numbers = np.delete(np.arange(1, last.number), [row.number - 1 for row in odd])
        if mended := {row.number: line for row in odd if (line := self._at_width(row))}:
            numbers = np.append(numbers, list(mended))
            table = pa.concat_tables([table, self._parse("".join(mended.values()))[0]])
            table, numbers = table.take(numbers.argsort()), np.sort(numbers)
        grid = Grid(self._names, table.columns, numbers + self.rows)
        self.rows += last.number - 1
        if not self._options.quote and '"' in text and text.count("\n") >= last.number:
            self._refuse_stray_quotes(grid)  # some cell may span several lines
        return grid, last.text.removesuffix(end)

    def _parse(self, text: str) -> tuple[pa.Table, list[arrow_csv.InvalidRow]]:
        """Return the rows of the table's width, and the others."""
        odd: list[arrow_csv.InvalidRow] = []
        data, names = text.encode(), list(map(str, range(self._width)))
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=self._dialect.delimiter,
                quote_char=self._dialect.quote or False,
                escape_char=self._dialect.escape or False,
                newlines_in_values=True,
                ignore_empty_lines=self._options.every_row and self._width > 1,
                invalid_row_handler=lambda row: odd.append(row) or "skip",  # type: ignore[func-returns-value]
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        return table, odd

    def _at_width(self, row: arrow_csv.InvalidRow) -> str:
        """Pad a row or cut its empty end. A blank line or a Markdown code fence gives ""."""
        delimiter, excess = self._dialect.delimiter, row.actual_columns - self._width
        place = f"Row {self.rows + row.number} of {self._file}"
        if row.actual_columns == 1 and not row.text.strip(" \t`"):
            return ""
        kept, *rest = row.text.rsplit(delimiter, max(excess, 0))
        if any(cell.strip() not in ("", '""') for cell in rest):
            raise InputError(
                f"{place} has more than {self._width} cells. Quote cells that hold "
                f"{self._options.delimiter or delimiter!r}, or pass `delimiter` or `skip_rows`."
            )
        if self._options.delimiter == WHITESPACE:
            raise InputError(
                f"{place} has {row.actual_columns} of {self._width} cells, and spaces cannot "
                "show which are missing. Write NA there, or pass `delimiter`."
            )
        return f"{kept}{delimiter * -excess}\n"

    def _refuse_stray_quotes(self, grid: Grid) -> None:
        """Refuse a cell of several lines if those lines look like rows of the table."""
        scorer = cache(lambda n: _fit_scorer(grid.columns[n][:_SAMPLE_CELLS].fill_null("")))
        columns = range(self._width)

        def fit(line: str, columns: range, ignored: int | None = None) -> int:
            """Count the fields of `line` that fit `columns`. One misfit makes it negative."""
            if len(fields := line.split(self._dialect.delimiter)) != len(columns):
                return _MISFIT
            pairs = zip(columns, fields, strict=True)
            return sum(scorer(n)(field.strip()) for n, field in pairs if n != ignored)

        for n, cells in enumerate(grid.columns):
            for row in np.flatnonzero(pc.match_substring(cells, "\n").fill_null(False)).tolist():
                # After a stray quote, the first line would end a row, and the last would begin one.
                first, *inner, last = cells[row].as_py().split("\n")
                ends = fit(first, columns[n:], n) + fit(last, columns[: n + 1], n)
                if ends > 0 or any(fit(line, columns) > 0 for line in inner):
                    raise self.stray_quote(grid.row_numbers[row])

    def stray_quote(self, row: int) -> InputError:
        return InputError(
            f"A quote in row {row} of {self._file} swallows the rows below it. Remove it, or pass "
            "`quote='none'` if quotes are plain text, or `quote='double'` if the cell is meant."
        )


def _fit_scorer(cells: pa.Array) -> Callable[[str], int]:
    """Score a field as 1 or `_MISFIT` if a column holds numbers or recurring values, else as 0."""
    values = {cell.strip() for cell in cells.to_pylist()}
    numeric = sum(map(looks_numeric, values)) > len(values) / 2
    if not numeric and len(values) > max(2, len(cells) / 2):
        return lambda field: 0
    return lambda field: 1 if field in values or (numeric and looks_numeric(field)) else _MISFIT
