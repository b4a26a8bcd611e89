"""The `main` job: search, register and explain, as nested runs."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from evogrove.components.base.validation import check_choice
from evogrove.components.persistence.output_folder import write_file
from evogrove.components.targets.target import Classes
from evogrove.mlproject.artifacts.run_page import show_result
from evogrove.mlproject.flags import AutovoterFlags, EvolveFlags, ExplainFlags, MainFlags, narrowed
from evogrove.mlproject.inputs.output_paths import EXPLANATION_FILES, check_output_folder
from evogrove.mlproject.inputs.reading import data_name
from evogrove.mlproject.inputs.rows import JobRows, log_data
from evogrove.mlproject.inputs.task import refuse_class_flags
from evogrove.mlproject.jobs import autovoter, evolve, explain
from evogrove.mlproject.release.gates import tag_gate
from evogrove.mlproject.result import Result
from evogrove.mlproject.search.run import Promote
from evogrove.registry import ui_links
from evogrove.registry.explanations.data_sources import FoundRows, RowSource
from evogrove.tracking.progress import say
from evogrove.tracking.reports.report import joined
from evogrove.tracking.run import REPORT_FILE, open_run
from evogrove.tracking.store import patiently, shown_uri

_DEMO_DATA = "sklearn:breast_cancer"
_DEFAULT_SECONDS = 15.0
_SEARCH_ONLY = (
    "data", "test_data", "categorical", "text", "drop", "glossary", "model_name",
    "time_budget", "generations", "population", "candidates",
)  # fmt: skip


def perform(flags: MainFlags) -> Result:
    breeds = flags.preset == "thesis" or flags.voting == "hard" or flags.max_features
    flags = replace(flags, search=flags.search or ("evolve" if breeds else "autovoter"))
    check_choice("search", flags.search, ("evolve", "autovoter"))
    data = flags.data or _DEMO_DATA
    flags = replace(
        flags, data=data, model_name=flags.model_name or re.sub(r"[^\w-]", "_", data_name(data))
    )
    limits = (flags.time_budget, flags.generations, flags.candidates)
    if flags.preset != "thesis" and all(limit is None for limit in limits):
        flags = replace(flags, time_budget=_DEFAULT_SECONDS)
    output = _explain_flags(flags, None).output
    check_output_folder(output, EXPLANATION_FILES, [flags.data, flags.test_data])
    explain.make_explainer(_explain_flags(flags, None))
    if flags.search == "evolve":
        most = EvolveFlags.max_features if flags.max_features is None else flags.max_features
        search = evolve.checked(narrowed(flags, EvolveFlags, max_features=most))
    else:
        search = autovoter.checked(narrowed(flags, AutovoterFlags))
    rows = search.rows
    if isinstance(rows.predicted, Classes):
        explain.check_class(flags.for_class, flags.imitate, rows.predicted)
    else:
        refuse_class_flags(flags)
    flags = replace(flags, metric=search.flags.metric)
    postponed: list[Promote] = []
    with open_run("main", f"main {rows.name}", asdict(flags)) as run:
        log_data(run, rows)
        run_page = ui_links.run_page(run.id)
        if search.parent:
            run.set_tags(search.parent.tags)
        result = search.run(postponed.append if flags.promote_if else None)
        show_result(result)
        reports = [result.report]
        for line in filter(None, [result.lines[0], result.promotion]):
            say(line)
        result.details["search_run_id"], result.run_id = result.run_id, run.id
        if not result.missed_gate and result.details["stopped_by"] != "interrupt":
            explained = explain.perform(
                _explain_flags(replace(flags, start_from=search.start_from), result.model_uri),
                None if flags.reference_rows else _in_memory(rows, flags),
            )
            show_result(explained)
            if postponed:
                obstacle = explained.missed_gate and "its explanation missed a gate"
                patiently(lambda: postponed[-1](obstacle), run.id)
            reports.append(explained.report)
            result.reports |= explained.reports
            result.metrics = result.metrics | explained.metrics
            result.missed_gate = explained.missed_gate
            result.details |= {
                "explanation_run_id": explained.run_id,
                "surrogate_uri": explained.model_uri,
            }
            result.lines += ["", *explained.lines]
        result.report = joined([report for report in reports if report])
        run.write_report(result.report)
        result.page = run.update_report()
        if flags.output:  # in place of the search's report, all of which it holds
            write_file(run.folder / REPORT_FILE, Path(flags.output, REPORT_FILE))
        patiently(run.upload, run.id)
        patiently(lambda: run.log_metrics(result.metrics), run.id)
        gates = (
            flags.min_score,
            flags.max_error,
            flags.max_cost,
            flags.max_latency,
            flags.max_size,
            flags.monotone,
            flags.min_fidelity,
            flags.min_class_fidelity,
        )
        if result.missed_gate or any(gate is not None for gate in gates):
            tag_gate(run, passed=not result.missed_gate)
    result.next_steps = ["", *_next_steps(run_page, result.model_uri or "")]
    return result


def _next_steps(run_page: str, model_uri: str) -> Iterator[str]:
    store = shlex.quote(shown_uri())
    if sys.prefix not in (sys.base_prefix, os.environ.get("VIRTUAL_ENV")):
        yield f"First:            source {shlex.quote(f'{sys.prefix}/bin/activate')}"
    if shown_uri().startswith("http"):
        yield f"Browse the runs:  {shown_uri().rstrip('/')}/{run_page}"
    else:
        yield f"Browse the runs:  mlflow ui --backend-store-uri {store}"
        yield f"  and then open:  http://127.0.0.1:5000/{run_page}"
    yield (
        f"Serve the model:  MLFLOW_TRACKING_URI={store} mlflow models serve "
        f"-m {shlex.quote(model_uri)} --env-manager local -p 5001"
    )


def _explain_flags(flags: MainFlags, model_uri: str | None) -> ExplainFlags:
    """Derive the flags of `explain`, which has its own limits and uses the reference rows."""
    output = flags.output and str(Path(flags.output, "explanation"))
    return narrowed(
        flags, ExplainFlags, **dict.fromkeys(_SEARCH_ONLY), model_uri=model_uri, output=output
    )


def _in_memory(rows: JobRows, flags: MainFlags) -> RowSource:
    found = FoundRows(rows.train, None if flags.refit_all else rows.test, rows.target)
    return RowSource("data", flags.data or "", lambda options: found)
