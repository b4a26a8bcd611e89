"""Logs an evaluation: its metrics, files and report, and the tags of the version."""

import time
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from evogrove.components.evaluation.drift import ALARM
from evogrove.components.io.writing import write_csv
from evogrove.components.persistence.formats import tag_text
from evogrove.components.targets.target import Classes
from evogrove.mlproject.analysis.evaluation import Evaluation
from evogrove.mlproject.inputs.reading import data_name
from evogrove.mlproject.release.gates import Gates
from evogrove.mlproject.result import Result
from evogrove.registry import versions
from evogrove.registry.permissions import remove_tag
from evogrove.tracking import history
from evogrove.tracking.progress import say
from evogrove.tracking.reports.card_charts import history_chart
from evogrove.tracking.reports.pages import PAGES
from evogrove.tracking.run import JobRun
from evogrove.tracking.store import patiently

_PREFIX = "evogrove.evaluation."


def publish(
    run: JobRun,
    reference: versions.ModelReference,
    found: Evaluation,
    gates: Gates,
    location: str,
    output: str | None,
) -> Result:
    """Log an evaluation on the rows at `location`, and copy its files to `output`, if given."""
    data = data_name(location)
    for note in found.notes:
        say(note)
    run.log_data(data, location, found.table, "evaluation")
    run.log_metrics(found.metrics | {"rows": len(found.table)})
    run.set_tags(
        {
            "evogrove.evaluates": reference.uri,
            history.DATA_TAG: data,
            history.KEY_TAG: history.key_of(reference.uri),
        }
    )
    gates.tag(run)
    followed = [f"test_{found.card.scores.main.name}"] if found.card else []
    followed += [name for name in ("explanation_fidelity", "largest_drift") if name in run.metrics]
    _write_tables(run, found)
    _write_report(run, reference, data, found, gates.missed, followed)
    if output:
        run.copy_to(Path(output))
    patiently(run.upload, run.id)
    if reference.model_id:
        history.link_metrics(run.id, reference.model_id, run.metrics)
    if reference.version:
        tags = {"run_id": run.id, "data": data, "gate_missed": bool(gates.missed)}
        tags |= {name: f"{run.metrics[name]:.4g}" for name in followed}
        _replace_tags(reference.version, tags)
    lines = found.findings + (found.rivalry.comparison.rules if found.rivalry else [])
    return Result(
        run.id, run.metrics, lines=lines, reports={"Evaluation": run.id}, missed_gate=gates.missed
    )


def _write_tables(run: JobRun, found: Evaluation) -> None:
    tables = {"slices": found.slices}
    if found.card and isinstance(found.card.scores.target, Classes):
        tables["classes"] = found.card.scores.per_class
    if found.drift:
        tables["drift"] = found.drift.columns
    if found.explanation:
        tables["rules"] = found.explanation.rules
    if found.importance:
        tables["importance"] = found.importance.table
    if found.rivalry:
        comparison = found.rivalry.comparison
        tables["changes"] = comparison.changes
        lines = [comparison.summary, *found.rivalry.remarks, *comparison.rules]
        run.write("differences.txt", "".join(f"{line}\n" for line in lines))
    for name, table in tables.items():
        if len(table):
            write_csv(table, run.folder / f"{name}.csv")


def _write_report(
    run: JobRun,
    reference: versions.ModelReference,
    data: str,
    found: Evaluation,
    missed_gate: str | None,
    followed: list[str],
) -> None:
    """Write the report, with the history of the metrics that are `followed` over time."""
    past = history.earlier_evaluations(reference.uri, followed)
    past.loc[len(past)] = pd.Series(history.entry(time.time(), data, run.metrics))
    past = past.astype(dict.fromkeys(followed, float))
    page = PAGES.get_template("evaluation.html").render(
        vars(found),
        title=f"{reference.title} on {data}",
        findings=([f"Gate missed: {missed_gate}"] if missed_gate else []) + found.findings,
        doubtful=missed_gate or run.metrics.get("largest_drift", 0) >= ALARM,
        alarm=ALARM,
        history=past,
        history_chart=followed and len(past) > 1 and history_chart(past[followed]),
    )
    run.write("report.html", page)


def _replace_tags(version: ModelVersion, tags: Mapping[str, object]) -> None:
    """Put these tags on the version in place of those of its last evaluation."""
    new = {_PREFIX + name: tag_text(value) for name, value in tags.items()}
    for name in version.tags:
        if name.startswith(_PREFIX) and name not in new:
            remove_tag(version.name, version.version, name)
    for name, text in new.items():
        MlflowClient().set_model_version_tag(version.name, version.version, name, text)
