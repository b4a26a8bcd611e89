"""Writes what the other steps found into the store: runs, models, versions and aliases."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import Model as MlflowModel

from evogrove.components.base.number_text import score_text
from evogrove.components.ensembles.model import Ensemble
from evogrove.mlproject.result import Result
from evogrove.mlproject.steps.delivery import Delivery
from evogrove.mlproject.steps.evaluation import Evaluation
from evogrove.mlproject.steps.explain import Explained
from evogrove.mlproject.steps.findings import Findings
from evogrove.mlproject.steps.known_facts import UNITS_TAG
from evogrove.mlproject.steps.promotion import Promotion
from evogrove.mlproject.steps.split import Split
from evogrove.registry import record, versions
from evogrove.registry.explanations import attachment
from evogrove.registry.explanations.reference_rows import ReferenceRows, write_reference_rows
from evogrove.registry.packaging import mlflow_model
from evogrove.registry.packaging.model_files import Model
from evogrove.registry.permissions import is_forbidden
from evogrove.registry.status import refresh_tag
from evogrove.registry.ui_links import report_page
from evogrove.registry.versions import ModelReference
from evogrove.tracking import history
from evogrove.tracking.progress import note, remarks, say, warn
from evogrove.tracking.reports.ensemble import column_table
from evogrove.tracking.reports.report import Report, gate_finding
from evogrove.tracking.run import REPORT_FILE, JobRun

if TYPE_CHECKING:
    from evogrove.registry.exports.catalogue import Export


def log_data(run: JobRun, split: Split) -> None:
    run.log_data(split.name, split.rows.location, split.train, "training")
    run.log_data(split.name, split.test_location, split.test, "testing")


def log_split(run: JobRun, split: Split) -> None:
    """Log the data sets, and what was decided about them."""
    log_data(run, split)
    run.settle(target=split.rows.target)
    spelling = split.rows.spelling
    tags = {
        "evogrove.target": split.rows.target,
        UNITS_TAG: spelling and " and ".join(spelling.units),
        "evogrove.warnings": " ".join(remarks().warnings),
    }
    run.set_tags({name: value for name, value in tags.items() if value})
    run.write({"columns.csv": column_table(split.schema)})


def keep_reference_rows(run: JobRun, rows: ReferenceRows) -> None:
    if len(rows.train):
        write_reference_rows(rows, run.folder)
        say(
            f"The run keeps {len(rows.train):,} training and {len(rows.test):,} test "
            "rows; `reference_rows=0` turns that off."
        )


def render(report: Report, missed_gate: str | None) -> str:
    """Render a report, with a missed gate at its top and with all that the job has warned of."""
    return replace(report, findings=gate_finding(missed_gate) + report.findings).html(remarks())


def write_findings(run: JobRun, findings: Findings, page: str) -> None:
    run.write({**findings.files, REPORT_FILE: page})


def log_findings(run: JobRun, findings: Findings) -> None:
    """Send a run's files, metrics and tags. It is safe to call again after an outage."""
    run.upload()
    run.log_metrics(findings.metrics)
    run.set_tags({**findings.tags, **findings.gates.tags})


def register(
    run: JobRun, model: Model, logged_uri: str, name: str, tags: Mapping[str, str] | None = None
) -> ModelReference:
    """Register a logged model, and start the record of the new version."""
    description = mlflow_model.description(model)
    if (run.folder / REPORT_FILE).exists():
        description += f" [Report]({report_page(run.id)})"
    all_tags = mlflow_model.model_tags(model) | dict(tags or {}) | _training_entry(run, model)
    version = versions.register(logged_uri, name, run.id, all_tags, description)
    refresh_tag(name)
    metadata = MlflowModel(run_id=run.id, model_id=logged_uri.removeprefix("models:/"))
    return ModelReference(versions.version_uri(version), metadata, version)


def _training_entry(run: JobRun, model: Model) -> dict[str, str]:
    if not (isinstance(model, Ensemble) and model.label and (scores := model.label.test_scores)):
        return {}
    name, ends = next(iter(scores.measures.items()))
    value, low, high = (score_text(each, 3) for each in ends)
    words = f"Its {name} is {value} (95%: {low} to {high}) on {scores.rows:,} test rows."
    if gate := run.tags.get("evogrove.gate"):
        words += f" It {gate} its gates."
    facts = {f"test_{name}": value, "gate": gate or "none"}
    return record.as_tag(record.TRAINING, record.Entry.now(run.id, words, facts))


def publish_explanation(
    run: JobRun,
    explained: Explained,
    delivery: Delivery,
    place: str,
    reference: ModelReference,
    name: str | None,
) -> str:
    """Log the surrogate at this `place` of the delivery, register it and attach it to its model."""
    findings, missed = explained.findings, explained.findings.gates.missed
    run.set_tags(
        {"evogrove.explains": reference.uri, "mlflow.runName": f"explain {reference.title}"}
    )
    log_findings(run, findings)
    uri = delivery.log_model(place, run)
    chosen = name or (reference.version and f"{reference.version.name}-surrogate")
    try:
        if chosen and not missed:
            uri = register(
                run, explained.model, uri, chosen, {"evogrove.explains": reference.uri}
            ).uri
    except MlflowException as error:
        if name or not is_forbidden(error):  # without a name, the user did not ask for it
            raise
        warn(f"The surrogate may not be registered as {chosen!r}, so it is only logged.")
    summary = {
        "run_id": run.id,
        "explains": reference.uri,
        "surrogate": uri,
        "metrics": run.metrics,
    }
    run.write({attachment.SUMMARY: attachment.FORMAT.dumps(**summary, **explained.summary)})
    run.upload()
    if missed and reference.version:
        attachment.Attachment(reference.version).set_unless_done("failed", missed)
    elif not missed and not attachment.attach(reference, run.id):
        note(f"The model's files are read-only, so the explanation stays in run {run.id}.")
    return uri


def explanation_result(run: JobRun, explained: Explained, uri: str, page: str) -> Result:
    findings = explained.findings
    return Result(
        run.id,
        run.metrics,
        uri,
        {"verdict": explained.summary["verdict"]},
        [*findings.lines, f"Surrogate: {uri}"],
        reports={"Explanation": run.id},
        missed_gate=findings.gates.missed,
        page=page,
        links=findings.links,
    )


def publish_evaluation(
    run: JobRun, findings: Findings, found: Evaluation, reference: ModelReference, data: str
) -> None:
    """Log an evaluation on the rows called `data`, and add it to the version's record."""
    tags = {history.DATA_TAG: data, history.KEY_TAG: history.key_of(reference.uri)}
    run.set_tags(tags | {"evogrove.evaluates": reference.uri})
    log_findings(run, findings)
    if reference.model_id:
        history.link_metrics(run.id, reference.model_id, run.metrics)
    if reference.version:
        followed = ["explanation_fidelity", "largest_drift"]
        followed += (
            [f"estimated_{name}" for name in found.estimated.measures] if found.estimated else []
        )
        followed += [f"test_{found.card.scores.main.name}"] if found.card else []
        facts = {name.removeprefix("evogrove."): each for name, each in findings.tags.items()}
        facts |= {name: f"{run.metrics[name]:.4g}" for name in followed if name in run.metrics}
        facts |= {"data": data, "gate_missed": bool(findings.gates.missed)}
        entry = record.Entry.now(run.id, f"{data}. {findings.report.findings[0].headline}", facts)
        record.add_check(reference.version, entry, is_labelled=found.card is not None)


def promote(run: JobRun, promotion: Promotion, version: ModelVersion) -> tuple[bool, str]:
    """Move the alias if it was earned. Return whether it moved, and a sentence that says why."""
    alias, number, reason = promotion.alias, str(version.version), promotion.reason
    moved = promotion.earned
    if moved:
        holder = versions.alias_holder(version.name, alias)
        current = holder and str(holder.version)
        if current == promotion.champion:
            record.move_alias(version, alias, run.id, current)
        elif current != number:  # or else it moved before an outage
            moved = False
            reason = (
                f"the alias went to {f'version {current}' if current else 'no version'} while "
                "this job ran, and the two were not compared. Run the job again"
            )
    run.log_metrics(promotion.metrics)
    run.set_tags({"evogrove.promoted": moved})
    verb = "moved" if moved else "did not move"
    return moved, f"The alias {alias!r} {verb} to version {number}: {reason}."


def publish_export(run: JobRun, model: Model, exported: "Export") -> tuple[str | None, list[str]]:
    """Log an export's agreement with its model, and the export itself only if it is faithful.

    Return the URI of the model that it was logged as, if any, and lines that describe it.
    """
    from evogrove.registry.exports.catalogue import FORMATS  # ONNX is slow to load

    chosen, name = FORMATS[exported.format], exported.path.name
    shares = {
        "agreement": exported.agreement,
        "probability_agreement": exported.probability_agreement,
    }
    run.log_metrics({f"{exported.format}_{k}": v for k, v in shares.items() if v is not None})
    if exported.miss:
        return None, []
    run.upload()
    uri = chosen.log(model, exported.path) if chosen.log else None
    lines = [f"Exported {name}: {uri or f'runs:/{run.id}/{name}'}", f"It {exported.sentence}."]
    return uri, lines + list(filter(None, [chosen.expects]))
