"""The surrogate explainer: the estimator that finds small trees to imitate a black box.

It labels real and synthetic rows with the black box, searches for the Pareto front of trees over
complexity and fidelity, and picks one tree of that front.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.metaestimators import available_if

from evogrove.components.base import validation
from evogrove.components.base.autologging import without_autologging
from evogrove.components.base.budget import Budget
from evogrove.components.base.docstrings import fill_docstring
from evogrove.components.base.errors import InputError, SettingError
from evogrove.components.base.events import Callback
from evogrove.components.base.start_from import NONE, InheritanceWarning, earlier_model
from evogrove.components.surrogates.assessment.cart import Cart
from evogrove.components.surrogates.assessment.held_out import Assessment, assess, fidelity_of
from evogrove.components.surrogates.black_box import BlackBoxEstimator
from evogrove.components.surrogates.changes import RuleChanges
from evogrove.components.surrogates.inheritance import (
    carried_over,
    imitates_the_same,
    with_vocabulary_of,
)
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.picture import surrogate_svg
from evogrove.components.surrogates.row_explanation import RowExplanation, explain_by_rule
from evogrove.components.surrogates.rules import rules, rules_of_rows, value_text
from evogrove.components.surrogates.sampling.informative_words import with_informative_words
from evogrove.components.surrogates.sampling.queried_rows import AnsweredRows
from evogrove.components.surrogates.search import presets
from evogrove.components.surrogates.search.front import Bars, FrontPoint, pick, steady_pick
from evogrove.components.surrogates.search.front_search import Front, FrontSearch
from evogrove.components.surrogates.tree import complexity
from evogrove.components.tables.estimator import TABLE_ENTRIES
from evogrove.components.tables.frames import has_names
from evogrove.components.tables.inference import Detail, checked_columns, detail_for
from evogrove.components.targets.target import Numbers, Target

_GENERATIONS = {"default": 22, "thesis": 50}
_POPULATION = {"default": 32, "thesis": 100}
_SYNTHETIC_ROWS = 20_000


def _predicts_classes(explainer: SurrogateExplainer) -> bool:
    """Whether its trees predict classes, or, before `fit`, may do so."""
    if explainer.task == "regression" or explainer.imitate != "labels":
        return False
    return not hasattr(explainer, "classes_") or explainer.classes_ is not None


@fill_docstring(TABLE_ENTRIES)
@dataclass(kw_only=True, eq=False, repr=False)
class SurrogateExplainer(BlackBoxEstimator):
    """Find small trees that imitate a black box.

    It never sees true labels. A tree's fidelity is its agreement with the black box: weighted F1
    for classes, and R squared for numbers. Its complexity is what there is to read in its splits.

    Parameters
    ----------
    black_box : fitted model or function of rows, default=None
        The model to explain. Without one, `fit` takes the model's predictions as `y`, and makes
        no synthetic rows.
    preset : {"default", "thesis"}, default="default"
        "thesis" is NSGA-II over random trees, as published, and picks the most faithful tree.
    max_complexity : float, default=None
        No tree exceeds this complexity; 15 by default ("thesis": no limit).
    min_fidelity : float, default=None
        Pick the smallest tree that safely reaches this fidelity on validation rows, also when
        every class counts alike, and that beats the majority answer.
    min_class_fidelity : float, default=None
        Pick the smallest tree whose recall and precision safely reach this for every class.
    tolerance : float, default=None
        Without those two, pick the smallest tree whose fidelity is within this of the best. By
        default the pick prefers small trees with columns that recur, and then faithful ones.
    start_from : fitted explainer, model URI or "none", default=None
        An earlier explanation, or a model that has one. Its tree is kept unless a new one is
        better beyond chance, and is then edited as little as will do.
    task : {"auto", "classification", "regression"}, default="auto"
        Whether the black box gives classes or numbers. "auto" goes by the model and its answers.
    imitate : {"labels", "probabilities"}, default="labels"
        With "probabilities", leaves hold the mean probability of one class, and fidelity is R
        squared. `y` and `predictions` are then probabilities.
    for_class : label, default=None
        Explain this class against the rest, or imitate its probability. Of two classes, that is
        by default the model's positive class, or else 1, true or yes, or else the second.
    label_name : str, default=None
        The name of the label's column, to show in the leaves.
    constructed : bool, default=True
        Whether a split may combine columns, where that gains much over any plain tree.
    feature_costs : mapping of column names to positive numbers, default=None
        What each use of a column adds to the complexity, in place of 1.
    query_budget : int or None, default=20000
        The most synthetic rows that the black box is asked about, in all. With None, each run has
        20,000 of its own.
    stability_runs : int, default=0
        The number of further runs with the next seeds, which `assess` compares with the first.
        Under a `query_budget`, they redraw the first run's synthetic rows.
    time_budget : float, default=None
        Seconds for the search and the stability runs together. By default there is no limit.
    generations : int, default=None
        Stop after this many generations; 22 ("thesis": 50) unless `candidates` is given.
    candidates : int, default=None
        Stop after this many trees.
    population : int, default=None
        The number of trees in a generation; 32 by default ("thesis": 100).
    $column_types
    $text
    drop : list of str, default=None
        Columns to keep out of the tree. The black box still gets them.
    $random_state

    Attributes
    ----------
    front_ : list of FrontPoint
        The best tree at each complexity, simplest first. `choose` switches to any of them.
    model_ : Surrogate
        The chosen tree with its schema, which `predict` uses.
    tree_ : Tree
        The chosen tree alone.
    rules_ : list of Rule
        The chosen tree as one rule for each leaf.
    complexity_ : float
        Its complexity.
    n_leaves_ : int
        Its number of leaves.
    validation_fidelity_ : float
        Its fidelity on the rows that helped to choose it. `assess` judges it on other rows.
    classes_ : ndarray of shape (n_classes,) or None
        The labels that the black box gave, or None if the tree predicts numbers.
    changes_ : RuleChanges or None
        The chosen tree's rules beside those of `start_from`, if that could be used. It lists the
        rules that were `kept`, `moved`, `added` and `dropped`, and says if all are `unchanged`.
    n_queries_ : int
        The number of synthetic rows that the black box labelled.
    $table_attributes

    See Also
    --------
    TradeoffSearch : Asks whether an interpretable model could replace the black box.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from evogrove import SurrogateExplainer
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> forest = RandomForestClassifier(random_state=0).fit(X, y)
    >>> explainer = SurrogateExplainer(forest, max_complexity=2, generations=2, random_state=0)
    >>> explainer.fit(X).n_leaves_
    3
    """

    max_complexity: float | None = None
    min_fidelity: float | None = None
    tolerance: float | None = None
    constructed: bool = True
    feature_costs: Mapping[str, float] | None = None
    query_budget: int | None = _SYNTHETIC_ROWS
    stability_runs: int = 0
    min_class_fidelity: float | None = None
    start_from: Any = None

    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, callbacks: Iterable[Callback] = ()
    ) -> Self:
        """Search for the front of trees, and choose one.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            Raw rows, in the form that the black box takes.
        y : array-like of shape (n_samples,) or (n_samples, n_classes), default=None
            The black box's predictions, or its probabilities. It is ignored if there is a
            `black_box` to ask.
        callbacks : iterable of callables, default=()
            Each is called with a `Generation` record after every generation of the first search.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self.check_settings()
        frame = self._training_frame(X)
        seed = validation.draw_seed(self.random_state)
        answers, kind = self._label_rows(frame, y)
        self.n_queries_ = 0
        runs = self._runs(frame, answers, kind, seed)
        _, rows = next(runs)
        results = [self._search(rows, seed, list(callbacks))]
        results += [self._search(other_rows, other_seed, []) for other_seed, other_rows in runs]
        self._fronts, picks = [front for front, _ in results], [point for _, point in results]
        self.classes_ = rows.target.labels
        # An inherited tree takes the place of the search's tree of the same complexity.
        others = [each for each in self._fronts[0].points if each.complexity != picks[0].complexity]
        self.front_ = sorted([*others, picks[0]], key=lambda point: point.complexity)
        thesis = self.preset == "thesis"
        self._cart = Cart(
            rows.sample(seed) if thesis else rows.mixed(seed),
            self.schema_,
            math.ceil(self.front_[-1].complexity),
            balanced=not thesis,
        )
        return self._switch_to(*picks)

    def choose(
        self,
        max_complexity: float | None = None,
        min_fidelity: float | None = None,
        *,
        min_class_fidelity: float | None = None,
        position: int | None = None,
    ) -> Self:
        """Switch to another tree of `front_`, without searching again.

        Parameters
        ----------
        max_complexity : float, default=None
            Pick among the trees of at most this complexity.
        min_fidelity : float, default=None
            Pick the smallest tree that safely reaches this fidelity on validation rows.
        min_class_fidelity : float, default=None
            Pick the smallest tree whose recall and precision safely reach this for every class.
        position : int, default=None
            Pick the tree at this index of `front_`, whatever the other arguments say.

        Returns
        -------
        self : object
            The estimator, whose attributes and methods now describe the chosen tree.
        """
        if position is not None:
            return self._switch_to(self.front_[position], *self._peers_of(self.front_[position]))
        bars = Bars(min_fidelity, min_class_fidelity)
        fronts = [replace(self._fronts[0], points=self.front_), *self._fronts[1:]]
        return self._switch_to(*(self._pick(front, max_complexity, bars) for front in fronts))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict with the chosen tree.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The raw rows.

        Returns
        -------
        predictions : ndarray of shape (n_samples,)
            The label, or the number, of each row's leaf.
        """
        frame = self._new_frame(X)
        return self.model_.predict(frame)

    @available_if(_predicts_classes)
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Give the mix of classes in each row's leaf. Only a tree of classes has this method.

        The label that `predict` gives need not be the leaf's likeliest class.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The raw rows.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            A column for each of `classes_`.
        """
        frame = self._new_frame(X)
        return self.model_.predict_proba(frame)

    def score(self, X: ArrayLike, y: ArrayLike | None = None) -> float:
        """Measure the chosen tree's fidelity to the black box.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The raw rows.
        y : array-like of shape (n_samples,) or (n_samples, n_classes), default=None
            The black box's predictions. It is ignored if there is a `black_box` to ask.

        Returns
        -------
        fidelity : float
            Weighted F1 for classes, and R squared for numbers.
        """
        frame = self._new_frame(X)
        answers = self._answers(frame, y if self.black_box is None else None)
        return fidelity_of(self.model_, frame, answers)

    def assess(self, X: ArrayLike, *, predictions: ArrayLike | None = None) -> Assessment:
        """Judge in detail how faithful the chosen tree is.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            Rows that neither the tree nor the black box has seen.
        predictions : array-like of shape (n_samples,) or (n_samples, n_classes), default=None
            The black box's predictions for them. By default it is asked.

        Returns
        -------
        assessment : Assessment
            It holds the `fidelity` with a 95% `interval`, the tables `per_class` and `per_leaf`,
            the fidelity of baselines, the `stability` over seeds, and a `verdict` in words.
        """
        frame = self._new_frame(X)
        return self._assess(self._point, frame, self._answers(frame, predictions))

    def assess_front(
        self, X: ArrayLike, *, predictions: ArrayLike | None = None
    ) -> list[Assessment]:
        """Judge every tree of `front_`, as `assess` judges the chosen one.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            Rows that neither the trees nor the black box have seen.
        predictions : array-like of shape (n_samples,) or (n_samples, n_classes), default=None
            The black box's predictions for them. By default it is asked.

        Returns
        -------
        assessments : list of Assessment
            One for each tree, simplest first.
        """
        frame = self._new_frame(X)
        answers = self._answers(frame, predictions)
        return [self._assess(point, frame, answers) for point in self.front_]

    def explain_row(self, row: Any) -> RowExplanation:
        """Say why the chosen tree gives one row its prediction.

        Parameters
        ----------
        row : mapping, Series, one-row DataFrame or array-like of shape (n_features,)
            The raw row.

        Returns
        -------
        explanation : RowExplanation
            It holds the `path` of conditions, the `prediction`, the `support` and `fidelity` of
            the leaf, and whether the black box `agrees`.
        """
        if isinstance(row, Mapping | pd.Series):
            row = pd.DataFrame([dict(row)]).infer_objects()
        frame = self._new_frame(row if has_names(row) else np.atleast_2d(row))
        if len(frame) != 1:
            raise InputError(f"explain_row takes one row, not {len(frame)}.")
        answer = None if self.black_box is None else self._answers(frame).tolist()[0]
        [rule] = rules_of_rows(self.model_, frame)
        return explain_by_rule(rule, answer, self.classes_ is None)

    def check_settings(self) -> None:
        super().check_settings()
        for name in ("query_budget", "stability_runs"):
            validation.check_count(name, getattr(self, name), least=0)
        for name in ("min_fidelity", "min_class_fidelity", "tolerance"):
            validation.check_share(name, getattr(self, name))
        if self.preset == "thesis" and self.start_from not in (None, NONE):
            raise InputError("The thesis preset takes no `start_from`. Leave out one of the two.")
        size, limit = self.max_complexity, presets.COMPLEXITY_LIMIT
        if size is not None and not 0 <= size <= limit:
            raise SettingError("max_complexity", f"must be from 0 to {limit}, not {size}.")

    @classmethod
    def holding(cls, model: Surrogate) -> Self:
        """Make an explainer that predicts with a stored tree, and has no front."""
        explainer = cls()
        explainer._take_columns(model.schema)
        explainer._keep(model, complexity(model.tree))
        explainer._subject, explainer.classes_ = model.subject, model.classes
        return explainer

    def _keep(self, model: Surrogate, size: float) -> None:
        self.model_: Surrogate = model
        self.tree_, self.rules_ = model.tree, rules(model)
        self.complexity_, self.n_leaves_ = size, len(self.rules_)

    def _switch_to(self, point: FrontPoint, *peers: FrontPoint) -> Self:
        """Make `point` the chosen tree. `peers` are what the stability runs choose in its place."""
        self._point, self._peers = point, list(peers)
        self._keep(point.model, point.complexity)
        self.validation_fidelity_ = point.fidelity
        self.changes_ = RuleChanges.between(self._earlier, point.model) if self._earlier else None
        return self

    def _label_rows(
        self, frame: pd.DataFrame, y: ArrayLike | None
    ) -> tuple[np.ndarray, type[Target]]:
        """Get the black box's answers for the real rows and their kind, and set `schema_`."""
        earlier = earlier_model(self.start_from, "earlier_explanation")
        if not isinstance(earlier, Surrogate | None):
            raise SettingError("start_from", "must be a fitted explainer, a model's URI or 'none'.")
        schema = self._infer_schema(frame)
        self.schema_ = schema.plain
        self._options()  # this refuses a wrong cost before the black box is asked
        answers, kind = self._first_answers(frame, y)
        if kind is Numbers and self.preset == "thesis":
            raise InputError(
                "The thesis preset explains only classifiers, by their labels. Use the default "
                "preset."
            )
        if kind is Numbers and self.min_class_fidelity is not None:
            raise SettingError(
                "min_class_fidelity", "is for trees of classes, not of numbers. Leave it out."
            )
        target, encoded = kind.of(answers, from_model=True)
        self.schema_ = with_informative_words(schema, frame, target, encoded)
        if earlier and not imitates_the_same(earlier, self._subject, target):
            message = "The earlier tree predicts another kind of answer, so it was not reused."
            warnings.warn(message, InheritanceWarning, stacklevel=3)
            earlier = None
        if earlier:
            self.schema_ = with_vocabulary_of(earlier, self.schema_)
        self._earlier = earlier
        return answers, kind

    def _runs(
        self, frame: pd.DataFrame, answers: np.ndarray, kind: type[Target], seed: int
    ) -> Iterator[tuple[int, AnsweredRows]]:
        """Yield the seed and the rows of the first run, and of each stability run.

        Those are what `fit` would have with the next values of `random_state`.
        """
        query = self._answers if self.black_box is not None and self.preset != "thesis" else None
        count = _SYNTHETIC_ROWS if self.query_budget is None else self.query_budget

        def asked(seed: int) -> AnsweredRows:
            with without_autologging():
                rows = AnsweredRows(frame, answers, self.schema_, kind, query, count, seed)
            self.n_queries_ += rows.queries
            return rows

        first = asked(seed)
        yield seed, first
        given = int(self.random_state) if isinstance(self.random_state, int | np.integer) else seed
        for run in range(1, 1 + self.stability_runs):
            seed = validation.draw_seed((given + run) % 2**32)
            yield seed, asked(seed) if self.query_budget is None else first.redrawn(seed)

    def _search(
        self, rows: AnsweredRows, seed: int, callbacks: list[Callback]
    ) -> tuple[Front, FrontPoint]:
        """Search for a front, and pick a tree: of that front, or close to the earlier tree."""
        search = FrontSearch(rows, self.schema_, self._subject, self._options())
        find_front = search.thesis if self.preset == "thesis" else search.default
        front = find_front(self._budget(), seed, callbacks)
        bars = Bars(self.min_fidelity, self.min_class_fidelity)
        point = self._pick(front, self.max_complexity, bars)
        if self._earlier:
            tree = carried_over(self._earlier, self.schema_, rows.target)
            point = search.closest_to(tree, point, bars, seed)
        return front, point

    def _pick(self, front: Front, max_complexity: float | None, bars: Bars) -> FrontPoint:
        tolerance = 0.0 if self.preset == "thesis" else self.tolerance
        if tolerance is not None or bars != Bars():
            return pick(front.points, max_complexity, tolerance or 0, bars, front.validation_rows)
        # Under a low limit, few splits hardly pay, so less fidelity is given up for simplicity.
        limit = max_complexity or self.max_complexity or math.inf
        strictness = min(1.0, limit / presets.DEFAULT_MAX_COMPLEXITY)
        return steady_pick(front.points, max_complexity, strictness, front.validation_rows)

    def _budget(self) -> Budget:
        generations = self.generations or (None if self.candidates else _GENERATIONS[self.preset])
        seconds = self.time_budget / (1 + self.stability_runs) if self.time_budget else None
        return Budget(seconds, generations, self.candidates)

    def _peers_of(self, point: FrontPoint) -> list[FrontPoint]:
        """Return the best tree of each stability run that is no more complex than this one."""
        return [pick(front.points, point.complexity) for front in self._fronts[1:]]

    def _assess(self, point: FrontPoint, frame: pd.DataFrame, answers: np.ndarray) -> Assessment:
        peers = self._peers if point is self._point else self._peers_of(point)
        labels = [] if self.classes_ is None else self.classes_.tolist()
        return assess(
            point.model,
            frame,
            answers,
            [peer.model for peer in peers],
            self._cart.of_size(point.complexity),
            tuple(value_text(labels[code]) for code in self._fronts[0].memorised),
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
            plain=[n for n, each in enumerate(features) if each.date_part or each.reads_words],
            constructed=self.constructed,
            max_complexity=self.max_complexity,
            population=self.population or _POPULATION[self.preset],
        )

    def _notebook_svg(self) -> str:
        return surrogate_svg(self.model_)

    def __sklearn_clone__(self) -> Self:
        """Clone the parameters but not the black box, which must stay fitted."""
        start_from = self._afresh() if self.start_from is self else self.start_from
        return type(self)(**self.get_params(deep=False) | {"start_from": start_from})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = ClassifierTags()  # the checks read them if there is predict_proba
        return tags
