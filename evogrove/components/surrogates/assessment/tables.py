"""A tree's rules and the model's classes, judged on held-out rows. `wanted` is the model's `y`."""

import numpy as np
import pandas as pd

from evogrove.components.surrogates.assessment.fidelity import class_fidelities
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.rules import rules, value_text
from evogrove.components.targets.metrics import class_counts, class_f1
from evogrove.components.targets.target import Classes

RELIABLE = 0.8
"""The least fidelity of a rule or a class that can be relied on."""
MIN_JUDGED_ROWS = 5
_MIN_FITTED_ROWS = 20
OTHER_CLASS = "(other)"


def rule_table(model: Surrogate, leaf: np.ndarray, wanted: np.ndarray) -> pd.DataFrame:
    """Per rule, its `rows` and as `fidelity` the share of them that agree; for numbers, their
    `rmse` and the share of the whole variance that this leaves explained.

    `share` is its part of the rows that the tree gives this class (for numbers, of all rows; for a
    probability, of its sum). A `weak` rule is often wrong, and a `thin` one rests on few rows.
    `hides` names the class of which it takes the largest part under another name, and
    `hidden_share` is that part.
    """
    found, target = rules(model), model.target
    said = target.encode(model.leaf_predictions)
    rows = np.bincount(leaf, minlength=len(found))
    misses = np.bincount(leaf, target.errors(wanted, said[leaf]), len(found))
    error = np.where(rows, misses / np.maximum(rows, 1), np.nan)
    alike = target.strata(said)
    table = pd.DataFrame(
        {
            "rule": [rule.number for rule in found],
            "condition": [rule.condition for rule in found],
            "prediction": [value_text(rule.prediction) for rule in found],
            "rows": rows,
            "fidelity": 1
            - error / (1 if isinstance(target, Classes) else max(wanted.var(), 1e-24)),
        }
    )
    table["weak"] = (rows >= MIN_JUDGED_ROWS) & (table.fidelity < RELIABLE)
    fitted_rows = np.array([rule.leaf.rows for rule in found])
    table["thin"] = (rows < MIN_JUDGED_ROWS) | (fitted_rows < _MIN_FITTED_ROWS)
    table["share"] = rows / np.maximum(np.bincount(alike, rows)[alike], 1)
    if not isinstance(target, Classes):
        if model.subject.is_probability:
            table["share"] = np.bincount(leaf, wanted, len(found)) / max(wanted.sum(), 1e-24)
        return table.assign(rmse=np.sqrt(error))
    counts = class_counts(leaf, wanted % (target.width + 1), len(found), target.width + 1)
    parts = counts / np.maximum(counts.sum(axis=0), 1)
    parts[np.arange(len(found)), said] = 0
    hidden = np.array(_class_names(target), dtype=object)[parts.argmax(axis=1)]
    return table.assign(
        hides=np.where(parts.any(axis=1), hidden, ""), hidden_share=parts.max(axis=1)
    )


def class_table(model: Surrogate, wanted: np.ndarray, given: np.ndarray) -> pd.DataFrame:
    """Per class, the `rows` for which the model says it, those for which the tree does (`claimed`)
    and both (`found`), and the `rules` that name it. `fidelity` is the lower of recall and
    precision. For numbers, the table is empty."""
    target = model.target
    columns = [
        "class",
        "rows",
        "recall",
        "f1",
        "precision",
        "fidelity",
        "found",
        "claimed",
        "rules",
    ]
    if not isinstance(target, Classes):
        return pd.DataFrame(columns=columns)
    table = target.confusion(wanted, given)
    rows, claimed, found = table.sum(axis=1), table.sum(axis=0), table.diagonal()
    figures = (
        _class_names(target),
        rows,
        np.where(rows, found / np.maximum(rows, 1), np.nan),
        class_f1(table),
        np.where(claimed, found / np.maximum(claimed, 1), np.nan),
        class_fidelities(table),
        found,
        claimed,
        np.bincount(target.encode(model.leaf_predictions), minlength=len(table)),
    )
    return pd.DataFrame(dict(zip(columns, figures, strict=True)))[rows + claimed > 0]


def _class_names(target: Classes) -> list[str]:
    return [*map(value_text, target.labels.tolist()), OTHER_CLASS]
