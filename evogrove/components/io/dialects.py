"""How a text file separates and quotes its cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import clevercsv

from evogrove.components.base.errors import InputError
from evogrove.components.io.options import QUOTES, WHITESPACE, ReadOptions
from evogrove.components.tables.parsing.spelling import looks_numeric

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
    quote = QUOTES[options.quote] if options.quote else _quote(sample)
    escape = "\\" if quote == "'" and "\\'" in sample else None
    if options.delimiter not in (None, WHITESPACE):
        return Dialect(str(options.delimiter), quote, escape)
    lines = [line for line in head.splitlines()[options.skip_rows or 0 :] if line.strip()]
    spaced, tabbed = (Dialect(gap, quote, escape, lined_up=True) for gap in " \t")
    if options.delimiter:
        return _fitting((spaced, tabbed), lines) or spaced
    head = _QUOTED.sub("x", head) if quote == "'" else head
    if _may_be_lined_up(head) and (dialect := _fitting((spaced, tabbed), lines)):
        return dialect
    return Dialect(_delimiter(file_name, head, quote), quote, escape)


def _quote(sample: str) -> str:
    """Single, if they enclose a cell in most lines or every cell that has a space, as Weka's do."""
    head = sample[: 10 * _SNIFFED_CHARACTERS].rpartition("\n")[0]
    quoted, rest = _QUOTED.findall(head), _QUOTED.sub("x", head)
    if len(quoted) <= 10 * len(_OPENING.findall(rest)) or re.search(r'(?m)(^|[,;\t|]) *"', sample):
        return '"'
    usual = sum(bool(_QUOTED.search(line)) for line in head.split("\n")) > head.count("\n") / 2
    needed = all(re.search(r"[ ,;\\]", cell) for cell in quoted)
    spaced_anyway = re.search(r"\w \w", rest) and re.search(r"[,;\t|]", rest)
    return "'" if usual or (needed and not spaced_anyway) else '"'


def _may_be_lined_up(head: str) -> bool:
    """Unless a delimiter explains the lines, and only if more than their spaces suggests it."""
    lines = [line for line in re.sub(r'"[^"]*"', "x", head).splitlines() if line.strip()]
    if not lines or any(_explains(delimiter, lines) for delimiter in DELIMITERS):
        return False
    words = [word for line in lines[len(lines) // 2 :] for word in line.split()]
    marked = [word for word in words if re.search("[,;|]", word)]
    if not all(looks_numeric(word) and word[-1] != "," for word in marked):
        return False
    numbers = sum(map(looks_numeric, words))
    if re.search(r"\S(  |\t)|\" \"", head):
        return True
    # As in "70 kg", which is one cell.
    one_unit = len({word for word in words if not looks_numeric(word)}) == 1
    return numbers > 0 and not (one_unit and len(lines[-1].split()) == 2 == len(words) / numbers)


def _explains(delimiter: str, lines: list[str]) -> bool:
    """Whether most lines have it as often as the first, or as a header below a title does."""
    counts = [line.count(delimiter) for line in lines]
    [(usual, times)] = Counter(counts[len(lines) // 2 :]).most_common(1)
    if not usual or usual not in counts[:10]:
        return False
    header = counts.index(usual)
    if delimiter == "\t":
        padded = len(set(counts[header:])) > 1 and any("\t\t" in line for line in lines)
        return (
            not padded or len({len(re.split("\t+", line.strip())) for line in lines[header:]}) > 1
        )
    named = header == 0 or not any(map(looks_numeric, lines[header].split()))
    return named and times > len(lines) / 4


def _fitting(dialects: Iterable[Dialect], lines: list[str]) -> Dialect | None:
    """The first under which the header and nearly all lines have as many cells. R's header lacks
    one, above its row numbers, and one that has no number may follow a title."""
    for dialect in dialects:
        if len(rows := list(dialect.reader(lines))) < 2:
            continue
        [(width, count)] = Counter(map(len, rows[1:])).most_common(1)
        numbered = [row[0] for row in rows[1:3]] in (["0", "1"], ["1", "2"])
        first = next(row for row in rows if len(row) == width)
        titled = (
            len(rows) > 3
            and not any(map(looks_numeric, first))
            and any(map(looks_numeric, rows[-1]))
        )
        headed = first is rows[0] or titled or (numbered and len(rows[0]) == width - 1)
        if width > 1 and count >= 0.8 * (len(rows) - 1) and headed:
            return dialect
    return None


def _delimiter(file_name: str, head: str, quote: str | None) -> str:
    if len(present := [delimiter for delimiter in DELIMITERS if delimiter in head]) < 2:
        return (present or [","])[0]
    # CleverCSV would weigh these as quotes too, and give up on a tie between them.
    head = re.sub(r"['~\\]" if quote == '"' else r"['~\\\"]", "", head)
    head = head.replace('"', "") if head.count('"') % 2 else head
    dialect = clevercsv.Detector().detect(head, delimiters=list(DELIMITERS), method="consistency")
    if dialect is None:
        raise InputError(f"Cannot tell what separates the cells of {file_name}. Pass --delimiter.")
    return str(dialect.delimiter or ",")
