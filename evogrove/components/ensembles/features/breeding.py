"""Genetic programming of features against a vote's out-of-fold residuals.

An expression's fitness is its gain on the choosing rows, less a price on its size. The fittest are
then tested on the confirming rows, each against what those before it left unexplained.
"""

import random
from collections import Counter
from functools import cached_property

import numpy as np
from cachetools import LRUCache
from deap import tools
from scipy import stats

from evogrove.components.base.evolution import Individual, breed, select_by_tournament
from evogrove.components.ensembles.features.grammar import Grammar
from evogrove.components.ensembles.features.residuals import Confirmation, Residuals
from evogrove.components.ensembles.members.evolved import Restored, fit_statistic
from evogrove.components.ensembles.members.training_data import TrainingData, ValidationRows
from evogrove.components.runtime.formulas import group_statistics
from evogrove.components.tables.expressions import Expression, evaluate, occurrences, operands
from evogrove.components.tables.splitting import evenly_spaced

_CHOOSING_SHARE = 0.6
_MAX_ROWS = 10_000
_MAX_STATISTIC_ROWS = 20_000
_MAX_COLUMNS = 60
_OPERAND_PRICE = 2.0
"""What each operand costs, in units of chi-square."""
_MAX_TESTS = 16
_SIGNIFICANCE = 0.04
"""The level of a round's two tests, which Bonferroni's rule shares among all tests so far."""
_MIN_Z_SCORE = 0.5
_KEPT_PER_COLUMN_SET = 2
"""At most this many survivors use the same columns, which keeps the population diverse."""
_TOURNAMENT_SIZE = 3
_CROSSOVER_AND_MUTATION_RATES = (0.3, 0.7)


class FeatureBreeder:
    """Breeds a population of `size` expressions. `gains` has those that were confirmed."""

    def __init__(
        self, data: TrainingData, rows: ValidationRows, size: int, rng: random.Random
    ) -> None:
        assert data.schema
        self._data, self._schema, self._rows = data, data.schema, rows
        self._size, self._rng = size, rng
        self._order, self._n_choosing = _choosing_first(data, rows.positions)
        self._X = np.asfortranarray(data.X[rows.positions[self._order]])
        self._numbers = Restored(self._X, self._schema.origins)
        self._statistics: LRUCache[Expression, np.ndarray] = LRUCache(500)
        self._fitness: dict[Expression, float] = {}
        self._tested: set[Expression] = set()
        self._rounds = 0
        self._population: list[Individual[Expression]] = []
        self.gains: dict[Expression, float] = {}

    def aim_at(self, predictions: np.ndarray) -> None:
        """Take the predictions for the validation rows whose residuals are to be explained."""
        rows, order = self._rows, self._order
        weights = rows.loss_weights[order] / rows.loss_weights.mean()
        self._predictions, y = predictions[order], rows.y[order]
        if rows.target.labels is None:
            residuals = Residuals.of_numbers(y, self._predictions[:, 0], weights, self._n_choosing)
        else:
            truth = rows.target.truth(y)
            residuals = Residuals.of_classes(truth, self._predictions, weights, self._n_choosing)
        # An expression gets no credit for what one of its columns explains alone.
        for feature in self._importance:
            if residuals.gain(self._X[:, feature]) > _OPERAND_PRICE:
                residuals.absorb(self._X[:, feature])
        self._residuals, self._fitness = residuals, {}
        self._select([individual.tree for individual in self._population])

    def step(self) -> list[float]:
        """Breed one generation, and return its fitnesses as shares of the vote's error."""
        grammar, rng, size = self._grammar, self._rng, self._size
        if self._population:
            parents = select_by_tournament(self._population, size, _TOURNAMENT_SIZE, rng)
            rates = _CROSSOVER_AND_MUTATION_RATES
            new = breed(parents, size, grammar.cross, grammar.mutate, rates, rng)
        else:
            new = [each for _ in range(2 * size) if (each := grammar.draw())]
        self._select([*(individual.tree for individual in self._population), *new])
        return [individual.score / self._n_choosing for individual in self._population]

    def confirmed(self, count: int) -> list[Expression]:
        """Return up to `count` new features that lower the error on the confirming rows.

        None is returned unless the best of them, or all together, are significant.
        """
        if not (tests := self._test_fittest()):
            return []
        self._tested |= set(tests)
        self._rounds += 1
        z_scores = np.array([test.z_score for test in tests.values()])
        alone = stats.norm.sf(z_scores.max()) * len(self._tested)
        together = stats.norm.sf(z_scores.sum() / len(tests) ** 0.5) * self._rounds
        if min(alone, together) > _SIGNIFICANCE:
            return []
        useful = [each for each, test in tests.items() if test.z_score >= _MIN_Z_SCORE]
        useful = sorted(useful, key=lambda each: -tests[each].z_score)[:count]
        self.gains |= {each: tests[each].gain for each in useful}
        return useful

    def _test_fittest(self) -> dict[Expression, Confirmation]:
        """Test the fittest new features, each against what those before it left unexplained."""
        tests: dict[Expression, Confirmation] = {}
        waiting = [each.tree for each in self._population if each.tree not in self._tested]
        while len(tests) < _MAX_TESTS:
            waiting = [each for each in waiting if each not in tests and self._score(each) > 0]
            if not waiting:
                break
            best = max(waiting, key=self._score)
            values = self._values(best)
            tests[best] = self._residuals.confirm(values)
            self._residuals.absorb(values)
            self._fitness = {}
        return tests

    @cached_property
    def _importance(self) -> dict[int, float]:
        """Weigh the columns by how much the vote's predictions depend on each alone.

        Monotone columns are left out, since a formula could reverse their direction.
        """
        centred = (self._predictions - self._predictions.mean(axis=0)).T
        variances = np.broadcast_to(centred.var(axis=1)[:, None], centred.shape)
        dependence = Residuals(centred, variances, self._n_choosing)
        signs = self._data.signs
        gains = {
            n: max(dependence.gain(self._X[:, n]), 0)
            for n, feature in enumerate(self._schema.features)
            if not feature.slot and (signs is None or not signs[n])
        }
        best = sorted(gains, key=gains.__getitem__, reverse=True)[:_MAX_COLUMNS]
        return {n: (gains[n] + 0.01 * gains[best[0]] + 1) ** 0.5 for n in sorted(best)}

    @cached_property
    def _grammar(self) -> Grammar:
        width = self._data.target.width
        outputs = range(1 if width == 2 else 0, width)
        return Grammar(self._schema, self._X, self._importance, outputs, self._rng)

    def _select(self, expressions: list[Expression]) -> None:
        scored = [Individual(each, self._score(each)) for each in dict.fromkeys(expressions)]
        seen: Counter[frozenset[int]] = Counter()
        self._population = []
        for individual in tools.selBest(scored, len(scored)):
            columns = frozenset(occurrences(individual.tree))
            seen[columns] += 1
            if seen[columns] <= _KEPT_PER_COLUMN_SET and len(self._population) < self._size:
                self._population.append(individual)

    def _score(self, expression: Expression) -> float:
        if expression not in self._fitness:
            price = _OPERAND_PRICE * max(len(operands(expression)), 2)
            self._fitness[expression] = self._residuals.gain(self._values(expression)) - price
        return self._fitness[expression]

    def _values(self, expression: Expression) -> np.ndarray:
        """Compute a feature for the validation rows, as their folds' members would."""
        known: dict[Expression, np.ndarray] = {}
        for statistic in group_statistics([expression]):
            if statistic not in self._statistics:
                numbers, y, fold_weights, folds, positions = self._statistic_rows
                _, slots, values, _ = fit_statistic(statistic, numbers, y, fold_weights)
                self._statistics[statistic] = values[folds, slots[positions]]
            known[statistic] = self._statistics[statistic]
        return evaluate(expression, self._numbers, known).clip(-1e38, 1e38).astype(np.float32)

    @cached_property
    def _statistic_rows(self) -> tuple[Restored, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The rows that statistics are fitted on or for, their targets and weights in each fold.

        Then, for each validation row, its fold and its position among those rows.
        """
        data, validated = self._data, self._rows.positions[self._order]
        trains = [train[evenly_spaced(len(train), _MAX_STATISTIC_ROWS)] for train, _ in data.folds]
        used = np.unique(np.concatenate([*trains, validated]))
        weights = np.transpose([np.isin(used, train) for train in trains]).astype(float)
        folds = np.repeat(range(len(trains)), [len(validation) for _, validation in data.folds])
        numbers = Restored(np.asfortranarray(data.X[used]), self._schema.origins)
        return numbers, data.y[used], weights, folds[self._order], used.searchsorted(validated)


def _choosing_first(data: TrainingData, positions: np.ndarray) -> tuple[np.ndarray, int]:
    """Order a sample of the validation rows with the choosing ones first, and count those.

    The rows of one moment or group, and the repeats of one row, stay on one side.
    """
    rng = np.random.default_rng(data.seed)
    sample = np.sort(rng.permutation(len(positions))[:_MAX_ROWS])
    part = data.structure.take(positions)
    units = next(each for each in (part.times, part.groups, positions) if each is not None)
    distinct, unit = np.unique(units[sample], return_inverse=True)
    confirms = rng.permutation(len(distinct))[unit] >= _CHOOSING_SHARE * len(distinct)
    return sample[np.argsort(confirms, kind="stable")], int((~confirms).sum())
