"""The ensemble evolver: genetic programming over nested votes."""

from dataclasses import dataclass

from evogrove.components.base.docstrings import fill_docstring
from evogrove.components.base.validation import check_choice
from evogrove.components.ensembles.estimators.base import EnsembleClassifier, EnsembleRegressor
from evogrove.components.ensembles.estimators.docstrings import ENSEMBLE_ENTRIES
from evogrove.components.ensembles.search.presets import BredVotes, Preset, ThesisChapter3

_CROSSOVERS = ("uniform", "pfc")


@fill_docstring(ENSEMBLE_ENTRIES)
@dataclass(kw_only=True, eq=False, repr=False)
class EnsembleEvolver(EnsembleClassifier):
    """Evolve a tree of nested votes over classifiers, by genetic programming.

    Each generation fits some new members, and breeds trees from the out-of-fold predictions of
    all members so far.

    Parameters
    ----------
    preset : {"default", "thesis"}, default="default"
        "thesis" evolves hard votes of 3 or 5 over the members of the thesis's Table 3.1, as
        published. If no limit is given, it runs for 50 generations.
    $time_budget
    generations : int, default=None
        Stop after this many generations.
    candidates : int, default=None
        Stop after this many members ("thesis": trees of votes).
    population : int, default=None
        The number of trees in a generation; 40 by default ("thesis": 100). The default preset
        fits a fifth as many new members in each generation.
    $crossover
    $classification
    $decision
    $members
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

    crossover: str = "uniform"

    def check_settings(self) -> None:
        super().check_settings()
        check_choice("crossover", self.crossover, _CROSSOVERS)

    def _preset(self) -> Preset:
        kind = ThesisChapter3 if self.preset == "thesis" else BredVotes
        return kind(self.voting, self.population, diverse=self.crossover == "pfc")


@fill_docstring(ENSEMBLE_ENTRIES)
@dataclass(kw_only=True, eq=False, repr=False)
class EnsembleEvolverRegressor(EnsembleRegressor):
    """Evolve a tree of nested means, or medians, over regressors, with prediction intervals.

    Each generation fits some new members, and breeds trees from the out-of-fold predictions of
    all members so far.

    Parameters
    ----------
    $time_budget
    generations : int, default=None
        Stop after this many generations.
    candidates : int, default=None
        Stop after this many members.
    population : int, default=None
        The number of trees in a generation; 40 by default. A fifth as many new members are fitted
        in each generation.
    $crossover
    $regression
    $members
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

    crossover: str = "uniform"

    def check_settings(self) -> None:
        super().check_settings()
        check_choice("crossover", self.crossover, _CROSSOVERS)

    def _preset(self) -> Preset:
        return BredVotes(self.voting, self.population, diverse=self.crossover == "pfc")
