"""Feature construction: proposes formulas for the test at a node.

There are three kinds. Weighted sums (oblique splits) come from forward stepwise logistic regression
of which child each row is better off in. Arithmetic expressions are random edits. Equalities
compare two categorical features that have categories in common. A `Splitter` then picks the best
proposal and its threshold.
"""

import itertools
import random
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from evogrove.components.surrogates.search.rows import SearchRows
from evogrove.components.surrogates.search.splitter import Splitter
from evogrove.components.surrogates.tree import Among, Below, Test
from evogrove.components.tables.expressions import (
    OPERATORS,
    Arithmetic,
    Expression,
    Indicator,
    Same,
    Value,
    WeightedSum,
    evaluate,
    parts,
    with_part,
)

_MAX_SUM_TERMS = 5
_MAX_ARITHMETIC_FEATURES = 4
_PROPOSALS = 20
_MAX_REGRESSION_ROWS = 1200
_MAX_INDICATORS = 400
_MAX_PAIRED_FEATURES = 80
_MAX_FIRST_EQUALITIES = 200
_RIDGE = 0.1
_NEWTON_STEPS = 6

Term = Value | Indicator


class Constructor:
    """Proposes formulas over all features but the `plain` ones, such as dates and words.

    `categories` lists the categories of each feature, and is empty for a numeric one.
    """

    def __init__(
        self,
        data: SearchRows,
        categories: Sequence[Sequence[str]],
        plain: Sequence[int],
        rng: random.Random,
    ) -> None:
        self._rng = rng
        usable = [feature for feature in range(data.X.shape[1]) if feature not in plain]
        categorical = [feature for feature in usable if categories[feature]]
        self._numbers = [Value(feature) for feature in usable if not categories[feature]]
        self._terms: list[Term] = [*self._numbers, *_indicators(categorical, categories)]
        self._positions = {term: position for position, term in enumerate(self._terms)}
        self._standardised, self._scales = _standardise(self._terms, data.X)
        self._equalities: list[Expression] = []
        for left, right in itertools.combinations(categorical[:_MAX_PAIRED_FEATURES], 2):
            pairs = _shared_codes(categories[left], categories[right])
            if len(pairs) > 1:
                self._equalities.append(Same(left, right, pairs))

    def equalities(self, count: int = _MAX_FIRST_EQUALITIES) -> list[Expression]:
        """Propose up to `count` random equalities of two features."""
        return self._rng.sample(self._equalities, min(len(self._equalities), count))

    def larger(self, splitter: Splitter, test: Test | None) -> list[Expression]:
        """Propose formulas of one random kind, most with one feature more than `test`.

        Without a test they have two or three features.
        """
        expression = test.expression if isinstance(test, Below) else None
        draw = self._rng.random()
        if self._equalities and draw < 0.15:
            return self.equalities(_PROPOSALS)
        if isinstance(expression, Arithmetic) and draw < 0.85:
            return self._arithmetic(expression)
        if draw < 0.45 and self._numbers and not isinstance(expression, WeightedSum):
            return self._arithmetic(expression if isinstance(expression, Value) else None)
        terms = self._terms_of(test)
        size = max(2, len(terms) + 1)
        if self._rng.random() < 0.25:
            size += 1
        return self._weighted_sum(splitter, test, terms, min(size, _MAX_SUM_TERMS))

    def smaller(self, splitter: Splitter, test: Below) -> list[Expression]:
        """Propose formulas with one term or operand fewer than `test`."""
        if isinstance(test.expression, WeightedSum):
            terms = list(test.expression.terms)
            terms.pop(self._rng.randrange(len(terms)))
            return self._weighted_sum(splitter, test, terms, len(terms))
        return [
            with_part(test.expression, path, operand)
            for path, part in parts(test.expression)
            if isinstance(part, Arithmetic)
            for operand in (part.left, part.right)
        ]

    def same_size(self, splitter: Splitter, test: Below) -> list[Expression]:
        """Propose variants of a formula, with new weights or another feature or operator."""
        expression, rng = test.expression, self._rng
        if isinstance(expression, WeightedSum):
            terms = list(expression.terms)
            if rng.random() < 0.5:
                terms.pop(rng.randrange(len(terms)))
            refitted = self._weighted_sum(splitter, test, terms, len(expression.terms))
            return refitted + _as_products(expression)
        if not isinstance(expression, Arithmetic):
            return []
        candidates = []
        for path, part in rng.choices(list(parts(expression)), k=_PROPOSALS // 2):
            changed = (
                Arithmetic(rng.choice(OPERATORS), part.left, part.right)
                if isinstance(part, Arithmetic)
                else rng.choice(self._numbers)
            )
            candidates.append(with_part(expression, path, changed))
        return list(dict.fromkeys(candidates))

    def _terms_of(self, test: Test | None) -> list[Term]:
        """Return the parts of a test that a weighted sum can start from."""
        if isinstance(test, Among):
            candidates: Sequence[Expression] = [Indicator(test.feature, test.codes[0])]
        elif not isinstance(test, Below):
            return []
        elif isinstance(test.expression, WeightedSum):
            candidates = test.expression.terms
        else:
            candidates = [part for _, part in parts(test.expression)]
        terms = dict.fromkeys(part for part in candidates if isinstance(part, Value | Indicator))
        return [term for term in terms if term in self._positions]

    def _arithmetic(self, expression: Expression | None) -> list[Expression]:
        """Propose the expression, or a random feature, with one more random operation in it."""
        rng = self._rng
        candidates = []
        for _ in range(_PROPOSALS):
            base = expression or rng.choice(self._numbers)
            base_parts = list(parts(base))
            if len(base_parts) >= 2 * _MAX_ARITHMETIC_FEATURES - 1:  # operands and operators
                break
            path, part = rng.choice(base_parts)
            operand = rng.choice(self._numbers)
            if operand != part:
                extended = Arithmetic(rng.choice(OPERATORS), part, operand)
                candidates.append(with_part(base, path, extended))
        return list(dict.fromkeys(candidates))

    def _weighted_sum(
        self, splitter: Splitter, test: Test | None, terms: list[Term], size: int
    ) -> list[Expression]:
        """Propose at most one weighted sum: of `terms`, and of further ones up to `size`."""
        preferences = splitter.preferences(test)
        strength = np.abs(preferences)
        # A row that does about as well in either child says nothing about the test.
        rows = np.flatnonzero(strength > 0.25 * strength.mean())[:_MAX_REGRESSION_ROWS]
        if len(rows) < 10 or len(self._terms) < size:
            return []
        columns, coefficients = _forward_selection(
            self._standardised[splitter.rows[rows]],
            y=(preferences[rows] > 0).astype(float),
            weights=strength[rows] / strength[rows].mean(),
            initial=[self._positions[term] for term in terms],
            size=size,
        )
        return self._readable_sum(columns, coefficients)

    def _readable_sum(self, columns: list[int], coefficients: np.ndarray) -> list[Expression]:
        """Turn standardised coefficients into at most one sum in the features' own units.

        The strongest term comes first with the weight 1, and the others get two digits.
        """
        order = np.argsort(-np.abs(coefficients), kind="stable")
        raw = coefficients / self._scales[columns]
        strongest = raw[order[0]]
        if not strongest or not np.isfinite(raw).all():
            return []
        nonzero = [n for n in order if raw[n]]
        terms = tuple(self._terms[columns[n]] for n in nonzero)
        if len(terms) == 1:
            return [terms[0]] if isinstance(terms[0], Value) else []
        return [WeightedSum(tuple(float(f"{raw[n] / strongest:.2g}") for n in nonzero), terms)]


def _indicators(features: list[int], categories: Sequence[Sequence[str]]) -> list[Indicator]:
    """Return the one-hot terms of these features, commonest categories first."""
    indicators = []
    for feature in features:
        count = len(categories[feature])
        # Of two categories, the second adds nothing to the first.
        indicators += [Indicator(feature, code) for code in range(count if count > 2 else 1)]
    return sorted(indicators, key=lambda term: term.code)[:_MAX_INDICATORS]


def _standardise(terms: list[Term], X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the terms' standardised values, of shape (rows, terms), and the scale of each.

    Values are centred on their median, which also fills in for a missing one.
    """
    standardised = np.empty((len(X), len(terms)), np.float32)
    scales = np.ones(len(terms))
    for position, term in enumerate(terms):
        values = evaluate(term, X)
        missing = np.isnan(values)
        present = np.zeros(1) if missing.all() else values[~missing]
        scales[position] = present.std() or 1.0
        standardised[:, position] = np.nan_to_num((values - np.median(present)) / scales[position])
    return standardised, scales


def _shared_codes(left: Sequence[str], right: Sequence[str]) -> tuple[tuple[int, int], ...]:
    """Return the left and the right code of each category that two features share."""
    codes = {category: code for code, category in enumerate(right)}
    return tuple((code, codes[category]) for code, category in enumerate(left) if category in codes)


def _as_products(total: WeightedSum) -> list[Expression]:
    """Propose the product, ratio or difference of products that a weighted sum may approximate."""
    all_numeric = all(isinstance(term, Value) for term in total.terms)
    if not all_numeric or len(total.terms) > _MAX_ARITHMETIC_FEATURES:
        return []
    positive: list[Expression] = []
    negative: list[Expression] = []
    for weight, term in zip(total.weights, total.terms, strict=True):
        side = positive if weight > 0 else negative
        side.append(term)
    products = [reduce(partial(Arithmetic, "*"), side) for side in (positive, negative) if side]
    if len(products) == 1:
        return products
    return [Arithmetic("-", *products), Arithmetic("/", *products)]


def _forward_selection(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, initial: list[int], size: int
) -> tuple[list[int], np.ndarray]:
    """Add the best column to a logistic regression on the `initial` ones until it has `size`.

    Return the columns and their coefficients, without the intercept.
    """
    columns = list(initial)
    coefficients = np.zeros(len(columns) + 1)
    while True:
        design = np.vstack([np.ones(len(X)), X[:, columns].T])
        coefficients, fitted = _logistic_regression(design, y, weights, coefficients)
        if len(columns) >= size:
            return columns, coefficients[1:]
        scores = _score_test(design, X, weights * (y - fitted), weights * fitted * (1 - fitted))
        scores[columns] = -1
        columns.append(int(scores.argmax()))
        coefficients = np.append(coefficients, 0.0)


def _logistic_regression(
    design: np.ndarray, y: np.ndarray, weights: np.ndarray, coefficients: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Improve the `coefficients` of a ridge logistic regression by a few damped Newton steps.

    `design` has the shape (coefficients, rows). Return the coefficients and fitted probabilities.
    """
    penalty = _RIDGE * np.eye(len(design))
    for iteration in range(_NEWTON_STEPS + 1):
        fitted = 0.5 + 0.5 * np.tanh(0.5 * (coefficients @ design))  # the logistic function
        gradient = design @ (weights * (y - fitted)) - _RIDGE * coefficients
        if iteration == _NEWTON_STEPS or np.abs(gradient).max() < 0.5:
            break
        hessian = (design * (weights * fitted * (1 - fitted))) @ design.T + penalty
        step = np.linalg.solve(hessian, gradient)
        damping = max(1.0, np.abs(step).max() / (3 + np.abs(coefficients).max()))
        coefficients = coefficients + step / damping
    return coefficients, fitted


def _score_test(
    design: np.ndarray, X: np.ndarray, residuals: np.ndarray, curvature: np.ndarray
) -> np.ndarray:
    """Return Rao's score statistic for adding each column of `X` to the fitted `design`."""
    weighted = (design * curvature).astype(np.float32)
    covariance = weighted @ X
    hessian = weighted @ design.T + _RIDGE * np.eye(len(design))
    explained = (covariance * np.linalg.solve(hessian, covariance)).sum(axis=0)
    variance = curvature.astype(np.float32) @ (X * X) - explained
    scores: np.ndarray = (residuals.astype(np.float32) @ X) ** 2 / np.maximum(variance, 0.1)
    return scores
