"""Finds the column that says whose a row is, and rows that are copies of others."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.tables.parsing.numbers import factorize
from evogrove.components.tables.seen_rows import are_unique_by_nature, row_hashes
from evogrove.components.tables.structure.evidence import (
    as_numbers,
    cell_signals,
    is_numeric,
    label_signals,
    likeness,
    words_of,
)

_OWNERS = {
    "customer", "cust", "client", "user", "patient", "account", "member", "subject", "person",
    "employee", "student", "household", "borrower", "applicant", "participant", "speaker",
    "device", "machine", "session", "policy", "loan", "card", "group", "entity",
}  # fmt: skip
_OF_KEYS = {"id", "key", "uuid", "no", "nr", "nbr", "number", "name", "code", "ref", "hash"}
_MIN_GROUPS = 15
_MAX_SHARE = 0.15
"""No group, and no set of copies, has more than this share of the rows."""
_MAX_UNNAMED_SIZE = 50
_MUCH_ALIKE = 0.5
_NEARLY_ALL = 0.95
_SMOOTH = 0.25
_MAX_COLUMNS = 30
_MIN_COPIED = 0.05
_MANY_KEYS, _MAX_KEY_SHARE = 5000, 0.002
_PROBED_ROWS = 1000
_MANY_ROWS = 50_000


class Groups(NamedTuple):
    name: str
    codes: np.ndarray
    reason: str = "as asked"


def codes_of(values: pd.Series) -> np.ndarray:
    return np.asarray(pd.factorize(factorize(values)[0])[0])


def find_groups(frame: pd.DataFrame, y: np.ndarray) -> Groups | None:
    """Find the rows' owner, or ask if columns that cut across each other could each be it."""
    found = list(_candidates(frame, label_signals(y)))
    found = [each for each in found if _names_an_owner(each.name)] or found
    if not found:
        return None
    widest = min(found, key=lambda each: (each.codes.max(), each.name))
    for other in found:
        if pd.Series(widest.codes).groupby(other.codes).nunique().gt(1).mean() > _MAX_SHARE:
            raise InputError(
                f"Each of {quoted_list(each.name for each in found)} could say whose a row is, and "
                "they group the rows differently. Pass `group_column` with the one whose new "
                "values the model will meet, or with 'none'."
            )
    return widest


def likely_key(chunks: Sequence[pd.DataFrame], named: str | None, label: object) -> str | None:
    """Name a column of many small groups, which a sample of these rows should keep whole.

    No labels are consulted, since whole groups of any such column are still a fair sample.
    """
    head = chunks[0].head(_PROBED_ROWS)
    for name in sorted(head, key=lambda name: (not _names_an_owner(name), name)):
        values = head[name].dropna()
        if name == label or named not in (None, name) or values.dtype.kind in "bMm":
            continue
        looks_like_one = _is_key(name, values) if is_numeric(values) else _hold_digits(values)
        if named or _names_an_owner(name) or (len(values) and looks_like_one):
            sizes = pd.concat([chunk[name] for chunk in chunks]).value_counts()
            if len(sizes) >= _MANY_KEYS and 1 < sizes.max() <= _MAX_KEY_SHARE * sizes.sum():
                return str(name)
    return None


def own_their_labels(codes: np.ndarray, y: np.ndarray) -> bool:
    """Tell whether the label is the group's, and only repeated in each of its rows."""
    alike = likeness(label_signals(y), codes)
    is_constant = pd.Series(y).groupby(codes).nunique().eq(1).mean() >= _NEARLY_ALL
    return bool(is_constant and alike.is_sure and alike.share.min() >= _NEARLY_ALL)


def find_copies(frame: pd.DataFrame) -> np.ndarray | None:
    """Give equal rows one code, if many are equal though the columns vary too much for that."""
    columns = []
    if len(frame) > _MANY_ROWS and not _may_have_copies(frame):
        return None
    for _, values in frame.items():
        codes = factorize(values)[0]
        if codes.max() + 1 < len(frame):
            columns.append(codes.astype(np.float32))
        elif values.dtype.kind in "fM":  # a key may differ between copies, but no measurement
            return None
    if not columns:
        return None
    X = np.transpose(columns)
    _, codes, counts = np.unique(row_hashes(X), return_inverse=True, return_counts=True)
    is_copy = (counts[codes] > 1) & (counts[codes] <= max(3, _MAX_SHARE * len(X)))
    if is_copy.mean() < _MIN_COPIED or not are_unique_by_nature(X[np.unique(codes, True)[1]]):
        return None
    return np.asarray(pd.factorize(np.where(is_copy, codes, -1 - np.arange(len(X))))[0])


def _may_have_copies(frame: pd.DataFrame) -> bool:
    """Look at the measurements alone, which is many times quicker."""
    measured = frame.select_dtypes("floating").iloc[:, :_MAX_COLUMNS]
    hashes = pd.Series(row_hashes(measured.to_numpy(np.float32, na_value=np.nan)))
    return bool(hashes.duplicated(keep=False).mean() >= _MIN_COPIED)


def _candidates(frame: pd.DataFrame, labels: np.ndarray) -> Iterator[Groups]:
    for name, values in frame.items():
        is_named = _names_an_owner(name)
        if values.dtype.kind in "bMm" or (is_numeric(values) and not _is_key(name, values)):
            continue
        codes = codes_of(values)
        sizes = np.bincount(codes)
        if len(sizes) < _MIN_GROUPS or sizes.max() > _MAX_SHARE * len(codes):
            continue
        if (sizes[codes] > 1).mean() < (0.2 if is_named else 0.8):
            continue
        alike = likeness(labels, codes)
        if not alike.is_sure:
            continue
        if is_named:
            yield Groups(name, codes, "since rows that share it have similar labels")
        elif sizes.mean() <= _MAX_UNNAMED_SIZE and alike.share.max() >= _MUCH_ALIKE:
            cells = likeness(cell_signals(frame.drop(columns=name).iloc[:, :_MAX_COLUMNS]), codes)
            if _are_codes(values, labels) and (cells.share >= _MUCH_ALIKE).any():
                yield Groups(name, codes, "since rows that share it have similar labels and cells")


def _names_an_owner(name: str) -> bool:
    words = words_of(name)
    whole = "".join(filter(str.isalpha, name)).lower()
    return whole in ("id", *(f"{owner}id" for owner in _OWNERS)) or (
        bool(words & _OWNERS) and words <= _OWNERS | _OF_KEYS
    )


def _is_key(name: str, values: pd.Series) -> bool:
    """Tell whether numbers may be keys. A key is whole, and is named as one or is long."""
    if np.nansum(as_numbers(values.head(_PROBED_ROWS)) % 1):
        return False
    numbers = as_numbers(values)
    is_named = _names_an_owner(name) or bool(words_of(name) & _OF_KEYS)
    return not np.nansum(numbers % 1) and (is_named or bool(np.fmin.reduce(numbers) >= 1000))


def _are_codes(values: pd.Series, labels: np.ndarray) -> bool:
    """Tell keys from measurements and from words: close keys are not alike, and hold digits."""
    if is_numeric(values):
        means = pd.Series(labels[:, 0]).groupby(as_numbers(values)).mean()
        return bool(abs(means.autocorr()) < _SMOOTH)
    return _hold_digits(values)


def _hold_digits(values: pd.Series) -> bool:
    texts = pd.Series(list(map(str, factorize(values)[1])), dtype=object)
    return bool(texts.str.fullmatch(r"[\w-]*\d[\w-]*").mean() > 0.9)
