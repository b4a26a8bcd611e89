"""The surrogate explainer: the estimator that finds small trees to imitate a black box.

It labels real and synthetic rows with the black box, searches for the Pareto front of trees over
complexity and fidelity, and picks one tree of that front.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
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
from evogrove.components.reasons.actionable_columns import Changeable
from evogrove.components.reasons.any_model import attribution_of, counterfactuals_of
from evogrove.components.reasons.counterfactuals import DEFAULT_COUNTERFACTUALS, Aim
from evogrove.components.surrogates.assessment.cart import Cart
from evogrove.components.surrogates.assessment.held_out import Assessment, assess, fidelity_of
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
from evogrove.components.surrogates.sampling.queries import (
    LABELS_ARE_NO_SCORES,
    ask,
    given_predictions,
    scoring,
)
from evogrove.components.surrogates.search import presets
from evogrove.components.surrogates.search.front import Bars, FrontPoint, pick, steady_pick
from evogrove.components.surrogates.search.front_search import Front, FrontSearch
from evogrove.components.surrogates.subject import Subject
from evogrove.components.surrogates.tree import complexity
from evogrove.components.tables.estimator import (
    COUNTERFACTUAL_ENTRIES,
    TABLE_ENTRIES,
    TableEstimator,
)
from evogrove.components.tables.frames import Form, has_names
from evogrove.components.tables.inference import Detail, checked_columns, detail_for
from evogrove.components.tables.splitting import evenly_spaced
from evogrove.components.targets.labels import declared_output
from evogrove.components.targets.predictions import Predictions
from evogrove.components.targets.target import Classes, Numbers, Target, is_continuous

_GENERATIONS = {"default": 22, "thesis": 50}
_POPULATION = {"default": 32, "thesis": 100}
_SYNTHETIC_ROWS = 20_000
# So many training rows are kept, from which `contributions` draws its background.
_TYPICAL_ROWS = 2000


def _predicts_classes(explainer: SurrogateExplainer) -> bool:
    """Whether its trees predict classes, or, before `fit`, may do so."""
    if explainer.task == "regression" or explainer.imitate != "labels":
        return False
    return not hasattr(explainer, "classes_") or explainer.classes_ is not None


@fill_docstring(TABLE_ENTRIES)
@dataclass(kw_only=True, eq=False, repr=False)
class SurrogateExplainer(TableEstimator):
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

    black_box: Any = field(default=None, kw_only=False)
    max_complexity: float | None = None
    min_fidelity: float | None = None
    tolerance: float | None = None
    constructed: bool = True
    feature_costs: Mapping[str, float] | None = None
    query_budget: int | None = _SYNTHETIC_ROWS
    task: str = "auto"
    stability_runs: int = 0
    min_class_fidelity: float | None = None
    imitate: str = "labels"
    for_class: Hashable | None = None
    label_name: str | None = None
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
        self._form = Form(X)
        self._typical = frame.iloc[evenly_spaced(len(frame), _TYPICAL_ROWS)]
        answers, kind = self._label_rows(frame, y)
        self.n_queries_, callbacks = 0, list(callbacks)
        self._fronts: list[Front] = []
        picks: list[FrontPoint] = []
        for run_seed, rows in self._runs(frame, answers, kind, seed):
            is_first = not self._fronts
            front, point = self._search(rows, run_seed, callbacks if is_first else [])
            self._fronts.append(front)
            picks.append(point)
            if is_first:
                answered = rows
        self.classes_ = answered.target.labels
        # An inherited tree takes the place of the search's tree of the same complexity.
        others = [each for each in self._fronts[0].points if each.complexity != picks[0].complexity]
        self.front_ = sorted([*others, picks[0]], key=lambda point: point.complexity)
        thesis = self.preset == "thesis"
        self._cart = Cart(
            answered.sample(seed) if thesis else answered.mixed(seed),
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

    def contributions(self, X: ArrayLike, for_class: Hashable | None = None) -> pd.DataFrame:
        """Compute how much each column adds to the black box's own score, as Shapley values.

        The tree plays no part. Each row is compared with typical rows of those given to `fit`.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The raw rows.
        for_class : label, default=None
            The class whose score is explained. By default it is the class that the tree is about,
            or else the second of two, and among more the row's likeliest class.

        Returns
        -------
        contributions : DataFrame of shape (n_samples, n_features)
            A row's values add up to its score less the mean score of the typical rows.
        """
        frame = self._new_frame(X)
        if self.black_box is None:
            raise InputError("Contributions come from asking the model. Pass it as black_box.")
        score = scoring(self.black_box, self.classes_ is None, self._as_given)
        explained_class = self._subject.of_class if for_class is None else for_class
        attribution = attribution_of(score, self._typical, explained_class, described=self.schema_)
        return attribution.contributions(frame)

    @fill_docstring(COUNTERFACTUAL_ENTRIES)
    def counterfactuals(
        self,
        X: ArrayLike,
        changeable: Changeable,
        n: int = DEFAULT_COUNTERFACTUALS,
        *,
        for_class: Hashable | None = None,
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> pd.DataFrame:
        """Find small changes to each row that get another answer from the black box itself.

        $counterfactuals
        """
        frame = self._new_frame(X)
        if self.black_box is None:
            raise InputError("Counterfactuals come from asking the model. Pass it as black_box.")
        gives_numbers = self.classes_ is None and not self._subject.is_probability

        def answers(rows: pd.DataFrame) -> Predictions:
            values = ask(self.black_box, rows, "labels", self._as_given).values
            if gives_numbers or not hasattr(self.black_box, "predict_proba"):
                return Predictions(values, "regression" if gives_numbers else "labels")
            return replace(
                ask(self.black_box, rows, "probabilities", self._as_given), values=values
            )

        aim = Aim(for_class, at_least, at_most)
        search = counterfactuals_of(answers, self._typical, self.schema_, changeable, aim)
        return search.changed_rows(frame, n)

    def check_settings(self) -> None:
        super().check_settings()
        validation.check_choice("task", self.task, ("auto", "classification", "regression"))
        for name in ("query_budget", "stability_runs"):
            validation.check_count(name, getattr(self, name), least=0)
        for name in ("min_fidelity", "min_class_fidelity", "tolerance"):
            validation.check_share(name, getattr(self, name))
        validation.check_choice("imitate", self.imitate, ("labels", "probabilities"))
        if self.preset == "thesis" and self.start_from not in (None, NONE):
            raise InputError("The thesis preset always starts afresh. Leave out one of the two.")
        if (
            self.max_complexity is not None
            and not 0 <= self.max_complexity <= presets.COMPLEXITY_LIMIT
        ):
            raise SettingError(
                "max_complexity",
                f"must be from 0 to {presets.COMPLEXITY_LIMIT}, not {self.max_complexity}.",
            )

    @classmethod
    def holding(cls, model: Surrogate) -> Self:
        """Make an explainer that predicts with a stored tree, and has no front."""
        explainer = cls()
        explainer._take_columns(model.schema)
        explainer._keep(model)
        explainer._subject, explainer.classes_ = model.subject, model.classes
        explainer.complexity_, explainer.n_leaves_ = complexity(model.tree), len(model.leaf_values)
        return explainer

    def _keep(self, model: Surrogate) -> None:
        self.model_: Surrogate = model
        self.tree_ = model.tree
        self.rules_ = rules(model)

    def _switch_to(self, point: FrontPoint, *peers: FrontPoint) -> Self:
        """Make `point` the chosen tree. `peers` are what the stability runs choose in its place."""
        self._point, self._peers = point, list(peers)
        self._keep(point.model)
        self.complexity_ = point.complexity
        self.n_leaves_ = point.leaves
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
        predictions = self._predictions(frame, y if self.black_box is None else None)
        kind = self._target_kind(predictions)
        self._subject = Subject.of(predictions, self.label_name, self._explained_class())
        answers = self._subject.answers(predictions)
        target, encoded = kind.of(answers, from_model=True)
        self.schema_ = with_informative_words(schema, frame, target, encoded)
        if earlier and not imitates_the_same(earlier, self._subject, target):
            message = "The earlier tree imitates another kind of answer, so this one starts afresh."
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
        costs = dict(self.feature_costs or {})
        features = self.schema_.features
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

    def _predictions(self, frame: pd.DataFrame, predictions: ArrayLike | None) -> Predictions:
        """Return the black box's output for the rows: the given `predictions`, or else ask it."""
        if self.black_box is None or predictions is not None:
            classes = getattr(self.black_box, "classes_", None)
            return given_predictions(predictions, len(frame), self.imitate, classes)
        return ask(self.black_box, frame, self.imitate, self._as_given)

    def _as_given(self, rows: pd.DataFrame) -> object:
        """Convert rows to the form in which `fit` got them, which the black box expects."""
        return self._form.of(rows[self._column_names])

    def _answers(self, frame: pd.DataFrame, predictions: ArrayLike | None = None) -> np.ndarray:
        """Return what a perfectly faithful tree would predict for the rows."""
        return self._subject.answers(self._predictions(frame, predictions))

    def _explained_class(self) -> Hashable | None:
        if self.for_class is None and self.imitate == "probabilities":
            binary = len(getattr(self.black_box, "classes_", ())) == 2
            return getattr(self.black_box, "positive_class_", None) if binary else None
        return self.for_class

    def _target_kind(self, predictions: Predictions) -> type[Target]:
        """Decide whether the trees predict classes or numbers, and refuse settings that clash."""
        if predictions.probabilities is None:
            declared = declared_output(self.black_box)
            if (self.task, declared) == ("regression", "labels"):
                raise InputError(LABELS_ARE_NO_SCORES)
            task = declared if self.task == "auto" else self.task
            regression = (
                is_continuous(predictions.values) if task == "auto" else task == "regression"
            )
            if not regression:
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
        """Clone the parameters but not the black box, which must stay fitted."""
        start_from = self._afresh() if self.start_from is self else self.start_from
        return type(self)(**self.get_params(deep=False) | {"start_from": start_from})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = ClassifierTags()  # the checks read them if there is predict_proba
        tags.target_tags.required = self.black_box is None
        return tags
