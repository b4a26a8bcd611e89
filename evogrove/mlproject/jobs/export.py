"""The `export` job."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from mlflow import MlflowClient

from evogrove.components.base.errors import InputError
from evogrove.components.base.validation import check_choice
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.persistence.output_folder import write_file
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.components.targets.label import Label
from evogrove.mlproject.flags import ExportFlags
from evogrove.mlproject.jobs.from_flags import read_options
from evogrove.mlproject.jobs.output_paths import checked_output_path
from evogrove.mlproject.result import Result
from evogrove.mlproject.steps import publish
from evogrove.mlproject.steps.earlier_scores import JOBS_OF_ONE_MODEL
from evogrove.mlproject.steps.gates import Gates, recorded_miss
from evogrove.mlproject.steps.known_facts import completed, label_of_settings
from evogrove.registry import versions
from evogrove.registry.black_boxes.loading import load_own
from evogrove.registry.black_boxes.own_model import options_for
from evogrove.registry.explanations import reference_rows
from evogrove.registry.explanations.data_sources import find_rows
from evogrove.registry.explanations.logged_datasets import run_or_none
from evogrove.registry.exports.catalogue import FORMATS, export
from evogrove.registry.exports.sql_dialects import dialect_named
from evogrove.registry.packaging import mlflow_model
from evogrove.registry.packaging.model_files import Model
from evogrove.tracking.run import SETTINGS_FILE, JobRun, open_run, read_settings

_CHECKED_ROWS = 10_000


@dataclass(frozen=True)
class SavedJob:
    """The files that a job left beside a model's folder on disk, and the label in its settings."""

    files: tuple[Path, ...] = ()
    label: Label | None = None

    @classmethod
    def beside(cls, model_folder: Path) -> "SavedJob":
        home = model_folder.absolute().parent
        if not (model_folder.is_dir() and (home / SETTINGS_FILE).is_file()):
            return cls()
        _, settings = read_settings((home / SETTINGS_FILE).read_text("utf-8"))
        names = ["report.html", "tree.json", "tree.svg"]
        if settings.get("reference_rows"):  # or else any rows there are an earlier job's
            names.append(reference_rows.FOLDER)
        return cls(
            tuple(home / name for name in names if (home / name).exists()),
            label_of_settings(settings, None, ""),
        )


def perform(flags: ExportFlags) -> Result:
    check_choice("format", flags.format, (*FORMATS, "mlflow"))
    if flags.dialect and flags.format != "sql":
        raise InputError("`dialect` is that of an SQL export. Pass `format='sql'` too.")
    options = {"dialect": dialect_named(flags.dialect)} if flags.dialect else {}
    versions.check_names(flags.model_name)
    if flags.model_name and flags.format in FORMATS and not FORMATS[flags.format].log:
        raise InputError(
            f"A {flags.format} export is a file, not a model to register. Leave out `model_name`."
        )
    output = None if flags.format == "mlflow" else _checked_output(flags)
    reference = versions.resolve(flags.model_uri)
    model = load_own(reference)
    rows = None if flags.format == "mlflow" else _rows_to_check(reference, model, flags)
    saved = SavedJob.beside(Path(reference.uri)) if rows is None else SavedJob()
    if isinstance(model, Ensemble):
        model = replace(model, label=completed(model.label or saved.label, reference.run_id))
    earlier_miss = recorded_miss(reference)
    name = f"export {reference.title} as {flags.format}"
    with open_run("export", name, vars(flags)) as run:
        if rows is None:
            uri, lines = _log_saved(run, model, saved, reference.run_id)
            missed = None
        else:
            exported = export(model, flags.format, run.folder, rows, **options)
            (uri, lines), missed = publish.publish_export(run, model, exported), exported.miss
        if flags.format == "sql" and not flags.dialect:
            lines.append("It is standard SQL. `dialect` writes it for your own database.")
        if output and not missed:
            lines.append(
                f"Written to {write_file(run.folder / FORMATS[flags.format].file_name, output)}."
            )
        run.set_tags(Gates(tuple(filter(None, [missed, earlier_miss]))).tags)
        if earlier_miss:
            lines.append(f"This model did not pass its gates: {earlier_miss}")
        if earlier_miss and flags.model_name and not missed:
            missed = (
                f"{earlier_miss} The export is not registered. To overrule the gate, register "
                f"{uri} in MLflow yourself."
            )
        elif uri and flags.model_name:
            uri = publish.register(run, model, uri, flags.model_name).uri
            lines.append(f"Registered as {uri}.")
    return Result(run.id, run.metrics, uri, lines=lines, missed_gate=missed)


def _checked_output(flags: ExportFlags) -> Path | None:
    endings = {name: Path(kind.file_name).suffix for name, kind in FORMATS.items()}
    for name, ending in endings.items():
        if name != flags.format and (flags.output or "").endswith(ending):
            raise InputError(
                f"`output` names a {ending} file, but the format is {flags.format}. "
                f"Pass `format='{name}'`."
            )
    name = FORMATS[flags.format].file_name
    return checked_output_path(flags.output, name, [endings[flags.format]], [flags.data])


def _rows_to_check(
    reference: versions.ModelReference, model: Model, flags: ExportFlags
) -> pd.DataFrame:
    found = find_rows(reference, flags.data, None).read(
        options_for(model.schema, read_options(flags))
    )
    rows = pd.concat([found.test, found.rows], ignore_index=True).head(_CHECKED_ROWS)
    model.schema.encode(rows)  # names an absent column before the run starts
    return rows


def _carry_over(run: JobRun, model: Model, origin: str | None) -> None:
    """Give a copy the test scores and reference rows of its original, to be judged by."""
    if not origin or not (earlier := run_or_none(origin)):
        return
    if earlier.data.tags.get("evogrove.job") in JOBS_OF_ONE_MODEL:
        run.log_metrics({k: v for k, v in earlier.data.metrics.items() if k.startswith("test_")})
        MlflowClient().log_inputs(run.id, earlier.inputs.dataset_inputs)
    is_there = (run.folder / reference_rows.FOLDER).exists()
    if not is_there and reference_rows.has_reference_rows(origin):
        with scratch_folder() as scratch:
            rows = reference_rows.read_reference_rows(origin, scratch)
        weights = model.label.weight_column if isinstance(model, Ensemble) and model.label else None
        reference_rows.write_reference_rows(rows.needed_by(model.schema, weights), run.folder)


def _log_saved(
    run: JobRun, model: Model, saved: SavedJob, origin: str | None
) -> tuple[str | None, list[str]]:
    for source in saved.files:
        (shutil.copytree if source.is_dir() else shutil.copy)(source, run.folder / source.name)
    _carry_over(run, model, origin)
    run.upload()
    uri = mlflow_model.log_model(model, "model").model_uri
    return uri, [f"Logged as {uri}."]
