"""The command line. It imports a job only to run it, so that `--help` is quick."""

import atexit
import errno
import gc
import io
import json
import os
import signal
import sys
import tempfile
import threading
import traceback
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from dataclasses import Field, fields
from inspect import get_annotations
from typing import Any

import click

from evogrove import __version__
from evogrove.components.base.errors import InputError, JobError, cause_of, masked
from evogrove.components.base.setting_names import flag_name, spelling_as_flags
from evogrove.mlproject.flags import ALL_FLAGS, JOBS, value_type
from evogrove.mlproject.result import Result

_LEADING_FLAGS = ("model_uri", "data", "target", "model_name")
_MISSED_GATE_EXIT_CODE = 3
_NO_ROOM = ("Failed to launch worker thread", "can't start new thread", "failed to map segment")
"""What Arrow, Python and the loader say if a thread's stack or a library does not fit in memory."""


class _OrUnset(click.ParamType[Any]):
    """A flag's type that reads "" as None, since `mlflow run` passes that for an unset flag."""

    def __init__(self, setting: Field[Any]) -> None:
        self._inner = click.types.convert_type(value_type(setting))
        self.name = self._inner.name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return None if value == "" else self._inner.convert(value, param, ctx)


class _JobCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the leading flags and the job's own first, then the shared ones under headings."""
        job_flags, *shared_groups = JOBS[str(self.name)][0].__mro__
        headings = {
            name: str(group.__doc__)
            for group in shared_groups
            for name in get_annotations(group)
            if name not in (*_LEADING_FLAGS, *get_annotations(job_flags))
        }
        sections = defaultdict(list)
        for option in self.params:
            if record := option.get_help_record(ctx):
                sections[headings.get(str(option.name), "Options")].append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def job_settings(job: str) -> list[Field[Any]]:
    """Return a job's settings as they are shown: the leading ones, its own, then the shared."""
    kind = JOBS[job][0]
    order = [
        *_LEADING_FLAGS,
        *(name for base in kind.__mro__ for name in get_annotations(base)),
    ]
    return sorted(fields(kind), key=lambda setting: order.index(setting.name))


def run_job(job: str, **settings: Any) -> Result:
    """Run a job in this process.

    While it searches or logs its model, the job takes over Ctrl-C and SIGTERM: either ends the
    search in good order, and the best model so far is logged.

    Parameters
    ----------
    job : str
        The job's name, such as "evolve" or "explain".
    **settings
        Its flags, with underscores for hyphens: `time_budget=60`.

    Returns
    -------
    result : Result
        It holds the `run_id`, the `metrics`, the `model_uri` and any `missed_gate`.
    """
    from evogrove.mlproject.api import perform

    with spelling_as_flags(ALL_FLAGS):
        try:
            return perform(job, settings)
        except (InputError, JobError) as error:
            error.args = (str(error),)  # it keeps this spelling outside the block
            raise


def _option(setting: Field[Any]) -> click.Option:
    switch: dict[str, Any] = {}
    if value_type(setting) is bool:
        # A switch also takes a value, since that is all `mlflow run` can pass.
        switch = {"is_flag": False, "flag_value": "true"}
    return click.Option(
        [flag_name(setting.name)],
        type=_OrUnset(setting),
        default=setting.default,
        help=setting.metadata["help"],
        show_default=setting.default not in (None, False),
        **switch,
    )


def _command(job: str) -> click.Command:
    return _JobCommand(
        job,
        callback=lambda **settings: _run_and_exit(job, _typed_settings(settings)),
        params=[_option(setting) for setting in job_settings(job)],
        help=JOBS[job][1],
    )


def _run_and_exit(job: str, settings: dict[str, Any]) -> None:
    # The collector would walk the libraries' objects again and again, which costs over a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.exit(run_and_report(job, settings))


def _typed_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Keep the settings that the user typed, even if they typed the default value."""
    source = click.get_current_context().get_parameter_source
    return {
        name: value
        for name, value in settings.items()
        if value is not None and source(name) != click.ParameterSource.DEFAULT
    }


def run_and_report(
    job: str,
    settings: dict[str, Any],
    on_error: Callable[[Exception, str], object] = lambda error, message: None,
) -> int:
    """Run a job as the command line does: print its result or error, and return the exit code.

    `on_error` is called with an error and its message before that is printed.
    """
    from evogrove.components.base.escaping import as_text, printable
    from evogrove.mlproject.settings import configured
    from evogrove.mlproject.summary import append_to_step_summary
    from evogrove.tracking.progress import say, warn
    from evogrove.tracking.store import store_errors

    if isinstance(sys.stdout, io.TextIOWrapper):  # rules hold signs that not every console has
        sys.stdout.reconfigure(errors="backslashreplace")
    if threading.current_thread() is threading.main_thread():
        # Outside a search, SIGTERM unwinds the job as Ctrl-C does, so that its run is closed.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        as_json = settings.get("json", configured(job, settings).get("json"))
        with _stdout_to_stderr() if as_json else nullcontext(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: warn(str(message))
            result = run_job(job, **settings)
    except KeyboardInterrupt:
        say("Stopped.")
        return JobError.exit_code
    except Exception as error:
        if not (isinstance(error, store_errors(InputError, JobError)) or _lacks_memory(error)):
            on_error(error, f"{type(error).__name__}: {cause_of(error)}")
            print(masked(traceback.format_exc()), file=sys.stderr)
            return JobError.exit_code
        message = _message(error)
        on_error(error, message)
        say(f"Error: {message}")
        append_to_step_summary(f"## evogrove {job}\n\nError: {as_text(message)}\n")
        return getattr(error, "exit_code", JobError.exit_code)
    if as_json:
        print(json.dumps(result.as_dict()))
    else:
        print("\n".join(map(printable, result.lines + result.next_steps)))
    if result.missed_gate:
        say(f"Gate missed: {result.missed_gate}")
        return _MISSED_GATE_EXIT_CODE
    return 0


def _lacks_memory(error: Exception) -> bool:
    return (
        isinstance(error, MemoryError)
        or getattr(error, "errno", None) == errno.ENOMEM
        or any(words in str(error) for words in _NO_ROOM)
    )


def _message(error: Exception) -> str:
    if isinstance(error, InputError | JobError):
        return str(error)
    if _lacks_memory(error):
        return "The job ran out of memory. Give it more, or fewer rows, columns or workers."
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        place = error.filename or tempfile.gettempdir()
        return f"There is no room for {place}. Free some space, or set TMPDIR to another disk."
    return f"{cause_of(error)}."


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Redirect stdout, and its file descriptor too, since libraries and subprocesses print."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


cli = click.version_option(__version__, prog_name="evogrove")(
    click.Group(
        "evogrove",
        [_command(job) for job in JOBS],
        help="Evolve voting ensembles, and explain any model with a small tree. Results "
        "go to MLflow.",
        epilog="To try it out: evogrove main",
        context_settings={
            "token_normalize_func": lambda name: name.replace("_", "-"),
            "max_content_width": 100,
            "help_option_names": ["-h", "--help"],
        },
    )
)
