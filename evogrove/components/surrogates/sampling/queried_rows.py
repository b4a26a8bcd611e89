"""Turns a black box's answers into the rows that a search learns from."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from evogrove.components.surrogates.labelled_rows import LabelledRows
from evogrove.components.surrogates.sampling.synthetic import synthetic_rows
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import hold_out, sample_favouring_rare, stratified_sample
from evogrove.components.targets.target import Target

_MAX_SEARCHED_ROWS = 30_000
_MAX_SEARCHED_CELLS = 4_000_000
_MIN_SEARCHED_ROWS = 1000
_VALIDATION_SHARE = 0.2
_REAL_SHARE_OF_PICK = 0.5
_REAL_WEIGHT_IN_SEARCH = 0.3
"""On rows that it was trained on, a model repeats labels that it would give no new row."""

Ask = Callable[[pd.DataFrame], np.ndarray]


class AnsweredRows:
    """The real rows with the black box's answers, and synthetic rows if it can be asked.

    The classes are those of the real rows; a synthetic row of any other is left out.
    """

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
        self.target, y = kind.of(answers, from_model=True)
        self.real = LabelledRows(X, y, self.target, np.ones(len(X), bool))
        self.synthetic = self.real.take(np.arange(0))
        room = max(self._most - len(frame), self._most // 2)
        self.queries = min(query_budget, room) if ask else 0
        if ask and self.queries:
            made, weight = synthetic_rows(frame, self.real, schema, self.queries, seed)
            y, real = self.target.encode(ask(made)), np.zeros(self.queries, bool)
            rows = LabelledRows(schema.encode(made), y, self.target, real, weight)
            self.synthetic = rows.take(np.flatnonzero(rows.strata >= 0))

    def sample(self, seed: int) -> LabelledRows:
        """As many real rows as a search can afford, with the classes in proportion."""
        return self.real.take(stratified_sample(self.real.strata, self._most, seed))

    def mixed(self, seed: int) -> LabelledRows:
        """As many real and synthetic rows as a search can afford."""
        kept, weight = sample_favouring_rare(self.real.strata, self._most - self.queries, seed)
        return replace(self.real.take(kept), weight=weight).joined(self.synthetic)

    def split(self, seed: int) -> tuple[LabelledRows, LabelledRows]:
        """Rows to search on, and rows to choose among its results by."""
        rows = self.mixed(seed)
        searched, validation = hold_out(2 * rows.strata + rows.real, _VALIDATION_SHARE, seed)
        lighter = replace(rows, weight=rows.weight * np.where(rows.real, _REAL_WEIGHT_IN_SEARCH, 1))
        return lighter.take(searched), rows.take(validation).with_real_share(_REAL_SHARE_OF_PICK)
