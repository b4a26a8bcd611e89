"""Matches a table's column names with a model's, though a warehouse has changed their case."""

from collections import Counter
from collections.abc import Collection


def renamings(given: Collection[str], wanted: Collection[str]) -> dict[str, str]:
    """Map each given name to the absent wanted one that differs only in case, if just one does."""
    spare = [name for name in given if name not in wanted]
    absent = [name for name in wanted if name not in given]
    counts = Counter(name.casefold() for name in (*spare, *absent))
    by_fold = {name.casefold(): name for name in absent if counts[name.casefold()] == 2}
    return {name: by_fold[name.casefold()] for name in spare if name.casefold() in by_fold}
