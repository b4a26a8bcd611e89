"""The estimator that the evolver and AutoVoter share: rows in, search, refit, predictions out."""

import math
import warnings
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.exceptions import FitFailedWarning

from evogrove.components import settings
from evogrove.components.budget import Budget
from evogrove.components.ensembles.cache import MemberCache, Workshop
from evogrove.components.ensembles.checkpoint import Checkpoint, stored_seed
from evogrove.components.ensembles.fitting import TrainingData
from evogrove.components.ensembles.folds import affordable_folds
from evogrove.components.ensembles.judge import Judge
from evogrove.components.ensembles.leaderboard import leaderboard
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.ensembles.picture import vote_svg
from evogrove.components.ensembles.refit import refit
from evogrove.components.ensembles.space import Space
from evogrove.components.ensembles.space_files import BUILT_IN, data_shape, load_space
from evogrove.components.ensembles.strategy import Strategy, run_search
from evogrove.components.ensembles.traits import converts_to_onnx
from evogrove.components.ensembles.tree import Tree
from evogrove.components.errors import InputError, SearchFailedError
from evogrove.components.events import Callback
from evogrove.components.execution.executor import TIMED_OUT, open_executor
from evogrove.components.metrics import Metric
from evogrove.components.tables.gate import TableEstimator, checked_weights, class_weighted
from evogrove.components.tables.inference import infer_schema
from evogrove.components.tables.labels import as_labels, encode_labels
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import Fold, make_folds

DEFAULT_SECONDS = 60.0
_UNBUDGETED_MEMBER_SECONDS = 600.0


class VoteSearch(ClassifierMixin, TableEstimator, ABC):
    """Subclasses store the parameters and choose the strategy; `AutoVoter` documents both."""

    preset: str
    time_budget: float | None
    generations: int | None
    population: int | None
    candidates: int | None
    metric: Any
    voting: str
    cv: Any
    class_weight: Any
    space: Any
    onnx: bool
    categorical: Iterable[str] | None
    drop: Iterable[str] | None
    day_first: bool | None
    member_time_limit: float | None
    cache_mb: float
    checkpoint: str | Path | None
    scheduler: str | None
    n_jobs: int | None
    random_state: Any

    _thesis_space: str
    _thesis_folds: int

    @abstractmethod
    def _thesis_budget(self) -> Budget: ...

    @abstractmethod
    def _strategy(self, workshop: Workshop, metric: Metric, space: Space) -> Strategy: ...

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        callbacks: Iterable[Callback] = (),
    ) -> Self:
        """Search, then refit the best tree on all rows.

        Parameters
        ----------
        X : DataFrame or array of shape (n_samples, n_features)
        y : labels of any type, of shape (n_samples,)
        sample_weight : weights for the fits and for the metric, of shape (n_samples,)
        groups : rows of one group stay in one fold, of shape (n_samples,)
        callbacks : each is called with a `Generation` after every generation
        """
        self.check_settings()
        budget = self._budget()
        frame = self._training_frame(X)
        classes, codes = encode_labels(as_labels(y, len(frame)))
        self.classes_, metric = classes, Metric(self.metric, classes)
        schema = infer_schema(frame, self.categorical, self.drop, self.day_first)
        data = self._training_data(
            schema, frame, codes, checked_weights(sample_weight, len(frame)), groups
        )
        space = self._space(data)
        checkpoint = Checkpoint(Path(self.checkpoint), data) if self.checkpoint else None
        with (
            budget.stopping_on_signals(),
            open_executor(data, self.n_jobs, self.scheduler) as executor,
        ):
            limit = self.member_time_limit or member_time_limit(budget, data)
            workshop = Workshop(data, executor, budget, limit, self.cache_mb * 2**20, checkpoint)
            strategy = self._strategy(workshop, metric, space)
            self.stopped_by_ = run_search(strategy, list(callbacks))
            self.model_ = fit_ensemble(strategy.best, strategy.judge, schema, classes)
        self._record(strategy)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The labels, of shape (n_samples,), as they were given to `fit`."""
        frame = self._new_frame(X)
        return self.model_.predict(frame)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (n_samples, n_classes); a hard vote gives its vote shares."""
        frame = self._new_frame(X)
        return self.model_.predict_proba(frame)

    def _notebook_svg(self) -> str:
        return vote_svg(self.tree_)

    def check_settings(self) -> None:
        settings.check_choice("preset", self.preset, ("default", "thesis"))
        settings.check_choice("voting", self.voting, ("auto", "hard", "soft"))
        if not isinstance(self.class_weight, Mapping):
            settings.check_choice("class_weight", self.class_weight, (None, "balanced"))
        for name in ("generations", "population", "candidates"):
            settings.check_count(name, getattr(self, name))
        for name in ("time_budget", "member_time_limit", "cache_mb"):
            settings.check_positive(name, getattr(self, name))

    def _budget(self) -> Budget:
        limits = (self.time_budget, self.generations, self.candidates)
        if any(limit is not None for limit in limits):
            return Budget(*limits)
        return self._thesis_budget() if self.preset == "thesis" else Budget(DEFAULT_SECONDS)

    def _vote_kind(self, metric: Metric) -> Literal["hard", "soft"]:
        if self.voting == "auto":
            return "hard" if self.preset == "thesis" and not metric.needs_probabilities else "soft"
        return "hard" if self.voting == "hard" else "soft"

    def _training_data(
        self,
        schema: Schema,
        frame: pd.DataFrame,
        y: np.ndarray,
        weights: np.ndarray | None,
        groups: Any,
    ) -> TrainingData:
        seed = stored_seed(Path(self.checkpoint)) if self.checkpoint else None
        seed = settings.draw_seed(self.random_state) if seed is None else seed
        fit_weights = class_weighted(self.class_weight, self.classes_[y], weights)
        if isinstance(self.class_weight, Mapping):  # costs, which the metric must see too
            weights = fit_weights
        folds = self._folds(y, groups, len(schema.features), seed)
        X = schema.encode(frame, np.float32)
        return TrainingData(
            X, y, int(y.max()) + 1, schema.category_counts, folds, seed, weights, fit_weights
        )

    def _folds(self, y: np.ndarray, groups: Any, features: int, seed: int) -> list[Fold]:
        if self.preset == "thesis":
            return make_folds(self._thesis_folds if self.cv is None else self.cv, y, groups, seed)
        return affordable_folds(self.cv, y, groups, features, seed)

    def _space(self, data: TrainingData) -> Space:
        built_in = BUILT_IN / (self._thesis_space if self.preset == "thesis" else "default.yaml")
        shape = data_shape(len(data.y), data.category_counts, data.n_classes)
        source = built_in if self.space is None else self.space
        return (
            load_space(source, shape, converts_to_onnx) if self.onnx else load_space(source, shape)
        )

    def _record(self, strategy: Strategy) -> None:
        workshop = strategy.judge.cache.workshop
        self.schema_, self.tree_ = self.model_.schema, self.model_.tree
        self.cv_score_ = strategy.judge.score(self.tree_)
        self.leaderboard_ = leaderboard(self.tree_, strategy.judge)
        self.failures_ = {str(member): cause for member, cause in workshop.failures.items()}
        self.n_evaluations_, self.n_fits_, self.fit_seconds_ = (
            strategy.evaluations,
            workshop.fits,
            workshop.fit_seconds,
        )
        self.hit_time_limit_ = workshop.budget.hit_time_limit
        if workshop.failures:
            warnings.warn(
                f"Some members were skipped. {_causes(workshop)}", FitFailedWarning, stacklevel=3
            )


def member_time_limit(budget: Budget, data: TrainingData) -> float:
    """One fit may take half the budget's share of a fold, and at most a quarter of the budget."""
    if math.isinf(budget.seconds):
        return _UNBUDGETED_MEMBER_SECONDS
    return max(0.5, budget.seconds / max(4, 2 * min(len(data.folds), 5)))


def whole_cache_judge(workshop: Workshop, metric: Metric) -> Judge:
    return Judge(MemberCache(workshop, range(len(workshop.data.folds))), metric)


def fit_ensemble(tree: Tree | None, judge: Judge, schema: Schema, classes: np.ndarray) -> Ensemble:
    """Refit a search's best tree, or say why there is none."""
    cache = judge.cache
    shop = cache.workshop
    if tree is not None and (result := refit(tree, cache)):
        calibrations = {member: cache.entries[member].calibration for member in result.fitted}
        return Ensemble(
            schema,
            classes,
            shop.data.class_shares,
            result.tree,
            result.fitted,
            calibrations,
            result.rows,
        )
    if shop.budget.interrupted:
        raise KeyboardInterrupt
    if set(shop.failures.values()) <= {TIMED_OUT}:
        raise InputError(
            f"No member could be fitted in the time allowed ({shop.budget.seconds:g} s in all, "
            f"{shop.member_time_limit:g} s a fit). Raise the time budget or the member time limit."
        )
    raise SearchFailedError(f"Every candidate failed. {_causes(shop)} Check the search space.")


def _causes(workshop: Workshop) -> str:
    causes = Counter(
        f"{member.classifier.title}: {cause}" for member, cause in workshop.failures.items()
    )
    return " ".join(f"{count} x {cause.rstrip('.')}." for cause, count in causes.most_common(5))
