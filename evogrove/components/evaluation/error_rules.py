"""The few plain rules under which some figure of a row, such as its error, is highest."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from evogrove.components.base.budget import Budget
from evogrove.components.surrogates.labelled_rows import LabelledRows
from evogrove.components.surrogates.rules import Turn, conditions
from evogrove.components.surrogates.search.presets import SearchOptions, default_search
from evogrove.components.surrogates.tree import Split, Test, Tree
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.target import Numbers

MIN_ROWS = 200
_MOST_CELLS, _MOST_ROWS = 4_000_000, 60_000
_MOST_RULES, _MOST_CONDITIONS, _FEWEST_INSIDE = 3, 4, 5
_KEPT_PER_CONDITION = 0.93
_LEAST_RATIO, _SIGNIFICANCE = 1.5, 0.01

Rule = tuple[Turn, ...]


class ErrorRule(NamedTuple):
    """All is measured on rows that did not find the rule: its `share` of them, the positions of
    those `rows`, and the figure's mean `inside` and `outside`."""

    condition: str
    share: float
    rows: np.ndarray
    inside: float
    outside: float


def find_error_rules(schema: Schema, frame: pd.DataFrame, figure: np.ndarray) -> list[ErrorRule]:
    """Found on half of the rows, and kept if the other half bears them out; the largest first."""
    if len(frame) < MIN_ROWS or np.count_nonzero(figure) < 2 * _FEWEST_INSIDE or not np.ptp(figure):
        return []
    most = max(MIN_ROWS, min(_MOST_ROWS, _MOST_CELLS // len(schema.features)))
    drawn = np.random.default_rng(0).permutation(len(frame))[:most]
    X, values = schema.encode(frame.iloc[drawn]), figure[drawn].astype(float)
    finding = np.arange(len(drawn)) % 2 == 0
    branches = cache(lambda test: test.branches(X))

    def covers(rule: Rule) -> np.ndarray:
        inside: np.ndarray = np.logical_and.reduce([branches(test) == way for test, way in rule])
        return inside

    candidates, free = _candidates(schema, X[finding], values[finding]), np.ones(len(X), bool)
    found: list[ErrorRule] = []
    while candidates and len(found) < _MOST_RULES:
        rows = finding & free
        rule = max(candidates, key=lambda r: _worth(covers(r)[rows], values[rows], len(r)))
        inside = covers(rule)
        if not _borne_out(*(values[~finding & free & side] for side in (inside, ~inside))):
            break
        within, without = ~finding & inside, ~finding & ~inside
        text = " and ".join(conditions(rule, schema))
        share = within.sum() / (~finding).sum()
        found.append(
            ErrorRule(text, share, drawn[within], values[within].mean(), values[without].mean())
        )
        free &= ~inside
    return found


def _candidates(schema: Schema, X: np.ndarray, values: np.ndarray) -> list[Rule]:
    """The way to any node of the best trees, also without one of its conditions."""
    features = schema.features
    options = SearchOptions([f.categories for f in features], [1] * len(features), [], False, 6, 16)
    rows = LabelledRows(X, values, Numbers(), np.ones(len(X), bool))
    trees = default_search(rows, options, Budget(generations=8), 0, [])
    ways = [way for tree in trees for way in _ways(tree, ())]
    ways += [way[:n] + way[n + 1 :] for way in ways for n in range(len(way))]
    return [way for way in dict.fromkeys(ways) if 0 < len(way) <= _MOST_CONDITIONS]


def _ways(tree: Tree, turns: tuple[tuple[Test, int], ...]) -> Iterator[Rule]:
    yield turns
    for branch, child in enumerate(tree.children if isinstance(tree, Split) else ()):
        assert isinstance(tree, Split)
        yield from _ways(child, (*turns, (tree.test, branch)))


def _worth(inside: np.ndarray, values: np.ndarray, length: int) -> float:
    """The variance that the rule explains, if the figure is higher under it."""
    if not _FEWEST_INSIDE <= inside.sum() < len(inside):
        return 0.0
    share, gap = inside.mean(), values[inside].mean() - values[~inside].mean()
    return float(share * (1 - share) * max(gap, 0) ** 2 * _KEPT_PER_CONDITION**length)


def _borne_out(inside: np.ndarray, outside: np.ndarray) -> bool:
    if min(len(inside), len(outside)) < _FEWEST_INSIDE:
        return False
    if inside.mean() <= _LEAST_RATIO * outside.mean():
        return False
    if np.isin(np.r_[inside, outside], (0, 1)).all():
        table = [[side.sum(), len(side) - side.sum()] for side in (inside, outside)]
        return bool(stats.fisher_exact(table, alternative="greater").pvalue < _SIGNIFICANCE)
    return bool(stats.mannwhitneyu(inside, outside, alternative="greater").pvalue < _SIGNIFICANCE)
