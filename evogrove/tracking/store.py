"""Reaching the tracking store: quickly at the start, patiently at the end."""

import hashlib
import logging
import os
import random
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import mlflow
import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from evogrove.components import process_state
from evogrove.components.autologging import without_autologging
from evogrove.components.errors import InputError

STORE_ERRORS = (MlflowException, OSError, sqlalchemy.exc.SQLAlchemyError)
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
# MLflow's own retries take minutes; a job that has a model to save must notice an outage sooner.
_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "EVOGROVE_STORE_PATIENCE": "60",
}


@contextmanager
def connected() -> Iterator[None]:
    """The setting in which every job runs. The caller's environment comes back afterwards."""
    logger = logging.getLogger("mlflow")
    with ExitStack() as cleanup:
        under_mlflow_run = (
            {"EVOGROVE_UNDER_MLFLOW_RUN": "1"} if "MLFLOW_RUN_ID" in os.environ else {}
        )
        cleanup.enter_context(
            process_state.environment(**_DEFAULTS | under_mlflow_run | dict(os.environ))
        )
        cleanup.enter_context(without_autologging())
        cleanup.callback(random.setstate, random.getstate())  # MLflow draws names from it
        cleanup.callback(logger.setLevel, logger.level)
        logger.setLevel(os.environ.get("MLFLOW_LOGGING_LEVEL", "ERROR"))
        _check_store()
        yield


def wait_for_run(run_id: str) -> None:
    """Return once the store answers; raise its error if it stays away."""
    give_up_at = time.monotonic() + float(os.environ.get("EVOGROVE_STORE_PATIENCE", 0))
    while True:
        try:
            MlflowClient().get_run(run_id)
        except STORE_ERRORS:
            if time.monotonic() > give_up_at:
                raise
            time.sleep(1)
        else:
            return


def shown_uri() -> str:
    """The tracking URI without its password."""
    return re.sub(r"(://[^:/@]*):[^@/]*@", r"\1:***@", mlflow.get_tracking_uri())


def _check_store() -> None:
    uri = mlflow.get_tracking_uri()
    try:
        with ExitStack() as cleanup:
            cleanup.enter_context(
                process_state.environment(
                    MLFLOW_HTTP_REQUEST_TIMEOUT="15",
                    MLFLOW_HTTP_REQUEST_MAX_RETRIES="1",
                )
            )
            if uri.startswith("sqlite:///"):
                database = Path(uri.removeprefix("sqlite:///")).absolute()
                database.parent.mkdir(parents=True, exist_ok=True)
                # Two jobs that both find no database would both create its tables.
                name = hashlib.sha256(bytes(database)).hexdigest()[:16]
                cleanup.enter_context(
                    FileLock(Path(tempfile.gettempdir(), f"evogrove-{name}.lock"), mode=0o666)
                )
            if uri.startswith(_DATABASES):
                sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).connect().close()
            MlflowClient().search_experiments(max_results=1)
    except (*STORE_ERRORS, ImportError) as error:
        raise InputError(
            f"Cannot reach the tracking store {shown_uri()}: "
            f"{str(error).partition(chr(10))[0][:300].rstrip('.')}. "
            "Check MLFLOW_TRACKING_URI, and that the server is running."
        ) from error
