"""AutoVoter: a fast AutoML that ends in one weighted vote."""

from dataclasses import dataclass

from evogrove.components.base.docstrings import fill_docstring
from evogrove.components.base.errors import InputError
from evogrove.components.base.validation import check_choice
from evogrove.components.ensembles.estimators.base import EnsembleClassifier, EnsembleRegressor
from evogrove.components.ensembles.estimators.docstrings import ENSEMBLE_ENTRIES
from evogrove.components.ensembles.search.presets import FlatVote, Preset, ThesisChapter4
from evogrove.components.ensembles.search.proposals import PROPOSERS


@fill_docstring(ENSEMBLE_ENTRIES)
@dataclass(kw_only=True, eq=False, repr=False)
class AutoVoter(EnsembleClassifier):
    """Search for a weighted vote of classifiers, each with its own preprocessing.

    It tries a portfolio of proven members, proposes more, and selects the vote greedily on their
    out-of-fold predictions.

    Parameters
    ----------
    preset : {"default", "thesis"}, default="default"
        "thesis" is a random search over nested hard votes on 10 folds, as published. If no limit
        is given, it gets 1800 seconds.
    $time_budget
    generations : int, default=None
        Stop after this many batches of candidates.
    candidates : int, default=None
        Stop after this many members ("thesis": trees of votes).
    population : int, default=None
        The number of candidates in a batch; 8 by default ("thesis": 4).
    $strategy
    $classification
    $decision
    $members
    $start_from
    $column_types
    $text
    $drop
    $execution
    $random_state

    Attributes
    ----------
    $search_attributes
    $model_attributes
    $class_attributes
    $table_attributes

    See Also
    --------
    AutoVoterRegressor : The same search for a numeric target.
    EnsembleEvolver : Also breeds features, by genetic programming.
    SurrogateExplainer : Explains a fitted model with a small tree.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from evogrove import AutoVoter
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> AutoVoter(candidates=2, cv=2, random_state=0).fit(X, y).predict(X.head(2))
    array([0, 0])
    """

    strategy: str | None = None

    def check_settings(self) -> None:
        super().check_settings()
        check_choice("strategy", self.strategy, (*PROPOSERS, None))
        if self.preset == "thesis" and self.strategy not in (None, "random"):
            raise InputError(
                "The thesis preset is a random search. Leave out the strategy or the preset."
            )

    def _preset(self) -> Preset:
        kind = ThesisChapter4 if self.preset == "thesis" else FlatVote
        return kind(self.voting, self.population, proposer=self.strategy)


@fill_docstring(ENSEMBLE_ENTRIES)
@dataclass(kw_only=True, eq=False, repr=False)
class AutoVoterRegressor(EnsembleRegressor):
    """Search for a weighted mean of regressors, with prediction intervals.

    It tries a portfolio of proven members, proposes more, and selects the weights greedily on
    their out-of-fold predictions.

    Parameters
    ----------
    $time_budget
    generations : int, default=None
        Stop after this many batches of members.
    candidates : int, default=None
        Stop after this many members.
    population : int, default=None
        The number of members in a batch; 8 by default.
    $strategy
    $regression
    $members
    $start_from
    $column_types
    $text
    $drop
    $execution
    $random_state

    Attributes
    ----------
    $search_attributes
    $model_attributes
    $table_attributes

    See Also
    --------
    AutoVoter : The same search for classes.
    EnsembleEvolverRegressor : Also breeds features, by genetic programming.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from evogrove import AutoVoterRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = AutoVoterRegressor(candidates=2, cv=2, random_state=0).fit(X, y)
    >>> model.predict_interval(X.head(3)).shape
    (3, 2)
    """

    strategy: str | None = None

    def check_settings(self) -> None:
        super().check_settings()
        check_choice("strategy", self.strategy, (*PROPOSERS, None))

    def _preset(self) -> Preset:
        return FlatVote(self.voting, self.population, proposer=self.strategy)
