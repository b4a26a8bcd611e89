"""Chapter 5's breeder: random typed trees, one-point crossover and subtree mutation."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from evogrove.components.base.evolution import MAX_HEIGHT, Individual, breed
from evogrove.components.surrogates.expressions import (
    OPERATORS,
    Arithmetic,
    Expression,
    Value,
    parts,
    with_part,
)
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
    with_node,
)

_CROSSOVER_AND_MUTATION = (0.8, 0.2)
_CONSTRUCTED_RATE = 0.2
_WITHIN_TEST_RATE = 0.3


class ThesisBreeder:
    """Points are subtrees, thresholds (typed by their feature) and parts of expressions."""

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
        self._fidelity, self._costs, self._rng = fidelity, list(costs), rng
        self._counts = category_counts.tolist()
        self._ranges = np.nan_to_num(
            [np.fmin.reduce(X, axis=0), np.fmax.reduce(X, axis=0)]
        ).T.tolist()
        self._numbers = [Value(feature) for feature, count in enumerate(self._counts) if not count]
        self._constructed = constructed and len(self._numbers) > 1
        self._objectives: dict[Tree, tuple[float, float]] = {}

    def objectives(self, tree: Tree) -> tuple[float, float]:
        if (known := self._objectives.get(tree)) is None:
            known = self._objectives[tree] = (self._fidelity(tree), complexity(tree, self._costs))
        return known

    def niche(self, tree: Tree) -> None:
        return None

    def first_trees(self, count: int) -> list[Tree]:
        return [
            EMPTY_LEAF,
            *(self._random_tree(1 + n % 3, full=n % 2 == 0) for n in range(count - 1)),
        ]

    def offspring(self, parents: Sequence[Individual[Tree]], count: int) -> list[Tree]:
        return breed(parents, count, self._cross, self._mutate, _CROSSOVER_AND_MUTATION, self._rng)

    def _random_tree(self, depth: int, full: bool) -> Tree:
        if depth == 0:
            return EMPTY_LEAF
        test = self._random_test()
        arity = test.count if isinstance(test, EachCategory) else 2
        # Wide splits fill fewer of their branches, or trees would start with thousands of leaves.
        rate = (2 if full else 1) / arity
        return Split(
            test,
            tuple(
                self._random_tree(depth - 1, full) if self._rng.random() < rate else EMPTY_LEAF
                for _ in range(arity)
            ),
        )

    def _random_test(self) -> Test:
        rng = self._rng
        if self._constructed and rng.random() < _CONSTRUCTED_RATE:
            return Below(
                Arithmetic(rng.choice(OPERATORS), self._random_operand(), self._random_operand()),
                0.0,
            )
        feature = rng.randrange(len(self._counts))
        if self._counts[feature]:
            return EachCategory(feature, self._counts[feature])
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
        if (
            isinstance(node, Split)
            and isinstance(test := node.test, Below)
            and rng.random() < _WITHIN_TEST_RATE
        ):
            tests = [d.test for d in donors if isinstance(d, Split) and isinstance(d.test, Below)]
            if alike := [other for other in tests if _type(other) == _type(test)]:
                other = rng.choice(alike)
                return self._with_test(
                    first, path, node, other.threshold, rng.choice(list(parts(other.expression)))[1]
                )
        return self._within_height(with_node(first, path, rng.choice(donors)), first)

    def _mutate(self, tree: Tree) -> Tree:
        rng = self._rng
        path, node = rng.choice(list(nodes(tree)))
        if (
            isinstance(node, Split)
            and isinstance(test := node.test, Below)
            and rng.random() < _WITHIN_TEST_RATE
        ):
            threshold = (
                self._random_threshold(test.expression.feature)
                if isinstance(test.expression, Value)
                else 0.0
            )
            return self._with_test(tree, path, node, threshold, self._random_operand())
        return self._within_height(
            with_node(tree, path, self._random_tree(rng.randint(0, 2), full=False)), tree
        )

    def _with_test(
        self, tree: Tree, path: NodePath, node: Split, threshold: float, operand: Expression
    ) -> Tree:
        """A feature's split takes the `threshold`; a constructed one takes the `operand`."""
        test = node.test
        assert isinstance(test, Below)
        if isinstance(test.expression, Value):
            changed = replace(test, threshold=threshold)
        else:
            inner_path, _ = self._rng.choice(list(parts(test.expression))[1:])
            changed = replace(test, expression=with_part(test.expression, inner_path, operand))
            changed = changed if len(inner_path) < MAX_HEIGHT else test
        return with_node(tree, path, Split(changed, node.children))

    @staticmethod
    def _within_height(offspring: Tree, parent: Tree) -> Tree:
        return offspring if height(offspring) <= MAX_HEIGHT else parent


def _type(test: Below) -> object:
    return test.expression if isinstance(test.expression, Value) else Arithmetic
