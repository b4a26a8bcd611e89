"""The ways to search for a vote: each estimator's default, and its method in the thesis."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from evogrove.components.base.budget import Budget
from evogrove.components.ensembles.members.folds import affordable_folds
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.search.portfolio import PortfolioSearch
from evogrove.components.ensembles.search.random_votes import RandomVotes
from evogrove.components.ensembles.search.strategy import Strategy
from evogrove.components.ensembles.search.thesis_evolution import ThesisEvolution
from evogrove.components.ensembles.spaces.space import Space
from evogrove.components.ensembles.tree import VoteKind
from evogrove.components.tables.splitting import Fold, make_folds, stratified_sample
from evogrove.components.targets.metrics import Score

_LARGE_CELLS = 50_000
_SAMPLE_SHARE = 0.2


@dataclass(frozen=True)
class Preset(ABC):
    """The fields are the user's settings. `limits` hold if the user gives none, and a
    `space_file` takes the place of the task's own space."""

    voting: str
    population: int | None
    proposer: str | None = None
    diverse: bool = False

    space_file: ClassVar[str | None] = None
    limits: ClassVar[dict[str, int]] = {"seconds": 60}

    @property
    def calibrates(self) -> bool:
        """Whether the model gives calibrated probabilities, and not vote shares."""
        return self.voting != "hard"

    def folds(self, cv: Any, y: np.ndarray, groups: Any, features: int, seed: int) -> list[Fold]:
        return affordable_folds(cv, y, groups, features, seed)

    def vote_kind(self, metric: Score) -> VoteKind:
        return "hard" if self.voting == "hard" else "soft"

    @abstractmethod
    def strategy(
        self, evaluator: Evaluator, space: Space, budget: Budget, seed: int
    ) -> Strategy: ...


class FlatVote(Preset):
    def strategy(self, evaluator: Evaluator, space: Space, budget: Budget, seed: int) -> Strategy:
        voting = self.vote_kind(evaluator.metric)
        return PortfolioSearch(
            evaluator, space, budget, seed, voting, self.population, self.proposer
        )


class BredVotes(Preset):
    def strategy(self, evaluator: Evaluator, space: Space, budget: Budget, seed: int) -> Strategy:
        voting, population = self.vote_kind(evaluator.metric), self.population or 40
        batch = max(2, population // 5)
        return PortfolioSearch(
            evaluator, space, budget, seed, voting, batch, None, population, self.diverse
        )


class _Thesis(Preset):
    fold_count: ClassVar[int]
    calibrates = False

    def folds(self, cv: Any, y: np.ndarray, groups: Any, features: int, seed: int) -> list[Fold]:
        return make_folds(self.fold_count if cv is None else cv, y, groups, seed)

    def vote_kind(self, metric: Score) -> VoteKind:
        on_labels = self.voting == "auto" and not metric.needs_probabilities
        return "hard" if on_labels else super().vote_kind(metric)


class ThesisChapter4(_Thesis):
    space_file, fold_count = "thesis_autovoter.yaml", 10
    limits: ClassVar = {"seconds": 1800}

    def strategy(self, evaluator: Evaluator, space: Space, budget: Budget, seed: int) -> Strategy:
        voting = self.vote_kind(evaluator.metric)
        return RandomVotes(evaluator, space, budget, seed, self.population or 4, voting)


class ThesisChapter3(_Thesis):
    space_file, fold_count = "thesis_evolver.yaml", 5
    limits: ClassVar = {"generations": 50}

    def folds(self, cv: Any, y: np.ndarray, groups: Any, features: int, seed: int) -> list[Fold]:
        """On large data they come twice: cut to a 20% sample, then whole."""
        folds = super().folds(cv, y, groups, features, seed)
        if len(y) * features <= _LARGE_CELLS:
            return folds

        def sample(rows: np.ndarray) -> np.ndarray:
            size = max(2, round(_SAMPLE_SHARE * len(rows)))
            kept: np.ndarray = rows[stratified_sample(y[rows], size, seed)]
            return kept

        return [(sample(train), sample(validation)) for train, validation in folds] + folds

    def strategy(self, evaluator: Evaluator, space: Space, budget: Budget, seed: int) -> Strategy:
        data, first, final = evaluator.cache.data, evaluator, evaluator
        if data.X.size > _LARGE_CELLS:
            half = len(data.folds) // 2
            first, final = (evaluator.on(range(start, start + half)) for start in (0, half))
        voting = self.vote_kind(evaluator.metric)
        return ThesisEvolution(
            first, final, space, budget, seed, self.population or 100, voting, self.diverse
        )
