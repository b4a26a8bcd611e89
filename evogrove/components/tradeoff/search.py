"""Searches white, grey and black boxes, to learn what interpretability costs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd

from evogrove.components.base import validation
from evogrove.components.base.budget import Budget
from evogrove.components.base.errors import InputError
from evogrove.components.base.events import Callback
from evogrove.components.ensembles.classifier import EnsembleClassifier
from evogrove.components.evaluation.held_out import HeldOut
from evogrove.components.targets.labels import as_labels
from evogrove.components.targets.weights import checked_weights
from evogrove.components.tradeoff.box_search import size_curve, winner
from evogrove.components.tradeoff.evolved_tree import EvolvedTree
from evogrove.components.tradeoff.passes import Pass, Plan, SearchResult
from evogrove.components.tradeoff.verdict import Verdict, compare

_DEFAULT_SECONDS = 120.0
_READABLE_SIZE = 25
_READABLE_PER_CLASS = 4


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
        The largest size that the white box may have: by default 25, or 4 for each class if that is
        more. The paper's preset has no limit by default.
    tolerance : float, default=0.01
        The loss up to which `verdict` recommends the white box.
    metric, positive_class, costs, threshold
        As for `AutoVoter`; the metric is ROC AUC by default.
    cv, categorical, drop, day_first, checkpoint, scheduler, n_jobs, random_state
        As for `AutoVoter`.

    Attributes
    ----------
    white_, other_ : the `SearchResult` with the best white box, and with the best other model
    results_ : every search's result
    curve_ : the white boxes tried, also over the size limit, that beat every smaller one
    max_complexity_ : that limit
    selections_ : DataFrame of how often each algorithm and box type won a search
    model_ : the better of the two on validation rows, which `predict` uses
    interrupted_ : whether Ctrl-C or SIGTERM ended the searches
    trial_metric_ : the name of the trials' scores: the metric's, or "cost_avoided"
    n_fits_ : the fits on folds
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
        data = replace(self._training_data(X, y, sample_weight, groups), readable=True)
        readable = max(_READABLE_SIZE, _READABLE_PER_CLASS * data.target.width)
        self.max_complexity_ = self.max_complexity or (None if self.preset == "paper" else readable)
        # Compiled before the workers start, where no fit's time limit can cut it short.
        EvolvedTree(generations=1, category_counts=(0, 0)).fit(
            np.arange(40.0).reshape(20, 2), np.arange(20) % 2
        )
        goal = self._set_goal(data)
        plan = Plan(
            self.preset, self.seeds, self.generations, self.candidates, self.population,
            self.max_complexity_, goal, self.schema_,
        )  # fmt: skip
        with self._fitting(data, whole := Budget()) as scheduler:
            passes, larger = [], []
            for seconds in self._budgets():
                if not whole.interrupted:
                    one = Pass(plan, scheduler, whole, seconds)
                    passes.append(one.run(callbacks_for))
                    larger += one.larger
        self.trial_metric_ = "cost_avoided" if self.costs else self.metric_.name
        self.interrupted_, self.n_fits_ = whole.interrupted, scheduler.fits
        self.results_ = [result for results, _ in passes for result in results]
        finalists = self.results_ + [result for _, extras in passes for result in extras]
        self.white_, self.other_ = (self._best(finalists, white) for white in (True, False))
        self.curve_ = size_curve(chain(larger, *(result.trials for result in finalists)))
        self._keep(max(self.white_, self.other_, key=lambda result: result.best.score).model)
        picks = pd.DataFrame(
            [(r.search, r.best.box, r.best.algorithm) for r in self.results_],
            columns=["search", "box", "algorithm"],
        )
        self.selections_ = picks.value_counts().rename("selected").reset_index()
        return self

    def verdict(self, X: Any, y: Any, sample_weight: Any = None) -> Verdict:
        """Compare the two models, each with its stored decision, on rows that `fit` did not get."""
        held_out, white, other = self.held_out(X, y, sample_weight), self.white_, self.other_
        verdict = compare(
            (f"{white.best.algorithm}, size {white.best.size:,}", other.best.algorithm),
            held_out.answers_of(white.model),
            held_out.answers_of(other.model),
            held_out,
            self.tolerance,
            self.interrupted_,
        )
        enough = other.best.score - self.tolerance
        larger = [t for t in self.curve_ if t.score >= enough > white.best.score]
        if verdict.recommend_white or not larger or not self.max_complexity_:
            return verdict
        hint = (
            f" On validation rows a larger white box ({larger[0].algorithm}, size "
            f"{larger[0].size:,}) is within the tolerance; raise --max-complexity to allow it."
        )
        return replace(
            verdict, sentence=verdict.sentence + hint * (larger[0].size > self.max_complexity_)
        )

    def held_out(self, X: Any, y: Any, sample_weight: Any = None) -> HeldOut:
        """The rows that `verdict` judges on: those of a class that `fit` saw."""
        frame = self._new_frame(X)
        labels, weights = as_labels(y, len(frame)), checked_weights(sample_weight, len(frame))
        known = self.goal_.target.encode(labels) >= 0
        if not known.any():
            raise InputError("No held-out row has a class of the training rows. Check the labels.")
        weights = None if weights is None else weights[known]
        return HeldOut.of(frame[known], labels[known], weights, self.goal_)

    def check_settings(self) -> None:
        super().check_settings()
        for name in ("seeds", "max_complexity"):
            validation.check_count(name, getattr(self, name))
        validation.check_share("tolerance", self.tolerance)
        for seconds in self._budgets():
            validation.check_positive("time_budget", seconds)

    def _budgets(self) -> list[float | None]:
        if self.time_budget is None:
            return [None if self.generations or self.candidates else _DEFAULT_SECONDS]
        return (
            list(self.time_budget) if isinstance(self.time_budget, Sequence) else [self.time_budget]
        )

    def _best(self, results: list[SearchResult], white: bool) -> SearchResult:
        side = {result.best: result for result in results if (result.best.box == "white") == white}
        if side:
            return side[winner(side)]
        if self.interrupted_:
            raise KeyboardInterrupt
        raise InputError(
            f"No {'white box' if white else 'grey or black box'} could be fitted in the "
            "time allowed. Raise the time budget."
        )
