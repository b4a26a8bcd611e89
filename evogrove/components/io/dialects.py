"""Finds how a text file separates and quotes its cells, or asks."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import mode

from evogrove.components.base.errors import InputError
from evogrove.components.io.options import QUOTES, WHITESPACE, ReadOptions
from evogrove.components.tables.parsing.spelling import looks_numeric

DELIMITERS = ",;\t|"
_SNIFFED_CHARACTERS = 20_000
_ANY_GAP, _WIDE_GAP = r"[ \t]+", r"[ \t]{2,}|\t"
_SINGLE_QUOTED = r"'(?:[^'\\\n]|''|\\.)*'"


@dataclass(frozen=True)
class Dialect:
    """The characters that separate, quote and escape cells. A `gap` counts as a delimiter."""

    delimiter: str
    quote: str | None
    escape: str | None
    gap: str = ""

    def plain(self, text: str) -> str:
        """Remove the spaces before quoted cells, and put one delimiter for each gap."""
        q, d = self.quote, re.escape(self.delimiter)
        quoted = rf"{q}(?:[^{q}]|{q}{q})*+(?:{q}|\Z)" if q else "(?!)"
        if self.gap:
            text = re.sub(r"(?m)^[ \t]+|[ \t]+$", "", text)
            starts = rf"(?m)^{quoted}|({self.gap})({quoted})?"
            return re.sub(starts, lambda m: self.delimiter + (m[2] or "") if m[1] else m[0], text)
        is_spaced = q and q in text and f" {q}" in text
        return re.sub(rf"(?<![^\n{d}]) *({quoted})", r"\1", text) if is_spaced else text

    def rows(self, text: str) -> Iterator[list[str]]:
        lines = io.StringIO(self.plain(text))
        return csv.reader(
            lines, delimiter=self.delimiter, quotechar=self.quote, escapechar=self.escape
        )

    def widths(self, text: str) -> list[int]:
        return [len(row) for row in self.rows(text) if row]


def find_dialect(file_name: str, sample: str, options: ReadOptions) -> Dialect:
    """Detect the delimiter from `sample`, the start of the file, unless `options` give it."""
    head = sample[: sample.find("\n", _SNIFFED_CHARACTERS) + 1 or None]
    head = head.split("\n", options.skip_rows or 0)[-1]
    quote = QUOTES[options.quote or "double"]
    dialect = Dialect("\t", quote, "\\" if quote == "'" and "\\'" in sample else None)
    lined_up = [replace(dialect, gap=gap) for gap in (_ANY_GAP, _WIDE_GAP)]
    if options.delimiter == WHITESPACE:
        widths = {each: each.widths(head) or [0] for each in lined_up}
        dialect = next((d for d, w in widths.items() if 1 < w[0] == mode(w)), lined_up[0])
    elif options.delimiter and not re.match(r"[\0-\x1f!-~]", options.delimiter):
        # Arrow splits only at single ASCII characters.
        gap = " +" if options.delimiter == " " else options.delimiter
        dialect = replace(dialect, delimiter="\x1f", gap=gap)
    else:
        dialect = replace(dialect, delimiter=options.delimiter or _delimiter(head, quote))
    if not options.delimiter and _may_be_lined_up(head, dialect, lined_up):
        raise InputError(
            f"Cannot tell what separates the cells of {file_name}. Pass `delimiter='whitespace'` "
            "if spaces or tabs line them up, or else the `delimiter` that it has."
        )
    edge = re.escape(dialect.delimiter) + (" " if dialect.gap else "")
    cell = rf"(?<![^\n{edge}]) *{_SINGLE_QUOTED} *(?![^\n{edge}])"
    if not options.quote and '"' not in sample and re.search(cell, sample[: 10 * len(head)]):
        raise InputError(
            f"Single quotes enclose cells of {file_name}. Pass `quote='single'`, or "
            "`quote='double'` if they are part of the text."
        )
    return dialect


def _delimiter(head: str, quote: str | None) -> str:
    head = re.sub(_SINGLE_QUOTED, "x", head) if quote == "'" else head
    if len(present := [delimiter for delimiter in DELIMITERS if delimiter in head]) < 2:
        return present[0] if present else ","
    # CleverCSV would weigh these as quotes too, and give up on a tie between them.
    head = re.sub(r"['~\\]" if quote == '"' and head.count('"') % 2 == 0 else r"['~\\\"]", "", head)
    import clevercsv  # slow to load, and seldom needed

    found = clevercsv.Detector().detect(head, delimiters=present, method="consistency")
    if found is None:
        raise InputError("Cannot tell what separates the file's cells. Pass `delimiter`.")
    return str(found.delimiter or ",")


def _may_be_lined_up(head: str, found: Dialect, lined_up: list[Dialect]) -> bool:
    """Tell whether whitespace gives an even table, where the `found` delimiter is in doubt."""
    rows = list(filter(None, found.rows(head)))
    spaced = (dialect.widths(head)[1:] for dialect in lined_up)
    if len(rows) < 2 or not any(
        w and mode(w) > 1 and w.count(mode(w)) >= 0.8 * len(w) for w in spaced
    ):
        return False
    words = [[cell.split() for cell in row] for row in rows[len(rows) // 2 :]]
    if (width := mode(map(len, words))) == 1:
        has_numbers = any(looks_numeric(word) for row in words for word in row[0])
        return has_numbers or bool(re.search(r'\S  +\S|" "', head))
    for text in (head, re.sub(r"(?m)^[^\t\n]*$", "", head)) if found.delimiter == "\t" else ():
        if len(set(found.widths(text))) > 1 and any(
            len(set(d.widths(text))) == 1 for d in lined_up
        ):
            return True
    # Several numbers in a cell, as a decimal comma or a last tab leaves them.
    joined = [any(len(c) > 1 and all(map(looks_numeric, c)) for c in row) for row in words]
    is_header = len(rows[0]) == width and not any(map(looks_numeric, " ".join(rows[0]).split()))
    return 2 * sum(joined) > len(words) and not is_header
