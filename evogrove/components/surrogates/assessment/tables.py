"""Tables of a tree's fidelity on held-out rows, by rule and by class.

`y_model` and `y_tree` are the encoded predictions of the black box and of the tree.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from evogrove.components.surrogates.assessment.fidelity import RELIABLE, class_fidelities
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.rules import rules, value_text
from evogrove.components.targets.confusion import class_counts, class_f1
from evogrove.components.targets.target import Classes, codes_among

MIN_HELD_OUT_ROWS = 5
_MIN_TRAINING_ROWS = 20
_OTHER_CLASS = "(other)"
"""Stands for the classes that the model predicts on held-out rows only."""
_CLASS_COLUMNS = [
    "class", "rows", "recall", "f1", "precision", "fidelity", "found", "claimed", "rules",
]  # fmt: skip


def rule_table(model: Surrogate, leaf: np.ndarray, y_model: np.ndarray) -> pd.DataFrame:
    """Return one row for each rule, given the `leaf` of each held-out row.

    Columns
    -------
    rule, condition, prediction : the rule itself
    rows : the number of held-out rows under it
    fidelity : the share of them on which the model agrees; for numbers, 1 minus their mean squared
        error over the variance of all rows
    weak : whether the rule is often wrong; with too few held-out rows, whether it was mostly wrong
        in training
    thin : whether it rests on few held-out or training rows
    share : its part of the rows that the tree gives this class; for numbers, of all rows; for a
        probability, of the summed probability
    hides, hidden_share : for classes, the other class of which it takes the largest part, and that
        part
    rmse : for numbers
    """
    target = model.target
    tree_rules = rules(model)
    n_rules = len(tree_rules)
    predicted = target.encode(model.leaf_predictions)
    rows = np.bincount(leaf, minlength=n_rules)
    total_error = np.bincount(leaf, target.errors(y_model, predicted[leaf]), n_rules)
    mean_error = _ratio(total_error, rows)
    error_scale = 1 if isinstance(target, Classes) else max(y_model.var(), 1e-24)
    fidelity = 1 - mean_error / error_scale
    training_rows = np.array([rule.leaf.rows for rule in tree_rules])
    strata = target.strata(predicted)
    table = pd.DataFrame(
        {
            "rule": [rule.number for rule in tree_rules],
            "condition": [rule.condition for rule in tree_rules],
            "prediction": [value_text(rule.prediction) for rule in tree_rules],
            "rows": rows,
            "fidelity": fidelity,
            "weak": (rows >= MIN_HELD_OUT_ROWS) & (fidelity < RELIABLE),
            "thin": (rows < MIN_HELD_OUT_ROWS) | (training_rows < _MIN_TRAINING_ROWS),
            "share": rows / np.maximum(np.bincount(strata, rows)[strata], 1),
        }
    )
    if not isinstance(target, Classes):
        if model.subject.is_probability:
            table["share"] = np.bincount(leaf, y_model, n_rules) / max(y_model.sum(), 1e-24)
        return table.assign(rmse=np.sqrt(mean_error))

    n_classes = target.width + 1  # an unknown class has the code -1, and is counted last
    counts = class_counts(leaf, y_model % n_classes, n_rules, n_classes)
    hidden_shares = counts / np.maximum(counts.sum(axis=0), 1)
    hidden_shares[np.arange(n_rules), predicted] = 0
    hidden = np.array(_class_names(target), dtype=object)[hidden_shares.argmax(axis=1)]
    mostly_wrong = np.array([rule.leaf.error > 0.5 for rule in tree_rules])
    return table.assign(
        weak=table.weak | ((rows < MIN_HELD_OUT_ROWS) & mostly_wrong),
        hides=np.where(hidden_shares.any(axis=1), hidden, ""),
        hidden_share=hidden_shares.max(axis=1),
    )


def typical_miss(rules: pd.DataFrame) -> float:
    """Pool the root mean squared errors of some rows of a `rule_table` for numbers."""
    return float((rules.rmse**2 * rules.rows).sum() / rules.rows.sum()) ** 0.5


def class_table(model: Surrogate, y_model: np.ndarray, y_tree: np.ndarray) -> pd.DataFrame:
    """Return one row for each class that the model or the tree predicts; none for numbers.

    `rows` counts the rows where the model predicts the class, `claimed` those where the tree does,
    and `found` those where both do. `rules` counts the rules that predict it, and `fidelity` is the
    lower of recall and precision.
    """
    target = model.target
    if not isinstance(target, Classes):
        return pd.DataFrame(columns=_CLASS_COLUMNS)
    confusion = target.confusion(y_model, y_tree)
    rows, claimed, found = confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal()
    table = pd.DataFrame(
        {
            "class": _class_names(target),
            "rows": rows,
            "recall": _ratio(found, rows),
            "f1": class_f1(confusion),
            "precision": _ratio(found, claimed),
            "fidelity": class_fidelities(confusion),
            "found": found,
            "claimed": claimed,
            "rules": np.bincount(target.encode(model.leaf_predictions), minlength=len(confusion)),
        }
    )
    return table[rows + claimed > 0]


class TrueRate(NamedTuple):
    """The share of a leaf's `rows` that truly have its class, or their true mean."""

    value: float
    rows: int


def true_rates(model: Surrogate, frame: pd.DataFrame, labels: pd.Series) -> list[TrueRate]:
    """Give each leaf's true rate, on rows that neither the tree nor its black box trained on.

    The list is empty if the `labels` are not of the kind that the model predicts.
    """
    subject, target = model.subject, model.target
    frame, labels = frame[labels.notna().to_numpy()], labels.dropna()
    if labels.empty:
        return []
    leaf, count = model.leaf_of(frame), len(model.leaf_predictions)
    if subject.of_class is not None:
        values = codes_among(labels, np.array([subject.of_class], object)) == 0
        is_usable = values.any()
        if not subject.is_probability:
            values = values == (model.leaf_predictions[leaf] != subject.rest)
    elif isinstance(target, Classes):
        codes = target.encode(labels)
        values = codes == target.encode(model.leaf_predictions)[leaf]
        is_usable = 2 * np.count_nonzero(codes >= 0) > len(codes)
    else:
        values = pd.to_numeric(labels, errors="coerce").to_numpy(float)
        is_usable = np.isfinite(values).all()
    sizes = np.bincount(leaf, minlength=count)
    rates = _ratio(np.bincount(leaf, values, count), sizes)
    return list(map(TrueRate, rates.tolist(), sizes.tolist())) if is_usable else []


def _ratio(totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Divide, giving NaN where the count is 0."""
    return np.where(counts, totals / np.maximum(counts, 1), np.nan)


def _class_names(target: Classes) -> list[str]:
    return [*map(value_text, target.labels.tolist()), _OTHER_CLASS]
