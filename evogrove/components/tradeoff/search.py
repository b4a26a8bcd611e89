"""Searches white, grey and black boxes, to learn what interpretability costs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from evogrove.components import settings
from evogrove.components.ensembles.fitting import TrainingData
from evogrove.components.ensembles.folds import affordable_folds
from evogrove.components.ensembles.picture import vote_svg
from evogrove.components.errors import InputError
from evogrove.components.events import Callback
from evogrove.components.execution.executor import open_executor
from evogrove.components.metrics import Metric
from evogrove.components.tables.gate import TableEstimator, checked_weights
from evogrove.components.tables.inference import infer_schema
from evogrove.components.tables.labels import as_labels, codes_among, encode_labels
from evogrove.components.tradeoff.box_search import winner
from evogrove.components.tradeoff.evolved_tree import EvolvedTree
from evogrove.components.tradeoff.passes import Pass, SearchResult
from evogrove.components.tradeoff.verdict import Verdict, compare

_DEFAULT_SECONDS = 120.0


class TradeoffSearch(ClassifierMixin, TableEstimator):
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

    def __init__(
        self,
        *,
        preset: str = "default",
        time_budget: float | Sequence[float] | None = None,
        generations: int | None = None,
        candidates: int | None = None,
        population: int | None = None,
        seeds: int = 2,
        max_complexity: int | None = None,
        tolerance: float = 0.01,
        metric: Any = "roc_auc",
        cv: Any = None,
        categorical: Iterable[str] | None = None,
        drop: Iterable[str] | None = None,
        day_first: bool | None = None,
        scheduler: str | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.preset = preset
        self.time_budget = time_budget
        self.generations = generations
        self.candidates = candidates
        self.population = population
        self.seeds = seeds
        self.max_complexity = max_complexity
        self.tolerance = tolerance
        self.metric = metric
        self.cv = cv
        self.categorical = categorical
        self.drop = drop
        self.day_first = day_first
        self.scheduler = scheduler
        self.n_jobs = n_jobs
        self.random_state = random_state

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
        frame, seed = self._training_frame(X), settings.draw_seed(self.random_state)
        self.classes_, codes = encode_labels(as_labels(y, len(frame)))
        self.metric_ = Metric(self.metric, self.classes_)
        self.schema_ = infer_schema(frame, self.categorical, self.drop, self.day_first)
        weights, counts = checked_weights(sample_weight, len(frame)), self.schema_.category_counts
        folds = affordable_folds(self.cv, codes, groups, len(counts), seed)
        data = TrainingData(
            self.schema_.encode(frame, np.float32),
            codes,
            len(self.classes_),
            counts,
            folds,
            seed,
            weights,
            weights,
        )
        # Compiled before the workers start, where no fit's time limit can cut it short.
        EvolvedTree(generations=1, category_counts=(0, 0)).fit(
            np.arange(40.0).reshape(20, 2), np.arange(20) % 2
        )
        with open_executor(data, self.n_jobs, self.scheduler) as executor:
            passes = [
                Pass(self, data, executor, seconds).run(callbacks_for)
                for seconds in self._budgets()
            ]
        self.results_ = [result for results, _ in passes for result in results]
        finalists = self.results_ + [result for _, extras in passes for result in extras]
        self.white_, self.other_ = (_best(finalists, white) for white in (True, False))
        self.model_ = max(self.white_, self.other_, key=lambda result: result.best.score).model
        picks = pd.DataFrame(
            [(r.search, r.best.box, r.best.algorithm) for r in self.results_],
            columns=["search", "box", "algorithm"],
        )
        self.selections_ = picks.value_counts().rename("selected").reset_index()
        return self

    def predict(self, X: Any) -> np.ndarray:
        frame = self._new_frame(X)
        return self.model_.predict(frame)

    def predict_proba(self, X: Any) -> np.ndarray:
        frame = self._new_frame(X)
        return self.model_.predict_proba(frame)

    def verdict(self, X: Any, y: Any, sample_weight: Any = None) -> Verdict:
        """Compare the two models on rows that `fit` did not get. Rows of other classes are
        ignored."""
        frame = self._new_frame(X)
        codes, weights = (
            codes_among(as_labels(y, len(frame)), self.classes_),
            checked_weights(sample_weight, len(frame)),
        )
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
        settings.check_choice("preset", self.preset, ("default", "paper"))
        for name in ("generations", "candidates", "population", "seeds", "max_complexity"):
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

    def _notebook_svg(self) -> str:
        return vote_svg(self.model_.tree)


def _best(results: list[SearchResult], white: bool) -> SearchResult:
    side = {result.best: result for result in results if (result.best.box == "white") == white}
    if not side:
        raise InputError(
            f"No {'white box' if white else 'grey or black box'} could be fitted in the "
            "time allowed. Raise the time budget."
        )
    return side[winner(side)]
