"""A model's answers for many rows, and one encoding for them, another model's and the truth."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.ensembles.model import NumberEnsemble
from evogrove.components.tables.parsing.cells import category_text
from evogrove.components.targets.target import Classes, Numbers, Target
from evogrove.registry.black_boxes.black_box import BlackBox

_CHUNK_CELLS = 2_000_000


class Answered(NamedTuple):
    """`labels` are all that the model is known to have; None if it gives numbers.
    `bounds` are the intervals of one of our regressors."""

    values: np.ndarray
    probabilities: pd.DataFrame | None
    labels: list[object] | None
    bounds: np.ndarray | None = None


def answered(box: BlackBox, rows: pd.DataFrame, with_probabilities: bool = True) -> Answered:
    """`rows` has the model's `feature_columns`."""
    size = max(1, _CHUNK_CELLS // rows.shape[1])
    values, shares = [], []
    for start in range(0, len(rows), size):
        chunk = rows.iloc[start : start + size]
        values.append(box.predict(chunk))
        wanted = with_probabilities and box.kind != "regression"
        shares.append(box.probabilities(chunk) if wanted else None)
    said = np.concatenate(values)
    if box.kind == "regression":
        own = box.own if with_probabilities and isinstance(box.own, NumberEnsemble) else None
        return Answered(said, None, None, own.predict_interval(rows) if own else None)
    table = None if any(part is None for part in shares) else pd.concat(shares).fillna(0)
    known = [] if table is None else table.columns.tolist()
    return Answered(
        said,
        table,
        list({category_text(v): v for v in [*known, *pd.unique(said).tolist()]}.values()),
    )


def shared_target(ours: Answered, theirs: Answered | None, their_name: str = "") -> Target:
    """Refuses two models that answer different questions."""
    if theirs and (ours.labels is None) != (theirs.labels is None):
        raise InputError(
            f"One model gives classes and the other numbers, so {their_name} cannot be compared. "
            "Name another model, or pass --model-output."
        )
    if ours.labels is None:
        return Numbers()
    target = with_labels(None, ours.labels)
    if not theirs or theirs.labels is None:
        return target
    if (target.encode(np.array(theirs.labels, object)) < 0).all() and len(ours.labels) + len(
        theirs.labels
    ) > 2:
        raise InputError(
            f"The model's classes are {quoted_list(ours.labels)}, and those of {their_name} are "
            f"{quoted_list(theirs.labels)}. Compare models that have the same classes."
        )
    return with_labels(target, theirs.labels)


def with_labels(target: Classes | None, labels: list[object]) -> Classes:
    """Sorted if there is no `target` yet; further labels go after its own."""
    if target is None:
        return Classes(pd.Index(labels).sort_values().to_numpy())
    given = np.array(labels, object)
    new = given[target.encode(given) < 0].tolist()
    return Classes(np.array([*target.labels.tolist(), *new], object)) if new else target
