"""Asks a black box, in batches, for its labels or its probabilities."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.surrogates.subject import Reply
from evogrove.components.targets.labels import as_labels

_BATCH_CELLS = 5_000_000
NO_PROBABILITIES = (
    "The model gives no probabilities. Leave out --imitate probabilities, to imitate its labels."
)
LABELS_ARE_NO_SCORES = (
    "The model answers with class labels, and their average is not a score. Explain it as a "
    "classifier, with --imitate probabilities if you want its scores."
)


def ask(
    black_box: Any, frame: pd.DataFrame, imitate: str, as_given: Callable[[pd.DataFrame], Any]
) -> Reply:
    """`as_given` puts rows in the form that the black box takes."""
    method = getattr(black_box, "predict", black_box)
    if not callable(method):
        raise InputError(f"black_box must be a fitted model or a function, not {black_box!r}.")
    size = max(1, _BATCH_CELLS // frame.shape[1])
    batches = [frame.iloc[start : start + size] for start in range(0, len(frame), size)]
    if imitate == "probabilities":
        if not hasattr(black_box, "predict_proba") and method is not black_box:
            raise InputError(NO_PROBABILITIES)
        method = getattr(black_box, "predict_proba", method)
        classes = getattr(black_box, "classes_", None)
        return pd.concat([as_shares(method(as_given(b)), len(b), classes) for b in batches])
    answers = [np.asarray(method(as_given(batch))) for batch in batches]
    if answers[0].size != len(batches[0]):
        raise InputError(
            f"The black box answered {len(batches[0])} rows with an array of shape "
            f"{answers[0].shape}. Give a model or function that returns one label a row."
        )
    return as_labels(np.concatenate(answers).ravel(), len(frame))


def scoring(
    black_box: Any, numbers: bool, as_given: Callable[[pd.DataFrame], Any]
) -> Callable[[pd.DataFrame], pd.DataFrame]:
    """Its finest score: probabilities, or else its number, or for each class whether it is said."""
    imitate = "probabilities" if hasattr(black_box, "predict_proba") else "labels"

    def score(rows: pd.DataFrame) -> pd.DataFrame:
        reply = ask(black_box, rows, imitate, as_given)
        return pd.get_dummies(reply) if imitate == "labels" and not numbers else pd.DataFrame(reply)

    return score


def as_reply(given: Any, rows: int, imitate: str, classes: Any = None) -> Reply:
    """Predictions that the user brings."""
    if imitate == "probabilities" and given is not None:
        return as_shares(given, rows, classes)
    return as_labels(given, rows)


def as_shares(output: Any, rows: int, classes: Any) -> pd.DataFrame:
    """A column for each class. A lone column is the second class's, of two."""
    if not isinstance(output, pd.DataFrame) or output.shape[1] == 1:
        values = np.asarray(output)
        if values.dtype.kind != "f":
            raise InputError(NO_PROBABILITIES)
        values = values.reshape(len(values), -1)
        values = np.hstack([1 - values, values]) if values.shape[1] == 1 else values
        fitting = classes is not None and len(classes) == values.shape[1]
        output = pd.DataFrame(values, columns=classes if fitting else None)
    shares: pd.DataFrame = output
    if len(shares) != rows or not ((shares >= -1e-6) & (shares <= 1 + 1e-6)).all(axis=None):
        raise InputError(
            f"Expected probabilities from 0 to 1 for {rows} rows. If the model gives other "
            "scores, leave out --imitate probabilities and explain it as a regression."
        )
    return shares
