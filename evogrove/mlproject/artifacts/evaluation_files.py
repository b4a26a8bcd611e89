"""Logs an evaluation: its metrics, files and report, and the tags of the version."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from evogrove.components.base.escaping import as_text
from evogrove.components.evaluation.drift import ALARM
from evogrove.components.io.writing import write_csv
from evogrove.components.persistence.formats import tag_text
from evogrove.components.surrogates.subject import Subject
from evogrove.components.targets.target import Classes
from evogrove.mlproject.analysis.evaluation import Evaluation
from evogrove.mlproject.analysis.verdicts import figures, findings, verdicts
from evogrove.mlproject.inputs.reading import data_name
from evogrove.mlproject.release.gates import Gates
from evogrove.mlproject.result import Result
from evogrove.registry import versions
from evogrove.registry.descriptions import replace_paragraph
from evogrove.registry.permissions import remove_tag
from evogrove.registry.ui_links import report_page
from evogrove.tracking import history
from evogrove.tracking.reports.report import Report, gate_finding
from evogrove.tracking.run import JobRun, digest
from evogrove.tracking.store import patiently

_PREFIX = "evogrove.evaluation."


def publish(
    run: JobRun,
    reference: versions.ModelReference,
    found: Evaluation,
    gates: Gates,
    location: str,
    output: str | None,
    earlier: Sequence[history.Entry],
) -> Result:
    """Log an evaluation on the rows at `location`, and copy its files to `output`, if given."""
    data, given = data_name(location), verdicts(found)
    outcomes = {name: verdict.outcome for name, verdict in given.items()}
    run.log_data(data, location, found.table, "evaluation")
    run.log_metrics(found.metrics | {"rows": len(found.table)})
    run.set_tags(
        {
            "evogrove.evaluates": reference.uri,
            history.DATA_TAG: data,
            history.KEY_TAG: history.key_of(reference.uri),
        }
        | {f"evogrove.{name}": outcome for name, outcome in outcomes.items()}
    )
    gates.tag(run)
    followed = [f"test_{found.card.scores.main.name}"] if found.card else []
    followed += [name for name in ("explanation_fidelity", "largest_drift") if name in run.metrics]
    _write_tables(run, found)
    stated = findings(found, given)
    latest = history.Entry(
        time.time(), data, digest(found.table), outcomes["verdict"], run.metrics, {}
    )
    report = Report(
        f"{reference.title} on {data}", gate_finding(gates.missed) + stated, list(figures(found))
    )
    values = {"named": Subject(found.label).named, "alarm": ALARM} | vars(found)
    past = history.history_table([*earlier, latest])
    run.write_report(report.filled("evaluation.html", history=past, **values))
    if output:
        run.copy_to(Path(output))
    patiently(run.upload, run.id)
    if reference.model_id:
        history.link_metrics(run.id, reference.model_id, run.metrics)
    if reference.version:
        tags = {"run_id": run.id, "data": data, "gate_missed": bool(gates.missed)}
        tags |= {name: f"{run.metrics[name]:.4g}" for name in followed}
        _replace_tags(reference.version, tags | outcomes)
        page, words = report_page(run.id), as_text(f", on {data}. {stated[0].headline}")
        replace_paragraph(reference.version, "Latest evaluation", page, words, "Earlier evaluation")
    return Result(
        run.id,
        run.metrics,
        details=dict(outcomes),
        lines=[*map(str, stated), *(found.rivalry.comparison.where if found.rivalry else [])],
        reports={"Evaluation": run.id},
        missed_gate=gates.missed,
        page=run.update_report(),
    )


def _write_tables(run: JobRun, found: Evaluation) -> None:
    tables = {"slices": found.slices}
    if found.card and isinstance(found.card.scores.target, Classes):
        tables["classes"] = found.card.scores.per_class
    if found.drift:
        tables["drift"] = found.drift.columns.drop(columns="movement")
    if found.explanation:
        tables["rules"] = found.explanation.rules
    if found.importance:
        tables["importance"] = found.importance.table
    if found.rivalry:
        comparison = found.rivalry.comparison
        tables["changes"] = comparison.changes
        lines = [comparison.summary, *found.rivalry.remarks, *comparison.where]
        run.write("differences.txt", "".join(f"{line}\n" for line in lines))
    for name, table in tables.items():
        if len(table):
            write_csv(table, run.folder / f"{name}.csv")


def _replace_tags(version: ModelVersion, tags: Mapping[str, object]) -> None:
    """Put these tags on the version in place of those of its last evaluation."""
    new = {_PREFIX + name: tag_text(value) for name, value in tags.items()}
    for name in version.tags:
        if name.startswith(_PREFIX) and name not in new:
            remove_tag(version.name, version.version, name)
    for name, text in new.items():
        MlflowClient().set_model_version_tag(version.name, version.version, name, text)
