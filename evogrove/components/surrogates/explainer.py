"""The surrogate explainer."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from evogrove.components import settings
from evogrove.components.autologging import without_autologging
from evogrove.components.budget import Budget
from evogrove.components.errors import InputError, SettingError
from evogrove.components.estimator import TableEstimator
from evogrove.components.events import Callback
from evogrove.components.surrogates.answers import AnsweredRows, Ask, batched
from evogrove.components.surrogates.assessment import Assessment, assess, fidelity_of
from evogrove.components.surrogates.cart import Cart
from evogrove.components.surrogates.front import FrontPoint, fidelity_on, non_dominated, pick
from evogrove.components.surrogates.labelled_rows import with_leaves
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.picture import surrogate_svg
from evogrove.components.surrogates.row_explanation import RowExplanation, explain_by_rule
from evogrove.components.surrogates.search import presets
from evogrove.components.surrogates.tree import complexity
from evogrove.components.surrogates.wording import rules
from evogrove.components.tables.inference import checked_columns
from evogrove.components.tables.labels import as_labels, declared_output, is_continuous
from evogrove.components.target import Classes, Numbers, Target

_GENERATIONS = {"default": 22, "thesis": 50}
_POPULATION = {"default": 32, "thesis": 100}
_TOLERANCE_PER_UNIT = 0.0005


@dataclass(kw_only=True, eq=False, repr=False)
class SurrogateExplainer(TableEstimator):
    """Find small trees that imitate a black box. It never sees true labels.

    Parameters
    ----------
    black_box : fitted model or function of rows, optional
        Without one, `fit` takes its predictions as `y`, and makes no synthetic rows.
    preset : {"default", "thesis"}
        "thesis" is NSGA-II over random trees, as published, and picks the most faithful.
    max_complexity : float, optional
        No tree exceeds it; 15 by default ("thesis": no limit).
    min_fidelity : float, optional
        Pick the smallest tree that safely reaches this on validation rows.
    tolerance : float, optional
        Otherwise pick the smallest tree within this of the best. By default 0.0005 for each unit
        of `max_complexity`, and at most 0.0075.
    constructed : bool, default=True
        Whether a split may combine columns.
    feature_costs : mapping of column names to positive numbers, optional
        What each use of a column adds to the complexity, in place of 1.
    query_budget : int, default=20000
        The most synthetic rows that the black box is asked about.
    task : {"auto", "classification", "regression"}
    stability_runs : int, default=0
        Further searches with other seeds, which `assess` compares with the first.
    time_budget, generations, population, candidates : optional
        By default 22 generations of 32 trees ("thesis": 50 of 100).
    categorical, drop : column names, optional
        Columns to take as categories, and to keep out of the tree. The black box still gets them.
    day_first : bool, optional
        Settles dates such as 01/02/2024.
    random_state : int, optional

    Attributes
    ----------
    front_ : list of `FrontPoint`, simplest first; `choose` switches to any of them
    model_, tree_, rules_ : the chosen tree with its schema, bare, and as rules
    complexity_, n_leaves_, validation_fidelity_ : its figures
    classes_ : the labels that the black box gave; None for a regressor
    schema_ : what was decided for each column
    n_queries_ : the number of synthetic rows labelled

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> forest = RandomForestClassifier(random_state=0).fit(X, y)
    >>> explainer = SurrogateExplainer(forest, max_complexity=2, generations=2, random_state=0)
    >>> explainer.fit(X).n_leaves_
    3
    """

    black_box: Any = field(default=None, kw_only=False)
    max_complexity: float | None = None
    min_fidelity: float | None = None
    tolerance: float | None = None
    constructed: bool = True
    feature_costs: Mapping[str, float] | None = None
    query_budget: int = 20_000
    task: str = "auto"
    stability_runs: int = 0

    def fit(self, X: Any, y: Any = None, callbacks: Iterable[Callback] = ()) -> Self:
        """Search on `X`. `y` holds the black box's predictions; with a `black_box` it is unused."""
        self.check_settings()
        frame = self._training_frame(X)
        seed = settings.draw_seed(self.random_state)
        self._given_columns = list(X.columns) if isinstance(X, pd.DataFrame) else None
        self.schema_ = self._infer_schema(frame)
        options, ask = self._options(), self._ask()
        answers = ask(frame) if ask else as_labels(y, len(frame))
        kind = self._kind_of(answers)
        queries = 0 if self.preset == "thesis" else self.query_budget
        with without_autologging():
            answered = AnsweredRows(frame, answers, self.schema_, kind, ask, queries, seed)
        self.classes_ = answered.target.labels
        self.n_queries_ = len(answered.synthetic.y)
        fronts = [
            self._search(answered, options, seed + run, [] if run else list(callbacks))
            for run in range(1 + self.stability_runs)
        ]
        self.front_, *self._other_fronts = fronts
        with without_autologging():
            self._cart = Cart(
                answered.sample(seed),
                self.schema_,
                math.ceil(self.front_[-1].complexity),
            )
        return self.choose(self.max_complexity, self.min_fidelity)

    def choose(
        self,
        max_complexity: float | None = None,
        min_fidelity: float | None = None,
        *,
        position: int | None = None,
    ) -> Self:
        """Switch to another tree of the front: under new limits, or by `position`."""
        tolerance = self._tolerance(max_complexity or self.max_complexity)
        point, *others = (
            pick(front, max_complexity, min_fidelity, tolerance, self._validation_rows)
            for front in (self.front_, *self._other_fronts)
        )
        if position is not None:
            point = self.front_[position]
            others = [pick(front, point.complexity, None, 0.0, 1) for front in self._other_fronts]
        self.model_ = point.model
        self.tree_ = point.model.tree
        self.rules_ = rules(point.model)
        self.complexity_ = point.complexity
        self.n_leaves_ = point.leaves
        self.validation_fidelity_ = point.fidelity
        self._other_models = [other.model for other in others]
        return self

    def predict(self, X: Any) -> np.ndarray:
        frame = self._new_frame(X)
        return self.model_.predict(frame)

    @available_if(
        lambda self: self.task != "regression" and getattr(self, "classes_", True) is not None
    )
    def predict_proba(self, X: Any) -> np.ndarray:
        """The class mix of each row's leaf."""
        frame = self._new_frame(X)
        return self.model_.predict_proba(frame)

    def score(self, X: Any, y: Any = None) -> float:
        """Fidelity on `X`: weighted F1 against the black box, or R squared for a regressor."""
        frame = self._new_frame(X)
        return fidelity_of(
            self.model_, frame, self._answers(frame, y if self.black_box is None else None)
        )

    def assess(self, X: Any, *, predictions: Any = None) -> Assessment:
        """Fidelity in detail, on rows that neither the tree nor the black box has seen.

        `predictions` are the black box's for them; without, it is asked.
        """
        frame = self._new_frame(X)
        return assess(
            self.model_,
            frame,
            self._answers(frame, predictions),
            self._other_models,
            self._cart.of_size(self.complexity_),
        )

    def explain_row(self, row: Any) -> RowExplanation:
        """Why one row (a mapping, Series, one-row DataFrame or array) gets its prediction."""
        if isinstance(row, Mapping | pd.Series):
            row = pd.DataFrame([dict(row)]).infer_objects()
        frame = self._new_frame(row if isinstance(row, pd.DataFrame) else np.atleast_2d(row))
        if len(frame) != 1:
            raise InputError(f"explain_row takes one row, not {len(frame)}.")
        ask = self._ask()
        rule = self.rules_[self.model_.leaf_of(frame)[0]]
        return explain_by_rule(rule, ask(frame).tolist()[0] if ask else None, self.classes_ is None)

    def check_settings(self) -> None:
        super().check_settings()
        settings.check_choice("task", self.task, ("auto", "classification", "regression"))
        for name in ("query_budget", "stability_runs"):
            settings.check_count(name, getattr(self, name), least=0)
        for name in ("min_fidelity", "tolerance"):
            settings.check_share(name, getattr(self, name))
        settings.check_positive("time_budget", self.time_budget)
        if (
            self.max_complexity is not None
            and not 0 <= self.max_complexity <= presets.COMPLEXITY_LIMIT
        ):
            raise SettingError(
                "max_complexity",
                f"must be from 0 to {presets.COMPLEXITY_LIMIT}, not {self.max_complexity}.",
            )

    def _tolerance(self, max_complexity: float | None) -> float:
        """The more room a tree has, the more of it goes on splits that hardly pay."""
        if self.preset == "thesis":
            return 0.0
        if self.tolerance is not None:
            return self.tolerance
        return _TOLERANCE_PER_UNIT * min(max_complexity or math.inf, presets.DEFAULT_MAX_COMPLEXITY)

    def _search(
        self,
        answered: AnsweredRows,
        options: presets.SearchOptions,
        seed: int,
        callbacks: list[Callback],
    ) -> list[FrontPoint]:
        generations = self.generations or (None if self.candidates else _GENERATIONS[self.preset])
        seconds = self.time_budget and self.time_budget / (1 + self.stability_runs)
        budget = Budget(seconds, generations, self.candidates)
        if self.preset == "thesis":
            validation = answered.sample(seed)
            scored = presets.thesis_search(validation, options, budget, seed, callbacks)
        else:
            searched, validation = answered.split(seed)
            trees = presets.default_search(searched, options, budget, seed, callbacks)
            scored = [(tree, fidelity_on(validation, tree)) for tree in trees]
        self._validation_rows = max(1, int(validation.real.sum()))
        points = []
        for tree, score in scored:
            counted = with_leaves(tree, answered.real, answered.synthetic)
            model = Surrogate(self.schema_, answered.target, counted)
            points.append(FrontPoint(model, complexity(tree, options.costs), score))
        return non_dominated(points, lambda point: (point.complexity, point.fidelity))

    def _options(self) -> presets.SearchOptions:
        costs, features = dict(self.feature_costs or {}), self.schema_.features
        checked_columns(list(costs), self._column_names)
        for name, cost in costs.items():
            settings.check_positive(f"The cost of {name!r}", cost)
        return presets.SearchOptions(
            categories=[feature.categories for feature in features],
            costs=[costs.get(feature.column.name, 1) for feature in features],
            plain=[position for position, feature in enumerate(features) if feature.date_part],
            constructed=self.constructed,
            max_complexity=self.max_complexity,
            population=self.population or _POPULATION[self.preset],
        )

    def _ask(self) -> Ask | None:
        """The black box gets rows in the form in which `fit` got them."""
        if self.black_box is None:
            return None
        predict = getattr(self.black_box, "predict", self.black_box)
        if not callable(predict):
            raise InputError(
                f"black_box must be a fitted model or a function, not {self.black_box!r}."
            )
        names, given = self._column_names, self._given_columns
        return batched(
            lambda rows: predict(
                rows.to_numpy() if given is None else rows[names].set_axis(given, axis="columns")
            )
        )

    def _answers(self, frame: pd.DataFrame, y: Any) -> np.ndarray:
        ask = self._ask()
        return ask(frame) if ask and y is None else as_labels(y, len(frame))

    def _kind_of(self, answers: np.ndarray) -> type[Target]:
        kind = declared_output(self.black_box) if self.task == "auto" else self.task
        regression = is_continuous(answers) if kind == "auto" else kind == "regression"
        if regression and self.preset == "thesis":
            raise InputError("The thesis preset explains only classifiers. Use the default preset.")
        return Numbers if regression else Classes

    def _notebook_svg(self) -> str:
        return surrogate_svg(self.model_)

    def __sklearn_clone__(self) -> Self:
        """A clone explains the same fitted black box."""
        return type(self)(**self.get_params(deep=False))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.black_box is None
        return tags
