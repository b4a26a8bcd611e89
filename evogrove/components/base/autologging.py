"""Keeps a caller's `mlflow.autolog()` from logging each inner fit as a run."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any


def without_autologging() -> AbstractContextManager[Any]:
    """MLflow is never imported here: if the caller has not loaded it, nothing is patched."""
    switches = sys.modules.get("mlflow.utils.autologging_utils")
    return switches.disable_autologging() if switches else nullcontext()
