"""The ensemble evolver: genetic programming over features, or over nested hard votes."""

from dataclasses import dataclass

from evogrove.components.base.docstrings import fill_docstring
from evogrove.components.base.validation import check_choice, check_count
from evogrove.components.ensembles.estimators.base import (
    EnsembleClassifier,
    EnsembleRegressor,
    VoteSearch,
)
from evogrove.components.ensembles.estimators.docstrings import ENSEMBLE_ENTRIES
from evogrove.components.ensembles.search.presets import (
    BredFeatures,
    BredVotes,
    Preset,
    ThesisChapter3,
)


@dataclass(kw_only=True, eq=False, repr=False)
class _Evolver(VoteSearch):
    """The settings that the classifier and the regressor share."""

    crossover: str = "uniform"
    max_features: int = 20

    def check_settings(self) -> None:
        super().check_settings()
        check_choice("crossover", self.crossover, ("uniform", "pfc"))
        check_count("max_features", self.max_features, least=0)

    def _preset(self) -> Preset:
        kind: type[Preset] = BredVotes if self.voting == "hard" else BredFeatures
        if self.preset == "thesis":
            kind = ThesisChapter3
        return kind(self.voting, self.population, None, self.crossover == "pfc", self.max_features)


@fill_docstring(ENSEMBLE_ENTRIES)
@dataclass(kw_only=True, eq=False, repr=False)
class EnsembleEvolver(EnsembleClassifier, _Evolver):
    """Evolve features by genetic programming, for a vote of classifiers.

    Between batches of members, it breeds small expressions, such as ratios and group means,
    against the vote's residuals. Members are tried with and without those that help. With hard
    votes it breeds nested votes instead.

    Parameters
    ----------
    preset : {"default", "thesis"}, default="default"
        "thesis" evolves hard votes of 3 or 5 over the members of the thesis's Table 3.1, as
        published. If no limit is given, it runs for 50 generations.
    $time_budget
    generations : int, default=None
        Stop after this many generations. Under this limit, each also fits a batch of members.
    candidates : int, default=None
        Stop after this many members ("thesis": trees of votes).
    population : int, default=None
        The expressions in a generation, 150 by default; or the trees of hard votes, 40 by default
        ("thesis": 100). A batch has a fifth as many members, and with soft votes at most 8.
    $max_features
    $crossover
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
    EnsembleEvolverRegressor : The same search for a numeric target.
    AutoVoter : Selects one flat vote, without breeding.
    SurrogateExplainer : Explains a fitted model with a small tree.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from evogrove import EnsembleEvolver
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> EnsembleEvolver(candidates=2, cv=2, random_state=0).fit(X, y).predict(X.head(2))
    array([0, 0])
    """


@fill_docstring(ENSEMBLE_ENTRIES)
@dataclass(kw_only=True, eq=False, repr=False)
class EnsembleEvolverRegressor(EnsembleRegressor, _Evolver):
    """Evolve features by genetic programming, for a mean of regressors with intervals.

    Between batches of members, it breeds small expressions, such as ratios and group means,
    against the vote's residuals. Members are tried with and without those that help. With hard
    votes it breeds nested votes instead.

    Parameters
    ----------
    $time_budget
    generations : int, default=None
        Stop after this many generations. Under this limit, each also fits a batch of members.
    candidates : int, default=None
        Stop after this many members.
    population : int, default=None
        The expressions in a generation, 150 by default; or the trees of hard votes, 40 by default.
        A batch has a fifth as many members, and with soft votes at most 8.
    $max_features
    $crossover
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
    EnsembleEvolver : The same search for classes.
    AutoVoterRegressor : Selects one weighted mean, without breeding.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from evogrove import EnsembleEvolverRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = EnsembleEvolverRegressor(candidates=2, cv=2, random_state=0).fit(X, y)
    >>> model.predict(X.head(3)).shape
    (3,)
    """
