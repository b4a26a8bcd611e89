"""What every loader returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Loaded:
    """What a model tells of itself: its `output` kind, its input `columns` or their number, and
    which are text. Only one that `enforces_signature` needs rows in the signature's own form.

    The columns of `predict_proba` are the labels for certain. `request_proba` gives whatever the
    model returns when asked for probabilities, which may be anything. Both may give None.
    `categories` are the values that it was fitted on, for the columns that it takes as such."""

    predict: Callable[[Any], Any]
    output: str = "auto"
    columns: Sequence[str] | None = None
    width: int | None = None
    text_columns: Sequence[str] = ()
    enforces_signature: bool = False
    predict_proba: Callable[[Any], pd.DataFrame | None] | None = None
    request_proba: Callable[[Any], Any] | None = None
    categories: Mapping[str, Sequence[Any]] = field(default_factory=dict)


class NoTableError(Exception):
    """The model does not predict from a table's rows."""
