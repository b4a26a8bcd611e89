"""The largest inputs that are accepted. docs/input-files.md lists them."""

from evogrove.components.base.errors import InputError

MAX_BYTES = 4 * 2**30
MAX_ROWS = 20_000_000
MAX_COLUMNS = 100_000
# A table may take this many times its file's size in memory. A small one is not checked.
MAX_EXPANSION = 2_000
_UNCHECKED_BYTES = 200 * 2**20
# A table may span this many cells for each one that holds a value. A small one is not checked.
MAX_CELLS_PER_FILLED = 100
_UNCHECKED_CELLS = 5_000_000
MAX_CLASSES = 1_000
MAX_TREE_DEPTH = 100


class TooLargeError(InputError):
    """A table has too many rows or bytes to be read whole, but it can be streamed."""


def check_size(name: str, *, size: int = 0, rows: int = 0, columns: int = 0) -> None:
    """Refuse a table with too many bytes (`size`), rows or columns."""
    for amount, limit, unit, remedy in (
        (size, MAX_BYTES, "bytes after decompression", "Use a sample of its rows"),
        (rows, MAX_ROWS, "rows", "Use a sample of its rows"),
        (columns, MAX_COLUMNS, "columns", "Remove columns, or check `delimiter`"),
    ):
        if amount > limit:
            error = InputError if unit == "columns" else TooLargeError
            raise error(f"{name} is past the limit of {limit:,} {unit}. {remedy}.")


def check_expansion(name: str, size: int, file_size: int) -> None:
    """Refuse a small file whose table would take far more bytes (`size`) in memory."""
    if size > max(_UNCHECKED_BYTES, MAX_EXPANSION * file_size):
        raise InputError(
            f"{name} is past the limit of {MAX_EXPANSION:,} times its own size in memory. Remove "
            "repeated long values, or use a sample of its rows."
        )


def check_emptiness(name: str, rows: int, columns: int, filled: int) -> None:
    """Refuse a large table in which hardly any cell is filled."""
    if rows * columns > max(_UNCHECKED_CELLS, MAX_CELLS_PER_FILLED * filled):
        raise InputError(
            f"{name} is past the limit for a nearly empty table: it spans {rows:,} rows and "
            f"{columns:,} columns, and fills {filled:,} cells. Remove stray cells or keys."
        )
