"""Combined algorithm and hyperparameter selection with Optuna, over some of the box types."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from evogrove.components.base.budget import Budget
from evogrove.components.ensembles.learners.base import BoxType
from evogrove.components.ensembles.learners.catalogue import box_type
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.search.strategy import Strategy
from evogrove.components.ensembles.search.study import Study
from evogrove.components.ensembles.spaces.space import PROCESSOR, Family, Space
from evogrove.components.ensembles.tree import Member, Step, Tree, Vote, members

_PATIENCE = 40
_RANDOM_TRIALS = 6
_FAILED = -1e9
_PERFECT = 0.9999
_NEAR_ENOUGH = 0.002
_COUNTED_STATES = 3
_SIZE_PARAMETERS = {"max_size": 0, "max_leaf_nodes": 1}


@dataclass(frozen=True)
class Trial:
    """`score` is the metric on validation rows, or the share of the costs avoided there."""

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
        families = [family for family in space.families if box_type(Member(family.fixed)) in boxes]
        self._study = Study(families, self.rng.getrandbits(31), _RANDOM_TRIALS)
        self._opening = [member for member in space.portfolio if box_type(member) in boxes]
        self._improved_at = 0

    def step(self, index: int) -> None:
        known = len(self.trials)
        asked = [self._ask() for _ in range(self.room_for(1 if index == 0 else self._batch))]
        self.cache.fill((member for _, member in asked), self.budget)
        for number, member in asked:
            family = self.space.family_of(member)
            loss = -self._record(family.name, member)
            if number is None:
                self._study.add(family, member, loss)
            else:
                self._study.close(number, loss)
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

    def _ask(self) -> tuple[int | None, Member]:
        number, member = (None, self._opening.pop(0)) if self._opening else self._study.ask()
        return number, self._bounded(member, self.space.family_of(member))

    def _bounded(self, member: Member, family: Family) -> Member:
        """Steer a white box under the size limit where a parameter allows it."""
        if self._max_size is None or box_type(member) != "white":
            return member
        values = family.values(member)
        if "n_neighbors" in values:  # its size is its rows
            return member
        for name, extra in _SIZE_PARAMETERS.items():
            if name in values:
                return family.member(values | {name: min(values[name], self._max_size + extra)})
        processor = member.processor or Step.of("anova", {"count": self._max_size})
        classes = self.cache.data.target.width
        per_column = (
            values.get("leaves", 1)
            * _COUNTED_STATES ** (values.get("augmented", False) + ("bins" in values))
            * (classes if classes > 2 or "bins" in values else 1)
        )
        count = max(1, min(processor.get("count"), self._max_size // per_column))
        return family.member(values | {PROCESSOR: processor.having(count=count)})

    def _record(self, algorithm: str, tree: Tree) -> float:
        if self.evaluator.present(tree) is not tree:
            return _FAILED
        trial = next((trial for trial in self.trials if trial.tree == tree), None)
        if trial is None:
            trial = tried(algorithm, tree, self.evaluator)
            if trial.box == "white" and trial.size > (self._max_size or trial.size):
                return _FAILED
            self.trials.append(trial)
        return trial.score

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


def tried(algorithm: str, tree: Tree, evaluator: Evaluator) -> Trial:
    """Each is scored with a decision of its own: one that suits a small tree suits no forest."""
    rows, metric, labels = evaluator.rows, evaluator.metric, None
    probabilities = evaluator.probabilities(tree)
    if not metric.needs_probabilities:
        decision = evaluator.goal.choose(probabilities, rows.y, rows.loss_weights)
        labels = decision.apply(probabilities)
    score = metric(rows.y, labels, probabilities, rows.weights)
    size = sum(evaluator.cache[member].size for member in members(tree))
    return Trial(algorithm, box_type(tree), tree, score, size)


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


def size_curve(trials: Iterable[Trial]) -> list[Trial]:
    """By rising size, the white boxes that beat every smaller one."""
    curve: list[Trial] = []
    for trial in sorted(trials, key=lambda trial: (trial.size, -trial.score)):
        if trial.box == "white" and (not curve or trial.score > curve[-1].score):
            curve.append(trial)
    return curve
