"""Combined algorithm and hyperparameter selection with Optuna, over some of the box types."""

from collections.abc import Collection
from dataclasses import dataclass

import optuna

from evogrove.components.budget import Budget
from evogrove.components.ensembles.learners.base import BoxType
from evogrove.components.ensembles.learners.catalogue import box_type
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.search.proposals import quiet_optuna
from evogrove.components.ensembles.search.strategy import Strategy
from evogrove.components.ensembles.spaces.space import PROCESSOR, Family, Space
from evogrove.components.ensembles.tree import Member, Step, Tree, Vote, members

_PATIENCE = 40
_PERFECT = 0.9999
_NEAR_ENOUGH = 0.002
_SIZE_PARAMETERS = {"max_size": 0, "max_leaf_nodes": 1}


@dataclass(frozen=True)
class Trial:
    algorithm: str
    box: BoxType
    tree: Tree
    score: float
    size: int


class BoxSearch(Strategy):
    """Each step runs `batch` trials. Of white boxes that are nearly the best, the smallest wins."""

    def __init__(
        self,
        evaluator: Evaluator,
        space: Space,
        budget: Budget,
        seed: int,
        boxes: Collection[BoxType],
        batch: int,
        max_size: int | None,
    ) -> None:
        super().__init__(evaluator, space, budget, seed)
        self.trials: list[Trial] = []
        self._boxes, self._batch, self._max_size = boxes, batch, max_size
        self._families = {
            family.name: family
            for family in space.families
            if box_type(Member(family.fixed)) in boxes
        }
        self._opening = [member for member in space.portfolio if box_type(member) in boxes]
        self._improved_at = 0
        with quiet_optuna():
            sampler = optuna.samplers.TPESampler(n_startup_trials=6, seed=self.rng.getrandbits(31))
            self._study = optuna.create_study(direction="maximize", sampler=sampler)

    def step(self, index: int) -> None:
        known = len(self.trials)
        with quiet_optuna():
            asked = [self._ask() for _ in range(self.room_for(1 if index == 0 else self._batch))]
            self.cache.fill((member for _, member in asked), self.budget)
            for trial, member in asked:
                self._study.tell(trial, self._record(self.space.family_of(member).name, member))
        self.evaluations += len(asked)
        self._try_vote()
        self.fitnesses = [trial.score for trial in self.trials[known:]]
        if self.trials:
            top = max(trial.score for trial in self.trials)
            if top > self.best_fitness + 2e-4:
                self._improved_at = self.evaluations
            self.best, self.best_fitness = winner(self.trials).tree, top
        if not self._opening and (
            self.best_fitness >= _PERFECT or self.evaluations - self._improved_at >= _PATIENCE
        ):
            self.finished_by = "no_improvement"

    def _ask(self) -> tuple[optuna.Trial, Member]:
        start = self._opening.pop(0) if self._opening else None
        if start is not None:
            family = self.space.family_of(start)
            values = family.values(start)
            known = {
                f"{family.name}/{name}": kind.to_optuna(values.get(name))
                for name, kind in family.distinct_dimensions.items()
            }
            self._study.enqueue_trial(
                {"algorithm": family.name} | {k: v for k, v in known.items() if v is not None}
            )
        trial = self._study.ask()
        family = self._families[trial.suggest_categorical("algorithm", list(self._families))]
        values = {
            name: kind.suggest(trial, f"{family.name}/{name}")
            for name, kind in family.distinct_dimensions.items()
        }
        return trial, self._bounded(start or family.member(values), family)

    def _bounded(self, member: Member, family: Family) -> Member:
        """Steer a white box under the size limit where a parameter allows it."""
        if self._max_size is None or box_type(member) != "white":
            return member
        values = family.values(member)
        for name, extra in _SIZE_PARAMETERS.items():
            if name in values:
                return family.member(values | {name: min(values[name], self._max_size + extra)})
        processor = member.processor or Step.of("anova", {"count": self._max_size})
        per_column = (
            values.get("leaves", 1)
            * values.get("bins", 1)
            * max(1, self.cache.data.target.width - 1)
        )
        count = max(1, min(processor.get("count"), self._max_size // per_column))
        return family.member(values | {PROCESSOR: processor.having(count=count)})

    def _record(self, algorithm: str, tree: Tree) -> float:
        entries = self.cache
        if self.evaluator.present(tree) is not tree:
            return -1e9
        size = sum(entries[member].size for member in members(tree))
        if box_type(tree) == "white" and self._max_size is not None and size > self._max_size:
            return -1e9
        if isinstance(tree, Member) and box_type(tree) == "black":
            tree = Vote("soft", (tree,))  # calibrates an SVM's margins
        if all(trial.tree != tree for trial in self.trials):
            self.trials.append(
                Trial(algorithm, box_type(tree), tree, self.evaluator.score(tree), size)
            )
        return self.evaluator.score(tree)

    def _try_vote(self) -> None:
        """Votes cost no fit: of the three best white algorithms, and of the three best of all."""
        ranked = sorted(self.cache, key=self.evaluator.score, reverse=True)
        for pool in ([member for member in ranked if box_type(member) == "white"], ranked):
            best_of_each: dict[str, Member] = {}
            for member in pool:
                best_of_each.setdefault(member.classifier.name, member)
            vote = Vote("soft", tuple(best_of_each.values())[:3])
            if len(vote.children) == 3 and box_type(vote) in self._boxes:
                self._record("vote", vote)


def winner(trials: Collection[Trial]) -> Trial:
    best = max(trials, key=lambda trial: trial.score)
    if best.box != "white":
        return best
    near = [
        trial
        for trial in trials
        if trial.box == "white" and trial.score >= best.score - _NEAR_ENOUGH
    ]
    return min(near, key=lambda trial: trial.size)
