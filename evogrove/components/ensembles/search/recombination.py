"""Builds votes from members that are already cached, so that it needs no fit.

Soft votes start from Caruana's greedy ensemble selection. Hard votes start from the best few
members and from random trees, and genetic programming may breed nested ones from these. Breeding
cannot improve a soft vote, since a nested one is only a weighted mean.
"""

import random
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from deap import tools

from evogrove.components.base.evolution import Individual, breed, select_by_tournament
from evogrove.components.ensembles.search import selection, variation
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.tree import (
    Member,
    Tree,
    Vote,
    VoteKind,
    influence,
    leaves,
    prune,
    size,
)

_POOL = 40
"""Votes are built from this many of the best members."""
_POOL_BY_METRIC = 10
"""Selection by a metric other than the squared error is slower, and so gets fewer members."""
_RIDGE = 0.5
"""The penalty on a soft vote's squared weights, in units of the best loss / sqrt(rows)."""
_NODE_PENALTY = 4e-4
"""The penalty for each node of a tree, in units of the best member's loss."""
_METRIC_WEIGHT = 0.1
"""The metric's share of a soft vote's fitness. The rest is the squared error."""
_TOURNAMENT_SIZE = 3
_CROSSOVER_AND_MUTATION_RATES = (0.3, 0.7)


@dataclass(eq=False)
class Recombiner:
    """Keeps the fittest votes. If `size` is above 0, it breeds that many in each round."""

    evaluator: Evaluator
    voting: VoteKind
    size: int
    diverse: bool
    rng: random.Random

    def __post_init__(self) -> None:
        self._population: list[Individual[Tree]] = []
        self.over_limits: list[Individual[Tree]] = []
        """The fittest tree of the last round that breaks a serving limit, if there is one."""
        self.fitnesses: list[float] = []
        """The population's fitnesses or, if none is bred, those of the last round's votes."""
        self._fitness: dict[Tree, float] = {}
        self._ridge = self._node_penalty = 0.0

    def improve(
        self, inherited: Tree | None = None, new: Iterable[Member] = ()
    ) -> list[Individual[Tree]]:
        """Run one round over the members cached so far, and return the population, best first.

        An `inherited` vote of cached members competes too, if it is of the kind that is wanted.
        So does each of the `new` members, alone.
        """
        evaluator = self.evaluator
        pool = evaluator.cache.strongest(_POOL)
        if not pool:
            return []
        if not self._fitness:
            self._set_penalties(pool[0])
        trees = [tree for tree in self._trees if evaluator.is_cached(tree)]
        if isinstance(inherited, Vote) and inherited.kind == self.voting:
            trees.append(inherited)
        trees += self._seeds(pool)
        if evaluator.limits:
            ranked = evaluator.cache.strongest(len(evaluator.cache))
            pool = [member for member in ranked if evaluator.keeps_limits([member])][:_POOL]
            trees += self._seeds(pool, within_limits=True) if pool else []
        trees += [Vote("soft", (m,), (1,)) if self.voting == "soft" else m for m in new]
        self.over_limits = []
        self._select(trees)
        if self.size and self._population:
            self._select(self._trees + self._offspring(pool))
        return self._population

    @property
    def _trees(self) -> list[Tree]:
        return [individual.tree for individual in self._population]

    def fitness(self, tree: Tree) -> float:
        """Return what selection raises: the tree's quality, less a penalty for its size."""
        if tree not in self._fitness:
            if isinstance(tree, Vote) and tree.kind == "soft":
                quality = self._soft_vote_quality(tree)
            else:
                quality = self.evaluator.score(tree)
            self._fitness[tree] = quality - self._node_penalty * size(tree)
        return self._fitness[tree]

    def _soft_vote_quality(self, vote: Vote) -> float:
        """Score a soft vote mostly by its squared error, and penalise reliance on few members.

        The squared error (the Brier score) is far less noisy than a metric on labels. If lowering
        it would not serve the goal, the metric is used alone.
        """
        evaluator = self.evaluator
        average = evaluator.combiner.probabilities(vote)
        score = evaluator.scores[vote] = evaluator.score_probabilities(average)
        smooth = score
        if evaluator.goal.minimises_squared_error:
            smooth = 1 - evaluator.rows.loss(average)
        smooth -= self._ridge * sum(share**2 for share in influence(vote).values())
        return (1 - _METRIC_WEIGHT) * smooth + _METRIC_WEIGHT * score

    def _set_penalties(self, best: Member) -> None:
        """Scale the penalties to the data's noise, once, so that fitnesses stay comparable."""
        cache = self.evaluator.cache
        loss = cache[best].loss
        if not self.evaluator.goal.minimises_squared_error:
            shortfall = self.evaluator.metric.best_possible - self.evaluator.score(best)
            loss = float(np.clip(shortfall, 0, 1))
        self._ridge = _RIDGE * loss / len(cache.rows.y) ** 0.5
        self._node_penalty = _NODE_PENALTY * loss + 1e-7

    def _select(self, trees: list[Tree]) -> None:
        ranked = [Individual(tree, self.fitness(tree)) for tree in dict.fromkeys(trees)]
        allowed = [each for each in ranked if self.evaluator.keeps_limits(leaves(each.tree))]
        others = [each for each in ranked if each not in allowed]
        self.over_limits = tools.selBest(self.over_limits + others, 1)
        self._population = tools.selBest(allowed, max(self.size, 1))
        self.fitnesses = [each.score for each in (self._population if self.size else allowed)]

    def _seeds(self, pool: list[Member], within_limits: bool = False) -> list[Tree]:
        is_soft = self.voting == "soft"
        return self._soft_seeds(pool, within_limits) if is_soft else self._hard_seeds(pool)

    def _soft_seeds(self, pool: list[Member], within_limits: bool) -> list[Tree]:
        """Return the greedily selected vote, its heavier half, and its heaviest member alone."""
        evaluator, rows = self.evaluator, self.evaluator.rows

        def allowed(counts: np.ndarray) -> np.ndarray:
            if not within_limits:
                return np.ones(len(counts), bool)
            chosen = [pool[position] for position in np.flatnonzero(counts)]
            return np.array([evaluator.keeps_limits([*chosen, member]) for member in pool])

        if evaluator.goal.minimises_squared_error:
            predictions = [evaluator.cache[member].calibrated for member in pool]
            truth = rows.target.truth(rows.y)
            counts = selection.by_squared_error(
                predictions, truth, rows.loss_weights, self._ridge, allowed
            )
        else:
            pool = sorted(pool, key=evaluator.score, reverse=True)[:_POOL_BY_METRIC]
            stacked = np.array(list(map(evaluator.probabilities, pool)))
            counts = selection.by_score(
                stacked, evaluator.score_probabilities, self._ridge, allowed
            )
        order = [position for position in np.argsort(-counts, kind="stable") if counts[position]]
        return [
            Vote("soft", tuple(pool[position] for position in kept), tuple(counts[kept].tolist()))
            for kept in (order, order[: len(order) // 2 + 1], order[:1])
        ]

    def _hard_seeds(self, pool: list[Member]) -> list[Tree]:
        """Return the best member, votes of the best few, and random trees over good members."""
        ranked = sorted(pool, key=self.evaluator.score, reverse=True)
        seeds: list[Tree] = [ranked[0]]
        seeds += [
            Vote("hard", tuple(ranked[:arity]))
            for arity in variation.ARITIES
            if len(ranked) >= arity
        ]
        return seeds + [
            variation.ramped_tree(lambda: self.rng.choice(ranked[:15]), "hard", self.rng)
            for _ in range(30)
        ]

    def _offspring(self, pool: list[Member]) -> list[Tree]:
        rng = self.rng
        evaluator = self.evaluator if self.diverse else None
        parents = select_by_tournament(self._population, self.size, _TOURNAMENT_SIZE, rng)

        def draw_member() -> Member:
            return pool[int(len(pool) * rng.random() ** 2)]  # squaring favours the best

        def new_subtree() -> Tree:
            return variation.random_tree(draw_member, self.voting, rng, depth=1)

        def cross(first: Tree, second: Tree) -> Tree:
            return variation.cross(first, second, rng, with_parameters=False, evaluator=evaluator)

        def mutate(tree: Tree) -> Tree:
            return variation.mutate(tree, new_subtree, rng)

        offspring = breed(parents, self.size, cross, mutate, _CROSSOVER_AND_MUTATION_RATES, rng)
        return offspring if self.evaluator.needs_probabilities else list(map(prune, offspring))
