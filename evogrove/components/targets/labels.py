"""Cleans and checks labels, and encodes the user's classes as the codes 0 to k - 1."""

from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import column_or_1d

from evogrove.components.base.errors import InputError
from evogrove.components.base.limits import MAX_CLASSES
from evogrove.components.tables.parsing.cells import MISSING_TEXT, Categories, category_text
from evogrove.components.tables.parsing.numbers import factorize
from evogrove.components.tables.parsing.variants import count_categories, rare_variants

_FEW_CLASSES = 20


def clean_labels(labels: pd.Series) -> pd.Series:
    """Trim a file's labels, merge rare spellings of a class, and drop the missing labels."""
    labels = labels.dropna().astype(object)
    if pd.api.types.infer_dtype(labels) != "string":  # Arrow's strings refuse lone surrogates
        labels = labels.infer_objects()
    if pd.api.types.is_float_dtype(labels):
        return labels.astype("int64") if (labels % 1 == 0).all() else labels
    if pd.api.types.is_numeric_dtype(labels):
        return labels
    positions, distinct = factorize(labels)
    variants = rare_variants(count_categories(positions, distinct))
    texts = [variants.get(text, text) for text in map(category_text, distinct)]
    classes = pd.Series(texts, dtype="str", name=labels.name)
    return classes.mask(classes.isin(MISSING_TEXT)).take(positions).set_axis(labels.index).dropna()


def as_labels(y: ArrayLike | None, rows: int) -> np.ndarray:
    """Return `y` as an array of shape (rows,), and refuse missing or infinite values."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    labels: np.ndarray = column_or_1d(np.asarray(y), warn=True)
    if len(labels) != rows:
        raise InputError(f"There are {rows} rows but {len(labels)} labels. Give one label a row.")
    if pd.isna(labels).any() or (labels.dtype.kind == "f" and np.isinf(labels).any()):
        raise InputError("Input y contains NaN or infinity. Drop the rows without a label.")
    return labels


def are_durations(labels: ArrayLike) -> bool:
    return pd.api.types.infer_dtype(np.asarray(labels).ravel()) in ("timedelta", "timedelta64")


def as_floats(labels: ArrayLike) -> np.ndarray:
    """Return a regression's labels as floats. Durations become seconds."""
    array = np.asarray(labels)
    if are_durations(array):
        return np.asarray(pd.to_timedelta(array.ravel()).total_seconds()).reshape(array.shape)
    return array.astype(float)


def is_continuous(labels: np.ndarray) -> bool:
    """Return whether the labels look like measurements rather than classes."""
    if labels.dtype.kind not in "fiu":
        return False
    distinct, counts = np.unique(labels, return_counts=True)
    if (distinct % 1 != 0).any():
        return len(distinct) > min(_FEW_CLASSES, len(labels) / 4)
    return len(distinct) > _FEW_CLASSES and bool((counts == 1).mean() > 0.4)


def declared_output(model: object) -> Literal["labels", "regression", "auto"]:
    """Return what a model's scikit-learn tags say that it predicts, or "auto" if unknown."""
    if not hasattr(model, "__sklearn_tags__"):
        return "auto"
    if is_classifier(model):
        return "labels"
    return "regression" if is_regressor(model) else "auto"


def encode_labels(labels: np.ndarray, from_model: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and each row's position among them.

    Labels that come `from_model` are predictions. They may be all one class, or look continuous.
    """
    if not from_model and is_continuous(labels):
        raise InputError(
            f"Unknown label type: the target is continuous ({len(np.unique(labels))} distinct "
            "numbers), and this is a classifier. Use AutoVoterRegressor, or bin it into classes."
        )
    if labels.dtype == object and pd.api.types.infer_dtype(labels).startswith("mixed"):
        labels = labels.astype(str).astype(object)
    codes, classes = pd.factorize(labels, sort=True)
    if len(classes) < 2 and not from_model:
        raise InputError(
            f"The target has only one class, {classes.tolist()[0]!r}. "
            "Give rows of two classes or more, or choose another --target."
        )
    if len(classes) > max(_FEW_CLASSES, 0.9 * len(codes)):
        raise InputError(
            f"The target has {len(classes):,} classes in {len(codes):,} rows, as an identifier "
            "would. Choose another --target."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"The target has {len(classes):,} classes; the limit is {MAX_CLASSES:,}. "
            "Choose another --target, or merge classes."
        )
    return np.asarray(classes), codes


def codes_among(labels: ArrayLike, classes: np.ndarray) -> np.ndarray:
    """Return each label's position in `classes`, however it is spelt, or -1 if it has none."""
    lookup = Categories(map(category_text, classes.tolist()))
    positions, distinct = pd.factorize(np.asarray(labels))
    codes = [lookup.code(label) for label in distinct.tolist()]
    return np.array([*codes, -1])[positions]
