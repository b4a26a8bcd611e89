"""Keeps a caller's `mlflow.autolog()` from logging each inner fit as a run."""

import sys
from contextlib import AbstractContextManager, nullcontext


def without_autologging() -> AbstractContextManager[object]:
    """Turn autologging off for a block. If the caller has not imported MLflow, it is not on."""
    autologging = sys.modules.get("mlflow.utils.autologging_utils")
    return autologging.disable_autologging() if autologging else nullcontext()
