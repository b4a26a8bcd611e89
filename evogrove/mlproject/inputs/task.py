"""Whether a job classifies or regresses, and which of its flags then make no sense."""

import pandas as pd

from evogrove.components.base.errors import InputError
from evogrove.components.base.setting_names import flag_name
from evogrove.components.targets.labels import clean_labels
from evogrove.components.targets.number_labels import NumberLabels
from evogrove.components.targets.target import Target
from evogrove.mlproject.flags import Labelled, Search
from evogrove.tracking.progress import warn

TASKS = ("auto", "classification", "regression")
_ABOUT_CLASSES = (
    "positive_class", "costs", "threshold", "class_weight", "max_cost", "for_class",
    "min_class_fidelity",
)  # fmt: skip
_MANY_CLASSES = 10


def regresses(flags: Labelled, labels: NumberLabels) -> bool:
    """Tell whether the job is a regression, and refuse the flags that do not fit its task."""
    asked, name = flags.task if isinstance(flags, Search) else None, labels.cells.name
    numeric = asked == "regression" or labels.are_measurements
    if numeric and asked is None:
        raise InputError(
            f"`tradeoff` compares classifiers, and the target {name!r} is continuous. Bin it into "
            "classes, or run `main`, whose explanation shows how far a small tree can follow a "
            "regression."
        )
    if numeric and asked == "classification":
        raise InputError(
            f"The target {name!r} is continuous, with too many different numbers to be classes. "
            "Leave out `task`, choose another `target`, or bin it into classes."
        )
    if not numeric and asked == "auto" and (odd := labels.first_odd):
        warn(
            f"The labels in {name!r} are mostly numbers, but are taken as classes, since "
            f"they hold {odd!r}. Correct or empty such cells, or pass `task='classification'`."
        )
    if numeric:
        refuse_class_flags(flags)
    elif isinstance(flags, Search) and flags.coverage is not None:
        raise InputError(
            f"`coverage` is for a regression's intervals, and {name!r} is taken as classes. Leave "
            "it out, or pass `task='regression'`."
        )
    return numeric


def refuse_class_flags(flags: object) -> None:
    given = [flag_name(name) for name in _ABOUT_CLASSES if getattr(flags, name, None) is not None]
    if getattr(flags, "imitate", None) == "probabilities":
        given.append("`imitate='probabilities'`")
    if given:
        raise InputError(
            f"A regression has no classes, so it takes no {' or '.join(given)}. Leave that out, or "
            "bin the target into classes."
        )


def known_labels(labels: NumberLabels, numeric: bool) -> pd.Series:
    """Give the labels of the rows that have one, with those rows' index."""
    cells = labels.cells
    if numeric:
        return pd.Series(labels.read(), cells.index, name=cells.name).dropna()
    return clean_labels(cells)


def task_sentence(flags: Labelled, name: str, target: Target) -> str:
    chosen = isinstance(flags, Search) and flags.task == "auto"
    if target.labels is None:
        reason = f", since {name!r} has too many numbers to be classes" if chosen else ""
        return f"Task: regression{reason}."
    if chosen and target.labels.dtype.kind in "iuf" and target.width > 2:
        return "Task: classification. If the labels are amounts, pass `task='regression'`."
    return "Task: classification."


def task_warnings(flags: Labelled, name: str, target: Target) -> list[str]:
    """Warn if many numbers are taken as classes though nobody asked for that."""
    chosen = isinstance(flags, Search) and flags.task == "auto"
    if not chosen or target.labels is None or target.width <= _MANY_CLASSES:
        return []
    if pd.to_numeric(pd.Series(target.labels), errors="coerce").isna().any():
        return []
    return [
        f"The {target.width:,} numbers in {name!r} are taken as classes, without an order. If they "
        "are amounts or counts, pass `task='regression'`; `task='classification'` ends this."
    ]
