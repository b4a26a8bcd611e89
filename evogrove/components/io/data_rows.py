"""Drops the rows of a file that are not data: empty rows, repeated headers, totals and notes."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evogrove.components.io.layout import Grid
from evogrove.components.io.options import ReadOptions
from evogrove.components.io.totals import TotalRows
from evogrove.components.tables.names import renamings
from evogrove.components.tables.parsing.spelling import Cells, looks_numeric

TEXT_KEY = b"evogrove.text"
"""Marks a table whose cells have no types yet. Its value is their decimal mark, if known."""
_NOTE = re.compile(
    r"(?i)(sources?|notes?|quelle|fuente) ?:|©|\(?[\d,]+ rows?(\(s\))?( \w+)*\)?\.?$"
)
_MAX_NOTES, _COMPARED_ROWS = 5, 200


def data_tables(
    file_name: str, grids: Iterable[Grid], options: ReadOptions, decimal: str | None
) -> Iterator[pa.Table]:
    """Yield each grid's data rows as trimmed text, with nulls for empty cells."""
    totals = TotalRows(file_name, options)
    for grid, following in pairwise(chain((g for g in grids if len(g.row_numbers)), [None])):
        assert grid
        grid = grid._replace(columns=list(map(_trimmed, grid.columns)))
        filled = np.array([np.asarray(cells.is_valid()) for cells in grid.columns]).T
        kept = np.asarray(filled.any(axis=1) | options.every_row)
        notes = _notes_below(grid, filled) if following is None else []
        for kind, rows in (
            ("a repeated header", _repeated_headers(file_name, grid, options)),
            ("totals", totals.among(grid, filled, following is None, len(notes))),
            ("a note", notes),
        ):
            if skipped := sorted(row for row in rows if kept[row]):
                kept[skipped] = False
                first = grid.row_numbers[skipped[0]]
                more = f" and {len(skipped) - 1:,} more" if len(skipped) > 1 else ""
                options.tell(f"Skipped row {first}{more} of {file_name}, as {kind}.")
        renamed = renamings(grid.names, options.needed)
        names = [renamed.get(name, name) for name in grid.names]
        table = pa.table(grid.columns, names, metadata={TEXT_KEY: decimal or ""})
        yield table if kept.all() else table.filter(kept)


def _trimmed(cells: Cells) -> Cells:
    cells = cells.combine_chunks()
    if np.frombuffer(cells.buffers()[2] or b"", np.int8).min(initial=33) > ord(" "):
        return cells  # all is ASCII, without any space
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(empty, None, cells) if (empty := pc.equal(cells, "")).true_count else cells


def _notes_below(grid: Grid, filled: np.ndarray) -> list[int]:
    """Return the positions of the last rows, if they name a source, count rows or are prose."""
    rows = np.flatnonzero(filled.any(axis=1))
    firsts = grid.columns[0].take(rows[-_COMPARED_ROWS:]).fill_null("").to_pylist()
    above = firsts[:-_MAX_NOTES] or firsts[:1]
    most_spaces = max((cell.count(" ") for cell in above), default=0)
    notes = []
    for row, cell in zip(rows[::-1][:_MAX_NOTES], reversed(firsts), strict=False):
        is_alone = len(grid.names) > 1 and filled[row].sum() == 1
        is_prose = is_alone and cell.count(" ") >= most_spaces + 3
        is_named = _NOTE.match(cell) and not any(map(_NOTE.match, above))
        if not (is_prose or (is_named and (is_alone or most_spaces < 2))):
            break
        notes.append(row)
    return notes


def _repeated_headers(file_name: str, grid: Grid, options: ReadOptions) -> list[int]:
    """Return the positions of the rows whose filled cells are the header's names."""
    if not (header := list(filter(None, grid.names))):
        return []
    last = max(position for position, name in enumerate(grid.names) if name)
    repeats = [
        row
        for row in pc.indices_nonzero(pc.equal(grid.columns[last], header[-1])).to_pylist()
        # Files that were concatenated may each start with a byte order mark.
        if list(filter(None, (cell.lstrip("\ufeff") for cell in grid.row(row)))) == header
    ]
    if repeats and all(map(looks_numeric, header)):
        options.tell(
            f"Row {grid.row_numbers[repeats[0]]} of {file_name} equals the header, but holds only "
            "numbers, so it is kept. If it is no data, delete it."
        )
        return []
    return repeats
