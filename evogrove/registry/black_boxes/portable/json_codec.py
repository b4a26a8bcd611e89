"""Converts tables and arrays to JSON and back. MLflow's own JSON loses dtypes and key types."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd


def pack(value: object) -> Any:
    if isinstance(value, pd.DataFrame):
        return {"frame": [[pack(name), pack(cells)] for name, cells in value.items()]}
    if isinstance(value, (pd.Series, pd.Index, pd.api.extensions.ExtensionArray, np.ndarray)):
        array = np.asarray(value)
        cells = (array.astype("int64") if array.dtype.kind in "mM" else array).ravel().tolist()
        return {
            "cells": pack(cells) if array.dtype == object else cells,
            "dtype": array.dtype.str,
            "shape": array.shape,
        }
    if isinstance(value, Mapping):
        return {"pairs": [pack(pair) for pair in value.items()]}
    if isinstance(value, (list, tuple)):
        return [pack(item) for item in value]
    if value is pd.NA or value is pd.NaT:
        return np.nan
    return value.item() if isinstance(value, np.generic) else value


def unpack(value: Any) -> Any:
    if isinstance(value, list):
        return [unpack(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "frame" in value:
        columns = [
            pd.Series(cells, name=name, dtype=object if cells.dtype == object else None)
            for name, cells in unpack(value["frame"])
        ]
        return pd.concat(columns, axis=1)
    if "pairs" in value:
        return dict(unpack(value["pairs"]))
    if value["dtype"] != "|O":
        return np.array(value["cells"], value["dtype"]).reshape(value["shape"])
    # A Series keeps cells that are lists whole, where NumPy would spread them over another axis.
    return pd.Series(unpack(value["cells"]), dtype=object).to_numpy().reshape(value["shape"])
