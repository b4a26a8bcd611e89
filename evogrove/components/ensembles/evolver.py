"""The ensemble evolver: genetic programming over nested votes."""

from dataclasses import dataclass

from evogrove.components.base.validation import check_choice
from evogrove.components.ensembles.regressor import EnsembleRegressor
from evogrove.components.ensembles.search.presets import (
    BredVotes,
    Preset,
    ThesisChapter3,
)
from evogrove.components.ensembles.vote_search import ClassVoteSearch, VoteSearch


@dataclass(kw_only=True, eq=False, repr=False)
class _Evolving(VoteSearch):
    crossover: str = "uniform"

    def check_settings(self) -> None:
        super().check_settings()
        check_choice("crossover", self.crossover, ("uniform", "pfc"))

    def _preset(self) -> Preset:
        kind = ThesisChapter3 if self.preset == "thesis" else BredVotes
        return kind(self.voting, self.population, diverse=self.crossover == "pfc")


@dataclass(kw_only=True, eq=False, repr=False)
class EnsembleEvolver(ClassVoteSearch, _Evolving):
    """Evolve a tree of nested votes over classifiers.

    It takes the parameters of `AutoVoter`, except `strategy`, and has the same attributes.

    Parameters
    ----------
    preset : {"default", "thesis"}
        "thesis" evolves hard votes of 3 or 5 over the members of Table 3.1, as published; if no
        limit is given, for 50 generations.
    population : int, optional
        Trees per generation; 40 by default ("thesis": 100). By default a fifth as many new
        members are fitted in each generation.
    crossover : {"uniform", "pfc"}
        "pfc" prefers to exchange subtrees that fail on different rows.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> EnsembleEvolver(generations=1, random_state=0).fit(X, y).predict(X.head(2))
    array([0, 0])
    """


@dataclass(kw_only=True, eq=False, repr=False)
class EnsembleEvolverRegressor(EnsembleRegressor, _Evolving):
    """Evolve a tree of nested means, or medians, over regressors.

    It takes the parameters of `AutoVoterRegressor`, with the `population` and the `crossover` of
    `EnsembleEvolver` in place of `strategy`.
    """
