"""The breeder of the thesis's chapter 5: strongly typed genetic programming.

The first trees are random (ramped half-and-half), and offspring come from one-point crossover and
subtree mutation. Either acts on a subtree, on a threshold, or on an operand of a formula.
Thresholds are typed by their feature, and a formula is always compared with 0.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from evogrove.components.base.evolution import MAX_HEIGHT, Individual, breed
from evogrove.components.surrogates.tree import (
    EMPTY_LEAF,
    Below,
    EachCategory,
    NodePath,
    Split,
    Test,
    Tree,
    complexity,
    height,
    nodes,
    split_at,
    with_node,
)
from evogrove.components.tables.expressions import (
    OPERATORS,
    Arithmetic,
    Expression,
    Value,
    parts,
    with_part,
)

_CROSSOVER_AND_MUTATION_RATES = (0.8, 0.2)
_CONSTRUCTED_RATE = 0.2
_WITHIN_TEST_RATE = 0.3
"""How often an operator that lands on a numeric split changes its test, not its subtree."""


class ThesisBreeder:
    """A `Breeder` that varies trees at random, with no local search."""

    keeps_copies = True

    def __init__(
        self,
        X: np.ndarray,
        category_counts: np.ndarray,
        fidelity: Callable[[Tree], float],
        costs: Sequence[float],
        constructed: bool,
        max_complexity: float,
        rng: random.Random,
    ) -> None:
        self.max_complexity = max_complexity
        self._fidelity = fidelity
        self._costs = list(costs)
        self._rng = rng
        self._category_counts = category_counts.tolist()
        lows, highs = np.fmin.reduce(X, axis=0), np.fmax.reduce(X, axis=0)
        self._ranges = np.nan_to_num([lows, highs]).T.tolist()
        self._numbers = [
            Value(feature) for feature in np.flatnonzero(category_counts == 0).tolist()
        ]
        self._constructed = constructed and len(self._numbers) > 1
        self._objectives: dict[Tree, tuple[float, float]] = {}

    def objectives(self, tree: Tree) -> tuple[float, float]:
        if (found := self._objectives.get(tree)) is None:
            found = self._objectives[tree] = self._fidelity(tree), complexity(tree, self._costs)
        return found

    def niche(self, tree: Tree) -> None:
        return None

    def first_trees(self, count: int) -> list[Tree]:
        trees = [self._random_tree(depth=1 + n % 3, full=n % 2 == 0) for n in range(count - 1)]
        return [EMPTY_LEAF, *trees]

    def offspring(self, parents: Sequence[Individual[Tree]], count: int) -> list[Tree]:
        rates = _CROSSOVER_AND_MUTATION_RATES
        return breed(parents, count, self._cross, self._mutate, rates, self._rng)

    def _random_tree(self, depth: int, full: bool) -> Tree:
        if depth == 0:
            return EMPTY_LEAF
        test = self._random_test()
        arity = test.count if isinstance(test, EachCategory) else 2
        # Wide splits fill fewer of their branches, or trees would start with thousands of leaves.
        rate = (2 if full else 1) / arity
        children = tuple(
            self._random_tree(depth - 1, full) if self._rng.random() < rate else EMPTY_LEAF
            for _ in range(arity)
        )
        return Split(test, children)

    def _random_test(self) -> Test:
        rng = self._rng
        if self._constructed and rng.random() < _CONSTRUCTED_RATE:
            operator = rng.choice(OPERATORS)
            return Below(Arithmetic(operator, self._random_operand(), self._random_operand()), 0.0)
        feature = rng.randrange(len(self._category_counts))
        if self._category_counts[feature]:
            return EachCategory(feature, self._category_counts[feature])
        return Below(Value(feature), self._random_threshold(feature))

    def _random_threshold(self, feature: int) -> float:
        return float(f"{self._rng.uniform(*self._ranges[feature]):.6g}")

    def _random_operand(self) -> Expression:
        rng = self._rng
        if rng.random() < 0.25:
            return Arithmetic(
                rng.choice(OPERATORS), rng.choice(self._numbers), rng.choice(self._numbers)
            )
        return rng.choice(self._numbers)

    def _cross(self, first: Tree, second: Tree) -> Tree:
        rng = self._rng
        path, node = rng.choice(list(nodes(first)))
        donors = [donor for _, donor in nodes(second)]
        test = _numeric_test(node)
        if test and rng.random() < _WITHIN_TEST_RATE:
            donor_tests = filter(None, map(_numeric_test, donors))
            if same_type := [other for other in donor_tests if _gp_type(other) == _gp_type(test)]:
                other = rng.choice(same_type)
                _, operand = rng.choice(list(parts(other.expression)))
                return self._with_changed_test(first, path, other.threshold, operand)
        return _with_subtree(first, path, rng.choice(donors))

    def _mutate(self, tree: Tree) -> Tree:
        rng = self._rng
        path, node = rng.choice(list(nodes(tree)))
        test = _numeric_test(node)
        if test and rng.random() < _WITHIN_TEST_RATE:
            threshold = 0.0
            if isinstance(test.expression, Value):
                threshold = self._random_threshold(test.expression.feature)
            return self._with_changed_test(tree, path, threshold, self._random_operand())
        return _with_subtree(tree, path, self._random_tree(rng.randint(0, 2), full=False))

    def _with_changed_test(
        self, tree: Tree, path: NodePath, threshold: float, operand: Expression
    ) -> Tree:
        """Give the test at `path` the `threshold`, or put `operand` into it if it is a formula."""
        test, children = split_at(tree, path)
        assert isinstance(test, Below)
        if isinstance(test.expression, Value):
            test = replace(test, threshold=threshold)
        else:
            operand_path, _ = self._rng.choice(list(parts(test.expression))[1:])
            if len(operand_path) < MAX_HEIGHT:
                test = replace(test, expression=with_part(test.expression, operand_path, operand))
        return with_node(tree, path, Split(test, children))


def _with_subtree(parent: Tree, path: NodePath, subtree: Tree) -> Tree:
    """Return the parent with `subtree` at `path`, or unchanged if that would make it too high."""
    offspring = with_node(parent, path, subtree)
    return offspring if height(offspring) <= MAX_HEIGHT else parent


def _numeric_test(node: Tree) -> Below | None:
    return node.test if isinstance(node, Split) and isinstance(node.test, Below) else None


def _gp_type(test: Below) -> Value | type[Arithmetic]:
    """Return what two tests must share to exchange parts: their feature, or being formulas."""
    return test.expression if isinstance(test.expression, Value) else Arithmetic
