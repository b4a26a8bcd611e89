"""Drops the rows of a grid that are not data: empty rows, repeated headers and totals."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evogrove.components.io.layout import Grid
from evogrove.components.io.options import ReadOptions
from evogrove.components.io.totals import TotalRows
from evogrove.components.tables.parsing.spelling import Cells, looks_numeric, without_missing

_NOTE = re.compile(
    r"(?i)(sources?|notes?|quelle|fuente) ?:|©|\(?[\d,]+ rows?(\(s\))?( \w+)*\)?\.?$"
)
_MAX_NOTES, _COMPARED_ROWS = 5, 200


def data_columns(
    file_name: str, grid: Grid, totals: TotalRows, options: ReadOptions, is_last: bool
) -> list[Cells]:
    """Return the grid's data rows as trimmed columns, with nulls for missing cells.

    `is_last` says that the grid is the last chunk of its file.
    """
    width = len(grid.names)
    text = pc.utf8_trim_whitespace(grid.cells)
    filled = np.asarray(pc.not_equal(text, "")).reshape(-1, width)
    kept = np.asarray(filled.any(axis=1) | options.every_row)
    repeats = _repeated_headers(text, grid.names)
    if len(repeats) and all(map(looks_numeric, filter(None, grid.names))):
        options.tell(
            f"Row {grid.row_numbers[repeats[0]]} of {file_name} equals the header, but holds only "
            "numbers, so it is kept. If it is no data, delete it."
        )
        repeats = repeats[:0]
    for kind, skipped in (
        ("a repeated header", repeats),
        ("totals", summed := totals.among(grid, text, filled, is_last)),
        ("a note", np.setdiff1d(_notes_below(text, filled) if is_last else summed, summed)),
    ):
        if len(skipped):
            kept[skipped] = False
            first = grid.row_numbers[skipped[0]]
            more = f" and {len(skipped) - 1:,} more" if len(skipped) > 1 else ""
            options.tell(f"Skipped row {first}{more} of {file_name}, as {kind}.")
    rows = np.flatnonzero(kept)
    written = text.take((rows * width + np.arange(width)[:, None]).ravel())
    by_column = without_missing(written)
    if options.missing:
        marks = pa.array([mark.lower() for mark in options.missing])
        by_column = pc.if_else(pc.is_in(pc.utf8_lower(written), marks), None, by_column)
    copied = pc.if_else(pc.equal(written, ""), None, written) if options.copied_columns else written
    return [
        (copied if name in options.copied_columns else by_column).slice(n * len(rows), len(rows))
        for n, name in enumerate(grid.names)
    ]


def _notes_below(text: pa.Array, filled: np.ndarray) -> np.ndarray:
    """Return the positions of the last rows, if they name a source, count rows or are prose."""
    rows, width = np.flatnonzero(filled.any(axis=1)), filled.shape[1]
    firsts = text.take(rows[-_COMPARED_ROWS:] * width).to_pylist()
    above = firsts[:-_MAX_NOTES] or firsts[:1]
    most_spaces = max((cell.count(" ") for cell in above), default=0)
    notes = []
    for row, cell in zip(rows[::-1][:_MAX_NOTES], reversed(firsts), strict=False):
        is_alone = width > 1 and filled[row].sum() == 1
        is_prose = is_alone and cell.count(" ") >= most_spaces + 3
        is_named = _NOTE.match(cell) and not any(map(_NOTE.match, above))
        if not (is_prose or (is_named and (is_alone or most_spaces < 2))):
            break
        notes.append(row)
    return np.array(notes, int)


def _repeated_headers(text: pa.Array, names: list[str]) -> np.ndarray:
    """Return the positions of the rows whose filled cells are the header's names."""
    width = len(names)
    header = list(filter(None, names))
    if not header:
        return np.array([], int)
    # Only the rows that match in the last named column are compared in full.
    last = max(position for position, name in enumerate(names) if name)
    candidates = np.flatnonzero(pc.equal(text.take(np.arange(last, len(text), width)), names[last]))

    def repeats_header(row: int) -> bool:
        cells = text[row * width : (row + 1) * width].to_pylist()
        # Files that were concatenated may each start with a byte order mark.
        return list(filter(None, (cell.lstrip("\ufeff") for cell in cells))) == header

    return np.array(list(filter(repeats_header, candidates.tolist())), int)
