"""The ways to search for a vote: each estimator's default, and its method in the thesis."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from evogrove.components.base.budget import Budget
from evogrove.components.ensembles.members.folds import affordable_folds, folds_of
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.search.feature_evolution import FeatureEvolution
from evogrove.components.ensembles.search.portfolio import DEFAULT_BATCH, PortfolioSearch
from evogrove.components.ensembles.search.random_votes import RandomVotes
from evogrove.components.ensembles.search.strategy import Strategy
from evogrove.components.ensembles.search.thesis_evolution import ThesisEvolution
from evogrove.components.ensembles.spaces.space import Space
from evogrove.components.ensembles.tree import VoteKind
from evogrove.components.tables.splitting import Fold, stratified_sample
from evogrove.components.tables.structure.structure import Structure
from evogrove.components.targets.metrics import Score

_LARGE_CELLS = 50_000
_SAMPLE_SHARE = 0.2
"""Above `_LARGE_CELLS`, chapter 3 searches on this share of the rows until its last generation."""


@dataclass(frozen=True)
class Preset(ABC):
    """One way to search: its space, folds, kind of vote, default limits and strategy.

    The fields are the user's settings. `limits` apply if the user sets none. A `space_file`
    replaces the task's default space.
    """

    voting: str
    population: int | None
    proposer: str | None = None
    diverse: bool = False
    max_features: int = 0

    space_file: ClassVar[str | None] = None
    limits: ClassVar[dict[str, int]] = {"seconds": 60}

    @property
    def calibrates(self) -> bool:
        """Whether the model gives calibrated probabilities, and not vote shares."""
        return self.voting != "hard"

    def folds(
        self, cv: Any, y: np.ndarray, structure: Structure, features: int, seed: int, classes: int
    ) -> list[Fold]:
        return affordable_folds(cv, y, structure, features, seed, classes)

    def vote_kind(self, metric: Score) -> VoteKind:
        return "hard" if self.voting == "hard" else "soft"

    @abstractmethod
    def strategy(
        self, evaluator: Evaluator, space: Space, budget: Budget, seed: int
    ) -> Strategy: ...


class FlatVote(Preset):
    """AutoVoter's default: the portfolio search, with one weighted vote over its members."""

    def strategy(self, evaluator: Evaluator, space: Space, budget: Budget, seed: int) -> Strategy:
        voting = self.vote_kind(evaluator.metric)
        batch = self.population or DEFAULT_BATCH
        return PortfolioSearch(
            evaluator, space, budget, seed, voting, batch, self.proposer or "tpe"
        )


class BredVotes(Preset):
    """The evolver with hard votes: the portfolio search, with genetic programming over votes."""

    def strategy(self, evaluator: Evaluator, space: Space, budget: Budget, seed: int) -> Strategy:
        population = self.population or 40
        batch = max(2, population // 5)
        return PortfolioSearch(
            evaluator, space, budget, seed, "hard", batch, "tpe", population, self.diverse
        )


class BredFeatures(Preset):
    """The evolver's default: the portfolio search, with genetic programming over features."""

    def strategy(self, evaluator: Evaluator, space: Space, budget: Budget, seed: int) -> Strategy:
        size = self.population or 150
        batch = int(np.clip(size // 5, 2, DEFAULT_BATCH))
        common = (evaluator, space, budget, seed)
        return FeatureEvolution(
            *common, batch=batch, expressions=size, max_features=self.max_features
        )


class _Thesis(Preset):
    """What the thesis's methods share: fixed folds, no calibration and, by default, hard votes."""

    fold_count: ClassVar[int]
    calibrates = False

    def folds(
        self, cv: Any, y: np.ndarray, structure: Structure, features: int, seed: int, classes: int
    ) -> list[Fold]:
        return folds_of(self.fold_count if cv is None else cv, y, structure, seed)

    def vote_kind(self, metric: Score) -> VoteKind:
        on_labels = self.voting == "auto" and not metric.needs_probabilities
        return "hard" if on_labels else super().vote_kind(metric)


class ThesisChapter4(_Thesis):
    """AutoVoter as published: a random search over nested votes."""

    space_file = "thesis_autovoter.yaml"
    fold_count = 10
    limits: ClassVar = {"seconds": 1800}

    def strategy(self, evaluator: Evaluator, space: Space, budget: Budget, seed: int) -> Strategy:
        voting = self.vote_kind(evaluator.metric)
        return RandomVotes(evaluator, space, budget, seed, self.population or 4, voting)


class ThesisChapter3(_Thesis):
    """The evolver as published: genetic programming over members and nested votes."""

    space_file = "thesis_evolver.yaml"
    fold_count = 5
    limits: ClassVar = {"generations": 50}

    def folds(
        self, cv: Any, y: np.ndarray, structure: Structure, features: int, seed: int, classes: int
    ) -> list[Fold]:
        """Make the folds. Large data gets each fold twice: first all samples, then all in full."""
        folds = super().folds(cv, y, structure, features, seed, classes)
        if len(y) * features <= _LARGE_CELLS:
            return folds

        def sample(rows: np.ndarray) -> np.ndarray:
            size = max(2, round(_SAMPLE_SHARE * len(rows)))
            return rows[stratified_sample(y[rows], size, seed)]

        return [(sample(train), sample(validation)) for train, validation in folds] + folds

    def strategy(self, evaluator: Evaluator, space: Space, budget: Budget, seed: int) -> Strategy:
        data = evaluator.cache.data
        first = final = evaluator
        if data.X.size > _LARGE_CELLS:
            half = len(data.folds) // 2
            first = evaluator.with_empty_cache(range(half))
            final = evaluator.with_empty_cache(range(half, 2 * half))
        voting = self.vote_kind(evaluator.metric)
        return ThesisEvolution(
            first, space, budget, seed, final, self.population or 100, voting, self.diverse
        )
