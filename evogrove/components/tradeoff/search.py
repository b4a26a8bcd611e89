"""Searches white, grey and black boxes, to learn what interpretability costs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from evogrove.components import settings
from evogrove.components.budget import Budget
from evogrove.components.ensembles.classifier import EnsembleClassifier
from evogrove.components.errors import InputError
from evogrove.components.events import Callback
from evogrove.components.tables.labels import as_labels, codes_among
from evogrove.components.tables.weights import checked_weights
from evogrove.components.tradeoff.box_search import winner
from evogrove.components.tradeoff.evolved_tree import EvolvedTree
from evogrove.components.tradeoff.passes import Pass, Plan, SearchResult
from evogrove.components.tradeoff.verdict import Verdict, compare

_DEFAULT_SECONDS = 120.0


@dataclass(kw_only=True, eq=False, repr=False)
class TradeoffSearch(EnsembleClassifier):
    """Find the best white box and the best other model.

    Parameters
    ----------
    preset : {"default", "paper"}
        By default each box type, and AutoVoter, has a search. "paper" runs one joint search.
    time_budget : float or list of floats, optional
        Seconds for one pass of all searches and seeds; 120 if no limit is given.
    generations, candidates, population : int, optional
        Limits on each search's batches and trials, and the trials in a batch (2).
    seeds : int, default=2
        How often each search runs. All use the same folds.
    max_complexity : int, optional
        The largest size that a white box may have.
    tolerance : float, default=0.01
        The loss up to which `verdict` recommends the white box.
    metric, cv, categorical, drop, day_first, scheduler, n_jobs, random_state
        As for `AutoVoter`; the metric is ROC AUC by default.

    Attributes
    ----------
    white_, other_ : the `SearchResult` with the best white box, and with the best other model
    results_ : every search's result
    selections_ : DataFrame of how often each algorithm and box type won a search
    model_ : the better of the two on validation rows, which `predict` uses
    """

    time_budget: float | Sequence[float] | None = None  # type: ignore[assignment]
    metric: Any = "roc_auc"
    seeds: int = 2
    max_complexity: int | None = None
    tolerance: float = 0.01

    _presets = ("default", "paper")

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        callbacks_for: Callable[[str], list[Callback]] = lambda name: [],
    ) -> Self:
        """Run the searches. `callbacks_for` gets each one's name as it starts."""
        self.check_settings()
        data = self._training_data(X, y, sample_weight, groups)
        # Compiled before the workers start, where no fit's time limit can cut it short.
        EvolvedTree(generations=1, category_counts=(0, 0)).fit(
            np.arange(40.0).reshape(20, 2), np.arange(20) % 2
        )
        plan = Plan(
            self.preset, self.seeds, self.generations, self.candidates, self.population,
            self.max_complexity, self._set_goal(data), self.schema_,
        )  # fmt: skip
        with self._fitting(data, whole := Budget()) as fitter:
            passes = [Pass(plan, fitter, whole, s).run(callbacks_for) for s in self._budgets()]
        self.results_ = [result for results, _ in passes for result in results]
        finalists = self.results_ + [result for _, extras in passes for result in extras]
        self.white_, self.other_ = (_best(finalists, white) for white in (True, False))
        self._keep(max(self.white_, self.other_, key=lambda result: result.best.score).model)
        picks = pd.DataFrame(
            [(r.search, r.best.box, r.best.algorithm) for r in self.results_],
            columns=["search", "box", "algorithm"],
        )
        self.selections_ = picks.value_counts().rename("selected").reset_index()
        return self

    def verdict(self, X: Any, y: Any, sample_weight: Any = None) -> Verdict:
        """Compare the two models on rows that `fit` did not get, ignoring unknown classes."""
        frame = self._new_frame(X)
        codes = codes_among(as_labels(y, len(frame)), self.classes_)
        weights = checked_weights(sample_weight, len(frame))
        known = codes >= 0
        white, other = (
            result.model.predict_proba(frame[known]) for result in (self.white_, self.other_)
        )
        names = (
            f"{self.white_.best.algorithm}, size {self.white_.best.size:,}",
            self.other_.best.algorithm,
        )
        return compare(
            names,
            white,
            other,
            codes[known],
            self.metric_,
            self.tolerance,
            None if weights is None else weights[known],
        )

    def check_settings(self) -> None:
        super().check_settings()
        for name in ("seeds", "max_complexity"):
            settings.check_count(name, getattr(self, name))
        settings.check_share("tolerance", self.tolerance)
        for seconds in self._budgets():
            settings.check_positive("time_budget", seconds)

    def _budgets(self) -> list[float | None]:
        if self.time_budget is None:
            return [None if self.generations or self.candidates else _DEFAULT_SECONDS]
        return (
            list(self.time_budget) if isinstance(self.time_budget, Sequence) else [self.time_budget]
        )


def _best(results: list[SearchResult], white: bool) -> SearchResult:
    side = {result.best: result for result in results if (result.best.box == "white") == white}
    if not side:
        raise InputError(
            f"No {'white box' if white else 'grey or black box'} could be fitted in the "
            "time allowed. Raise the time budget."
        )
    return side[winner(side)]
