"""Saves a job's models on disk, and then hands them and its other results to the store."""

import os
import shlex
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import pandas as pd

from evogrove.components.base.budget import noting_signals
from evogrove.components.base.errors import InputError, JobError, cause_of
from evogrove.components.persistence.atomic_copy import files_in
from evogrove.components.persistence.output_folder import CannotWriteError, write_files
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.mlproject.release.gates import MISSED_GATE_FILE
from evogrove.registry import versions
from evogrove.registry.explanations.reference_rows import ReferenceRows, write_reference_rows
from evogrove.registry.packaging import mlflow_model
from evogrove.registry.packaging.pyfunc import Model
from evogrove.registry.ui_links import report_page
from evogrove.tracking.progress import say
from evogrove.tracking.run import JobRun
from evogrove.tracking.store import patiently, shown_uri, store_errors

T = TypeVar("T")
_RESCUED = "evogrove-rescued"
_SILENT_SECONDS = 10.0


class Delivery:
    """A job's finished models on their way to the store.

    A copy is in the folder `saved`, unless no folder had room. `signals` are those that the job
    has received and put off.
    """

    def __init__(self, run: JobRun, staged: dict[str, Path], signals: set[int]) -> None:
        self.signals = signals
        self.saved: Path | None = None
        self.unwritten: CannotWriteError | None = None
        self._run, self._staged = run, staged
        self._uris: dict[str, str] = {}
        self._model_name: str | None = None
        self._missed_gate: str | None = None

    def save(self, output: str | None) -> None:
        """Copy the models and the run's files to the first folder that has room."""
        homes = (os.path.expanduser("~"), tempfile.gettempdir())  # noqa: PTH111
        spares = [Path(home, _RESCUED, self._run.id) for home in homes if home != "~"]
        for folder in [Path(output).absolute(), *spares] if output else spares:
            try:
                write_files(files_in({"": self._run.folder} | self._staged), folder)
            except CannotWriteError as error:
                if folder in spares:
                    _discard(folder)
                else:
                    self.unwritten = error
            else:
                self.saved = folder
                return

    def lead_with(self, name: str) -> None:
        """Make this the model that the command in `whereabouts` logs."""
        self._staged = {name: self._staged[name]} | self._staged

    def log_model(self, name: str) -> str:
        if name not in self._uris:
            self._uris[name] = mlflow_model.log_folder(self._staged[name], name).model_uri
        return self._uris[name]

    def mark(self, missed_gate: str | None) -> None:
        """Write into the saved models' folders why they must not be registered, or remove that."""
        self._missed_gate = missed_gate
        if not self.saved:
            return
        markers = [Path(name, MISSED_GATE_FILE) for name in self._staged]
        # A full disk must not keep the model from the store.
        with suppress(OSError, CannotWriteError), scratch_folder() as scratch:
            if missed_gate:
                (scratch / "marker").write_text(missed_gate, "utf-8")
                write_files(dict.fromkeys(markers, scratch / "marker"), self.saved)
            for marker in () if missed_gate else markers:
                (self.saved / marker).unlink(missing_ok=True)

    def send(self, publish: Callable[[], T], model_name: str | None, missed_gate: str | None) -> T:
        """Upload the run's files and call `publish`, which is repeated after an outage."""
        self._model_name = model_name
        self.mark(missed_gate)
        self.save_files()

        def attempt() -> T:
            self._run.upload()
            return publish()

        with self._breaking_silence():
            return patiently(attempt, self._run.id)

    def save_files(self) -> None:
        try:
            if self.saved:
                self._run.copy_to(self.saved)
        except CannotWriteError as error:
            self.unwritten = self.unwritten or error

    @property
    def whereabouts(self) -> str:
        """Where the model is saved, and the command that logs it from there."""
        if self.saved is None:
            return "No folder had room for the model either."
        command = ["evogrove", "export", "--format", "mlflow", "--model-uri"]
        command.append(str(self.saved / next(iter(self._staged))))
        if self._model_name and not self._missed_gate:
            command += ["--model-name", self._model_name]
        gate = (
            "It did not pass its gates, so it is not to be registered. "
            if self._missed_gate
            else ""
        )
        return (
            f"The model is saved in {self.saved}. {gate}Once the store works, log it with: "
            + shlex.join(command)
        )

    @contextmanager
    def _breaking_silence(self) -> Iterator[None]:
        """Announce a slow delivery, and let a signal end it. A quick one is allowed to finish."""
        done = threading.Event()

        def watch() -> None:
            if done.wait(_SILENT_SECONDS):
                return
            safe = f" The model is saved in {self.saved}, so Ctrl-C loses nothing."
            say(f"Waiting for {shown_uri()} or its artifact store.{safe if self.saved else ''}")
            while not done.wait(0.1):
                if self.signals:
                    self.signals.add(signal.SIGINT)  # as for a second Ctrl-C
                    if os.name == "posix":
                        os.kill(os.getpid(), signal.SIGINT)
                    else:  # on Windows, that would end the process at once
                        signal.raise_signal(signal.SIGINT)
                    return

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            done.set()


@contextmanager
def keeping(
    run: JobRun,
    models: Mapping[str, Model],
    example_rows: pd.DataFrame,
    output: str | None,
    gated: bool = False,
) -> Iterator[Delivery]:
    """Save the models on disk, where they stay if anything ends the block early, even a kill."""
    with noting_signals(set()) as signals, scratch_folder() as scratch:
        for name, model in models.items():
            mlflow_model.write_model(model, scratch / name, example_rows)
        delivery = Delivery(run, {name: scratch / name for name in models}, signals)
        delivery.save(output)
        delivery.mark("Its job ended before the gates were checked." if gated else None)
        try:
            yield delivery
        except store_errors() as error:
            raise JobError(
                f"The results could not be logged: {cause_of(error)}. {delivery.whereabouts}"
            ) from error
        except (InputError, JobError) as error:
            kind = InputError if isinstance(error, InputError) else JobError
            raise kind(f"{error} {delivery.whereabouts}") from error
        except BaseException:
            say(delivery.whereabouts)
            raise
    if output and delivery.saved == Path(output).absolute():
        delivery.save_files()  # with those that the block added
    elif delivery.saved:
        _discard(delivery.saved)
    if output and delivery.unwritten:
        raise JobError(f"{delivery.unwritten} All results are logged in run {run.id}.")


def _discard(spare: Path) -> None:
    shutil.rmtree(spare, ignore_errors=True)
    with suppress(OSError):  # it holds other runs
        spare.parent.rmdir()


def keep_reference_rows(run: JobRun, rows: ReferenceRows) -> None:
    if len(rows.train):
        write_reference_rows(rows, run.folder)
        say(
            f"The run keeps {len(rows.train):,} training and {len(rows.test):,} test "
            "rows; `reference_rows=0` turns that off."
        )


def register(
    run: JobRun, model: Model, model_uri: str, name: str, tags: Mapping[str, str] | None = None
) -> str:
    """Register a logged model, and return the new version's URI."""
    all_tags = mlflow_model.model_tags(model) | dict(tags or {})
    version = versions.register(model_uri, name, run.id, all_tags, _description(run, model))
    return versions.version_uri(version)


def _description(run: JobRun, model: Model) -> str:
    link = f" [Report]({report_page(run.id)})" if (run.folder / "report.html").exists() else ""
    return mlflow_model.description(model) + link
