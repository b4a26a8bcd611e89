"""The surrogate explainer."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.metaestimators import available_if

from evogrove.components.base import validation
from evogrove.components.base.autologging import without_autologging
from evogrove.components.base.budget import Budget
from evogrove.components.base.errors import InputError, SettingError
from evogrove.components.base.events import Callback
from evogrove.components.reasons.any_model import attribution_of
from evogrove.components.surrogates.assessment.cart import Cart
from evogrove.components.surrogates.assessment.held_out import Assessment, assess, fidelity_of
from evogrove.components.surrogates.picture import surrogate_svg
from evogrove.components.surrogates.row_explanation import RowExplanation, explain_by_rule
from evogrove.components.surrogates.rules import rules, rules_of_rows
from evogrove.components.surrogates.sampling.informative_words import with_informative_words
from evogrove.components.surrogates.sampling.queried_rows import AnsweredRows
from evogrove.components.surrogates.sampling.queries import (
    LABELS_ARE_NO_SCORES,
    as_reply,
    ask,
    scoring,
)
from evogrove.components.surrogates.search import presets
from evogrove.components.surrogates.search.front import Bars, FrontPoint, pick
from evogrove.components.surrogates.search.front_search import FrontSearch
from evogrove.components.surrogates.subject import Reply, Subject
from evogrove.components.tables.estimator import TableEstimator
from evogrove.components.tables.frames import Form, has_names
from evogrove.components.tables.inference import Detail, checked_columns, detail_for
from evogrove.components.tables.splitting import evenly_spaced
from evogrove.components.targets.labels import declared_output, is_continuous
from evogrove.components.targets.target import Classes, Numbers, Target

_GENERATIONS = {"default": 22, "thesis": 50}
_POPULATION = {"default": 32, "thesis": 100}
_TOLERANCE_PER_UNIT = 0.0005
_TYPICAL_ROWS = 2000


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
        Pick the smallest tree that safely reaches this on validation rows, also when every class
        counts alike, and that beats the majority answer.
    min_class_fidelity : float, optional
        Likewise for the recall and the precision of every class.
    tolerance : float, optional
        Otherwise pick the smallest tree within this of the best. By default 0.0005 for each unit
        of `max_complexity`, and at most 0.0075.
    imitate : {"labels", "probabilities"}
        With "probabilities", leaves hold the mean probability of one class, and fidelity is R
        squared. `y` and `predictions` are then probabilities.
    for_class : label, optional
        Explain this class against the rest, or imitate its probability. Of two classes, that is
        by default the model's positive class, or else the second in sort order.
    label_name : str, optional
        The label's column, to name in the leaves.
    constructed : bool, default=True
        Whether a split may combine columns, where that gains much over any plain tree.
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
    min_class_fidelity: float | None = None
    imitate: str = "labels"
    for_class: Any = None
    label_name: str | None = None

    def fit(self, X: Any, y: Any = None, callbacks: Iterable[Callback] = ()) -> Self:
        """Search on `X`. `y` holds the black box's predictions; with a `black_box` it is unused."""
        self.check_settings()
        frame = self._training_frame(X)
        seed = validation.draw_seed(self.random_state)
        self._form = Form(X)
        schema = self._infer_schema(frame)
        self._typical = frame.iloc[evenly_spaced(len(frame), _TYPICAL_ROWS)]
        self.schema_ = schema.plain
        self._options()  # a wrong cost is refused before the model is asked
        reply = self._reply(frame, y if self.black_box is None else None)
        kind = self._kind_of(reply)
        self._subject = Subject.of(reply, self.label_name, self._explained_class())
        answers = self._subject.answers(reply)
        self.schema_ = with_informative_words(schema, frame, *kind.of(answers, from_model=True))
        thesis, can_ask = self.preset == "thesis", self.black_box is not None
        with without_autologging():
            answered = AnsweredRows(
                frame, answers, self.schema_, kind,
                self._answers if can_ask and not thesis else None, self.query_budget, seed,
            )  # fmt: skip
        self.classes_, self.n_queries_ = answered.target.labels, answered.queries
        search = FrontSearch(answered, self.schema_, self._subject, self._options())
        self._fronts = [
            (search.thesis if thesis else search.default)(
                self._budget(), seed + run, [] if run else list(callbacks)
            )
            for run in range(1 + self.stability_runs)
        ]
        self.front_ = self._fronts[0].points
        self._cart = Cart(
            answered.sample(seed) if thesis else answered.mixed(seed),
            self.schema_,
            math.ceil(self.front_[-1].complexity),
            balanced=not thesis,
        )
        return self.choose(
            self.max_complexity, self.min_fidelity, min_class_fidelity=self.min_class_fidelity
        )

    def choose(
        self,
        max_complexity: float | None = None,
        min_fidelity: float | None = None,
        *,
        min_class_fidelity: float | None = None,
        position: int | None = None,
    ) -> Self:
        """Switch to another tree of the front: under new limits, or by `position`."""
        tolerance = self._tolerance(max_complexity or self.max_complexity)
        bars = Bars(min_fidelity, min_class_fidelity)
        point, *others = (
            pick(front.points, max_complexity, tolerance, bars, front.validation_rows)
            for front in self._fronts
        )
        if position is not None:
            point = self.front_[position]
            others = self._peers_of(point)
        self._point, self._others = point, others
        self.model_ = point.model
        self.tree_ = point.model.tree
        self.rules_ = rules(point.model)
        self.complexity_ = point.complexity
        self.n_leaves_ = point.leaves
        self.validation_fidelity_ = point.fidelity
        return self

    def predict(self, X: Any) -> np.ndarray:
        frame = self._new_frame(X)
        return self.model_.predict(frame)

    @available_if(
        lambda self: (
            self.task != "regression"
            and self.imitate == "labels"
            and getattr(self, "classes_", True) is not None
        )
    )
    def predict_proba(self, X: Any) -> np.ndarray:
        """The class mix of each row's leaf; `predict` need not be its likeliest class."""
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
        return self._assess(self._point, frame, self._answers(frame, predictions))

    def assess_front(self, X: Any, *, predictions: Any = None) -> list[Assessment]:
        """As `assess`, for each tree of `front_`."""
        frame = self._new_frame(X)
        answers = self._answers(frame, predictions)
        return [self._assess(point, frame, answers) for point in self.front_]

    def explain_row(self, row: Any) -> RowExplanation:
        """Why one row (a mapping, Series, one-row DataFrame or array) gets its prediction."""
        if isinstance(row, Mapping | pd.Series):
            row = pd.DataFrame([dict(row)]).infer_objects()
        frame = self._new_frame(row if has_names(row) else np.atleast_2d(row))
        if len(frame) != 1:
            raise InputError(f"explain_row takes one row, not {len(frame)}.")
        answer = None if self.black_box is None else self._answers(frame).tolist()[0]
        [rule] = rules_of_rows(self.model_, frame)
        return explain_by_rule(rule, answer, self.classes_ is None)

    def contributions(self, X: Any, for_class: Any = None) -> pd.DataFrame:
        """Each column's signed share of the black box's own score, not of the tree's: Shapley
        values against typical rows of those given to `fit`. See `AutoVoter.contributions`."""
        frame = self._new_frame(X)
        if self.black_box is None:
            raise InputError("Contributions come from asking the model. Pass it as black_box.")
        score = scoring(self.black_box, self.classes_ is None, self._as_given)
        wanted = self._subject.of_class if for_class is None else for_class
        return attribution_of(score, self._typical, wanted).contributions(frame)

    def check_settings(self) -> None:
        super().check_settings()
        validation.check_choice("task", self.task, ("auto", "classification", "regression"))
        for name in ("query_budget", "stability_runs"):
            validation.check_count(name, getattr(self, name), least=0)
        for name in ("min_fidelity", "min_class_fidelity", "tolerance"):
            validation.check_share(name, getattr(self, name))
        validation.check_choice("imitate", self.imitate, ("labels", "probabilities"))
        validation.check_positive("time_budget", self.time_budget)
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

    def _budget(self) -> Budget:
        generations = self.generations or (None if self.candidates else _GENERATIONS[self.preset])
        seconds = self.time_budget and self.time_budget / (1 + self.stability_runs)
        return Budget(seconds, generations, self.candidates)

    def _peers_of(self, point: FrontPoint) -> list[FrontPoint]:
        """The other seeds' trees of that size."""
        return [pick(front.points, point.complexity) for front in self._fronts[1:]]

    def _assess(self, point: FrontPoint, frame: pd.DataFrame, answers: np.ndarray) -> Assessment:
        others = self._others if point is self._point else self._peers_of(point)
        return assess(
            point.model,
            frame,
            answers,
            [other.model for other in others],
            self._cart.of_size(point.complexity),
            among_best=point.merit >= self.front_[-1].merit - self._tolerance(None),
        )

    @property
    def _detail(self) -> Detail:
        return detail_for(self.preset)

    def _options(self) -> presets.SearchOptions:
        costs, features = dict(self.feature_costs or {}), self.schema_.features
        checked_columns(list(costs), self._column_names)
        for name, cost in costs.items():
            validation.check_positive(f"The cost of {name!r}", cost)
        return presets.SearchOptions(
            categories=[feature.categories for feature in features],
            costs=[costs.get(feature.column.name, 1) for feature in features],
            plain=[
                position
                for position, feature in enumerate(features)
                if feature.date_part or feature.reads_words
            ],
            constructed=self.constructed,
            max_complexity=self.max_complexity,
            population=self.population or _POPULATION[self.preset],
        )

    def _reply(self, frame: pd.DataFrame, given: Any) -> Reply:
        if self.black_box is None or given is not None:
            return as_reply(
                given, len(frame), self.imitate, getattr(self.black_box, "classes_", None)
            )
        return ask(self.black_box, frame, self.imitate, self._as_given)

    def _as_given(self, rows: pd.DataFrame) -> Any:
        """The black box gets rows in the form in which `fit` got them."""
        return self._form.of(rows[self._column_names])

    def _answers(self, frame: pd.DataFrame, given: Any = None) -> np.ndarray:
        return self._subject.answers(self._reply(frame, given))

    def _explained_class(self) -> Any:
        if self.for_class is None and self.imitate == "probabilities":
            two = len(getattr(self.black_box, "classes_", ())) == 2
            return getattr(self.black_box, "positive_class_", None) if two else None
        return self.for_class

    def _kind_of(self, reply: Reply) -> type[Target]:
        if isinstance(reply, np.ndarray):
            declared = declared_output(self.black_box)
            if (self.task, declared) == ("regression", "labels"):
                raise InputError(LABELS_ARE_NO_SCORES)
            kind = declared if self.task == "auto" else self.task
            if not (is_continuous(reply) if kind == "auto" else kind == "regression"):
                return Classes
            if self.for_class is not None:
                raise SettingError("for_class", "is for classifiers. Leave it out.")
        if self.preset == "thesis":
            raise InputError(
                "The thesis preset explains only classifiers, by their labels. Use the default "
                "preset."
            )
        if self.min_class_fidelity is not None:
            raise SettingError(
                "min_class_fidelity", "is for trees of classes, not of numbers. Leave it out."
            )
        return Numbers

    def _notebook_svg(self) -> str:
        return surrogate_svg(self.model_)

    def __sklearn_clone__(self) -> Self:
        """A clone explains the same fitted black box."""
        return type(self)(**self.get_params(deep=False))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = ClassifierTags()  # read for anything with predict_proba
        tags.target_tags.required = self.black_box is None
        return tags
