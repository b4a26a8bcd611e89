"""Proposes constructed features for a node: weighted sums, arithmetic, and equal categories."""

import itertools
import random
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from evogrove.components.surrogates.expressions import (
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
from evogrove.components.surrogates.search.rows import SearchRows
from evogrove.components.surrogates.search.site import Site
from evogrove.components.surrogates.tree import Among, Below, Test

MAX_TERMS = 5
_MAX_ARITHMETIC = 4
_PROPOSALS = 20
_FITTED_ROWS = 1200
_MAX_INDICATORS = 400
_MAX_PAIRED = 80
_FIRST_PAIRS = 200

Term = Value | Indicator


class Constructor:
    """`categories` are each feature's; `plain` features (dates) are never combined."""

    def __init__(
        self,
        data: SearchRows,
        categories: Sequence[Sequence[str]],
        plain: Sequence[int],
        rng: random.Random,
    ) -> None:
        self._rng = rng
        usable = [feature for feature in range(data.X.shape[1]) if feature not in plain]
        self._numbers = [Value(feature) for feature in usable if not categories[feature]]
        grouped = [feature for feature in usable if categories[feature]]
        indicators = [
            Indicator(feature, code)
            for feature in grouped
            for code in range(len(categories[feature]) if len(categories[feature]) > 2 else 1)
        ]
        self._terms: list[Term] = [
            *self._numbers,
            *sorted(indicators, key=lambda term: term.code)[:_MAX_INDICATORS],
        ]
        self._positions = {term: position for position, term in enumerate(self._terms)}
        self._standard = np.empty((len(data.X), len(self._terms)), np.float32)
        self._scales = np.ones(len(self._terms))
        for position, term in enumerate(self._terms):
            values = evaluate(term, data.X)
            known = values[~np.isnan(values)] if not np.isnan(values).all() else np.zeros(1)
            self._scales[position] = known.std() or 1.0
            self._standard[:, position] = np.nan_to_num(
                (values - np.median(known)) / self._scales[position]
            )
        self._pairs = [
            Same(left, right, pairs)
            for left, right in itertools.combinations(grouped[:_MAX_PAIRED], 2)
            if len(pairs := _shared_codes(categories[left], categories[right])) > 1
        ]

    def equalities(self) -> list[Expression]:
        """No single split hints at these, so a search starts by trying them."""
        return list(self._rng.sample(self._pairs, min(len(self._pairs), _FIRST_PAIRS)))

    def larger(self, site: Site, test: Test | None) -> list[Expression]:
        """Candidates with one feature more than `test`; without a test, with two or so."""
        expression = test.expression if isinstance(test, Below) else None
        draw = self._rng.random()
        if self._pairs and draw < 0.15:
            return list(self._rng.sample(self._pairs, min(len(self._pairs), _PROPOSALS)))
        if (isinstance(expression, Arithmetic) and draw < 0.85) or (
            draw < 0.45 and self._numbers and not isinstance(expression, WeightedSum)
        ):
            return self._arithmetic(
                expression if isinstance(expression, Arithmetic | Value) else None
            )
        terms = self._terms_of(test)
        wanted = max(2, len(terms) + 1) + (self._rng.random() < 0.25)
        return self._weighted_sum(site, test, terms, min(wanted, MAX_TERMS))

    def smaller(self, site: Site, test: Below) -> list[Expression]:
        """Candidates with one feature fewer."""
        if isinstance(test.expression, WeightedSum):
            terms = list(test.expression.terms)
            terms.pop(self._rng.randrange(len(terms)))
            return self._weighted_sum(site, test, terms, len(terms))
        return [
            with_part(test.expression, path, operand)
            for path, part in parts(test.expression)
            if isinstance(part, Arithmetic)
            for operand in (part.left, part.right)
        ]

    def alike(self, site: Site, test: Below) -> list[Expression]:
        """Candidates of the same size: weights refitted, or a feature or operator exchanged."""
        expression, rng = test.expression, self._rng
        if isinstance(expression, WeightedSum):
            terms = list(expression.terms)
            if rng.random() < 0.5:
                terms.pop(rng.randrange(len(terms)))
            refitted = self._weighted_sum(site, test, terms, len(expression.terms))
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
        terms: Sequence[Expression] = []
        if isinstance(test, Among):
            terms = [Indicator(test.feature, test.codes[0])]
        elif isinstance(test, Below):
            terms = (
                test.expression.terms
                if isinstance(test.expression, WeightedSum)
                else [part for _, part in parts(test.expression)]
            )
        return list(
            dict.fromkeys(
                t for t in terms if isinstance(t, Value | Indicator) and t in self._positions
            )
        )

    def _arithmetic(self, expression: Expression | None) -> list[Expression]:
        rng, candidates = self._rng, []
        for _ in range(_PROPOSALS):
            base = expression or rng.choice(self._numbers)
            found = list(parts(base))
            if len(found) >= 2 * _MAX_ARITHMETIC - 1:
                break
            path, part = rng.choice(found)
            if (added := rng.choice(self._numbers)) != part:
                candidates.append(
                    with_part(base, path, Arithmetic(rng.choice(OPERATORS), part, added))
                )
        return list(dict.fromkeys(candidates))

    def _weighted_sum(
        self, site: Site, test: Test | None, terms: list[Term], size: int
    ) -> list[Expression]:
        """Logistic regression of which subtree each row prefers, adding terms up to `size`."""
        preferences = site.preferences(test)
        strength = np.abs(preferences)
        caring = np.flatnonzero(strength > 0.25 * strength.mean())[:_FITTED_ROWS]
        if len(caring) < 10 or len(self._terms) < size:
            return []
        standard = self._standard[site.rows[caring]]
        target = (preferences[caring] > 0).astype(float)
        weights = strength[caring] / strength[caring].mean()
        chosen = [self._positions[term] for term in terms]
        slopes = np.zeros(len(chosen) + 1)
        while True:
            design = np.vstack([np.ones(len(caring)), standard[:, chosen].T])
            slopes, fitted = _logistic(design, target, weights, slopes)
            if len(chosen) >= size:
                break
            promise = _score_test(
                design, standard, weights * (target - fitted), weights * fitted * (1 - fitted)
            )
            promise[chosen] = -1
            chosen.append(int(promise.argmax()))
            slopes = np.append(slopes, 0.0)
        order = np.argsort(-np.abs(slopes[1:]), kind="stable")
        raw = (slopes[1:] / self._scales[chosen])[order]
        if not raw[0] or not np.isfinite(raw).all():
            return []
        kept = [
            (float(f"{w / raw[0]:.2g}"), self._terms[chosen[n]])
            for w, n in zip(raw, order, strict=True)
            if w
        ]
        if len(kept) == 1:
            return [term for _, term in kept if isinstance(term, Value)]
        return [WeightedSum(*map(tuple, zip(*kept, strict=True)))]


def _as_products(total: WeightedSum) -> list[Expression]:
    """A weighted sum often approximates a product, a ratio or a difference of products."""
    if len(total.terms) > _MAX_ARITHMETIC or not all(
        isinstance(term, Value) for term in total.terms
    ):
        return []
    sides: list[list[Expression]] = [
        [
            term
            for weight, term in zip(total.weights, total.terms, strict=True)
            if (weight > 0) == positive
        ]
        for positive in (True, False)
    ]
    products = [reduce(partial(Arithmetic, "*"), side) for side in sides if side]
    return (
        [Arithmetic(operator, *products) for operator in "-/"] if len(products) == 2 else products
    )


def _logistic(
    design: np.ndarray, target: np.ndarray, weights: np.ndarray, slopes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    ridge = 0.1 * np.eye(len(design))
    for step in range(7):
        fitted = 0.5 + 0.5 * np.tanh(0.5 * (slopes @ design))
        gradient = design @ (weights * (target - fitted)) - 0.1 * slopes
        if step == 6 or np.abs(gradient).max() < 0.5:
            break
        change = np.linalg.solve(
            (design * (weights * fitted * (1 - fitted))) @ design.T + ridge, gradient
        )
        slopes = slopes + change / max(1.0, np.abs(change).max() / (3 + np.abs(slopes).max()))
    return slopes, fitted


def _score_test(
    design: np.ndarray, standard: np.ndarray, residuals: np.ndarray, curvature: np.ndarray
) -> np.ndarray:
    """Rao's statistic: what each column would add to the fitted terms."""
    weighted = (design * curvature).astype(np.float32)
    shared = weighted @ standard
    explained = (
        shared * np.linalg.solve(weighted @ design.T + 0.1 * np.eye(len(design)), shared)
    ).sum(axis=0)
    variance = curvature.astype(np.float32) @ (standard * standard) - explained
    promise: np.ndarray = (residuals.astype(np.float32) @ standard) ** 2 / np.maximum(variance, 0.1)
    return promise


def _shared_codes(left: Sequence[str], right: Sequence[str]) -> tuple[tuple[int, int], ...]:
    codes = {category: code for code, category in enumerate(right)}
    return tuple((code, codes[category]) for code, category in enumerate(left) if category in codes)
