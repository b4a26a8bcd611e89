"""The pyfunc that MLflow runs in a model's own environment. It loads and calls the model."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import pandas as pd

from .json_codec import pack, unpack
from .loaded import NoTableError
from .loaders import LOADERS


class Relay:
    def predict(self, request: pd.DataFrame, params: object = None) -> Any:
        """Answer a request, which is one row that holds the arguments of `_reply`."""
        return pack(_reply(**request.iloc[0].to_dict()))


def _load_pyfunc(path: str) -> Relay:
    """Return the relay. MLflow calls the function of this name in a model's loader module."""
    return Relay()


def _reply(folder: str, flavor: str, packed_rows: str) -> dict[str, Any]:
    """Return each method's output or error. If there are no rows, describe the model instead."""
    try:
        loaded = LOADERS[flavor](Path(folder))
    except NoTableError as error:
        return {"no_table": str(error)}
    rows = json.loads(packed_rows)
    if rows is None:
        described = ("output", "columns", "width", "text_columns", "categories")
        return {name: getattr(loaded, name) for name in described}
    if rows == "traces":
        return {"traces": loaded.traces and loaded.traces()}
    reply = {}
    for method in ("predict", "predict_proba", "request_proba"):
        function = getattr(loaded, method)
        try:
            # Each method gets fresh rows, because a model may modify its input.
            reply[method] = None if function is None else function(unpack(rows))
        except Exception as error:
            # The caller may want only the methods that work.
            reply[f"{method}_error"] = f"{type(error).__name__}: {error}"
    return reply
