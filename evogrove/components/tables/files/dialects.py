"""How a text file separates and quotes its cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import clevercsv

from evogrove.components.errors import InputError
from evogrove.components.tables.files.options import QUOTES, WHITESPACE, ReadOptions
from evogrove.components.tables.spelling import looks_numeric

DELIMITERS = ",;\t|"
_SNIFFED_CHARACTERS = 20_000
_WIDE_GAP = re.compile(r"[ \t]{2,}")
_OPENING = re.compile(r"(?m)(?:^|(?<=[,;\t| ]))'")
_QUOTED = re.compile(_OPENING.pattern + r"(?:[^'\\\n]|''|\\.)*'(?=[,;\t| \r]|$)")


@dataclass(frozen=True)
class Dialect:
    """If it is `lined_up`, a run of the delimiter is one; a tab lets cells have spaces."""

    delimiter: str
    quote: str | None = '"'
    escape: str | None = None
    lined_up: bool = False

    def reader(self, lines: Iterable[str]) -> Any:
        return csv.reader(
            self._evened(lines) if self.lined_up else lines,
            delimiter=self.delimiter,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=True,
        )

    def _evened(self, lines: Iterable[str]) -> Iterator[str]:
        if self.delimiter == "\t":
            return (_WIDE_GAP.sub("\t", line.strip()) for line in lines)
        return (line.strip().replace("\t", " ") for line in lines)


def find_dialect(file_name: str, sample: str, options: ReadOptions) -> Dialect:
    head = sample[:_SNIFFED_CHARACTERS]
    head = head.rpartition("\n")[0] if len(sample) > len(head) and "\n" in head else head
    quote = QUOTES[options.quote] if options.quote else _quote(sample[: 10 * _SNIFFED_CHARACTERS])
    escape = "\\" if quote == "'" and "\\'" in sample else None
    if options.delimiter not in (None, WHITESPACE):
        return Dialect(str(options.delimiter), quote, escape)
    lines = [line for line in head.splitlines()[options.skip_rows or 0 :] if line.strip()]
    spaced, tabbed = (Dialect(gap, quote, escape, lined_up=True) for gap in " \t")
    if options.delimiter:
        return tabbed if _is_even(tabbed, lines) and not _is_even(spaced, lines) else spaced
    head = _QUOTED.sub("x", head) if quote == "'" else head
    if _may_be_lined_up(head, lines):
        for dialect in (spaced, tabbed):
            if _is_even(dialect, lines):
                return dialect
    return Dialect(_delimiter(file_name, head, quote), quote, escape)


def _quote(sample: str) -> str:
    """Single, if cells that open with one also close with one, and no cell opens with a double."""
    whole_cell = r"(?m)(?:^|[,;\t|]) *'|^'| '.*' *$|' +'"
    single = re.search(whole_cell, sample) and not re.search(r'(?m)(?:^|[,;\t|]) *"', sample)
    opened = len(_OPENING.findall(_QUOTED.sub("x", sample)))
    return "'" if single and len(_QUOTED.findall(sample)) > 10 * opened else '"'


def _may_be_lined_up(head: str, lines: list[str]) -> bool:
    """Unless a delimiter explains the lines, and only if more than their spaces suggests it."""
    body = lines[len(lines) // 2 :]
    if "\t" in head:
        regular = len({line.count("\t") for line in [*lines[:1], *body]}) == 1
        titled = len({line.count("\t") for line in body}) == 1 and "\t\t" not in "".join(lines[:1])
        if (regular and "\t\t" not in lines[0].strip()) or titled:
            return False
    words = [word for line in body for word in re.sub(r'"[^"]*"', "x", line).split()]
    marked = [word for word in words if re.search("[,;|]", word)]
    if not all(looks_numeric(word) and word[-1] != "," for word in marked):
        return False
    return any(map(looks_numeric, words)) or bool(re.search(r"\S(  |\t)|\" \"", head))


def _is_even(dialect: Dialect, lines: list[str]) -> bool:
    """Whether nearly all lines have as many cells. R's header lacks one, above its row numbers."""
    rows = list(dialect.reader(lines))
    if len(rows) < 2:
        return False
    [(width, count)] = Counter(map(len, rows[1:])).most_common(1)
    if width == 2 and len(rows[0]) == 1 and rows[1][0] not in ("0", "1"):
        return False
    return width > 1 and count >= 0.8 * (len(rows) - 1) and len(rows[0]) != width + 1


def _delimiter(file_name: str, head: str, quote: str | None) -> str:
    if not any(delimiter in head for delimiter in DELIMITERS):
        return ","
    # CleverCSV would weigh these as quotes too, and give up on a tie between them.
    head = re.sub(r"['~\\]" if quote == '"' else r"['~\\\"]", "", head)
    head = head.replace('"', "") if head.count('"') % 2 else head
    dialect = clevercsv.Detector().detect(head, delimiters=list(DELIMITERS), method="consistency")
    if dialect is None:
        raise InputError(f"Cannot tell what separates the cells of {file_name}. Pass --delimiter.")
    return str(dialect.delimiter or ",")
