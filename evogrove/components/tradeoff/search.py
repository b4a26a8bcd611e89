"""Searches white, grey and black boxes, to learn what interpretability costs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from evogrove.components.base import validation
from evogrove.components.base.budget import Budget
from evogrove.components.base.docstrings import fill_docstring
from evogrove.components.base.errors import InputError
from evogrove.components.base.events import Callback
from evogrove.components.ensembles.estimators.base import EnsembleClassifier
from evogrove.components.ensembles.estimators.docstrings import ENSEMBLE_ENTRIES
from evogrove.components.ensembles.members.cache import DEFAULT_CACHE_MB
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.evaluation.scores import Scorer, Scores
from evogrove.components.tables.inference import Detail
from evogrove.components.targets.labels import as_labels
from evogrove.components.targets.weights import checked_weights
from evogrove.components.tradeoff.box_search import size_curve, winner
from evogrove.components.tradeoff.evolved_tree import EvolvedTree
from evogrove.components.tradeoff.passes import Pass, Plan, SearchResult
from evogrove.components.tradeoff.verdict import Verdict, compare

_DEFAULT_SECONDS = 120.0
# By default a white box may have this size, or this much for each class if that is more.
_READABLE_SIZE = 25
_READABLE_SIZE_PER_CLASS = 4


@fill_docstring(ENSEMBLE_ENTRIES)
@dataclass(kw_only=True, eq=False, repr=False)
class TradeoffSearch(EnsembleClassifier):
    """Find the best interpretable classifier and the best other one, and compare them.

    A white box is a model that a person can read whole, such as a small tree or a rule list. A
    grey box can be read in part, and a black box cannot be read.

    Parameters
    ----------
    preset : {"default", "paper"}, default="default"
        By default each box type, and AutoVoter, has a search of its own. "paper" runs one joint
        search, as Freitas published it.
    time_budget : float or list of float, default=None
        Seconds for one pass over all searches and seeds; 120 if no limit is given. Each value of a
        list gets a whole pass.
    generations : int, default=None
        Stop each search after this many batches of trials.
    candidates : int, default=None
        Stop each search after this many trials.
    population : int, default=None
        The number of trials in a batch; 2 by default.
    seeds : int, default=2
        How often each search runs. All runs use the same folds.
    max_complexity : int, default=None
        The largest size that the white box may have. By default it is 25, or 4 for each class if
        that is more. The paper's preset has no limit by default.
    tolerance : float, default=0.01
        The loss up to which `verdict` recommends the white box.
    metric : str or callable, default="roc_auc"
        What the searches optimise: a scikit-learn scorer, its name, or "module:attribute".
    $decision
    $column_types
    text : list of str, default=None
        This search does not read words, so naming a column here is an error.
    $drop
    $execution
    $random_state

    Attributes
    ----------
    white_ : SearchResult
        The search that found the best white box, with its `best` trial and fitted `model`.
    other_ : SearchResult
        The search that found the best model that is no white box.
    results_ : list of SearchResult
        The result of every search.
    curve_ : list of Trial
        The white boxes that beat every smaller one, including those over the size limit.
    max_complexity_ : int or None
        The size limit that was used.
    selections_ : DataFrame
        How often each algorithm and box type won a search.
    interrupted_ : bool
        Whether the searches were ended early, as by Ctrl-C.
    trial_metric_ : str
        The name of the trials' scores: that of the metric, or "cost_avoided" with `costs`.
    model_ : Ensemble
        The better model of `white_` and `other_` on validation rows, which `predict` uses.
    $model_attributes
    $class_attributes
    $table_attributes

    See Also
    --------
    AutoVoter : Searches for the most accurate ensemble alone.
    SurrogateExplainer : Imitates a black box with a small tree, instead of replacing it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import train_test_split
    >>> from evogrove import TradeoffSearch
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    >>> search = TradeoffSearch(candidates=1, seeds=1, cv=2, random_state=0).fit(X_train, y_train)
    >>> search.verdict(X_test, y_test).sentence  # doctest: +ELLIPSIS
    '38 test rows are too few to tell which to ship. ...'
    """

    time_budget: float | Sequence[float] | None = None  # type: ignore[assignment]
    metric: Any = "roc_auc"
    seeds: int = 2
    max_complexity: int | None = None
    tolerance: float = 0.01

    # These settings of an ensemble search are fixed here, and so are no parameters.
    voting: str = field(default="auto", init=False)
    space: None = field(default=None, init=False)
    onnx: bool = field(default=False, init=False)
    monotone: None = field(default=None, init=False)
    class_weight: None = field(default=None, init=False)
    member_time_limit: None = field(default=None, init=False)
    cache_mb: float = field(default=DEFAULT_CACHE_MB, init=False)
    max_latency: None = field(default=None, init=False)
    max_size: None = field(default=None, init=False)
    start_from: None = field(default=None, init=False)
    text_model: None = field(default=None, init=False)

    _presets = ("default", "paper")

    def fit(  # type: ignore[override]
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        callbacks_for: Callable[[str], list[Callback]] = lambda name: [],
    ) -> Self:
        """Run the searches, and keep the best white box and the best other model.

        Ctrl-C ends the searches early with a warning, and keeps the best models so far.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The raw rows. They may hold categories, dates and missing values.
        y : array-like of shape (n_samples,)
            Labels of any type.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the fits and for the metric.
        groups : array-like of shape (n_samples,), default=None
            The rows of one group stay in one fold.
        callbacks_for : callable, optional
            It is called with the name of each search as that starts, and returns a list of
            callbacks. Each of those is called with a `Generation` record after every batch.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self.check_settings()
        data = replace(self._training_data(X, y, sample_weight, groups), readable=True)
        self.max_complexity_ = self._size_limit(data.target.width)
        _compile_tree_kernels()
        plan = Plan(
            self.preset, self.seeds, self.generations, self.candidates, self.population,
            self.max_complexity_, self._set_goal(data), self.schema_,
        )  # fmt: skip
        budget = Budget()
        results, extra_results, oversized_trials = [], [], []
        with self._fitting(data, budget) as scheduler:
            for seconds in self._time_budgets():
                if budget.interrupted:
                    break
                one_pass = Pass(plan, scheduler, budget, seconds)
                winners, extras = one_pass.run(callbacks_for)
                results += winners
                extra_results += extras
                oversized_trials += one_pass.larger
        self.trial_metric_ = "cost_avoided" if self.costs else self.metric_.name
        self.interrupted_ = budget.interrupted
        self.n_fits_ = scheduler.fits
        self.results_ = results
        self.selections_ = _count_selections(results)
        finalists = results + extra_results
        self.white_ = self._best(finalists, white=True)
        self.other_ = self._best(finalists, white=False)
        refitted = {result.best.tree: result.best for result in finalists}  # with their true sizes
        trials = chain(oversized_trials, *(result.trials for result in finalists))
        self.curve_ = size_curve(refitted.get(trial.tree, trial) for trial in trials)
        best = max(self.white_, self.other_, key=lambda result: result.best.score)
        self._keep(replace(best.model, label=self._label))
        budget.warn_if_interrupted()
        return self

    def verdict(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Verdict:
        """Compare the best white box with the best other model, each with its stored decision.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            Rows that `fit` did not get.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the metric.
        groups : array-like of shape (n_samples,), default=None
            The intervals resample the rows of one group together.

        Returns
        -------
        verdict : Verdict
            It holds the white box's `loss` with a 95% `interval`, `recommend_white`, whether that
            is `conclusive`, and a `sentence` that says so.
        """
        white, other = self.white_, self.other_
        verdict = compare(
            (f"{white.best.algorithm}, size {white.best.size:,}", other.best.algorithm),
            self.scores_of(white.model, X, y, sample_weight, groups),
            self.scores_of(other.model, X, y, sample_weight, groups),
            self.tolerance,
            self.interrupted_,
        )
        if verdict.recommend_white:
            return verdict
        return replace(verdict, sentence=verdict.sentence + self._larger_white_box_hint())

    def scores_of(
        self,
        model: Ensemble,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Scores:
        """Score one of the searches' models as `verdict` does, on the rows of a known class.

        Parameters
        ----------
        model : Ensemble
            The `model` of one of `results_`.
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            Rows that `fit` did not get.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the metric.
        groups : array-like of shape (n_samples,), default=None
            The intervals resample the rows of one group together.

        Returns
        -------
        scores : Scores
            It holds the `figures` by name, and a `table` of them with their 95% intervals.
        """
        frame = self._new_frame(X)
        labels = as_labels(y, len(frame))
        weights = checked_weights(sample_weight, len(frame))
        seen = self.goal_.target.encode(labels) >= 0
        if not seen.any():
            raise InputError("No held-out row has a class of the training rows. Check the labels.")
        weights = None if weights is None else weights[seen]
        groups = None if groups is None else np.asarray(groups)[seen]
        scorer = Scorer.for_goal(self.goal_, labels[seen], weights, groups)
        return scorer.score(model.predictions(frame[seen]))

    def check_settings(self) -> None:
        super().check_settings()
        for name in ("seeds", "max_complexity"):
            validation.check_count(name, getattr(self, name))
        validation.check_share("tolerance", self.tolerance)

    @property
    def _detail(self) -> Detail:
        return "plain"

    def _time_budgets(self) -> list[float | None]:
        """Return the seconds for each pass."""
        if isinstance(self.time_budget, Sequence):
            return list(self.time_budget)
        if self.time_budget is None and not (self.generations or self.candidates):
            return [_DEFAULT_SECONDS]
        return [self.time_budget]

    def _size_limit(self, n_classes: int) -> int | None:
        if self.max_complexity or self.preset == "paper":
            return self.max_complexity
        return max(_READABLE_SIZE, _READABLE_SIZE_PER_CLASS * n_classes)

    def _larger_white_box_hint(self) -> str:
        """Return a sentence if only the size limit kept out a white box that is good enough."""
        needed = self.other_.best.score - self.tolerance
        if not self.max_complexity_ or self.white_.best.score >= needed:
            return ""
        smallest = next((trial for trial in self.curve_ if trial.score >= needed), None)
        if smallest is None or smallest.size <= self.max_complexity_:
            return ""
        return (
            f" On validation rows a larger white box ({smallest.algorithm}, size "
            f"{smallest.size:,}) is within the tolerance; raise `max_complexity` to allow it."
        )

    def _best(self, results: list[SearchResult], white: bool) -> SearchResult:
        """Return the result with the best white box, or with the best other model."""
        by_trial = {r.best: r for r in results if (r.best.box == "white") == white}
        if by_trial:
            return by_trial[winner(by_trial)]
        if self.interrupted_:
            raise KeyboardInterrupt
        raise InputError(
            f"No {'white box' if white else 'grey or black box'} could be fitted in the "
            "time allowed. Raise the time budget."
        )


def _compile_tree_kernels() -> None:
    """Have Numba compile before the workers start, where no fit's time limit can cut it short."""
    tree = EvolvedTree(generations=1, category_counts=(0, 0))
    tree.fit(np.arange(40.0).reshape(20, 2), np.arange(20) % 2)


def _count_selections(results: list[SearchResult]) -> pd.DataFrame:
    winners = pd.DataFrame(
        [(result.search, result.best.box, result.best.algorithm) for result in results],
        columns=["search", "box", "algorithm"],
    )
    return winners.value_counts().rename("selected").reset_index()
