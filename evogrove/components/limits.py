"""The largest inputs that are accepted. docs/input-files.md lists them."""

from evogrove.components.errors import InputError

MAX_BYTES = 4 * 2**30
MAX_ROWS = 20_000_000
MAX_COLUMNS = 100_000
MAX_SWELLING = 2_000
_HARMLESS_BYTES = 200 * 2**20
MAX_CLASSES = 1_000
MAX_TREE_DEPTH = 100


def check_size(name: str, *, size: int = 0, rows: int = 0, columns: int = 0) -> None:
    for amount, limit, unit, remedy in (
        (size, MAX_BYTES, "bytes after decompression", "Use a sample of its rows"),
        (rows, MAX_ROWS, "rows", "Use a sample of its rows"),
        (columns, MAX_COLUMNS, "columns", "Remove columns, or check --delimiter"),
    ):
        if amount > limit:
            raise InputError(f"{name} is past the limit of {limit:,} {unit}. {remedy}.")


def check_swelling(name: str, size: int, file_size: int) -> None:
    """Refuses a small file that would fill much memory, by repeating a value or being empty."""
    if size > max(_HARMLESS_BYTES, MAX_SWELLING * file_size):
        raise InputError(
            f"{name} is past the limit of {MAX_SWELLING:,} times its own size in memory. Remove "
            "repeated long values, stray cells or unused keys, or use a sample of its rows."
        )
