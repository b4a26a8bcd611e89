"""Detects how a text file separates and quotes its cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import clevercsv

from evogrove.components.base.errors import InputError
from evogrove.components.io.options import QUOTES, WHITESPACE, ReadOptions
from evogrove.components.tables.parsing.cells import MISSING_TEXT
from evogrove.components.tables.parsing.spelling import looks_numeric

if TYPE_CHECKING:
    from _csv import Reader

DELIMITERS = ",;\t|"
_SNIFFED_CHARACTERS = 20_000
_WIDE_GAP = re.compile(r"[ \t]{2,}")
_OPENING_QUOTE = re.compile(r"(?m)(?:^|(?<=[,;\t| ]))'")
_SINGLE_QUOTED = re.compile(_OPENING_QUOTE.pattern + r"(?:[^'\\\n]|''|\\.)*'(?=[,;\t| \r]|$)")


@dataclass(frozen=True)
class Dialect:
    """The characters that separate, quote and escape a file's cells.

    If the cells are `lined_up` with whitespace, a run of it is one delimiter. With a space as the
    delimiter, any run separates cells. With a tab, cells may contain single spaces.
    """

    delimiter: str
    quote: str | None = '"'
    escape: str | None = None
    lined_up: bool = False

    def reader(self, lines: Iterable[str]) -> "Reader":
        return csv.reader(
            self._with_single_gaps(lines) if self.lined_up else lines,
            delimiter=self.delimiter,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=True,
        )

    def _with_single_gaps(self, lines: Iterable[str]) -> Iterator[str]:
        if self.delimiter == "\t":
            return (_WIDE_GAP.sub("\t", line.strip()) for line in lines)
        return (line.strip().replace("\t", " ") for line in lines)


def find_dialect(file_name: str, sample: str, options: ReadOptions) -> Dialect:
    """Detect the dialect from `sample`, the start of the file, where `options` leave it open."""
    head = sample[:_SNIFFED_CHARACTERS]
    if len(sample) > len(head) and "\n" in head:
        head = head.rpartition("\n")[0]
    quote = QUOTES[options.quote] if options.quote else _find_quote(sample)
    escape = "\\" if quote == "'" and "\\'" in sample else None
    if options.delimiter not in (None, WHITESPACE):
        return Dialect(str(options.delimiter), quote, escape)
    lines = [line for line in head.splitlines()[options.skip_rows or 0 :] if line.strip()]
    spaced = Dialect(" ", quote, escape, lined_up=True)
    tabbed = Dialect("\t", quote, escape, lined_up=True)
    if options.delimiter == WHITESPACE:
        return _first_fitting((spaced, tabbed), lines) or spaced
    if quote == "'":
        head = _SINGLE_QUOTED.sub("x", head)
    if _may_be_lined_up(head) and (dialect := _first_fitting((spaced, tabbed), lines)):
        return dialect
    delimiter = _find_delimiter(file_name, head, quote)
    if delimiter == "\t" and (cell := _lined_up_numbers(spaced, lines)):
        options.tell(
            f"Spaces separate the cells of {file_name} as its tabs do, since {cell!r} is several "
            "numbers. If that is one cell, pass `delimiter='tab'`."
        )
        return spaced
    cells = (cell for row in csv.reader(lines, delimiter=delimiter) for cell in row[1:])
    if options.for_unknown_categories and any(re.match(r" +[^\W\d]", cell) for cell in cells):
        options.tell(
            f"The spaces before the cells of {file_name} are skipped. If the model was fitted "
            "with them, as pandas keeps them, its answers will be wrong: give it Parquet."
        )
    return Dialect(delimiter, quote, escape)


def _lined_up_numbers(spaced: Dialect, lines: list[str]) -> str | None:
    """Return the first of the cells between tabs that are numbers lined up with spaces.

    Most lines must have such a cell, and `spaced` must give every line the same width.
    """
    cells = [
        cell.strip()
        for line in lines
        for cell in line.split("\t")
        if "  " in cell.strip()
        and all(looks_numeric(word) or word in MISSING_TEXT for word in cell.split())
    ]
    if len(cells) <= len(lines) / 2 or len(set(map(len, spaced.reader(lines)))) > 1:
        return None
    return cells[0]


def _find_quote(sample: str) -> str:
    """Return the quote character, which is the double quote unless single ones are clearly meant.

    They are if they enclose a cell in most lines, or just the cells that need them, as Weka's do.
    """
    head = sample[: 10 * _SNIFFED_CHARACTERS].rpartition("\n")[0]
    quoted = _SINGLE_QUOTED.findall(head)
    unquoted = _SINGLE_QUOTED.sub("x", head)
    unclosed = _OPENING_QUOTE.findall(unquoted)
    if len(quoted) <= 10 * len(unclosed) or re.search(r'(?m)(^|[,;\t|]) *"', sample):
        return '"'
    quoted_lines = sum(bool(_SINGLE_QUOTED.search(line)) for line in head.split("\n"))
    if quoted_lines > head.count("\n") / 2:
        return "'"
    all_need_quotes = all(re.search(r"[ ,;\\]", cell) for cell in quoted)
    has_unquoted_spaces = re.search(r"\w \w", unquoted) and re.search(r"[,;\t|]", unquoted)
    return "'" if all_need_quotes and not has_unquoted_spaces else '"'


def _may_be_lined_up(head: str) -> bool:
    """Return whether whitespace may be what separates the cells.

    No usual delimiter may fit, and single spaces are not enough: there must also be wider gaps,
    quoted cells or numbers.
    """
    lines = [line for line in re.sub(r'"[^"]*"', "x", head).splitlines() if line.strip()]
    if not lines or any(_separates_cells(delimiter, lines) for delimiter in DELIMITERS):
        return False
    words = [word for line in lines[len(lines) // 2 :] for word in line.split()]
    punctuated = [word for word in words if re.search("[,;|]", word)]
    if not all(looks_numeric(word) and word[-1] != "," for word in punctuated):
        return False
    if re.search(r"\S(  |\t)|\" \"", head):
        return True
    numbers = sum(map(looks_numeric, words))
    if not numbers:
        return False
    # Lines such as "70 kg" are one cell each.
    has_one_unit = len({word for word in words if not looks_numeric(word)}) == 1
    are_pairs = len(lines[-1].split()) == 2 and len(words) == 2 * numbers
    return not (has_one_unit and are_pairs)


def _separates_cells(delimiter: str, lines: list[str]) -> bool:
    """Return whether `delimiter` occurs as often in many lines as in the header."""
    counts = [line.count(delimiter) for line in lines]
    [(usual_count, usual_lines)] = Counter(counts[len(lines) // 2 :]).most_common(1)
    if not usual_count or usual_count not in counts[:10]:
        return False
    header = counts.index(usual_count)
    if delimiter == "\t":
        # Tabs only line cells up if their number varies while the number of their runs does not.
        padded = len(set(counts[header:])) > 1 and any("\t\t" in line for line in lines)
        widths = {len(re.split("\t+", line.strip())) for line in lines[header:]}
        return not padded or len(widths) > 1
    is_header = header == 0 or not any(map(looks_numeric, lines[header].split()))
    return is_header and usual_lines > len(lines) / 4


def _first_fitting(dialects: Iterable[Dialect], lines: list[str]) -> Dialect | None:
    """Return the first dialect that gives the header and nearly all lines the same width.

    The header may lack one cell, as R's does above its row numbers, or it may follow a title.
    """
    for dialect in dialects:
        if len(rows := list(dialect.reader(lines))) < 2:
            continue
        [(width, count)] = Counter(map(len, rows[1:])).most_common(1)
        has_row_numbers = [row[0] for row in rows[1:3]] in (["0", "1"], ["1", "2"])
        first = next(row for row in rows if len(row) == width)
        follows_title = (
            len(rows) > 3
            and not any(map(looks_numeric, first))
            and any(map(looks_numeric, rows[-1]))
        )
        lacks_index_name = has_row_numbers and len(rows[0]) == width - 1
        header_fits = first is rows[0] or follows_title or lacks_index_name
        if width > 1 and count >= 0.8 * (len(rows) - 1) and header_fits:
            return dialect
    return None


def _find_delimiter(file_name: str, head: str, quote: str | None) -> str:
    present = [delimiter for delimiter in DELIMITERS if delimiter in head]
    if len(present) < 2:
        return present[0] if present else ","
    # CleverCSV would weigh these as quotes too, and give up on a tie between them.
    head = re.sub(r"['~\\]" if quote == '"' else r"['~\\\"]", "", head)
    if head.count('"') % 2:
        head = head.replace('"', "")
    dialect = clevercsv.Detector().detect(head, delimiters=list(DELIMITERS), method="consistency")
    if dialect is None:
        raise InputError(f"Cannot tell what separates the cells of {file_name}. Pass `delimiter`.")
    return str(dialect.delimiter or ",")
