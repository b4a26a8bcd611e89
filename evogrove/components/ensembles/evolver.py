"""The ensemble evolver: genetic programming over nested votes."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from evogrove.components.budget import Budget
from evogrove.components.ensembles.cache import MemberCache, Workshop
from evogrove.components.ensembles.judge import Judge
from evogrove.components.ensembles.portfolio_search import PortfolioSearch
from evogrove.components.ensembles.search import VoteSearch, whole_cache_judge
from evogrove.components.ensembles.space import Space
from evogrove.components.ensembles.strategy import Strategy
from evogrove.components.ensembles.thesis_evolution import ThesisEvolution
from evogrove.components.metrics import Metric
from evogrove.components.settings import check_choice
from evogrove.components.tables.splitting import Fold, stratified_sample

_LARGE_CELLS = 50_000
_SAMPLE_SHARE = 0.2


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

    _thesis_space, _thesis_folds = "thesis_evolver.yaml", 5

    def __init__(
        self,
        *,
        preset: str = "default",
        time_budget: float | None = None,
        generations: int | None = None,
        population: int | None = None,
        candidates: int | None = None,
        metric: Any = "f1_weighted",
        voting: str = "auto",
        cv: Any = None,
        class_weight: str | Mapping[Any, float] | None = None,
        space: Any = None,
        onnx: bool = False,
        categorical: Iterable[str] | None = None,
        drop: Iterable[str] | None = None,
        day_first: bool | None = None,
        member_time_limit: float | None = None,
        cache_mb: float = 512,
        checkpoint: str | Path | None = None,
        scheduler: str | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        crossover: str = "uniform",
    ) -> None:
        self.preset = preset
        self.time_budget = time_budget
        self.generations = generations
        self.population = population
        self.candidates = candidates
        self.metric = metric
        self.voting = voting
        self.cv = cv
        self.class_weight = class_weight
        self.space = space
        self.onnx = onnx
        self.categorical = categorical
        self.drop = drop
        self.day_first = day_first
        self.member_time_limit = member_time_limit
        self.cache_mb = cache_mb
        self.checkpoint = checkpoint
        self.scheduler = scheduler
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.crossover = crossover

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

    def _strategy(self, workshop: Workshop, metric: Metric, space: Space) -> Strategy:
        judge = final_judge = whole_cache_judge(workshop, metric)
        voting, diverse = self._vote_kind(metric), self.crossover == "pfc"
        if self.preset != "thesis":
            population = self.population or 40
            return PortfolioSearch(
                judge, space, max(2, population // 5), "tpe", voting, population, diverse
            )
        if self._samples(*workshop.data.X.shape):
            half = len(workshop.data.folds) // 2
            judge, final_judge = (
                Judge(MemberCache(workshop, range(start, start + half)), metric)
                for start in (0, half)
            )
        return ThesisEvolution(judge, final_judge, space, self.population or 100, voting, diverse)
