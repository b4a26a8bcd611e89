"""Works out which class each of a model's probability columns is of, and never guesses."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.tables.parsing.cells import category_text

_PROBABILITY = r"prob(?:a|as|s|ability|abilities)?"
_CLEAR_PREFIX = rf"{_PROBABILITY}[_. ]"
_PREFIXES = (_CLEAR_PREFIX, rf"{_PROBABILITY}(?=\d)", r"(?:p|score|class)[_. ]", r"p(?=-?\d)")
_ROWS_THAT_RULE_OUT_CHANCE = 10


class ClassColumns:
    """Remembers what it found, since a later, smaller batch may not show it again."""

    def __init__(self) -> None:
        self._found: dict[tuple[Any, ...], list[Any]] = {}

    def named(self, table: pd.DataFrame, labels: np.ndarray) -> pd.DataFrame | None:
        """The probabilities in `table`, given the model's own `labels` for the same rows."""
        for shares, names in _readings(table):
            key = tuple(shares.columns)
            classes = self._found.get(key)
            if classes is None or not set(labels.tolist()) <= set(classes):
                classes = _classes(shares.to_numpy(float), names, labels)
            if classes is not None:
                self._found[key] = classes
                return shares.set_axis(classes, axis="columns")
        return None


def are_probabilities(table: pd.DataFrame) -> bool:
    numeric = all(pd.api.types.is_numeric_dtype(values) for _, values in table.items())
    return bool(
        table.shape[1] > 1
        and numeric
        and table.min(axis=None) >= -1e-6
        and np.allclose(table.sum(axis=1), 1, atol=0.02)
    )


def without_prefix(table: pd.DataFrame) -> pd.DataFrame:
    """For probabilities with no label beside them, where "p1" may well be a class's name."""
    names = _stripped(table, _CLEAR_PREFIX)
    return table.rename(columns=names) if len(names) == table.shape[1] else table


def spelt_like(names: list[Any], labels: np.ndarray) -> list[Any] | None:
    """Column names as values of the labels' type; None if they are not distinct ones."""
    example, texts = labels[:1].tolist()[0], [category_text(name) for name in names]
    try:
        if isinstance(example, bool):
            truth = {"false": False, "0": False, "true": True, "1": True}
            classes: list[Any] = [truth[text.lower()] for text in texts]
        elif isinstance(example, int | float):
            classes = [_number(text) for text in texts]
        else:
            classes = list(map(str, names))
    except (KeyError, ValueError):
        return None
    return classes if len(set(classes)) == len(classes) else None


def _number(text: str) -> float:
    try:
        return int(text)
    except ValueError:
        return int(value) if (value := float(text)).is_integer() else value


def _stripped(table: pd.DataFrame, prefix: str) -> dict[Any, str]:
    matches = {name: re.fullmatch(f"{prefix}(.+)", str(name), re.I | re.S) for name in table}
    return {name: match[1] for name, match in matches.items() if match}


def _readings(table: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, list[list[Any]]]]:
    """Each set of columns that may be the probabilities, with the ways to read their names."""
    groups = [_stripped(table, prefix) for prefix in _PREFIXES]
    if are_probabilities(table):
        complete = [list(group.values()) for group in groups if len(group) == table.shape[1]]
        yield table, [list(table.columns), *complete]
        return
    for group in groups:
        if are_probabilities(shares := table[list(group)]):
            yield shares, [list(group), list(group.values())]
    lone = [name for name in table if re.search(rf"(^|_){_PROBABILITY}($|_)", str(name), re.I)]
    if len(lone) == 1 and table[lone[0]].dtype.kind == "f" and table[lone[0]].between(0, 1).all():
        yield pd.DataFrame({None: 1 - table[lone[0]], lone[0]: table[lone[0]]}), []


def _classes(shares: np.ndarray, readings: list[list[Any]], labels: np.ndarray) -> list[Any] | None:
    if not readings:
        # A lone column may be the winner's confidence, which of two classes is at least a half.
        return _by_threshold(shares, labels) if shares[:, 1].min() < 0.5 else None
    seen = set(labels.tolist())
    observed = _by_winner(shares, labels) or _by_threshold(shares, labels)
    for names in readings:
        classes = spelt_like(names, labels)
        if classes is None or seen.isdisjoint(classes):
            continue
        # Text such as "1" names a class; p1, or an array's column 1, may only be a position.
        stated = names is readings[0] and all(isinstance(name, str) for name in names)
        if stated or not _are_positions(names):
            return classes if seen <= set(classes) or seen >= set(classes) else None
        if seen >= set(classes):
            return classes if observed in (None, classes) else None
        if seen <= set(classes) and _each_label_leads(shares, labels, classes):
            return classes
    return observed


def _are_positions(names: list[Any]) -> bool:
    texts = set(map(str, names))
    return any(texts == set(map(str, range(first, first + len(names)))) for first in (0, 1))


def _each_label_leads(shares: np.ndarray, labels: np.ndarray, classes: list[Any]) -> bool:
    return all(
        classes[shares[labels == label].mean(axis=0).argmax()] == label
        for label in set(labels.tolist())
    )


def _by_winner(shares: np.ndarray, labels: np.ndarray) -> list[Any] | None:
    """If every column wins some rows, and those rows all have one label of their own."""
    # A tie says nothing, as models break it in different ways.
    clear = (shares == shares.max(axis=1, keepdims=True)).sum(axis=1) == 1
    pairs = set(zip(shares[clear].argmax(axis=1).tolist(), labels[clear].tolist(), strict=True))
    found = dict(pairs)
    if len(pairs) == len(found) == len(set(found.values())) == shares.shape[1]:
        return [found[column] for column in sorted(found)]
    return None


def _by_threshold(shares: np.ndarray, labels: np.ndarray) -> list[Any] | None:
    """If a cut in the second of two columns parts two labels exactly."""
    if shares.shape[1] != 2:
        return None
    spans = pd.Series(shares[:, 1]).groupby(labels).agg(["min", "max", "size"]).sort_values("min")
    if len(spans) != 2 or spans["size"].min() < _ROWS_THAT_RULE_OUT_CHANCE:
        return None
    return list(spans.index.tolist()) if spans["max"].iloc[0] < spans["min"].iloc[1] else None
