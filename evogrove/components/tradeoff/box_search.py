"""Combined algorithm and hyperparameter selection with Optuna, over some of the box types."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from evogrove.components.ensembles.learners.base import BoxType
from evogrove.components.ensembles.learners.catalogue import box_type
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.search.strategy import Strategy
from evogrove.components.ensembles.search.study import Study
from evogrove.components.ensembles.spaces.space import PROCESSOR, Family
from evogrove.components.ensembles.tree import Member, Step, Tree, Vote, members

_PATIENCE = 40
_MIN_GAIN = 2e-4
"""The search ends after `_PATIENCE` trials in which the best score gained less than this."""
_RANDOM_TRIALS = 6
_FAILED_SCORE = -1e9
_PERFECT_SCORE = 0.9999
_SCORE_TOLERANCE = 0.002
"""A smaller white box wins if its score is at most this far below the best."""
_TYPICAL_STATES = 3
"""The states that a discretised feature is assumed to have, when a size is estimated."""
_SIZE_PARAMETERS = {"max_size": 0, "max_leaf_nodes": 1}
"""The parameters that cap a white box's size, each with how far it may exceed that size."""


@dataclass(frozen=True)
class Trial:
    """A scored candidate.

    `score` is the metric on the validation rows, or the share of the costs avoided there.
    """

    algorithm: str
    box: BoxType
    tree: Tree
    score: float
    size: int


@dataclass(eq=False)
class BoxSearch(Strategy):
    """Tunes the algorithms of the given box types with TPE, `batch` trials in each step.

    White boxes larger than `max_size` count as failures.
    """

    boxes: Collection[BoxType]
    batch: int
    max_size: int | None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.trials: list[Trial] = []
        space, boxes = self.space, self.boxes
        families = [family for family in space.families if box_type(Member(family.fixed)) in boxes]
        self._study = Study(families, self.rng.getrandbits(31), _RANDOM_TRIALS)
        self._portfolio = [member for member in space.portfolio if box_type(member) in boxes]
        self._improved_at = 0

    def step(self, index: int) -> None:
        earlier_trials = len(self.trials)
        asked = [
            self._ask() for _ in range(self.candidates_allowed(1 if index == 0 else self.batch))
        ]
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
        self.fitnesses = [trial.score for trial in self.trials[earlier_trials:]]
        if self.trials:
            top = max(trial.score for trial in self.trials)
            if top > self.best_fitness + _MIN_GAIN:
                self._improved_at = self.evaluations
            self.best, self.best_fitness = winner(self.trials).tree, top
        if not self._portfolio and (
            self.best_fitness >= _PERFECT_SCORE or self.evaluations - self._improved_at >= _PATIENCE
        ):
            self.finished_by = "no_improvement"

    def _ask(self) -> tuple[int | None, Member]:
        """Return the next member, after its trial number; a portfolio member has no number."""
        if self._portfolio:
            number, member = None, self._portfolio.pop(0)
        else:
            number, member = self._study.ask()
        return number, self._bounded(member, self.space.family_of(member))

    def _bounded(self, member: Member, family: Family) -> Member:
        """Change a white box's parameters, where they allow it, to fit the size limit."""
        if self.max_size is None or box_type(member) != "white":
            return member
        values = family.values(member)
        if "n_neighbors" in values:  # its size is its number of rows, whatever its parameters
            return member
        for name, extra in _SIZE_PARAMETERS.items():
            if name in values:
                return family.member(values | {name: min(values[name], self.max_size + extra)})
        # The other white boxes grow with each column, so fewer columns are selected.
        processor = member.processor or Step.of("anova", {"count": self.max_size})
        classes = self.cache.data.target.width
        per_column = values.get("leaves", 1)
        if "bins" in values:  # a probability for each state and class
            per_column *= _TYPICAL_STATES * classes
        elif classes > 2:  # a coefficient for each class
            per_column *= classes
        if values.get("augmented"):  # a table for each state of the parent
            per_column *= _TYPICAL_STATES
        count = max(1, min(processor.get("count"), self.max_size // per_column))
        return family.member(values | {PROCESSOR: processor.having(count=count)})

    def _record(self, algorithm: str, tree: Tree) -> float:
        """Add the tree to `trials` unless it failed or is too large, and return its score."""
        if not self.evaluator.is_cached(tree):
            return _FAILED_SCORE
        trial = next((trial for trial in self.trials if trial.tree == tree), None)
        if trial is None:
            trial = score_trial(algorithm, tree, self.evaluator)
            if trial.box == "white" and self.max_size and trial.size > self.max_size:
                return _FAILED_SCORE
            self.trials.append(trial)
        return trial.score

    def _try_vote(self) -> None:
        """Try a vote of the three best white algorithms, and one of the three best of all."""
        ranked = sorted(self.cache, key=self.evaluator.score, reverse=True)
        for pool in ([member for member in ranked if box_type(member) == "white"], ranked):
            best_of_each: dict[str, Member] = {}
            for member in pool:
                best_of_each.setdefault(member.classifier.name, member)
            vote = Vote("soft", tuple(best_of_each.values())[:3])
            if len(vote.children) == 3 and box_type(vote) in self.boxes:
                self._record("vote", vote)


def score_trial(algorithm: str, tree: Tree, evaluator: Evaluator) -> Trial:
    """Score a cached tree with its own decision, as one threshold would not suit all models."""
    rows, metric = evaluator.rows, evaluator.metric
    probabilities = evaluator.probabilities(tree)
    labels = None
    if not metric.needs_probabilities:
        decision = evaluator.goal.choose(probabilities, rows.y, rows.loss_weights)
        labels = decision.apply(probabilities)
    score = metric(rows.y, labels, probabilities, rows.weights)
    size = sum(evaluator.cache[member].size for member in members(tree))
    return Trial(algorithm, box_type(tree), tree, score, size)


def winner(trials: Collection[Trial]) -> Trial:
    """Return the best trial or, if it is white, the smallest white one that is nearly as good."""
    best = max(trials, key=lambda trial: trial.score)
    if best.box != "white":
        return best
    near = [
        trial
        for trial in trials
        if trial.box == "white" and trial.score >= best.score - _SCORE_TOLERANCE
    ]
    return min(near, key=lambda trial: trial.size)


def size_curve(trials: Iterable[Trial]) -> list[Trial]:
    """Return the white boxes that beat every smaller one, by rising size."""
    curve: list[Trial] = []
    for trial in sorted(trials, key=lambda trial: (trial.size, -trial.score)):
        if trial.box == "white" and (not curve or trial.score > curve[-1].score):
            curve.append(trial)
    return curve
