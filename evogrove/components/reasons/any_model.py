"""An attribution for a model of which only the scores are known."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.reasons.attribution import Attribution, always
from evogrove.components.reasons.background import sampled_rows
from evogrove.components.tables.splitting import evenly_spaced
from evogrove.components.targets.target import Classes

_SCORED_ROWS = 5000


def attribution_of(
    score: Callable[[pd.DataFrame], Any],
    rows: pd.DataFrame,
    for_class: Any = None,
    predict: Callable[[pd.DataFrame], np.ndarray] | None = None,
) -> Attribution:
    """Against a sample of `rows`, which have just the columns that `score` takes.

    `score` gives a frame with a column per class, or an array of shape (rows,) or (rows, k).
    Without `for_class`, the subject is the only column, or the second of two in sort order, or
    each row's class by `predict`, or else its likeliest.
    """

    def table(asked: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(score(asked))

    rows = rows.iloc[evenly_spaced(len(rows), _SCORED_ROWS)]
    scores = table(rows)
    labels = scores.columns.sort_values().to_numpy()
    # Answers without probabilities may show a class that these rows did not.
    open_ended = scores.dtypes.iloc[0].kind == "b"
    if for_class is not None:
        subject = always(labels[Classes(labels).code_of(for_class, "class")])
    elif len(labels) == 2 or (len(labels) == 1 and not open_ended):
        subject = always(labels[-1])
    else:
        subject = predict or (lambda asked: table(asked).idxmax(axis="columns").to_numpy())
    return Attribution(table, sampled_rows(rows, scores.to_numpy(float)), subject)
