"""Hands a job's results to the store, or keeps them on disk if it has gone away."""

import shlex
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from evogrove.components.errors import InputError, JobError
from evogrove.components.surrogates.model import Surrogate
from evogrove.registry import packaging, versions
from evogrove.registry.reference_rows import ReferenceRows, write_reference_rows
from evogrove.registry.storage import Model
from evogrove.registry.ui_links import report_page
from evogrove.tracking.notes import as_text
from evogrove.tracking.progress import say
from evogrove.tracking.run import JobRun
from evogrove.tracking.store import STORE_ERRORS, wait_for_run


def check_output_folder(folder: str | Path | None) -> None:
    try:
        if folder:
            Path(folder).mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Choose another --output."
        ) from error


def checked_output_path(
    output: str | None, endings: Collection[str], data: str | None
) -> Path | None:
    """For a job that writes one file: `output` is that file if it has an ending, else a folder."""
    if not output:
        return None
    path = Path(output)
    is_file = bool(path.suffix) and not path.is_dir()
    if is_file and path.suffix.lower() not in endings:
        raise InputError(
            f"The result is a {' or '.join(endings)} file, so it cannot be {path.name}. "
            "Give --output that ending, or name a folder."
        )
    if data and path.resolve() == Path(data).expanduser().resolve():
        raise InputError(f"{path.name} is the input, and would be lost. Choose another --output.")
    check_output_folder(path.parent if is_file else path)
    return path


def keep_reference_rows(run: JobRun, rows: ReferenceRows) -> None:
    if len(rows.train):
        write_reference_rows(rows, run.folder)
        say(
            f"The run keeps {len(rows.train):,} training and {len(rows.test):,} test "
            "rows; --reference-rows 0 turns that off."
        )


@contextmanager
def delivering(
    run: JobRun,
    models: Mapping[str, Model],
    example_rows: pd.DataFrame,
    output: str | None,
    model_name: str | None,
    missed_gate: str | None = None,
) -> Iterator[None]:
    """Upload the run's files, then let the block log and register. A failure loses nothing.

    The command that it then prints logs the first of the `models`.
    """

    def save(folder: Path) -> None:
        run.copy_to(folder)
        for name, model in models.items():
            packaging.write_model(model, folder / name, example_rows)

    if output:
        save(Path(output))
    try:
        wait_for_run(run.id)
        run.upload()
        yield
    except STORE_ERRORS as error:
        folder = Path(output or Path.home() / "evogrove-rescued" / run.id).absolute()
        if not output:
            save(folder)
        command = [
            "evogrove",
            "export",
            "--format",
            "mlflow",
            "--model-uri",
            str(folder / next(iter(models))),
        ]
        command += ["--model-name", model_name] if model_name and not missed_gate else []
        unregistered = "The model missed a gate, so it is not to be registered. " * bool(
            missed_gate
        )
        raise JobError(
            f"The results could not be logged: {str(error)[:200].rstrip('.')}. They are saved in "
            f"{folder}. {unregistered}Once the store works again, log the model with: "
            + shlex.join(command)
        ) from error
    if output:
        run.copy_to(Path(output))  # with the files that the block added


def register(
    run: JobRun, model: Model, model_uri: str, name: str, tags: Mapping[str, str] | None = None
) -> str:
    """The new version's URI."""
    all_tags = packaging.model_tags(model) | dict(tags or {})
    version = versions.register(model_uri, name, run.id, all_tags, _description(run, model))
    return versions.version_uri(version)


def _description(run: JobRun, model: Model) -> str:
    what = (
        "surrogate tree"
        if isinstance(model, Surrogate)
        else f"{model.tree}, which {model.decision_words}"
    )
    link = f" [Report]({report_page(run.id)})" if (run.folder / "report.html").exists() else ""
    return as_text(f"By evogrove: {what}.") + link
