"""Opens a file that may be compressed, checks its size, and detects its encoding."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import chardet

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.base.limits import check_expansion, check_size

_BLOCK = 2**20
_SAMPLE_BYTES = 100_000
_PROJECTED_FROM = 2**28
_HIGH_COMPRESSION = 50
_NOT_ASCII_LINE = re.compile(rb"(?m)^[\0-\t\v-\x7f]*+[\x80-\xff].*\n?")
_LONE_SYMBOL = re.compile(rb"(?<![A-Za-z\x80-\xff])[\x80\xa3\xa5\xb0](?=[\d\s,;.\")(-]|[CF]\b|$)")
"""Matches €, £, ¥ and ° in Western code pages, which chardet would take for Polish letters."""


def _open_only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [
            n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")
        ]
        if len(names) != 1:
            raise InputError(
                f"{path.name} holds {quoted_list(names)}. Unpack it and give one file."
            )
        return archive.open(names[0])


_OPENERS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
    b"PK\x03\x04": _open_only_member,
}


def leading_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(32)


def open_bytes(path: Path) -> IO[bytes]:
    start = leading_bytes(path)
    for magic, opener in _OPENERS.items():
        if start.startswith(magic):
            return opener(path)
    return path.open("rb")


def open_text(path: Path, encoding: str, errors: str = "strict") -> IO[str]:
    return io.TextIOWrapper(open_bytes(path), encoding, errors)


def scan_text(path: Path, limited: bool) -> bytes:
    """Return a sample of the file's lines that are not ASCII, from which to detect its encoding.

    If `limited`, also check the limits on bytes and rows, without holding the file in memory.
    """
    if limited:
        check_size(path.name, size=path.stat().st_size)
    size = lines = 0
    sample = b""
    with open_bytes(path) as stream:
        while block := stream.read(_BLOCK) + stream.readline(_BLOCK):
            if not size and b"\0" in block:  # UTF-16, which cannot be split at newline bytes
                sample = block[:_SAMPLE_BYTES]
            size += len(block)
            lines += block.count(b"\n")
            if limited:
                check_size(path.name, size=_expected_size(path, stream, size), rows=lines)
                check_expansion(path.name, size, path.stat().st_size)
            if len(sample) < _SAMPLE_BYTES and not block.isascii() and b"\0" not in sample:
                sample += b"".join(_NOT_ASCII_LINE.findall(block))
    return sample


def _expected_size(path: Path, stream: IO[bytes], size: int) -> int:
    """Estimate a file's size after decompression, when `size` bytes have been read from `stream`.

    Unpacking gigabytes only to refuse them is slow. So if a long start was highly compressed, the
    rest is taken to be like it.
    """
    if size < _PROJECTED_FROM:
        return size
    if isinstance(stream, zipfile.ZipExtFile):
        with zipfile.ZipFile(path) as archive:
            return archive.getinfo(stream.name).file_size
    compression = size / os.lseek(stream.fileno(), 0, os.SEEK_CUR)
    return int(compression * path.stat().st_size) if compression > _HIGH_COMPRESSION else size


def detect_encoding(sample: bytes) -> str:
    letters = sample if b"\0" in sample else _LONE_SYMBOL.sub(b"$", sample)
    guess = chardet.detect(
        letters,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=3 * _BLOCK,
        prefer_superset=True,
    )
    return guess["encoding"] or "utf-8"
