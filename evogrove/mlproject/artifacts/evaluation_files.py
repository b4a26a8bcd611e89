"""Logs an evaluation: its metrics, files and report, and the tags of the version."""

import time
from pathlib import Path

import pandas as pd
from mlflow import MlflowClient

from evogrove.components.evaluation.drift import ALARM
from evogrove.components.io.writing import write_csv
from evogrove.components.persistence.formats import tag_text
from evogrove.mlproject.analysis.evaluation import Evaluation
from evogrove.mlproject.flags import EvaluateFlags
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
_SECTIONS = ("card", "comparison", "drift", "upkeep", "importance", "positive")


def publish(
    run: JobRun,
    flags: EvaluateFlags,
    reference: versions.ModelReference,
    found: Evaluation,
    gates: Gates,
) -> Result:
    data = data_name(str(flags.data))
    for note in found.notes:
        say(note)
    run.log_data(data, str(flags.data), found.table, "evaluation")
    run.log_metrics(found.metrics | {"rows": len(found.table)})
    run.set_tags(
        {
            "evogrove.evaluates": reference.uri,
            history.DATA_TAG: data,
            history.KEY_TAG: history.key_of(reference.uri),
        }
    )
    gates.tag(run)
    for name, table in found.tables.items():
        if len(table):
            write_csv(table, run.folder / f"{name}.csv")
    for name, lines in found.texts.items():
        run.write(f"{name}.txt", "".join(f"{line}\n" for line in lines))
    score = [f"test_{found.sections['card'].scored.main}"] if "card" in found.sections else []
    followed = [
        name for name in (*score, "explanation_fidelity", "largest_drift") if name in run.metrics
    ]
    past = history.earlier_evaluations(reference.uri, followed)
    past.loc[len(past)] = pd.Series(history.entry(time.time(), data, run.metrics))
    past = past.astype(dict.fromkeys(followed, float))
    page = PAGES.get_template("evaluation.html").render(
        dict.fromkeys(_SECTIONS) | found.sections,
        title=f"{reference.title} on {data}",
        findings=[
            *filter(None, [gates.missed and f"Gate missed: {gates.missed}"]),
            *found.findings,
        ],
        doubtful=gates.missed or run.metrics.get("largest_drift", 0) >= ALARM,
        notes=found.notes,
        groups=found.tables["slices"],
        alarm=ALARM,
        history=past,
        history_chart=followed and len(past) > 1 and history_chart(past[followed]),
    )
    run.write("report.html", page)
    if flags.output:
        run.copy_to(Path(flags.output))
    patiently(run.upload, run.id)
    if reference.model_id:
        history.link_metrics(run.id, reference.model_id, run.metrics)
    if version := reference.version:
        tags = {"run_id": run.id, "data": data, "gate_missed": bool(gates.missed)}
        tags |= {name: f"{run.metrics[name]:.4g}" for name in followed}
        client, key = MlflowClient(), (version.name, version.version)
        for stale in {tag for tag in version.tags if tag.startswith(_PREFIX)} - {
            _PREFIX + n for n in tags
        }:
            remove_tag(*key, stale)
        for name, value in tags.items():
            client.set_model_version_tag(*key, _PREFIX + name, tag_text(value))
    lines = [*found.findings, *(found.sections["comparison"].rules if flags.against else [])]
    return Result(
        run.id, run.metrics, lines=lines, reports={"Evaluation": run.id}, missed_gate=gates.missed
    )
