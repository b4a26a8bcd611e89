"""The `main` job: search, register and explain, as nested runs."""

import os
import re
import shlex
import sys
from dataclasses import asdict, replace
from pathlib import Path

from evogrove.components.settings import check_choice
from evogrove.mlproject import autovoter, evolve, explain
from evogrove.mlproject.delivery import GATE_TAG
from evogrove.mlproject.flags import AutovoterFlags, EvolveFlags, ExplainFlags, MainFlags, narrowed
from evogrove.mlproject.job_rows import JobRows, data_name, load_job_rows
from evogrove.mlproject.result import Result
from evogrove.registry import versions
from evogrove.registry.row_sources import FoundRows, RowSource
from evogrove.tracking.run import job_run
from evogrove.tracking.store import shown_uri

_DEMO_DATA = "sklearn:breast_cancer"
_DEFAULT_SECONDS = 15.0


def run(flags: MainFlags) -> Result:
    check_choice("--search", flags.search, ("evolve", "autovoter"))
    data = flags.data or _DEMO_DATA
    flags = replace(
        flags, data=data, model_name=flags.model_name or re.sub(r"[^\w-]", "_", data_name(data))
    )
    if flags.preset != "thesis" and (flags.time_budget, flags.generations, flags.candidates) == (
        None,
        None,
        None,
    ):
        flags = replace(flags, time_budget=_DEFAULT_SECONDS)
    versions.check_names(flags.model_name, flags.promote)
    explain.make_explainer(_explain_flags(flags, None))
    rows = load_job_rows(flags)
    with job_run("main", f"main {rows.name}", asdict(flags)) as job:
        if flags.search == "evolve":
            result = evolve.run(narrowed(flags, EvolveFlags), rows)
        else:
            result = autovoter.run(narrowed(flags, AutovoterFlags), rows)
        result.details["search_run_id"], result.run_id = result.run_id, job.id
        if not result.missed_gate and result.details["stopped_by"] != "interrupt":
            explained = explain.run(
                _explain_flags(flags, result.model_uri),
                None if flags.reference_rows else _in_memory(rows, flags),
            )
            result.metrics, result.missed_gate = (
                explained.metrics | result.metrics,
                explained.missed_gate,
            )
            result.details |= {
                "explanation_run_id": explained.run_id,
                "surrogate_uri": explained.model_uri,
            }
            result.lines += ["", *explained.lines]
        job.log_metrics(result.metrics)
        if result.missed_gate or flags.min_score is not None or flags.min_fidelity is not None:
            job.set_tags({GATE_TAG: "failed" if result.missed_gate else "passed"})
    store = shlex.quote(shown_uri())
    browse = store if shown_uri().startswith("http") else f"mlflow ui --backend-store-uri {store}"
    serve = (
        f"MLFLOW_TRACKING_URI={store} mlflow models serve "
        f"-m {shlex.quote(result.model_uri or '')} --env-manager local -p 5001"
    )
    result.lines.append("")
    if sys.prefix not in (sys.base_prefix, os.environ.get("VIRTUAL_ENV")):
        result.lines.append(f"First:            source {shlex.quote(f'{sys.prefix}/bin/activate')}")
    result.lines += [f"Browse the runs:  {browse}", f"Serve the model:  {serve}"]
    return result


def _explain_flags(flags: MainFlags, model_uri: str | None) -> ExplainFlags:
    """The search's limits and data flags are not the explainer's: it works from the reference
    rows."""
    search_only = dict.fromkeys(
        (
            "data",
            "test_data",
            "categorical",
            "drop",
            "model_name",
            "time_budget",
            "generations",
            "population",
            "candidates",
        )
    )
    output = flags.output and str(Path(flags.output, "explanation"))
    return narrowed(flags, ExplainFlags, **search_only, model_uri=model_uri, output=output)


def _in_memory(rows: JobRows, flags: MainFlags) -> RowSource:
    found = FoundRows(rows.train, None if flags.refit_all else rows.test, rows.target)
    return RowSource("data", flags.data or "", lambda options: found)
