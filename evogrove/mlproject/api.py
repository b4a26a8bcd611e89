"""The jobs as Python functions."""

import os
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any

from evogrove.components.base.budget import running_as_job
from evogrove.components.base.errors import JobError
from evogrove.components.base.setting_names import respelt
from evogrove.components.tables.frames import as_frame
from evogrove.mlproject.result import Result
from evogrove.mlproject.settings import make_flags
from evogrove.mlproject.summary import describe_run, write_summary
from evogrove.registry.status import refresh_tag
from evogrove.tracking.progress import keeping_remarks
from evogrove.tracking.store import connected

_TABLES = ("data", "test_data", "reference_data", "background", "labels")
_MODELS = ("model_uri", "against", "start_from")


def train(data: Any, **settings: Any) -> Result:
    """Search for an ensemble, score it, explain it and register it, as the job `main` does.

    Parameters
    ----------
    data : DataFrame, str or path
        The rows with their label, as a pandas, Polars or Arrow frame or as a source.
    **settings
        The flags of `main`, with underscores for hyphens: `target="left", time_budget=60`.

    Returns
    -------
    result : Result
        It holds the `model`, its `model_uri`, the `metrics` and any `missed_gate`. In a notebook,
        it shows the report.
    """
    return perform("main", settings | {"data": data})


def explain(model: Any, data: Any = None, **settings: Any) -> Result:
    """Explain any model with a small tree, as the job `explain` does.

    Parameters
    ----------
    model : fitted model, Result, str or path
        The model itself, the result of `train`, or a model's URI. A registered version gets the
        explanation attached.
    data : DataFrame, str or path, default=None
        The rows to explain it on. By default, those on record for the model.
    **settings
        The flags of `explain`, with underscores for hyphens: `max_complexity=5`.

    Returns
    -------
    result : Result
        Its `model` is the tree. In a notebook, it shows the report.
    """
    return perform("explain", settings | {"model_uri": model, "data": data})


def evaluate(model: Any, data: Any, **settings: Any) -> Result:
    """Judge any model on new rows, as the job `evaluate` does.

    Parameters
    ----------
    model : fitted model, Result, str or path
        The model itself, the result of `train`, or a model's URI. A registered version gets the
        verdict added to its record.
    data : DataFrame, str or path
        The new rows, with or without their label.
    **settings
        The flags of `evaluate`, with underscores for hyphens: `slice_by=["region"]`.

    Returns
    -------
    result : Result
        `details["verdict"]` is "holds", "worse" or "unknown". In a notebook, it shows the report.
    """
    return perform("evaluate", settings | {"model_uri": model, "data": data})


def perform(job: str, settings: Mapping[str, Any]) -> Result:
    """Run any job. Every door leads here."""
    given = {name: _plain(name, value) for name, value in settings.items() if value is not None}
    with connected(), running_as_job(), keeping_remarks():
        flags = make_flags(job, given)
        try:
            result: Result = import_module(f"evogrove.mlproject.jobs.{job}").perform(flags)
        except SystemExit as end:
            raise JobError(
                f"A model's or a scorer's code called sys.exit({end.code!r}). Remove that call."
            ) from end
        if result.about:
            refresh_tag(result.about.name)
        describe_run(result)
        write_summary(job, result, getattr(flags, "output", None))
    return replace(
        result,
        lines=list(map(respelt, result.lines)),
        missed_gate=result.missed_gate and respelt(result.missed_gate),
        promotion=result.promotion and respelt(result.promotion),
    )


def _plain(name: str, value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if name in _MODELS and isinstance(value, Result):
        return value.model_uri
    if name in _TABLES and not isinstance(value, str):
        return as_frame(value).reset_index(drop=True)
    return value
