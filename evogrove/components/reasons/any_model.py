"""Reasons and counterfactuals for any model, from a function that asks it and some real rows."""

import re
from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from evogrove.components.reasons.actionable_columns import ActionableColumn, actionable_columns
from evogrove.components.reasons.attribution import Attribution, always
from evogrove.components.reasons.background import ROWS, sampled_background, with_true_mean
from evogrove.components.reasons.changeable import Changeable
from evogrove.components.reasons.counterfactuals import Aim, Counterfactuals
from evogrove.components.reasons.domain import domain_of
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import evenly_spaced
from evogrove.components.targets.positive_class import positive_class
from evogrove.components.targets.predictions import Predictions, within_0_and_1
from evogrove.components.targets.target import Classes

_SCORED_ROWS = 5000
_TYPICAL_ROWS = 200


def counterfactuals_of(
    ask: Callable[[pd.DataFrame], Predictions],
    rows: pd.DataFrame,
    schema: Schema,
    changeable: Changeable | None,
    aim: Aim,
) -> Counterfactuals:
    """Prepare to search counterfactuals that resemble `rows`, whose columns `schema` describes."""
    domain = domain_of(schema, rows)
    typical = schema.encode(rows.iloc[evenly_spaced(len(rows), _TYPICAL_ROWS)])
    actionables = [
        _with_real_cells(each, rows)
        for each in actionable_columns(changeable, schema, domain, typical)
    ]
    predictions = ask(rows.head(1))
    if not predictions.are_numbers and predictions.probabilities is None:
        # Only its answers show which classes the model has.
        predictions = ask(rows.iloc[evenly_spaced(len(rows), _SCORED_ROWS)])
    classes = None if predictions.are_numbers else pd.Index(predictions.classes).to_numpy()
    return Counterfactuals(
        schema, typical, actionables, domain.indicators, aim.checked(classes), ask
    )


def _with_real_cells(actionable: ActionableColumn, rows: pd.DataFrame) -> ActionableColumn:
    """Spell a column of categories, or of numbers written as text, as `rows` do."""
    cells = rows[actionable.column.name]
    if actionable.is_number and not any(isinstance(cell, str) for cell in cells):
        return actionable
    cells = pd.Series(cells.astype(object).value_counts().index[::-1], name=cells.name)
    pairs = zip(actionable.column.encode(cells)[0].tolist(), cells.tolist(), strict=True)
    # Of several spellings, the commonest comes last and so is kept.
    real = {value: cell for value, cell in pairs if not np.isnan(value)}
    wanted = actionable.grid.tolist()
    if actionable.is_number and wanted:
        known = np.array(sorted(real))
        above = np.searchsorted(known, wanted).clip(max=len(known) - 1)
        if actionable.column.spelling.clock:  # its digits are not those of its seconds
            wanted = known[above].tolist()
        else:
            neighbours = known[np.r_[above, above - 1]].tolist()
            made = list(map(_respelt, map(real.get, neighbours), neighbours, wanted * 2))
            read = actionable.column.encode(pd.Series(made, name=cells.name))[0].tolist()
            real = dict(zip(read, made, strict=True)) | real
    return replace(actionable, real_cells={value: real[value] for value in wanted if value in real})


def _respelt(cell: object, old: float, new: float) -> object:
    """Write `new` with the marks of a `cell` that says `old`, so that $68,123 gives $68,000.

    If it needs another number of digits, return the cell as it is.
    """
    digits = re.sub(r"[^0-9]", "", str(cell))
    if not old or not digits:
        return cell
    wanted = f"{abs(new * int(digits) / old):.0f}"
    if len(wanted) != len(digits.lstrip("0")):
        return cell
    others = iter(wanted.zfill(len(digits)))
    return re.sub(r"[0-9]", lambda _: next(others), str(cell))


def attribution_of(
    score: Callable[[pd.DataFrame], pd.DataFrame | np.ndarray],
    rows: pd.DataFrame,
    for_class: Hashable = None,
    predict: Callable[[pd.DataFrame], np.ndarray] | None = None,
    described: Schema | None = None,
) -> Attribution:
    """Make an attribution whose background is a sample of `rows`.

    `rows` have exactly the columns that `score` takes. It returns a frame with a column per class,
    or an array of shape (rows,) or (rows, k).

    The column to explain is `for_class`. By default it is the only column, or the positive class of
    two. Among more, it is each row's class by `predict`, or else its likeliest class.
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
        subject = always(labels[positive_class(Classes(labels)).code % len(labels)])
    else:
        subject = predict or (lambda frame: table(frame).idxmax(axis="columns").to_numpy())
    values = scores.to_numpy(float)

    def highest(output: int) -> pd.DataFrame:
        return rows.iloc[np.argsort(-values[:, output], kind="stable")[:ROWS]]

    def score_array(frame: pd.DataFrame) -> np.ndarray:
        return np.asarray(table(frame).reindex(columns=scores.columns, fill_value=0), float)

    background, weights = with_true_mean(
        sampled_background(rows, values),
        score_array,
        values.mean(axis=0),
        highest if within_0_and_1(values) else None,
    )
    return Attribution(table, background, subject, weights=weights, described=described)
