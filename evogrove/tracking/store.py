"""Connects to the tracking store.

At the start of a job, an unreachable store is reported at once. At the end, when there are results
to lose, the job waits for the store to come back.
"""

import hashlib
import logging
import math
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

import mlflow
import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from threadpoolctl import threadpool_limits

from evogrove.components.base import process_state
from evogrove.components.base.autologging import without_autologging
from evogrove.components.base.databases import ping_if_database
from evogrove.components.base.errors import InputError, cause_of, cloud_errors, masked
from evogrove.components.persistence.scratch import clear_abandoned_folders

T = TypeVar("T")
# MLflow's own timeouts and retries take minutes; a job must notice an outage sooner.
_DEFAULT_ENVIRONMENT = {
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "AWS_MAX_ATTEMPTS": "2",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "EVOGROVE_STORE_PATIENCE": "60",
}
_RETRYABLE_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_RETRYABLE_S3_CODES = ("RequestTimeout", "IncompleteBody", "OperationAborted", "Throttling")
"""S3 reports these passing troubles with the status of a refusal."""


def now_in_milliseconds() -> int:
    """Return the time as MLflow stamps it on metrics."""
    return int(time.time() * 1000)


def store_errors(*others: type[Exception]) -> tuple[type[Exception], ...]:
    """Return the exception classes that a call to the store can raise, and any `others`."""
    return (MlflowException, OSError, sqlalchemy.exc.SQLAlchemyError, *cloud_errors(), *others)


def _is_refusal(error: BaseException) -> bool:
    """Return whether the store was reached and refused, so that trying again would not help."""
    if isinstance(error.__context__, cloud_errors()):
        error = error.__context__  # boto3 and MLflow wrap a cloud's reply in errors of their own
    response = getattr(error, "response", None)
    if isinstance(error, MlflowException):
        status = error.get_http_status_code()
    elif isinstance(response, dict):  # from botocore
        if response.get("Error", {}).get("Code") in _RETRYABLE_S3_CODES:
            return False
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    else:  # Google's errors may have a `code` and no response
        status = getattr(response, "status_code", getattr(error, "code", None))
    if isinstance(status, int):
        return 400 <= status < 500 and status not in _RETRYABLE_STATUSES
    return isinstance(error, PermissionError)


@contextmanager
def connected() -> Iterator[None]:
    """Set the process up for a job, and check that the store can be reached.

    The caller's environment, log level, autologging and random state are restored afterwards.
    """
    logger = logging.getLogger("mlflow")
    defaults = dict(_DEFAULT_ENVIRONMENT)
    if "MLFLOW_RUN_ID" in os.environ:
        defaults["EVOGROVE_UNDER_MLFLOW_RUN"] = "1"
    with ExitStack() as cleanup:
        cleanup.enter_context(process_state.environment(**defaults | dict(os.environ)))
        cleanup.enter_context(without_autologging())
        # Our matrices are small. On a busy machine, threads make them ten times slower.
        cleanup.enter_context(threadpool_limits(1, "blas"))
        cleanup.callback(random.setstate, random.getstate())  # MLflow draws run names from it
        cleanup.callback(logger.setLevel, logger.level)
        logger.setLevel(os.environ.get("MLFLOW_LOGGING_LEVEL", "ERROR"))
        clear_abandoned_folders()
        _check_store()
        yield


def patiently(attempt: Callable[[], T], run_id: str) -> T:
    """Call `attempt`, and after an outage call it again as soon as the store answers.

    The store's error is raised if it is a refusal, or if EVOGROVE_STORE_PATIENCE seconds have
    passed since the first failure.
    """
    give_up_at = math.inf
    while True:
        try:
            if math.isfinite(give_up_at):
                with briefly():
                    MlflowClient().get_run(run_id)
            return attempt()
        except store_errors() as error:
            patience = float(os.environ.get("EVOGROVE_STORE_PATIENCE", 0))
            give_up_at = min(give_up_at, time.monotonic() + patience)
            if _is_refusal(error) or time.monotonic() >= give_up_at:
                raise
            time.sleep(1)


def briefly(seconds: int = 3, retries: int = 0) -> AbstractContextManager[None]:
    """Shorten MLflow's timeouts, for requests that only probe the server or tidy up a failure."""
    return process_state.environment(
        MLFLOW_HTTP_REQUEST_TIMEOUT=str(seconds), MLFLOW_HTTP_REQUEST_MAX_RETRIES=str(retries)
    )


def shown_uri() -> str:
    return masked(mlflow.get_tracking_uri())


def _check_store() -> None:
    uri = mlflow.get_tracking_uri()
    try:
        with briefly(15, retries=1), _sqlite_creation_lock(uri):
            ping_if_database(uri)
            MlflowClient().search_experiments(max_results=1)
            if uri.startswith("http"):
                _check_server_version()
    except store_errors(ImportError) as error:
        remedy = (
            "Check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or the token."
            if isinstance(error, MlflowException) and error.get_http_status_code() in (401, 403)
            else "Check MLFLOW_TRACKING_URI, and that the server is running."
        )
        raise InputError(
            f"Cannot reach the tracking store {shown_uri()}: {cause_of(error)}. {remedy}"
        ) from error


def _sqlite_creation_lock(uri: str) -> AbstractContextManager[object]:
    """Return a lock that keeps two jobs from both creating the tables of a new SQLite store."""
    if not uri.startswith("sqlite:///"):
        return nullcontext()
    database = Path(uri.removeprefix("sqlite:///")).absolute()
    database.parent.mkdir(parents=True, exist_ok=True)
    name = hashlib.sha256(bytes(database)).hexdigest()[:16]
    return FileLock(Path(tempfile.gettempdir(), f"evogrove-{name}.lock"), mode=0o666)


def _check_server_version() -> None:
    """Refuse a server of MLflow 2, which has no endpoint for logged models."""
    try:
        MlflowClient().get_logged_model(f"m-{0:032}")
    except MlflowException as error:
        if error.error_code == "ENDPOINT_NOT_FOUND":
            raise InputError(
                f"The server at {shown_uri()} cannot store logged models, so it is MLflow 2 or "
                "older. Upgrade it to MLflow 3, or set another MLFLOW_TRACKING_URI."
            ) from error
