"""What every loader returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Loaded:
    """A loaded model of any flavor: the functions that call it, and what it declares about itself.

    Attributes
    ----------
    predict
        Returns the model's raw output for some rows.
    output
        "labels", "probabilities" or "regression", or "auto" if the model does not say which.
    columns, width
        The names and the number of its input columns, if it knows them.
    text_columns
        The columns that it takes as text.
    enforces_signature
        Whether rows must be in exactly the form of its MLflow signature.
    predict_proba
        Returns probabilities whose columns are known to be the labels, or None if it has none.
    request_proba
        Asks a pyfunc for probabilities and returns its raw output, which may be anything, or None.
    categories
        For each categorical column, the values that the model was fitted on.
    traces
        Reads what the model records of its training rows. It gives None if that cannot be read.
    """

    predict: Callable[[Any], Any]
    output: str = "auto"
    columns: Sequence[str] | None = None
    width: int | None = None
    text_columns: Sequence[str] = ()
    enforces_signature: bool = False
    predict_proba: Callable[[Any], pd.DataFrame | None] | None = None
    request_proba: Callable[[Any], Any] | None = None
    categories: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    traces: Callable[[], dict[str, Any] | None] | None = None


class NoTableError(Exception):
    """The model does not predict from a table's rows."""
