"""Chooses the columns for a model that does not name its own, and so reads them by position.

Such a model answers as readily when an ID has pushed each feature one place along. So a column is
left out only if the user names it, or if the model's own answers show that it is the label.
"""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.targets.predictions import Predictions
from evogrove.components.targets.target import codes_among

_TRIAL_ROWS = 300
_LEAST_SKILL = 0.3
_NAMED = 8

Trial = Callable[[pd.DataFrame], Predictions | None]
"""Gives the model's predictions for some rows, or None if it fails on them."""


def positional_features(
    rows: pd.DataFrame, width: int | None, target: str | None, kept: Collection[str], ask: Trial
) -> list[str]:
    """List the columns of `rows` that are neither the label nor `kept`.

    `width` is the number of columns that the model takes, if it says. `target` is None if it is not
    known whether the rows have a label.
    """
    sample = rows.sample(min(len(rows), _TRIAL_ROWS), random_state=0)
    given = [name for name in rows if name != target]
    features = [name for name in given if name not in kept]
    if width is None and kept and _needs_by_name(sample[given], features, ask):
        features = given
    if target is None:
        # If a feature is kept, the label would fill its place.
        for names in dict.fromkeys([tuple(features), tuple(given)]):
            if width in (None, len(names) - 1) and _ends_in_label(sample[list(names)], width, ask):
                features = [name for name in features if name != names[-1]]
                break
        else:
            if width is None and ask(sample[features]) is None and ask(sample[features[:-1]]):
                width = len(features) - 1
    if width not in (None, len(features)):
        withheld = ", which does not get kept columns," if kept else ""
        raise InputError(
            f"The model{withheld} takes {width} unnamed columns, and the rows have "
            f"{len(features)}: {quoted_list(features, _NAMED)}. Give exactly its columns, in "
            "order. Name a label with `target`, and for `predict` an ID with `keep`."
        )
    return features


def _needs_by_name(rows: pd.DataFrame, features: list[str], ask: Trial) -> bool:
    """Tell whether the model needs more than `features`, and picks its columns by name."""
    return ask(rows[features]) is None and _same(ask(rows), ask(rows.iloc[:, ::-1]))


def _ends_in_label(rows: pd.DataFrame, width: int | None, ask: Trial) -> bool:
    """Tell whether the model does not read the last column, cannot read it, or predicts it."""
    if rows.shape[1] < 2 or (answers := ask(rows.iloc[:, :-1])) is None:
        return False
    if predicts(answers, rows.iloc[:, -1]):
        return True
    if width is None and (with_last := ask(rows)):
        return _same(answers, with_last)
    # Only its commonest value is tried, since a model may also fail on one odd cell of a feature.
    typical = rows[rows.iloc[:, -1].isin(rows.iloc[:, -1].value_counts().index[:1])]
    in_last_place = typical.drop(columns=rows.columns[-2]).set_axis(rows.columns[:-1], axis=1)
    return len(typical) > 0 and ask(in_last_place) is None


def _same(first: Predictions | None, second: Predictions | None) -> bool:
    return bool(first and second and pd.Series(first.values).equals(pd.Series(second.values)))


def predicts(answers: Predictions, cells: pd.Series) -> bool:
    """Tell whether R squared, or Cohen's kappa for classes, is well above what chance gives."""
    values, cells = answers.values[cells.notna().to_numpy()], cells.dropna()
    if cells.nunique() < 2:
        return False
    if answers.are_numbers:
        truth = pd.to_numeric(cells, errors="coerce").to_numpy(float)
        error, by_chance = np.mean((truth - values) ** 2), np.var(truth)
    else:
        predicted, classes = pd.factorize(values)
        truth = codes_among(cells, classes)
        error = np.mean(truth != predicted)
        by_chance = 1 - np.mean(truth == predicted[:, None])
    return bool(error < by_chance * (1 - max(_LEAST_SKILL, 3 / np.sqrt(len(cells)))))
