"""The pyfunc that runs in a model's own environment, and asks the model there."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import pandas as pd

from .loaded import NoTableError
from .loaders import LOADERS
from .wire import pack, unpack


class Relay:
    def predict(self, request: pd.DataFrame, params: Any = None) -> Any:
        """`request` has one row: the arguments of `_reply`."""
        return pack(_reply(**request.iloc[0].to_dict()))


def _load_pyfunc(path: str) -> Relay:
    """MLflow calls a loader module's function of this name."""
    return Relay()


def _reply(folder: str, flavor: str, packed_rows: str) -> dict[str, Any]:
    try:
        loaded = LOADERS[flavor](Path(folder))
    except NoTableError as error:
        return {"no_table": str(error)}
    rows = json.loads(packed_rows)
    if rows is None:
        return {
            name: getattr(loaded, name) for name in ("output", "columns", "width", "categories")
        }
    reply = {}
    for method in ("predict", "predict_proba", "request_proba"):
        ask = getattr(loaded, method)
        try:
            # Unpacked anew, since a model may change the rows that it is given.
            reply[method] = ask and ask(unpack(rows))
        except Exception as error:
            # The caller may want only the methods that work.
            reply[f"{method}_error"] = f"{type(error).__name__}: {error}"
    return reply
