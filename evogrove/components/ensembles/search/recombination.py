"""Builds votes from members that are already cached, which costs no fit."""

import random

import numpy as np
from deap import tools

from evogrove.components.base.evolution import Individual, breed, select_by_tournament
from evogrove.components.ensembles.search import selection, variation
from evogrove.components.ensembles.search.evaluator import Evaluator
from evogrove.components.ensembles.tree import Member, Tree, Vote, VoteKind, influence, prune, size

_POOL = 40
_RIDGE = 0.5
_NODE_PRICE = 4e-4
_METRIC_WEIGHT = 0.1
_TOURNAMENT = 3
_POOL_BY_METRIC = 10


class Recombiner:
    """Greedy weighted selection, then, if `population` is above 0, GP over nested votes."""

    def __init__(
        self,
        evaluator: Evaluator,
        voting: VoteKind,
        population: int,
        diverse: bool,
        rng: random.Random,
    ) -> None:
        self._evaluator, self._voting, self._size, self._rng = evaluator, voting, population, rng
        self._diverse = diverse
        self._population: list[Individual[Tree]] = []
        self._fitness: dict[Tree, float] = {}
        self._ridge = self._node_price = 0.0

    def improve(self) -> list[Individual[Tree]]:
        """The fittest trees over the members cached so far, best first."""
        evaluator = self._evaluator
        pool = evaluator.cache.strongest(_POOL)
        if not pool:
            return []
        if not self._fitness:
            self._set_prices(pool[0])
        trees = [
            individual.tree
            for individual in self._population
            if evaluator.present(individual.tree) is individual.tree
        ]
        trees += self._soft_seeds(pool) if self._voting == "soft" else self._hard_seeds(pool)
        self._select(trees)
        if self._size:
            self._select(
                [individual.tree for individual in self._population] + self._offspring(pool)
            )
        return self._population

    def fitness(self, tree: Tree) -> float:
        """A hard vote's is its score. A soft vote's is mostly its Brier score, which is far less
        noisy than a metric on labels, and it pays for leaning on few members. All pay for size.

        The metric takes over where the squared error does not serve it.
        """
        if (fitness := self._fitness.get(tree)) is None:
            evaluator = self._evaluator
            if isinstance(tree, Vote) and tree.kind == "soft":
                average = evaluator.combiner.probabilities(tree)
                score = evaluator.scores[tree] = evaluator.score_probabilities(average)
                concentration = sum(share**2 for share in influence(tree).values())
                steady = evaluator.goal.minimises_squared_error
                smooth = 1 - evaluator.rows.loss(average) if steady else score
                smooth -= self._ridge * concentration
                fitness = (1 - _METRIC_WEIGHT) * smooth + _METRIC_WEIGHT * score
            else:
                fitness = evaluator.score(tree)
            fitness = self._fitness[tree] = fitness - self._node_price * size(tree)
        return fitness

    def _set_prices(self, best: Member) -> None:
        """Scale the penalties to the data's noise, once, so that fitnesses stay comparable."""
        cache = self._evaluator.cache
        loss, root_rows = cache[best].loss, len(cache.rows.y) ** 0.5
        if not self._evaluator.goal.minimises_squared_error:
            lacking = self._evaluator.metric.best_possible - self._evaluator.score(best)
            loss = float(np.clip(lacking, 0, 1))
        self._ridge, self._node_price = _RIDGE * loss / root_rows, _NODE_PRICE * loss + 1e-7

    def _select(self, trees: list[Tree]) -> None:
        ranked = [Individual(tree, self.fitness(tree)) for tree in dict.fromkeys(trees)]
        self._population = tools.selBest(ranked, max(self._size, 1))

    def _soft_seeds(self, pool: list[Member]) -> list[Tree]:
        evaluator, rows = self._evaluator, self._evaluator.rows
        if evaluator.goal.minimises_squared_error:
            opinions, truth = (
                [evaluator.cache[m].calibrated for m in pool],
                rows.target.truth(rows.y),
            )
            counts = selection.by_squared_error(opinions, truth, rows.loss_weights, self._ridge)
        else:
            pool = sorted(pool, key=evaluator.score, reverse=True)[:_POOL_BY_METRIC]
            stacked = np.array(list(map(evaluator.probabilities, pool)))
            counts = selection.by_score(stacked, evaluator.score_probabilities, self._ridge)
        order = [position for position in np.argsort(-counts, kind="stable") if counts[position]]
        return [
            Vote("soft", tuple(pool[position] for position in kept), tuple(counts[kept].tolist()))
            for kept in (order, order[: len(order) // 2 + 1], order[:1])
        ]

    def _hard_seeds(self, pool: list[Member]) -> list[Tree]:
        ranked = sorted(pool, key=self._evaluator.score, reverse=True)
        seeds: list[Tree] = [ranked[0]]
        seeds += [
            Vote("hard", tuple(ranked[:arity]))
            for arity in variation.ARITIES
            if len(ranked) >= arity
        ]
        return seeds + [
            variation.ramped_tree(lambda: self._rng.choice(ranked[:15]), "hard", self._rng)
            for _ in range(30)
        ]

    def _offspring(self, pool: list[Member]) -> list[Tree]:
        rng, evaluator = self._rng, self._evaluator if self._diverse else None
        parents = select_by_tournament(self._population, self._size, _TOURNAMENT, rng)

        def new_subtree() -> Tree:
            return variation.random_tree(
                lambda: pool[int(len(pool) * rng.random() ** 2)], self._voting, 1, False, rng
            )

        def mutate(tree: Tree) -> Tree:
            if isinstance(tree, Vote) and tree.weights and rng.random() < 0.5:
                return _reweighted(tree, rng)
            return variation.mutate(tree, new_subtree, rng)

        offspring = breed(
            parents,
            self._size,
            lambda a, b: variation.cross(a, b, rng, False, evaluator),
            mutate,
            (0.3, 0.7),
            rng,
        )
        return [self._tidy(tree) for tree in offspring]

    def _tidy(self, tree: Tree) -> Tree:
        if self._voting == "hard":
            return tree if self._evaluator.needs_shares else prune(tree)
        # A lone member is wrapped so that its probabilities are calibrated.
        return Vote("soft", (tree,)) if isinstance(tree, Member) else tree


def _reweighted(vote: Vote, rng: random.Random) -> Vote:
    weights = list(vote.weights)
    weights[rng.randrange(len(weights))] += rng.choice((-1, 1))
    kept = [
        (child, weight) for child, weight in zip(vote.children, weights, strict=True) if weight > 0
    ]
    if not kept:
        return vote
    children, kept_weights = zip(*kept, strict=True)
    return vote._replace(children=children, weights=kept_weights)
