"""The `main` job: search, explain and register, in two nested runs."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from dataclasses import replace

from evogrove.components.base.validation import check_choice
from evogrove.components.surrogates.subject import Subject
from evogrove.components.targets.target import Classes
from evogrove.mlproject.flags import AutovoterFlags, EvolveFlags, ExplainFlags, MainFlags, narrowed
from evogrove.mlproject.jobs import autovoter, evolve
from evogrove.mlproject.jobs.from_flags import make_explainer, refuse_class_flags
from evogrove.mlproject.jobs.output_paths import EXPLANATION_FILES, check_output_folder
from evogrove.mlproject.jobs.training import Explaining, Plan, train
from evogrove.mlproject.result import Result
from evogrove.mlproject.steps import publish
from evogrove.mlproject.steps.bars import Bars
from evogrove.mlproject.steps.gates import Gates
from evogrove.mlproject.summary import describe_run
from evogrove.registry import ui_links
from evogrove.registry.sources import data_name
from evogrove.tracking.run import REPORT_FILE, open_run
from evogrove.tracking.store import patiently, shown_uri

_DEMO_DATA = "sklearn:breast_cancer"
_DEFAULT_SECONDS = 15.0
_SEARCH_ONLY = (
    "data", "test_data", "categorical", "text", "drop", "glossary", "model_name", "output",
    "time_budget", "generations", "population", "candidates",
)  # fmt: skip


def perform(flags: MainFlags) -> Result:
    flags = _with_defaults(flags)
    files = [f"explanation/{name}" for name in EXPLANATION_FILES]
    check_output_folder(flags.output, files, [flags.data, flags.test_data])
    explain_flags = narrowed(flags, ExplainFlags, **dict.fromkeys(_SEARCH_ONLY))
    explainer, plan = make_explainer(explain_flags), _plan(flags)
    explain_flags = replace(explain_flags, start_from=plan.start_from)
    with open_run(
        "main", f"main {plan.split.name}", vars(flags) | {"metric": plan.flags.metric}
    ) as run:
        publish.log_data(run, plan.split)
        run.set_tags(plan.parent.tags if plan.parent else {})
        run_page = ui_links.run_page(run.id)
        searched = train(plan, Explaining(run, explain_flags, explainer))
        result = _joined(run.id, searched)
        is_gated = result.missed_gate or flags.monotone or narrowed(flags, Bars) != Bars()
        run.write({REPORT_FILE: result.page})
        patiently(run.upload, run.id)
        patiently(lambda: run.log_metrics(result.metrics), run.id)
        run.set_tags(Gates((result.missed_gate,) if is_gated else ()).tags)
    for part in (searched, *searched.parts):
        describe_run(part)
    return replace(result, next_steps=["", *_next_steps(run_page, result.model_uri or "")])


def _with_defaults(flags: MainFlags) -> MainFlags:
    breeds = flags.preset == "thesis" or flags.voting == "hard" or flags.max_features
    search = flags.search or ("evolve" if breeds else "autovoter")
    check_choice("search", search, ("evolve", "autovoter"))
    data = _DEMO_DATA if flags.data is None else flags.data
    name = flags.model_name or re.sub(r"[^\w-]", "_", data_name(data))
    limits = (flags.time_budget, flags.generations, flags.candidates)
    is_unlimited = flags.preset != "thesis" and all(limit is None for limit in limits)
    seconds = _DEFAULT_SECONDS if is_unlimited else flags.time_budget
    return replace(flags, search=search, data=data, model_name=name, time_budget=seconds)


def _plan(flags: MainFlags) -> Plan:
    """Plan the search, and check the class to explain before that has run."""
    if flags.search == "evolve":
        most = EvolveFlags.max_features if flags.max_features is None else flags.max_features
        plan = evolve.plan(narrowed(flags, EvolveFlags, max_features=most))
    else:
        plan = autovoter.plan(narrowed(flags, AutovoterFlags))
    if not isinstance(classes := plan.split.target, Classes):
        refuse_class_flags(flags)
    elif flags.for_class is not None or flags.imitate == "probabilities":
        Subject.of_probability(classes.labels, None, flags.for_class)
    return plan


def _joined(run_id: str, searched: Result) -> Result:
    """Make `main`'s result of the search's, and of the explanation's if there is one."""
    result = replace(
        searched,
        run_id=run_id,
        details=searched.details | {"search_run_id": searched.run_id},
        reports={"Report": run_id},
    )
    for explained in searched.parts:
        details = {"explanation_run_id": explained.run_id, "surrogate_uri": explained.model_uri}
        result = replace(
            result,
            metrics=result.metrics | explained.metrics,
            details=result.details | details,
            lines=[*result.lines, "", *explained.lines],
            links={**result.links, **explained.links},
            missed_gate=explained.missed_gate,
        )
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
