"""Works out which class each of a model's probability columns belongs to.

A foreign model may call those columns "yes", "proba_yes", "p1" or just 1. The evidence is the
columns' names, and the labels that the model predicts for the same rows. If that leaves any doubt,
the model is treated as having no probabilities.
"""

import re
from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from evogrove.components.tables.parsing.cells import category_text

_PROBABILITY = r"prob(?:a|as|s|ability|abilities)?"
_UNAMBIGUOUS_PREFIX = rf"{_PROBABILITY}[_. ]"
_PREFIXES = (_UNAMBIGUOUS_PREFIX, rf"{_PROBABILITY}(?=\d)", r"(?:p|score|class)[_. ]", r"p(?=-?\d)")
_MIN_ROWS_PER_LABEL = 10
"""With fewer rows of either label, a threshold might separate two labels by chance."""


class ClassColumns:
    """Matches one model's probability columns to its classes.

    It remembers each match, because a later and smaller batch may not hold enough evidence.
    """

    def __init__(self) -> None:
        self._classes_by_columns: dict[tuple[Hashable, ...], list[Hashable]] = {}

    def named(self, table: pd.DataFrame, labels: np.ndarray) -> pd.DataFrame | None:
        """Return the probabilities in `table` with the classes as column names, or None if unsure.

        `labels` are the model's predictions for the same rows.
        """
        for probabilities, namings in _candidates(table):
            key = tuple(probabilities.columns)
            classes = self._classes_by_columns.get(key)
            if classes is None or not set(labels.tolist()) <= set(classes):
                classes = _match_classes(probabilities.to_numpy(float), namings, labels)
            if classes is not None:
                self._classes_by_columns[key] = classes
                return probabilities.set_axis(classes, axis="columns")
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
    """Strip a prefix such as "proba_" from the column names, if all of them have it.

    This is for probabilities that come without labels, so "p1" is kept: it may be a class's name.
    """
    names = _names_without_prefix(table, _UNAMBIGUOUS_PREFIX)
    return table.rename(columns=names) if len(names) == table.shape[1] else table


def spelt_like(names: list[Hashable], labels: np.ndarray) -> list[Hashable] | None:
    """Convert column names to the labels' type. Returns None if that fails or gives duplicates."""
    example = labels[:1].tolist()[0]
    texts = [category_text(name) for name in names]
    try:
        if isinstance(example, bool):
            booleans = {"false": False, "0": False, "true": True, "1": True}
            classes: list[Hashable] = [booleans[text.lower()] for text in texts]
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
        value = float(text)
        return int(value) if value.is_integer() else value


def _names_without_prefix(table: pd.DataFrame, prefix: str) -> dict[Hashable, str]:
    """Map each column name that starts with the `prefix` pattern to the rest of that name."""
    matches = {name: re.fullmatch(f"{prefix}(.+)", str(name), re.I | re.S) for name in table}
    return {name: match[1] for name, match in matches.items() if match}


def _candidates(table: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, list[list[Hashable]]]]:
    """Yield each group of columns that may be the probabilities, with its possible namings.

    The first naming is the columns' own names, and the others lack a prefix. A single probability
    column is yielded beside its complement, with no naming.
    """
    groups = [_names_without_prefix(table, prefix) for prefix in _PREFIXES]
    if are_probabilities(table):
        namings: list[list[Hashable]] = [list(table.columns)]
        namings += [list(group.values()) for group in groups if len(group) == table.shape[1]]
        yield table, namings
        return
    for group in groups:
        probabilities = table[list(group)]
        if are_probabilities(probabilities):
            yield probabilities, [list(group), list(group.values())]
    lone = [name for name in table if re.search(rf"(^|_){_PROBABILITY}($|_)", str(name), re.I)]
    if len(lone) == 1 and table[lone[0]].dtype.kind == "f" and table[lone[0]].between(0, 1).all():
        yield pd.DataFrame({None: 1 - table[lone[0]], lone[0]: table[lone[0]]}), []


def _match_classes(
    probabilities: np.ndarray, namings: list[list[Hashable]], labels: np.ndarray
) -> list[Hashable] | None:
    """Return the class of each column, or None if the names and labels do not settle it."""
    if not namings:
        # A single column that is never below 0.5 may be the confidence in the predicted class.
        if probabilities[:, 1].min() >= 0.5:
            return None
        return _infer_by_threshold(probabilities, labels)
    predicted = set(labels.tolist())
    inferred = _infer_by_argmax(probabilities, labels) or _infer_by_threshold(probabilities, labels)
    for names in namings:
        classes = spelt_like(names, labels)
        if classes is None or predicted.isdisjoint(classes):
            continue
        # A column called "1" names a class, but "p1" or an array's column 1 may be only a position.
        is_explicit = names is namings[0] and all(isinstance(name, str) for name in names)
        if is_explicit or not _are_positions(names):
            return classes if predicted <= set(classes) or predicted >= set(classes) else None
        if predicted >= set(classes):
            return classes if inferred in (None, classes) else None
        if predicted <= set(classes) and _each_label_leads(probabilities, labels, classes):
            return classes
    return inferred


def _are_positions(names: list[Hashable]) -> bool:
    """Return whether the names are consecutive numbers from 0 or 1."""
    texts = set(map(str, names))
    return any(texts == set(map(str, range(first, first + len(names)))) for first in (0, 1))


def _each_label_leads(
    probabilities: np.ndarray, labels: np.ndarray, classes: list[Hashable]
) -> bool:
    """Return whether, in the rows of each label, that label's column has the highest mean."""
    return all(
        classes[probabilities[labels == label].mean(axis=0).argmax()] == label
        for label in set(labels.tolist())
    )


def _infer_by_argmax(probabilities: np.ndarray, labels: np.ndarray) -> list[Hashable] | None:
    """Infer the classes from the label that is predicted when each column is the largest.

    Returns None unless that pairs all the columns with labels one to one.
    """
    # Rows with a tie are no evidence, because models break ties in different ways.
    untied = (probabilities == probabilities.max(axis=1, keepdims=True)).sum(axis=1) == 1
    largest = probabilities[untied].argmax(axis=1)
    pairs = set(zip(largest.tolist(), labels[untied].tolist(), strict=True))
    label_of = dict(pairs)
    if len(pairs) == len(label_of) == len(set(label_of.values())) == probabilities.shape[1]:
        return [label_of[column] for column in sorted(label_of)]
    return None


def _infer_by_threshold(probabilities: np.ndarray, labels: np.ndarray) -> list[Hashable] | None:
    """Infer two classes, if a threshold on the second column separates the two labels exactly."""
    if probabilities.shape[1] != 2:
        return None
    by_label = pd.Series(probabilities[:, 1]).groupby(labels)
    spans = by_label.agg(["min", "max", "size"]).sort_values("min")
    if len(spans) != 2 or spans["size"].min() < _MIN_ROWS_PER_LABEL:
        return None
    return list(spans.index.tolist()) if spans["max"].iloc[0] < spans["min"].iloc[1] else None
