"""Turns a file, which may be compressed, into blocks of text."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, Any

import chardet

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.base.limits import check_expansion, check_size
from evogrove.components.io.options import ReadOptions
from evogrove.components.io.parts import Part

LONGEST_ROW = 2**28
_BLOCK = 2**22
_PROJECTED_FROM = 2**28
"""Once this much text has been read, the rest of the file is taken to be like it."""
_NOT_ASCII_LINE = re.compile(rb"(?m)^[\x01-\t\v-\x7f]*+[\0\x80-\xff].*\n?")
_MIN_CONFIDENCE = 0.01
"""chardet is less sure than this of signs without letters, and takes £ for a Polish or Thai one."""


def _only_member(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not re.search("^__MACOSX|/$", name)]
    if len(names) != 1:
        raise InputError(f"The archive holds {quoted_list(names)}. Unpack it and give one file.")
    return archive.open(names[0])


_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"PK\x03\x04": _only_member,
    rb"": lambda file: file,
}


def text_blocks(part: Part, start: bytes, options: ReadOptions, limited: bool) -> Iterator[str]:
    """Yield blocks of whole lines. If `limited`, the limits on bytes and rows are checked."""
    opener = next(opener for magic, opener in _OPENERS.items() if re.match(magic, start))
    with part.open() as file:
        stream = io.BufferedReader(opener(file), _BLOCK)
        text = io.TextIOWrapper(stream, options.encoding or _encoding(part, stream.peek(), options))
        size = lines = 0
        blocks = iter(lambda: text.read(_BLOCK) + text.readline(LONGEST_ROW), "")
        following = next(blocks, "")
        while block := following:
            if len(following := next(blocks, "")) < _BLOCK:  # keep a footer with the rows above it
                block, following = block + following, ""
            if limited:
                size, lines = size + len(block), lines + block.count("\n")
                expected = part.size * stream.raw.tell() / file.tell()
                scale = expected / size if size >= _PROJECTED_FROM else 1
                check_size(part.name, size=int(size * scale), rows=int(lines * scale))
                check_expansion(part.name, size, part.size)
            yield block


def _encoding(part: Part, start: bytes, options: ReadOptions) -> str:
    telling = start if b"\0" in start else b"".join(_NOT_ASCII_LINE.findall(start))
    era = chardet.EncodingEra.MODERN_WEB
    guess = chardet.detect(telling, encoding_era=era, prefer_superset=True)
    encoding = (guess["confidence"] >= _MIN_CONFIDENCE and guess["encoding"]) or "utf-8"
    if not encoding.lower().startswith("utf"):
        options.tell(f"Reading {part.name} as {encoding}. If letters look wrong, pass `encoding`.")
    return encoding
