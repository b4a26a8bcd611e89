"""The `export` job."""

import shutil
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from evogrove.components.errors import InputError
from evogrove.components.settings import check_choice
from evogrove.mlproject import delivery
from evogrove.mlproject.flags import ExportFlags
from evogrove.mlproject.job_rows import read_options
from evogrove.mlproject.result import Result
from evogrove.registry import packaging, versions
from evogrove.registry.black_box import load_own
from evogrove.registry.exports.formats import FORMATS, UnfaithfulExportError, export
from evogrove.registry.row_sources import find_rows
from evogrove.registry.storage import Model
from evogrove.tracking.run import JobRun, job_run

_CHECKED_ROWS = 10_000
_SAVED_BESIDE = ("tree.json", "tree.svg", "report.html", "reference")


def run(flags: ExportFlags) -> Result:
    check_choice("--format", flags.format, (*FORMATS, "mlflow"))
    versions.check_names(flags.model_name)
    if flags.model_name and flags.format in FORMATS and not FORMATS[flags.format].log:
        raise InputError(
            f"A {flags.format} export is a file, not a model to register. Leave out --model-name."
        )
    reference = versions.resolve(flags.model_uri)
    model = load_own(reference)
    rows = None if flags.format == "mlflow" else _rows_to_check(reference, model, flags)
    output = Path(flags.output) if flags.output else None
    delivery.check_output_folder(output and (output.parent if output.suffix else output))
    with job_run("export", f"export {reference.title} as {flags.format}", asdict(flags)) as job:
        result = (
            _log_saved(job, model, Path(reference.uri))
            if rows is None
            else export_in_run(job, model, flags.format, rows)
        )
        if result.model_uri and flags.model_name:
            result.model_uri = delivery.register(job, model, result.model_uri, flags.model_name)
            result.lines.append(f"Registered as {result.model_uri}.")
        if output and rows is not None and not result.missed_gate:
            result.lines.append(
                f"Written to {shutil.copy(job.folder / FORMATS[flags.format].file_name, output)}."
            )
        return result


def export_in_run(job: JobRun, model: Model, format_name: str, rows: pd.DataFrame) -> Result:
    result, chosen = Result(job.id, job.metrics), FORMATS[format_name]
    try:
        path, agreement = export(model, format_name, job.folder, rows)
    except UnfaithfulExportError as error:
        job.log_metrics({f"{format_name}_agreement": error.agreement})
        job.set_tags({delivery.GATE_TAG: "failed"})
        result.missed_gate = str(error)
        return result
    job.upload()
    result.model_uri = chosen.log(model, path) if chosen.log else None
    result.lines.append(f"Exported as {result.model_uri or f'runs:/{job.id}/{path.name}'}.")
    if agreement is not None:
        job.log_metrics({f"{format_name}_agreement": agreement})
        result.lines.append(f"It agrees with the model on {agreement:.2%} of {len(rows):,} rows.")
    return result


def _rows_to_check(
    reference: versions.ModelReference, model: Model, flags: ExportFlags
) -> pd.DataFrame:
    found = find_rows(reference, flags.data, None).read(
        read_options(flags, model.schema.text_columns)
    )
    rows = pd.concat([found.test, found.rows], ignore_index=True).head(_CHECKED_ROWS)
    model.schema.encode(rows)  # names an absent column before the run starts
    return rows


def _log_saved(job: JobRun, model: Model, folder: Path) -> Result:
    """With the files that a job saved beside the model's folder."""
    for source in (folder.parent / name for name in _SAVED_BESIDE if folder.is_dir()):
        if source.exists():
            (shutil.copytree if source.is_dir() else shutil.copy)(source, job.folder / source.name)
    job.upload()
    uri = packaging.log_model(model, "model")
    return Result(job.id, {}, uri, lines=[f"Logged as {uri}."])
