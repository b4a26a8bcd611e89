"""Opens a file as bytes, whatever it is compressed with."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import chardet

from evogrove.components.errors import InputError, listing
from evogrove.components.limits import check_size

_BLOCK = 2**20


def _open_only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [
            n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")
        ]
        if len(names) != 1:
            raise InputError(f"{path.name} holds {listing(names)}. Unpack it and give one file.")
        return archive.open(names[0])


_OPENERS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh9": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"PK\x03\x04": _open_only_member,
}


def leading_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def open_bytes(path: Path) -> IO[bytes]:
    start = leading_bytes(path)
    for magic, opener in _OPENERS.items():
        if start.startswith(magic):
            stream: IO[bytes] = opener(path)
            return stream
    return path.open("rb")


def survey(path: Path, limited: bool) -> bytes:
    """Check the limits without keeping the content; return a block that shows its encoding."""
    check_size(path.name, size=path.stat().st_size * limited)
    size = lines = 0
    sample = b""
    with open_bytes(path) as stream:
        while block := stream.read(_BLOCK):
            size, lines = size + len(block), lines + block.count(b"\n")
            if limited:
                check_size(path.name, size=size, rows=lines)
            if not sample and not block.isascii():
                sample = block
    return sample


def detect_encoding(sample: bytes) -> str:
    return chardet.detect(sample, max_bytes=_BLOCK)["encoding"] or "utf-8"
