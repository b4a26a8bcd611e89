"""Cleans and checks the labels that a file, a caller or a model gives."""

from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from evogrove.components.base.errors import InputError
from evogrove.components.tables.parsing.cells import MISSING_TEXT, category_text
from evogrove.components.tables.parsing.numbers import factorize
from evogrove.components.tables.parsing.variants import count_categories, rare_variants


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
    from sklearn.utils.validation import column_or_1d  # slow to load

    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    labels: np.ndarray = column_or_1d(np.asarray(y), warn=True)
    if len(labels) != rows:
        raise InputError(f"There are {rows} rows but {len(labels)} labels. Give one label a row.")
    if pd.isna(labels).any() or (labels.dtype.kind == "f" and np.isinf(labels).any()):
        raise InputError("Input y contains NaN or infinity. Drop the rows without a label.")
    return labels


def declared_output(model: object) -> Literal["labels", "regression", "auto"]:
    """Return what a model's scikit-learn tags say that it predicts, or "auto" if unknown."""
    if not hasattr(model, "__sklearn_tags__"):
        return "auto"
    kinds: dict[str, Literal["labels", "regression"]] = {
        "classifier": "labels",
        "regressor": "regression",
    }
    return kinds.get(model.__sklearn_tags__().estimator_type, "auto")
