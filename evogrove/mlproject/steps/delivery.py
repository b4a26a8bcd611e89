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
from evogrove.components.persistence.atomic_copy import Stamp, files_in, stamp
from evogrove.components.persistence.output_folder import CannotWriteError, write_files
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.mlproject.steps.gates import MISSED_GATE_FILE
from evogrove.registry.packaging import mlflow_model
from evogrove.registry.packaging.model_files import Model
from evogrove.tracking.progress import say
from evogrove.tracking.run import JobRun
from evogrove.tracking.store import patiently, shown_uri, store_errors
from evogrove.tracking.stream import GenerationStream

T = TypeVar("T")
_RESCUED = "evogrove-rescued"
_SILENT_SECONDS = 10.0


class Delivery:
    """A job's finished models and files on their way to the store.

    A copy is in the folder `saved`, unless no folder had room. A model's `place` is its path
    there. `signals` are those that the job has received and put off.
    """

    def __init__(
        self,
        run: JobRun,
        example_rows: pd.DataFrame,
        output: str | None,
        scratch: Path,
        signals: set[int],
    ) -> None:
        self.signals = signals
        self.saved: Path | None = None
        self.unwritten: CannotWriteError | None = None
        self._run, self._example_rows, self._scratch = run, example_rows, scratch
        self._output = Path(output).absolute() if output else None
        self._folders, self._copied = {"": run.folder}, set[Stamp]()
        self._places: list[str] = []
        self._streams: list[GenerationStream] = []
        self._uris: dict[str, str] = {}
        self._missed: dict[str, str | None] = {}
        self._names: dict[str, str | None] = {}

    def include(self, stream: GenerationStream, run: JobRun | None = None, place: str = "") -> None:
        """Also send what a stream has left, and save the files of another run at this place."""
        self._streams.append(stream)
        self._folders[place] = (run or self._run).folder

    def keep(self, models: Mapping[str, Model], gated: bool = False) -> None:
        """Save models on disk, where they stay if anything ends the job early, even a kill."""
        for place, model in models.items():
            self._folders[place] = self._scratch / place
            mlflow_model.write_model(model, self._scratch / place, self._example_rows)
        self._places += models
        self.save()
        for place in models:
            self.mark(place, "Its job ended before the gates were checked." if gated else None)

    def save(self) -> None:
        """Copy what is new to the first folder that has room."""
        homes = (os.path.expanduser("~"), tempfile.gettempdir())  # noqa: PTH111
        spares = [Path(home, _RESCUED, self._run.id) for home in homes if home != "~"]
        files = {
            p: file
            for p, file in files_in(self._folders).items()
            if stamp(file) not in self._copied
        }
        for folder in [self.saved] if self.saved else filter(None, [self._output, *spares]):
            try:
                write_files(files, folder)
            except CannotWriteError as error:
                if folder == self._output:
                    self.unwritten = self.unwritten or error
                elif not self.saved:
                    _discard(folder)
            else:
                self.saved = folder
                self._copied |= set(map(stamp, files.values()))
                return

    def mark(self, place: str, missed_gate: str | None, name: str | None = None) -> None:
        """Write into a saved model's folder why it must not be registered, or remove that."""
        self._missed[place], self._names[place] = missed_gate, name
        marker = Path(place, MISSED_GATE_FILE)
        with suppress(OSError, CannotWriteError):  # a full disk must not keep it from the store
            if self.saved and missed_gate:
                (self._scratch / MISSED_GATE_FILE).write_text(missed_gate, "utf-8")
                write_files({marker: self._scratch / MISSED_GATE_FILE}, self.saved)
            elif self.saved:
                (self.saved / marker).unlink(missing_ok=True)

    def log_model(self, place: str, run: JobRun) -> str:
        if place not in self._uris:
            logged = mlflow_model.log_folder(self._folders[place], Path(place).name, run_id=run.id)
            self._uris[place] = logged.model_uri
        return self._uris[place]

    def patiently(self, attempt: Callable[[], T]) -> T:
        with self._breaking_silence():
            return patiently(attempt, self._run.id)

    def send(self, publish: Callable[[], T]) -> T:
        """Save the files and call `publish`, which is repeated after an outage."""

        def attempt() -> T:
            for stream in self._streams:
                stream.send()
            return publish()

        self.save()
        published = self.patiently(attempt)
        if self.saved == self._output:
            self.save()  # with the files that `publish` has added
        return published

    @property
    def whereabouts(self) -> str:
        """Where the model is saved, and the command that logs it from there."""
        if self.saved is None or not self._places:
            return "No folder had room for the model either."
        place = self._places[0]
        command = [
            "evogrove",
            "export",
            "--format",
            "mlflow",
            "--model-uri",
            str(self.saved / place),
        ]
        missed, name = self._missed.get(place), self._names.get(place)
        if name and not missed:
            command += ["--model-name", name]
        gate = "It did not pass its gates, so it is not to be registered. " if missed else ""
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
def delivering(run: JobRun, example_rows: pd.DataFrame, output: str | None) -> Iterator[Delivery]:
    """Put off signals for a block. If that fails, say where its models are saved."""
    with noting_signals(set()) as signals, scratch_folder() as scratch:
        delivery = Delivery(run, example_rows, output, scratch, signals)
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
    if delivery.saved and delivery.saved != (output and Path(output).absolute()):
        _discard(delivery.saved)
    if output and delivery.unwritten:
        raise JobError(f"{delivery.unwritten} All results are logged in run {run.id}.")


def _discard(spare: Path) -> None:
    shutil.rmtree(spare, ignore_errors=True)
    with suppress(OSError):  # it holds other runs
        spare.parent.rmdir()
