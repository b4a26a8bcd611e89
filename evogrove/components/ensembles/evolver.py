"""The ensemble evolver: genetic programming over nested votes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evogrove.components.budget import Budget
from evogrove.components.ensembles.members.cache import MemberCache
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.search.portfolio import PortfolioSearch
from evogrove.components.ensembles.search.strategy import Strategy
from evogrove.components.ensembles.search.thesis_evolution import ThesisEvolution
from evogrove.components.ensembles.spaces.space import Space
from evogrove.components.ensembles.vote_search import VoteSearch
from evogrove.components.settings import check_choice
from evogrove.components.tables.splitting import Fold, stratified_sample

_LARGE_CELLS = 50_000
_SAMPLE_SHARE = 0.2


@dataclass(kw_only=True, eq=False, repr=False)
class EnsembleEvolver(VoteSearch):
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

    crossover: str = "uniform"

    _thesis_space = "thesis_evolver.yaml"
    _thesis_folds = 5

    def check_settings(self) -> None:
        super().check_settings()
        check_choice("crossover", self.crossover, ("uniform", "pfc"))

    def _thesis_budget(self) -> Budget:
        return Budget(generations=50)

    def _samples(self, rows: int, features: int) -> bool:
        return self.preset == "thesis" and rows * features > _LARGE_CELLS

    def _folds(self, y: np.ndarray, groups: Any, features: int, seed: int) -> list[Fold]:
        """On large data the thesis's folds come twice: cut to a 20% sample, then whole."""
        folds = super()._folds(y, groups, features, seed)
        if not self._samples(len(y), features):
            return folds

        def sample(rows: np.ndarray) -> np.ndarray:
            kept: np.ndarray = rows[
                stratified_sample(y[rows], max(2, round(_SAMPLE_SHARE * len(rows))), seed)
            ]
            return kept

        return [(sample(train), sample(validation)) for train, validation in folds] + folds

    def _strategy(self, evaluator: Evaluator, space: Space) -> Strategy:
        voting, diverse = self._vote_kind(), self.crossover == "pfc"
        if self.preset != "thesis":
            population = self.population or 40
            batch = max(2, population // 5)
            return PortfolioSearch(evaluator, space, voting, batch, None, population, diverse)
        context, final_evaluator = evaluator.cache.context, evaluator
        if self._samples(*context.data.X.shape):
            half = len(context.data.folds) // 2
            evaluator, final_evaluator = (
                Evaluator(MemberCache(context, range(start, start + half)), self.metric_)
                for start in (0, half)
            )
        return ThesisEvolution(
            evaluator, final_evaluator, space, self.population or 100, voting, diverse
        )
