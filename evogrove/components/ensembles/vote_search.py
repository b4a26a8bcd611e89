"""The estimator that the evolver and AutoVoter share: rows in, search, refit, predictions out."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import FitFailedWarning

from evogrove.components import settings
from evogrove.components.budget import Budget
from evogrove.components.ensembles.classifier import EnsembleClassifier
from evogrove.components.ensembles.learners.catalogue import learner_of
from evogrove.components.ensembles.members.cache import MemberCache
from evogrove.components.ensembles.members.checkpoint import Checkpoint, stored_seed
from evogrove.components.ensembles.members.context import (
    DEFAULT_CACHE_MB,
    SearchContext,
    default_member_time_limit,
)
from evogrove.components.ensembles.members.fitting import TrainingData
from evogrove.components.ensembles.members.refit import fit_ensemble
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.search.leaderboard import leaderboard
from evogrove.components.ensembles.search.strategy import Strategy, run_search
from evogrove.components.ensembles.spaces.loading import BUILT_IN, data_shape, load_space
from evogrove.components.ensembles.spaces.space import Space
from evogrove.components.ensembles.tree import VoteKind
from evogrove.components.events import Callback
from evogrove.components.execution.executor import open_executor
from evogrove.components.tables.splitting import Fold, make_folds
from evogrove.components.tables.weights import class_weighted

DEFAULT_SECONDS = 60.0


@dataclass(kw_only=True, eq=False, repr=False)
class VoteSearch(EnsembleClassifier, ABC):
    """Subclasses choose the strategy. `AutoVoter` documents the parameters and attributes."""

    voting: str = "auto"
    class_weight: str | Mapping[Any, float] | None = None
    space: Any = None
    onnx: bool = False
    member_time_limit: float | None = None
    cache_mb: float = DEFAULT_CACHE_MB
    checkpoint: str | Path | None = None

    _thesis_space: ClassVar[str]
    _thesis_folds: ClassVar[int]

    @abstractmethod
    def _thesis_budget(self) -> Budget: ...

    @abstractmethod
    def _strategy(self, evaluator: Evaluator, space: Space) -> Strategy: ...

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
        data = self._class_weighted(self._training_data(X, y, sample_weight, groups, self._seed()))
        space = self._space(data)
        checkpoint = Checkpoint(Path(self.checkpoint), data) if self.checkpoint else None
        with (
            budget.stopping_on_signals(),
            open_executor(data, self.n_jobs, self.scheduler) as executor,
        ):
            limit = self.member_time_limit or default_member_time_limit(budget, data)
            context = SearchContext(data, executor, budget, limit, self.cache_mb, checkpoint)
            strategy = self._strategy(Evaluator(MemberCache(context), self.metric_), space)
            self.stopped_by_ = run_search(strategy, list(callbacks))
            self._keep(fit_ensemble(strategy.best, strategy.evaluator.cache, self.schema_))
        self._record(strategy)
        return self

    def check_settings(self) -> None:
        super().check_settings()
        settings.check_choice("voting", self.voting, ("auto", "hard", "soft"))
        if not isinstance(self.class_weight, Mapping):
            settings.check_choice("class_weight", self.class_weight, (None, "balanced"))
        for name in ("time_budget", "member_time_limit", "cache_mb"):
            settings.check_positive(name, getattr(self, name))

    def _budget(self) -> Budget:
        limits = (self.time_budget, self.generations, self.candidates)
        if any(limit is not None for limit in limits):
            return Budget(*limits)
        return self._thesis_budget() if self.preset == "thesis" else Budget(DEFAULT_SECONDS)

    def _vote_kind(self) -> VoteKind:
        if self.voting == "auto":
            on_labels = not self.metric_.needs_probabilities
            return "hard" if self.preset == "thesis" and on_labels else "soft"
        return "hard" if self.voting == "hard" else "soft"

    def _seed(self) -> int:
        stored = stored_seed(Path(self.checkpoint)) if self.checkpoint else None
        return settings.draw_seed(self.random_state) if stored is None else stored

    def _class_weighted(self, data: TrainingData) -> TrainingData:
        weights = class_weighted(self.class_weight, self.classes_[data.y], data.weights)
        if isinstance(self.class_weight, Mapping):  # costs, which the metric must see too
            return replace(data, weights=weights, fit_weights=weights)
        return replace(data, fit_weights=weights)

    def _folds(self, y: np.ndarray, groups: Any, features: int, seed: int) -> list[Fold]:
        if self.preset == "thesis":
            return make_folds(self._thesis_folds if self.cv is None else self.cv, y, groups, seed)
        return super()._folds(y, groups, features, seed)

    def _space(self, data: TrainingData) -> Space:
        built_in = BUILT_IN / (self._thesis_space if self.preset == "thesis" else "default.yaml")
        shape = data_shape(len(data.y), data.category_counts, data.target.width)
        source = built_in if self.space is None else self.space
        return load_space(
            source, shape, lambda step: not self.onnx or learner_of(step).faithful_in_onnx(step)
        )

    def _record(self, strategy: Strategy) -> None:
        context = strategy.evaluator.cache.context
        self.cv_score_ = strategy.evaluator.score(self.tree_)
        self.leaderboard_ = leaderboard(self.tree_, strategy.evaluator)
        self.failures_ = {str(member): cause for member, cause in context.failures.items()}
        self.n_evaluations_ = strategy.evaluations
        self.n_fits_ = context.fits
        self.fit_seconds_ = context.fit_seconds
        self.hit_time_limit_ = context.budget.hit_time_limit
        if context.failures:
            warnings.warn(
                f"Some members were skipped. {context.failure_summary}",
                FitFailedWarning,
                stacklevel=3,
            )
