"""The base of the ensemble searches, and its two forms: for classes and for numbers.

`VoteSearch.fit` shows a whole search: encode the rows, start the workers, let the preset's
strategy build votes from cached out-of-fold predictions, and refit the best vote.
"""

from __future__ import annotations

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import BaseCrossValidator

from evogrove.components.base import validation
from evogrove.components.base.budget import OVERTIME, Budget, OvertimeWarning
from evogrove.components.base.errors import InputError, SettingError
from evogrove.components.base.events import Callback, start_threads
from evogrove.components.base.start_from import NONE, InheritanceWarning, earlier_model
from evogrove.components.ensembles.estimators.predicting import (
    ClassPredicting,
    NumberPredicting,
    VotePredicting,
)
from evogrove.components.ensembles.members.cache import DEFAULT_CACHE_MB, MemberCache
from evogrove.components.ensembles.members.checkpoint import open_checkpoint, stored_header
from evogrove.components.ensembles.members.footprint import model_mb
from evogrove.components.ensembles.members.learnt import LearntFeatures
from evogrove.components.ensembles.members.scheduler import (
    FitScheduler,
    limit_fits,
)
from evogrove.components.ensembles.members.tasks import import_runtime
from evogrove.components.ensembles.members.training_data import TrainingData
from evogrove.components.ensembles.model import ClassEnsemble, Ensemble
from evogrove.components.ensembles.monotone import check_monotone, checked_monotone, feature_signs
from evogrove.components.ensembles.picture import vote_svg
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.search.final_model import (
    base_footprint,
    finish_within_limits,
    fold_skills,
    validation_score,
)
from evogrove.components.ensembles.search.leaderboard import feature_table, leaderboard
from evogrove.components.ensembles.search.limits import ServingLimits
from evogrove.components.ensembles.search.presets import FlatVote, Preset
from evogrove.components.ensembles.search.refit_only import RefitOnly
from evogrove.components.ensembles.search.strategy import Strategy, run_search
from evogrove.components.ensembles.search.text_trial import TextTrial
from evogrove.components.ensembles.search.warm_start import (
    Allowed,
    check_parent,
    forgotten_settings,
    inherit,
)
from evogrove.components.ensembles.spaces.loading import BUILT_IN, load_space, shape_of
from evogrove.components.ensembles.spaces.space import Space
from evogrove.components.execution.factory import count_workers, open_executor
from evogrove.components.tables.encoder import Encoder
from evogrove.components.tables.encoder_files import load_encoder
from evogrove.components.tables.estimator import TableEstimator
from evogrove.components.tables.frames import as_frame
from evogrove.components.tables.growing import with_calendar
from evogrove.components.tables.inference import ColumnWarning, Detail, detail_for
from evogrove.components.tables.parsing.durations import HOURS_FIRST
from evogrove.components.tables.parsing.spelling import Spelling
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.seen_rows import SeenRows
from evogrove.components.tables.structure.finding import find_structure
from evogrove.components.tables.structure.groups import codes_of
from evogrove.components.tables.structure.structure import Structure
from evogrove.components.targets.class_goal import ClassGoal
from evogrove.components.targets.goal import Goal, GoalWarning, NumberGoal
from evogrove.components.targets.label import Label
from evogrove.components.targets.labels import as_labels
from evogrove.components.targets.number_metrics import NumberMetric
from evogrove.components.targets.target import (
    Classes,
    Standardised,
    Target,
    are_durations,
    as_floats,
)
from evogrove.components.targets.weights import checked_weights, class_factors, class_weighted


@dataclass(kw_only=True, eq=False, repr=False)
class VoteSearch(VotePredicting, TableEstimator, ABC):
    """An estimator whose `fit` searches over members and ends in an `Ensemble`.

    The public subclasses choose the `_preset`, and document the parameters and attributes.
    """

    metric: Any
    cv: int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]] | None = None
    time_column: str | None = None
    group_column: str | None = None
    gap: str | float | None = None
    checkpoint: str | Path | None = None
    scheduler: str | None = None
    n_jobs: int | None = None
    voting: str = "auto"
    monotone: Mapping[str, str] | None = None
    space: str | Path | Mapping[str, Any] | list[BaseEstimator | str] | None = None
    onnx: bool = False
    member_time_limit: float | None = None
    cache_mb: float = DEFAULT_CACHE_MB
    max_latency: float | None = None
    max_size: float | None = None
    start_from: Any = None
    text_model: str | os.PathLike[str] | Encoder | None = None

    _target_kind: ClassVar[type[Target]]
    _space_file: ClassVar[str]

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        callbacks: Iterable[Callback] = (),
    ) -> Self:
        """Search for the best tree of votes, then refit it on all rows.

        Ctrl-C ends the search early with a warning, and keeps the best model so far.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The raw rows. They may hold categories, dates, text and missing values.
        y : array-like of shape (n_samples,)
            Labels of any type for a classifier. For a regressor, numbers or durations, which are
            predicted in seconds.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the fits and for the metric.
        groups : array-like of shape (n_samples,), default=None
            The rows of one group stay in one fold. They take the place of `group_column`.
        callbacks : iterable of callables, default=()
            Each is called with a `Generation` record after every generation.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self.check_settings()
        callbacks = list(callbacks)
        preset = self._preset()
        parent = earlier_model(self.start_from, "earlier_ensemble")
        only_refits = self.generations == 0 and parent is not None
        limits = (self.time_budget, 1 if only_refits else self.generations or None, self.candidates)
        encoder = self._encoder(parent)
        budget = Budget(*limits) if any(limits) else Budget(**preset.limits)
        data = self._training_data(X, y, sample_weight, groups)
        monotone = checked_monotone(self.monotone, self.schema_, data.target.width)
        goal = self._set_goal(data, bool(monotone), parent)
        limit_fits(budget, len(data.folds), self.member_time_limit)
        self.text_model_note_ = ""
        if encoder:
            data = self._embedding(encoder, data, as_frame(X), budget, only_refits and parent)
            budget.restart()
        data.signs = feature_signs(monotone, self.schema_, goal.positive)
        with budget.paused():  # a first search must do as well as a second, which imports nothing
            space = self._inheriting(self._space(preset, data), parent, data, monotone)
            import_runtime()
        frame, schema = as_frame(X), self.schema_
        with self._fitting(data, budget) as scheduler:
            start_threads(callbacks)
            evaluator = Evaluator(MemberCache(scheduler, self.cache_mb), goal, preset.calibrates)
            scheduler.measures = True
            if self.max_latency or self.max_size:
                base = base_footprint(evaluator, schema, frame)
                evaluator.limits = ServingLimits(self.max_latency, self.max_size, base)
            make_strategy = RefitOnly if only_refits else preset.strategy
            strategy = make_strategy(evaluator, space, budget, data.seed)
            reason = run_search(strategy, callbacks)
            model, self.row_latency_ms_ = finish_within_limits(
                strategy.best, strategy.evaluator, budget, schema, monotone, frame
            )
        if monotone:
            check_monotone(model, frame)
        model = replace(
            model, label=self._label, seen=SeenRows.of(schema.without_embeddings(data.X))
        )
        if self.max_size is None:
            model = replace(model, tried=tuple(strategy.tried))
        elif model_mb(model) > self.max_size:
            model = replace(model, seen=None)
        self._keep(model)
        self.stopped_by_ = "interrupt" if budget.interrupted else reason
        self._record(strategy)
        budget.warn_if_interrupted()
        return self

    def check_settings(self) -> None:
        super().check_settings()
        validation.check_choice("voting", self.voting, ("auto", "hard", "soft"))
        for name in ("member_time_limit", "cache_mb", "max_latency", "max_size"):
            validation.check_positive(name, getattr(self, name))
        if self.preset == "thesis" and self.start_from not in (None, NONE):
            raise InputError("The thesis preset always starts afresh. Leave out one of the two.")
        if not isinstance(self.text_model, str | os.PathLike | Encoder | None):
            raise SettingError("text_model", "must be a name on Hugging Face, a folder or 'none'.")
        if self.text_model not in (None, NONE) and detail_for(self.preset, self.onnx) != "words":
            other = "`onnx`" if self.onnx else "the thesis preset"
            raise InputError(f"With {other} no text is read. Leave out that or `text_model`.")

    @property
    def _least_generations(self) -> int:
        return 1 if self.start_from in (None, NONE) else 0

    def __sklearn_clone__(self) -> Self:
        """Clone the parameters, but not the model to start from, which must stay fitted."""
        afresh = self._afresh()
        twin: Self = super(VoteSearch, afresh).__sklearn_clone__()
        twin.start_from = afresh if self.start_from is self else self.start_from
        return twin

    @property
    def model_mb_(self) -> float:
        return model_mb(self.model_)

    @abstractmethod
    def goal(
        self,
        target: Target,
        y: np.ndarray,
        parent: object = None,
        class_weights: np.ndarray | None = None,
    ) -> Goal:
        """Return what the parameters ask of a model, as `fit` stores it in `goal_`.

        Parameters
        ----------
        target : Target
            The classes or numbers that the model is to predict.
        y : ndarray of shape (n_samples,)
            The training labels, as the target encodes them.
        parent : Ensemble, default=None
            The model to start from, whose positive class is kept.
        class_weights : ndarray of shape (n_classes,), default=None
            The weight of each class in the decision. A regressor ignores it.

        Returns
        -------
        goal : Goal
            The metric, with a classifier's costs and threshold or a regressor's coverage.
        """

    def _preset(self) -> Preset:
        """Return the way to search: its space, folds, default limits and strategy."""
        return FlatVote(self.voting, self.population)

    @property
    def _metric(self) -> Any:
        if self.metric is not None:
            return self.metric
        return "f1_weighted" if self.preset == "thesis" else self._target_kind.default_metric

    @property
    def _detail(self) -> Detail:
        header = stored_header(self.checkpoint)
        if header and header.version == 1:  # its fits were made on the plain encoding
            return "plain"
        return detail_for(self.preset, self.onnx)

    def _training_data(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, groups: ArrayLike | None
    ) -> TrainingData:
        """Check and encode the arguments of `fit`, make the folds, and set `schema_`."""
        frame = self._training_frame(X)
        header = stored_header(self.checkpoint)
        seed = validation.draw_seed(self.random_state) if header is None else header.seed
        target, encoded_y = self._target_kind.of(as_labels(y, len(frame)))
        version = header.version if header else None
        structure = self._structure(frame, encoded_y, groups, as_released=version in (1, 2, 3))
        self.time_column_, self.group_column_ = structure.time_column, structure.group_column
        self.split_reason_ = structure.reason
        keys = [structure.key_column] if groups is None else []
        schema = self._infer_schema(frame, version, list(filter(None, keys)))
        self.schema_ = schema = with_calendar(schema, structure.time_column)
        weights = checked_weights(sample_weight, len(frame))
        self._label = Label(
            name=_name_of(y),
            spelling=Spelling(clock=HOURS_FIRST) if are_durations(y) else None,
            metric=self._metric if isinstance(self._metric, str) else None,
            weighted=weights is not None,
            weight_column=_name_of(sample_weight),
            group_column=structure.group_column,
            time_column=structure.time_column,
        )
        classes = 0 if target.labels is None or version in (1, 2, 3) else target.width
        data = TrainingData(
            X=schema.encode(frame, np.float32),
            y=encoded_y,
            target=target,
            category_counts=schema.category_counts,
            folds=self._preset().folds(
                self.cv,
                target.strata(encoded_y),
                structure,
                len(schema.plain.features),
                seed,
                classes,
            ),
            seed=seed,
            schema=schema,
            weights=weights,
            fit_weights=weights,
            loss_weights=weights,
            structure=structure,
        )
        if self._detail != "plain":
            data.learnt = LearntFeatures.needed(data.category_counts, schema.texts, seed)
        return data

    def _encoder(self, parent: object) -> Encoder | None:
        """Load the text model that was asked for, or else take the one that `parent` carries."""
        if self.text_model is None:
            inherits = isinstance(parent, Ensemble) and self._detail == "words"
            return cast(Ensemble, parent).schema.encoder if inherits else None
        if isinstance(self.text_model, Encoder):
            return self.text_model
        return None if self.text_model == NONE else load_encoder(self.text_model)

    def _embedding(
        self,
        encoder: Encoder,
        data: TrainingData,
        frame: pd.DataFrame,
        budget: Budget,
        refitted: object,
    ) -> TrainingData:
        """Add the embeddings if they pay, or as a checkpoint or a `refitted` model has them."""
        trial = TextTrial(encoder, data, frame, budget, count_workers(self.n_jobs))
        if header := stored_header(self.checkpoint):
            choice = trial.keep(header.embedded, "the search that is resumed")
        elif isinstance(refitted, Ensemble) and self.text_model is None:
            choice = trial.keep(refitted.schema.embedded, "the earlier model")
        else:
            choice = trial.choose(self.max_latency, self.max_size)
        self.text_model_note_ = choice.note
        if choice.cut_short:
            warnings.warn(choice.note, ColumnWarning, stacklevel=3)
        data = trial.embedded(choice.columns) if choice.columns else data
        self.schema_ = cast(Schema, data.schema)
        return data

    def _structure(
        self, frame: pd.DataFrame, y: np.ndarray, groups: ArrayLike | None, as_released: bool
    ) -> Structure:
        """Find which rows belong together, unless the caller or an older checkpoint has decided."""
        if given := getattr(self, "_given_structure", None):
            return cast(Structure, given)
        named = [None if name == NONE else name for name in (self.time_column, self.group_column)]
        has_folds = self.cv is not None and not isinstance(self.cv, Integral)
        is_decided = as_released or has_folds or groups is not None or self.preset != "default"
        structure = Structure()
        if not is_decided or any(named) or self.gap:
            columns = (self.time_column, self.group_column if groups is None else NONE)
            structure = find_structure(frame, y, *columns, self.gap, self.day_first)
        if groups is None:
            return structure
        if len(codes := codes_of(pd.Series(np.asarray(groups).ravel()))) != len(frame):
            raise InputError(f"`groups` has {len(codes)} values for {len(frame)} rows. Match them.")
        return replace(structure, groups=codes, group_column=_name_of(groups), are_copies=False)

    def _set_goal(
        self, data: TrainingData, constrained: bool = False, parent: object = None
    ) -> Goal:
        """Set `goal_` and `metric_`, and warn if the goal does not suit the rows."""
        self.goal_ = goal = self.goal(data.target, data.y, parent, data.class_weights)
        self.metric_ = goal.metric
        for caution in goal.cautions(data.y, constrained):
            warnings.warn(caution, GoalWarning, stacklevel=3)
        return goal

    def _space(self, preset: Preset, data: TrainingData) -> Space:
        shape = shape_of(data, self.schema_.plain.category_counts)
        source = self.space
        if source is None:
            source = BUILT_IN / (preset.space_file or self._space_file)
        return load_space(source, shape, self.onnx, monotone=data.signs is not None)

    def _inheriting(
        self, space: Space, parent: object, data: TrainingData, monotone: Mapping[str, str]
    ) -> Space:
        """Add the recipe of an earlier model to the space, and warn of what it has lost."""
        self.inheritance_notes_: list[str] = []
        if parent is None:
            return space
        parent = check_parent(parent, data.target, self.schema_)
        chosen_space = None if self.space is None else space
        allowed = Allowed(chosen_space, self.onnx, getattr(self, "max_features", None))
        recipe = inherit(parent, data, allowed)
        if recipe.tree is None and self.generations == 0:
            raise InputError(
                f"Nothing is left to refit. {' '.join(recipe.notes)} Allow some generations."
            )
        forgotten = forgotten_settings(parent, self.schema_, self._label, monotone)
        self.inheritance_notes_ = [*recipe.notes, *forgotten]
        for note in self.inheritance_notes_:
            warnings.warn(note, InheritanceWarning, stacklevel=3)
        return space.inheriting(recipe.tree, recipe.tried)

    @contextmanager
    def _fitting(self, data: TrainingData, budget: Budget) -> Iterator[FitScheduler]:
        """Open the workers and the checkpoint. Meanwhile, Ctrl-C interrupts the `budget`."""
        checkpoint = open_checkpoint(Path(self.checkpoint), data) if self.checkpoint else None
        with (
            budget.stopping_on_signals(),
            open_executor(data, self.n_jobs, self.scheduler, budget.excuse) as executor,
        ):
            yield FitScheduler(data, executor, checkpoint)

    def _record(self, strategy: Strategy) -> None:
        """Set the attributes that describe the search, and warn of the members that failed."""
        failures, scheduler = strategy.cache.failures, strategy.cache.scheduler
        self.cv_score_ = validation_score(self.model_, strategy.evaluator)
        self.fold_skills_ = fold_skills(self.model_, strategy.evaluator)
        self.leaderboard_ = leaderboard(self.model_, strategy.evaluator)
        self.features_ = feature_table(self.model_, strategy.feature_gains)
        self.unlimited_cv_score_ = _unlimited_score(self.model_, strategy)
        self.failures_ = {str(member): str(cause) for member, cause in failures.items()}
        packages = {family.fixed.name.partition(".")[0] for family in strategy.space.families}
        self.libraries_ = sorted(packages - {"evogrove"})
        self.n_evaluations_ = strategy.evaluations
        self.n_fits_ = scheduler.fits
        self.fit_seconds_ = scheduler.fit_seconds
        self.hit_time_limit_ = strategy.budget.hit_time_limit
        self.overran_ = strategy.budget.overran
        if self.overran_:
            warnings.warn(OVERTIME, OvertimeWarning, stacklevel=3)
        if failures:
            warnings.warn(f"Some members were skipped. {failures}", FitFailedWarning, stacklevel=3)

    def _notebook_svg(self) -> str:
        return vote_svg(self.tree_)


@dataclass(kw_only=True, eq=False, repr=False)
class EnsembleClassifier(ClassifierMixin, ClassPredicting, VoteSearch):
    """A search whose ensemble predicts classes."""

    metric: Any = None
    positive_class: Hashable | None = None
    costs: Mapping[Any, float] | None = None
    threshold: float | None = None
    class_weight: str | Mapping[Any, float] | None = None

    _target_kind = Classes
    _space_file = "default.yaml"

    def check_settings(self) -> None:
        super().check_settings()
        if not isinstance(self.class_weight, Mapping):
            validation.check_choice("class_weight", self.class_weight, (None, "balanced"))

    def goal(
        self,
        target: Target,
        y: np.ndarray,
        parent: object = None,
        class_weights: np.ndarray | None = None,
    ) -> ClassGoal:
        assert isinstance(target, Classes)
        inherited = None
        if isinstance(parent, ClassEnsemble) and parent.target.width == 2:
            inherited = parent.target.labels[parent.decision.positive]
        elif isinstance(parent, ClassEnsemble) and parent.label:
            inherited = parent.label.positive_class
        if (header := stored_header(self.checkpoint)) and header.version <= 3 and target.width == 2:
            inherited = target.labels[1]  # its fits may be monotone for that class
        settings = (self.positive_class, self.costs, self.threshold)
        return ClassGoal.of(target, self._metric, *settings, class_weights, y, inherited)

    def _set_goal(
        self, data: TrainingData, constrained: bool = False, parent: object = None
    ) -> Goal:
        goal = cast(ClassGoal, super()._set_goal(data, constrained, parent))
        self._label = replace(
            self._label,
            costs={str(label): float(cost) for label, cost in (self.costs or {}).items()} or None,
            positive_class=goal.why_positive and goal.target.names[goal.positive],
        )
        return goal

    def _training_data(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, groups: ArrayLike | None
    ) -> TrainingData:
        data = super()._training_data(X, y, sample_weight, groups)
        assert isinstance(data.target, Classes)
        class_weights = class_factors(self.class_weight, data.target, data.y, data.weights)
        combined = class_weighted(class_weights, data.y, data.weights)
        return replace(
            data,
            class_weights=class_weights,
            fit_weights=combined,
            weights=combined if isinstance(self.class_weight, Mapping) else data.weights,
            loss_weights=data.weights if self._preset().calibrates else combined,
        )


@dataclass(kw_only=True, eq=False, repr=False)
class EnsembleRegressor(RegressorMixin, NumberPredicting, VoteSearch):
    """A search whose ensemble predicts numbers."""

    metric: Any = Standardised.default_metric
    coverage: float = 0.9

    _target_kind = Standardised
    _space_file = "regression.yaml"

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        return float(super().score(X, as_floats(y), sample_weight))

    def check_settings(self) -> None:
        super().check_settings()
        validation.check_share("coverage", self.coverage, ends=False)
        if self.preset == "thesis":
            raise InputError(
                "The thesis preset is a published method for classes, and this target is numbers. "
                "Leave out the preset."
            )

    def goal(
        self,
        target: Target,
        y: np.ndarray,
        parent: object = None,
        class_weights: np.ndarray | None = None,
    ) -> NumberGoal:
        return NumberGoal(cast(Standardised, target), NumberMetric(self._metric), self.coverage)


def _unlimited_score(model: Ensemble, strategy: Strategy) -> float | None:
    """Score the vote that the search would have chosen without its serving limits, if any."""
    evaluator = strategy.evaluator
    if evaluator.limits is None:
        return None
    tree = strategy.unlimited and evaluator.cached_part(strategy.unlimited[1])
    if tree is None or tree == model.tree:
        return validation_score(model, evaluator)
    return evaluator.shown_score(evaluator.probabilities(tree), model.decision)


def _name_of(column: object) -> str | None:
    """Give the name of a series, or None for an array."""
    name = getattr(column, "name", None)
    return None if name is None or name == "" else str(name)
