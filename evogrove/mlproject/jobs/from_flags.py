"""Turns flags into the values that the steps take: options, rows and estimators."""

from dataclasses import fields
from functools import partial
from typing import Any, TypeVar

from sklearn.model_selection import TimeSeriesSplit

from evogrove.components.base.errors import InputError
from evogrove.components.base.validation import check_choice, draw_seed
from evogrove.components.ensembles.estimators.base import VoteSearch
from evogrove.components.io.options import ReadOptions
from evogrove.components.surrogates.explainer import SurrogateExplainer
from evogrove.components.tables.glossary import glossary_of
from evogrove.components.tables.inference import detail_for
from evogrove.components.tables.thinning import Thinning, affordable_bytes
from evogrove.components.targets.target import Classes
from evogrove.mlproject.flags import (
    ExplainFlags,
    Labelled,
    Reading,
    Search,
    SearchJobFlags,
    narrowed,
)
from evogrove.mlproject.jobs.resume import is_of_release
from evogrove.mlproject.steps.known_facts import named_values
from evogrove.mlproject.steps.promotion import seen_by_champion
from evogrove.mlproject.steps.rows import read_rows, read_test_rows
from evogrove.mlproject.steps.split import Columns, Split, split_rows
from evogrove.tracking.progress import note

Estimator = TypeVar("Estimator", bound=VoteSearch)
_PAIRS = {
    "costs": (float, "default=5,repaid=1"),
    "monotone": (str, "debt=up,age=down"),
    "feature_costs": (float, "age=0.5,income=2"),
}
_ABOUT_CLASSES = (
    "positive_class", "costs", "threshold", "class_weight", "max_cost", "for_class",
    "min_class_fidelity",
)  # fmt: skip


def read_options(flags: Reading, **changes: Any) -> ReadOptions:
    return narrowed(flags, ReadOptions, **{"tell": note} | changes)


def check_rows_flags(flags: Labelled | ExplainFlags) -> None:
    draw_seed(flags.seed)
    if not 0 < flags.test_size < 1:
        raise InputError(f"`test_size` must be between 0 and 1, not {flags.test_size}.")
    if flags.reference_rows < 0:
        raise InputError(f"`reference_rows` must be 0 or more, not {flags.reference_rows}.")


def refuse_class_flags(flags: object) -> None:
    given = [f"`{name}`" for name in _ABOUT_CLASSES if getattr(flags, name, None) is not None]
    if getattr(flags, "imitate", None) == "probabilities":
        given.append("`imitate='probabilities'`")
    if given:
        raise InputError(
            f"A regression has no classes, so it takes no {' or '.join(given)}. Leave that out, or "
            "bin the target into classes."
        )


def read_and_split(flags: Labelled) -> Split:
    if flags.data is None:
        raise InputError(
            "No data was given. Pass `data` with a file, or with sklearn:breast_cancer "
            "to try it out."
        )
    check_rows_flags(flags)
    task, detail = None, detail_for("paper")
    if isinstance(flags, Search):
        check_choice("task", task := flags.task, ("auto", "classification", "regression"))
        detail = detail_for(flags.preset, flags.onnx)
    options = read_options(flags, exact_columns=_exact_columns(flags))
    size = affordable_bytes(flags.time_budget)
    thinning = Thinning(size, flags.seed, flags.target or -1, flags.group_column)
    rows = read_rows(flags.data, options, flags.target, task, thinning)
    if rows.kind is not Classes:
        refuse_class_flags(flags)
    elif getattr(flags, "coverage", None) is not None:
        raise InputError(
            f"`coverage` is for a regression's intervals, and {rows.target!r} is taken as classes. "
            "Leave it out, or pass `task='regression'`."
        )
    test_rows = None if flags.test_data is None else read_test_rows(flags.test_data, options, rows)
    columns, seen = narrowed(flags, Columns), None
    if isinstance(flags, SearchJobFlags) and flags.model_name and flags.promote:
        seen = partial(seen_by_champion, flags.model_name, flags.promote)
    as_released = is_of_release(getattr(flags, "resume", None))
    return split_rows(
        rows, test_rows, columns, flags.test_size, flags.seed, detail, seen, as_released
    )


def make_search(kind: type[Estimator], flags: Labelled, split: Split, **changes: Any) -> Estimator:
    decided: dict[str, Any] = {
        "drop": split.dropped,
        "glossary": glossary_of(split.schema) or None,
    }
    if flags.time_column and is_of_release(getattr(flags, "resume", None)):
        decided["cv"] = TimeSeriesSplit(flags.cv or 5)
    estimator = kind(**_settings(kind, flags) | decided | changes)
    estimator.check_settings()
    return estimator


def make_explainer(flags: ExplainFlags) -> SurrogateExplainer:
    decided: dict[str, Any] = {
        "query_budget": flags.query_budget,
        "constructed": not flags.no_constructed,
    }
    explainer = SurrogateExplainer(**_settings(SurrogateExplainer, flags) | decided)
    explainer.check_settings()
    return explainer


def _settings(kind: type, flags: Labelled | ExplainFlags) -> dict[str, Any]:
    """Take each of an estimator's parameters from the flag of the same name."""
    given = ((field.name, getattr(flags, field.name, None)) for field in fields(kind))
    settings = {name: value for name, value in given if value is not None}
    for name in _PAIRS.keys() & settings.keys():
        settings[name] = named_values(name, settings[name], *_PAIRS[name])
    return settings | {"random_state": flags.seed}


def _exact_columns(flags: Labelled) -> frozenset[str | int]:
    """Name the columns whose cells must stay as they are written. -1 is the last column."""
    given = flags.categorical or ()
    listed = [given, *map(str.strip, given.split(","))] if isinstance(given, str) else given
    return frozenset(filter(None, [flags.target or -1, flags.group_column, *listed]))
