"""Asks the black box, and turns its answers into the rows that a search learns from."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.errors import InputError
from evogrove.components.surrogates.labelled_rows import LabelledRows
from evogrove.components.surrogates.synthetic import synthetic_rows
from evogrove.components.tables.labels import as_labels
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import hold_out, stratified_sample
from evogrove.components.target import Target

_BATCH_CELLS = 5_000_000
_MAX_SEARCHED_ROWS = 30_000
_MAX_SEARCHED_CELLS = 4_000_000
_MIN_SEARCHED_ROWS = 1000
_MAX_BASE_ROWS = 8000
_VALIDATION_SHARE = 0.2

Ask = Callable[[pd.DataFrame], np.ndarray]


def batched(predict: Callable[[pd.DataFrame], Any]) -> Ask:
    def ask(frame: pd.DataFrame) -> np.ndarray:
        size = max(1, _BATCH_CELLS // frame.shape[1])
        batches = [frame.iloc[start : start + size] for start in range(0, len(frame), size)]
        answers = [np.asarray(predict(batch)) for batch in batches]
        if answers[0].size != len(batches[0]):
            raise InputError(
                f"The black box answered {len(batches[0])} rows with an array of shape "
                f"{answers[0].shape}. Give a model or function that returns one label a row."
            )
        return as_labels(np.concatenate(answers).ravel(), len(frame))

    return ask


class AnsweredRows:
    """The real rows with the black box's answers, and synthetic rows if it can be asked."""

    def __init__(
        self,
        frame: pd.DataFrame,
        answers: np.ndarray,
        schema: Schema,
        kind: type[Target],
        ask: Ask | None,
        query_budget: int,
        seed: int,
    ) -> None:
        X = schema.encode(frame)
        self._most = int(
            np.clip(_MAX_SEARCHED_CELLS // X.shape[1], _MIN_SEARCHED_ROWS, _MAX_SEARCHED_ROWS)
        )
        count = min(query_budget, max(0, self._most - len(frame))) if ask else 0
        made = X[:0]
        if ask and count:
            rng = np.random.default_rng(seed)
            bases = rng.permutation(len(frame))[:_MAX_BASE_ROWS]
            synthetic = synthetic_rows(frame.iloc[bases], X[bases], schema, count, rng)
            made = schema.encode(synthetic)
            answers = np.concatenate([answers, ask(synthetic)])
        self.target, y = kind.of(answers, from_model=True)
        self.real = LabelledRows(X, y[: len(X)], self.target, np.ones(len(X), bool))
        self.synthetic = LabelledRows(made, y[len(X) :], self.target, np.zeros(count, bool))

    def sample(self, seed: int) -> LabelledRows:
        """As many real rows as a search can afford."""
        return self.real.take(stratified_sample(self.real.strata, self._most, seed))

    def split(self, seed: int) -> tuple[LabelledRows, LabelledRows]:
        """Rows to search on, and rows to choose among its results by."""
        rows = self.sample(seed).joined(self.synthetic)
        searched, validation = hold_out(2 * rows.strata + rows.real, _VALIDATION_SHARE, seed)
        return rows.take(searched), rows.take(validation)
