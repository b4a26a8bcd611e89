"""Asks a black box, in batches, for its labels or its probabilities."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from evogrove.components.base.errors import InputError
from evogrove.components.tables.frames import as_frame, has_names
from evogrove.components.targets.labels import as_labels
from evogrove.components.targets.predictions import Predictions, within_0_and_1

_BATCH_CELLS = 5_000_000
NO_PROBABILITIES = (
    "The model gives no probabilities. Leave out `imitate='probabilities'`, to imitate its labels."
)
LABELS_ARE_NO_SCORES = (
    "The model answers with class labels, and their average is not a score. Explain it as a "
    "classifier, with `imitate='probabilities'` if you want its scores."
)


def ask(
    black_box: object,
    frame: pd.DataFrame,
    imitate: str,
    as_given: Callable[[pd.DataFrame], object],
) -> Predictions:
    """Query a fitted model or a function. `as_given` puts rows in the form that it takes."""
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
        tables = [_as_probabilities(method(as_given(b)), len(b), classes) for b in batches]
        return Predictions.from_probabilities(pd.concat(tables).fillna(0))
    outputs = [np.asarray(method(as_given(batch))) for batch in batches]
    if outputs[0].size != len(batches[0]):
        raise InputError(
            f"The black box answered {len(batches[0])} rows with an array of shape "
            f"{outputs[0].shape}. Give a model or function that returns one label a row."
        )
    return Predictions(as_labels(np.concatenate(outputs).ravel(), len(frame)))


def given_predictions(
    given: ArrayLike | None, rows: int, imitate: str, classes: ArrayLike | None = None
) -> Predictions:
    """Check the labels, numbers or probabilities that the user brings in place of a black box."""
    if imitate == "probabilities" and given is not None:
        return Predictions.from_probabilities(_as_probabilities(given, rows, classes))
    return Predictions(as_labels(given, rows))


def _as_probabilities(output: object, rows: int, classes: ArrayLike | None) -> pd.DataFrame:
    """Make a table with a column for each class. A lone column is the second class's, of two."""
    if has_names(output) and not isinstance(output, pd.DataFrame):
        output = as_frame(output)
    if not isinstance(output, pd.DataFrame) or output.shape[1] == 1:
        values = np.asarray(output)
        if values.dtype.kind != "f":
            raise InputError(NO_PROBABILITIES)
        values = values.reshape(len(values), -1)
        values = np.hstack([1 - values, values]) if values.shape[1] == 1 else values
        named = classes is not None and np.size(classes) == values.shape[1]
        output = pd.DataFrame(values, columns=classes if named else None)
    table: pd.DataFrame = output
    if len(table) != rows or not within_0_and_1(table.to_numpy(float)):
        raise InputError(
            f"Expected probabilities from 0 to 1 for {rows} rows. If the model gives other "
            "scores, leave out `imitate='probabilities'` and explain it as a regression."
        )
    return table
