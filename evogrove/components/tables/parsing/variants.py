"""Which spellings in the training rows are one category."""

from collections import Counter

from evogrove.components.tables.parsing.cells import folded

_FEWEST_ROWS = 5


def merged(counts: Counter[str]) -> dict[str, str]:
    """From each rare spelling to the commonest that differs only in letter case or Unicode form.

    A spelling is common if it has five rows, and 5% of all or a quarter of the commonest's.
    """
    usual: dict[str, str] = {}
    variants, rows = {}, counts.total()
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        first = usual.setdefault(folded(text), text)
        if first != text and counts[text] < max(_FEWEST_ROWS, min(rows / 20, counts[first] / 4)):
            variants[text] = first
    return variants
