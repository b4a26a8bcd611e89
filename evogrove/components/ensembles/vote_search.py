"""The estimator that the evolver and AutoVoter share: rows in, search, refit, predictions out."""

import warnings
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import FitFailedWarning

from evogrove.components.base import validation
from evogrove.components.base.budget import Budget
from evogrove.components.base.events import Callback, start_threads
from evogrove.components.ensembles.classifier import EnsembleClassifier
from evogrove.components.ensembles.members.cache import DEFAULT_CACHE_MB, MemberCache
from evogrove.components.ensembles.members.checkpoint import stored_header
from evogrove.components.ensembles.members.learnt import LearntFeatures
from evogrove.components.ensembles.members.scheduler import usual_fit_limit
from evogrove.components.ensembles.members.training_data import TrainingData
from evogrove.components.ensembles.monotone import checked_monotone, feature_signs
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.search.finishing import finish, validation_score
from evogrove.components.ensembles.search.leaderboard import leaderboard
from evogrove.components.ensembles.search.presets import (
    Preset,
)
from evogrove.components.ensembles.search.strategy import Strategy, run_search
from evogrove.components.ensembles.searching import EnsembleEstimator
from evogrove.components.ensembles.spaces.loading import BUILT_IN, data_shape, load_space
from evogrove.components.ensembles.spaces.space import Space
from evogrove.components.tables.inference import Detail, detail_for
from evogrove.components.tables.splitting import Fold
from evogrove.components.targets.target import Classes
from evogrove.components.targets.weights import class_factors, class_weighted


@dataclass(kw_only=True, eq=False, repr=False)
class VoteSearch(EnsembleEstimator):
    """Subclasses choose the preset. `AutoVoter` documents the parameters and attributes."""

    voting: str = "auto"
    monotone: Mapping[str, str] | None = None
    space: Any = None
    onnx: bool = False
    member_time_limit: float | None = None
    cache_mb: float = DEFAULT_CACHE_MB

    @abstractmethod
    def _preset(self) -> Preset: ...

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
        y : labels of any type, or a regressor's numbers, of shape (n_samples,)
        sample_weight : weights for the fits and for the metric, of shape (n_samples,)
        groups : rows of one group stay in one fold, of shape (n_samples,)
        callbacks : each is called with a `Generation` after every generation
        """
        self.check_settings()
        preset, limits = self._preset(), (self.time_budget, self.generations, self.candidates)
        budget = Budget(*limits) if any(limits) else Budget(**preset.limits)
        data = self._training_data(X, y, sample_weight, groups)
        monotone = checked_monotone(self.monotone, self.schema_, data.target.width)
        goal = self._set_goal(data, constrained=bool(monotone))
        data.signs = feature_signs(monotone, self.schema_, goal.positive)
        budget.per_fit = self.member_time_limit or usual_fit_limit(budget.seconds, len(data.folds))
        space = self._space(preset, data)
        with self._fitting(data, budget) as scheduler:
            start_threads(callbacks := list(callbacks))
            evaluator = Evaluator(MemberCache(scheduler, self.cache_mb), goal, preset.calibrates)
            strategy = preset.strategy(evaluator, space, budget, data.seed)
            reason = run_search(strategy, callbacks)
            self._keep(finish(strategy.best, strategy.evaluator, budget, self.schema_, monotone))
        self.stopped_by_ = "interrupt" if budget.interrupted else reason
        self._record(strategy)
        return self

    def check_settings(self) -> None:
        super().check_settings()
        validation.check_choice("voting", self.voting, ("auto", "hard", "soft"))
        for name in ("time_budget", "member_time_limit", "cache_mb"):
            validation.check_positive(name, getattr(self, name))

    def _training_data(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> TrainingData:
        data = super()._training_data(X, y, sample_weight, groups)
        if self._detail != "plain":
            data.learnt = LearntFeatures.needed(data.category_counts, self.schema_.texts, data.seed)
        return data

    @property
    def _detail(self) -> Detail:
        stored = stored_header(self.checkpoint)
        return "plain" if stored and stored.version == 1 else detail_for(self.preset, self.onnx)

    def _folds(self, y: np.ndarray, groups: Any, features: int, seed: int) -> list[Fold]:
        return self._preset().folds(self.cv, y, groups, features, seed)

    def _space(self, preset: Preset, data: TrainingData) -> Space:
        shape = data_shape(
            len(data.y), self.schema_.plain.category_counts, data.target.width, data.skew
        )
        source = self.space
        if source is None:
            source = BUILT_IN / (preset.space_file or self._space_file)
        return load_space(source, shape, self.onnx, monotone=data.signs is not None)

    def _record(self, strategy: Strategy) -> None:
        failures, scheduler = strategy.cache.failures, strategy.cache.scheduler
        self.cv_score_ = validation_score(self.model_, strategy.evaluator)
        self.leaderboard_ = leaderboard(self.model_, strategy.evaluator)
        self.failures_ = {str(member): cause for member, cause in failures.items()}
        packages = {family.fixed.name.partition(".")[0] for family in strategy.space.families}
        self.libraries_ = sorted(packages - {"evogrove"})
        self.n_evaluations_ = strategy.evaluations
        self.n_fits_ = scheduler.fits
        self.fit_seconds_ = scheduler.fit_seconds
        self.hit_time_limit_ = strategy.budget.hit_time_limit
        if failures:
            warnings.warn(
                f"Some members were skipped. {failures}",
                FitFailedWarning,
                stacklevel=3,
            )


@dataclass(kw_only=True, eq=False, repr=False)
class ClassVoteSearch(EnsembleClassifier, VoteSearch):
    class_weight: str | Mapping[Any, float] | None = None

    def check_settings(self) -> None:
        super().check_settings()
        if not isinstance(self.class_weight, Mapping):
            validation.check_choice("class_weight", self.class_weight, (None, "balanced"))

    def _training_data(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> TrainingData:
        data = super()._training_data(X, y, sample_weight, groups)
        assert isinstance(data.target, Classes)
        factors = class_factors(self.class_weight, data.target, data.y, data.weights)
        weighted = class_weighted(factors, data.y, data.weights)
        return replace(
            data,
            class_weights=factors,
            fit_weights=weighted,
            weights=weighted if isinstance(self.class_weight, Mapping) else data.weights,
            loss_weights=data.weights if self._preset().calibrates else weighted,
        )
