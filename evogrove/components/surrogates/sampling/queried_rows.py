"""Turns a black box's predictions into the rows that a search learns from."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd

from evogrove.components.surrogates.labelled_rows import LabelledRows
from evogrove.components.surrogates.sampling.memorised import Memorisation
from evogrove.components.surrogates.sampling.synthetic import synthetic_rows
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import hold_out, sample_favouring_rare, stratified_sample
from evogrove.components.targets.target import Target

_MAX_SEARCHED_ROWS = 30_000
_MAX_SEARCHED_CELLS = 4_000_000
_MIN_SEARCHED_ROWS = 1000
_VALIDATION_SHARE = 0.2
_TOO_MANY_TO_OVERFIT = 5000
"""A small tree hardly overfits so many synthetic rows, so all rows may then rank the trees."""
_MIN_REAL_SHARE_IN_VALIDATION = 0.5
_REAL_WEIGHT_IN_SEARCH = 0.3
"""Real rows weigh less in the search, because a model may have memorised their labels."""

Ask = Callable[[pd.DataFrame], np.ndarray]


class AnsweredRows:
    """The real rows labelled by the black box, and synthetic rows if `ask` can label them.

    The classes are those that the black box predicts for the real rows. A synthetic row of any
    other class is left out. `queries` is the number of synthetic rows that it was asked about.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        predictions: np.ndarray,
        schema: Schema,
        kind: type[Target],
        ask: Ask | None,
        query_budget: int,
        seed: int,
    ) -> None:
        X = schema.encode(frame)
        self._max_rows = int(
            np.clip(_MAX_SEARCHED_CELLS // X.shape[1], _MIN_SEARCHED_ROWS, _MAX_SEARCHED_ROWS)
        )
        self.target, y = kind.of(predictions, from_model=True)
        self.real = LabelledRows(X, y, self.target, np.ones(len(X), bool))
        self.synthetic, self._parents = self.real.take(np.arange(0)), np.empty((0, 2), int)
        room = max(self._max_rows - len(frame), self._max_rows // 2)
        self.queries = min(query_budget, room) if ask else 0
        if ask and self.queries:
            new_frame, weight, parents = synthetic_rows(
                frame, self.real, schema, self.queries, seed
            )
            y = self.target.encode(ask(new_frame))
            real = np.zeros(self.queries, bool)
            rows = LabelledRows(schema.encode(new_frame), y, self.target, real, weight)
            known = np.flatnonzero(rows.strata >= 0)
            self.synthetic, self._parents = rows.take(known), parents[known]

    def redrawn(self, seed: int) -> "AnsweredRows":
        """Stand in for a fresh sample of synthetic rows, without asking the black box again.

        Half as many rows, drawn with replacement, differ from these as much as a fresh sample.
        """
        count = len(self.synthetic.y)
        drawn = np.random.default_rng(seed).integers(max(count, 1), size=count // 2)
        drawn, repeats = np.unique(drawn, return_counts=True)
        other, rows = copy(self), self.synthetic.take(drawn)
        other.synthetic = replace(rows, weight=2 * repeats * rows.weight)
        other._parents = self._parents[drawn]
        return other

    @property
    def memorisation(self) -> Memorisation:
        return Memorisation(self.real, self.synthetic, self._parents)

    def for_ranking(self, seed: int) -> LabelledRows | None:
        """Return all rows, if they rank small trees with less noise than the validation rows."""
        return self.mixed(seed) if len(self.synthetic.y) >= _TOO_MANY_TO_OVERFIT else None

    def sample(self, seed: int) -> LabelledRows:
        """Return a stratified sample of the real rows, as large as a search can afford."""
        return self.real.take(stratified_sample(self.real.strata, self._max_rows, seed))

    def mixed(self, seed: int) -> LabelledRows:
        """Return all synthetic rows, and as many real ones as a search can afford besides."""
        kept, weight = sample_favouring_rare(self.real.strata, self._max_rows - self.queries, seed)
        return replace(self.real.take(kept), weight=weight).joined(self.synthetic)

    def split(self, seed: int) -> tuple[LabelledRows, LabelledRows]:
        """Split the mixed rows into a training set for the search and a validation set."""
        rows = self.mixed(seed)
        strata = 2 * rows.strata + rows.real  # by class, and by real or synthetic
        train, validation = hold_out(strata, _VALIDATION_SHARE, seed)
        search_weight = rows.weight * np.where(rows.real, _REAL_WEIGHT_IN_SEARCH, 1)
        return (
            replace(rows, weight=search_weight).take(train),
            rows.take(validation).with_real_share(_MIN_REAL_SHARE_IN_VALIDATION),
        )
