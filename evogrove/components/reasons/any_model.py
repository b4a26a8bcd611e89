"""Builds an `Attribution` for any model, from its scoring function and some real rows."""

from collections.abc import Callable, Hashable

import numpy as np
import pandas as pd

from evogrove.components.reasons.attribution import Attribution, always
from evogrove.components.reasons.background import sampled_background
from evogrove.components.tables.splitting import evenly_spaced
from evogrove.components.targets.target import Classes

_SCORED_ROWS = 5000


def attribution_of(
    score: Callable[[pd.DataFrame], pd.DataFrame | np.ndarray],
    rows: pd.DataFrame,
    for_class: Hashable = None,
    predict: Callable[[pd.DataFrame], np.ndarray] | None = None,
) -> Attribution:
    """Make an attribution whose background is a sample of `rows`.

    `rows` have exactly the columns that `score` takes. It returns a frame with a column per class,
    or an array of shape (rows,) or (rows, k).

    The column to explain is `for_class`. By default it is the only column, or the second of two in
    sort order. Among more, it is each row's class by `predict`, or else its likeliest class.
    """

    def table(frame: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(score(frame))

    rows = rows.iloc[evenly_spaced(len(rows), _SCORED_ROWS)]
    scores = table(rows)
    labels = scores.columns.sort_values().to_numpy()
    # A model without probabilities gives a boolean column for each class that it predicted here.
    # So a single column does not mean that it has only one class.
    from_labels = scores.dtypes.iloc[0].kind == "b"
    if for_class is not None:
        subject = always(labels[Classes(labels).code_of(for_class, "class")])
    elif len(labels) == 2 or (len(labels) == 1 and not from_labels):
        subject = always(labels[-1])
    else:
        subject = predict or (lambda frame: table(frame).idxmax(axis="columns").to_numpy())
    return Attribution(table, sampled_background(rows, scores.to_numpy(float)), subject)
