"""Finds a few plain rules that describe the rows with the highest error.

This is subgroup discovery. Regression trees are searched on the errors of half of the rows, and
their paths are the candidates. A rule is kept if a one-sided test on the other half confirms it.
"""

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
from evogrove.components.surrogates.tree import Split, Tree
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.target import Numbers

MIN_ROWS = 200
_MAX_CELLS = 4_000_000
_MAX_ROWS = 60_000
_MAX_RULES = 3
_MAX_CONDITIONS = 4
_MIN_ROWS_INSIDE = 5
_DISCOUNT_PER_CONDITION = 0.93
_MIN_ERROR_RATIO = 1.5
_SIGNIFICANCE = 0.01

Path = tuple[Turn, ...]


class ErrorRule(NamedTuple):
    """A rule, measured on the half of the rows that did not find it.

    A row belongs to the first rule whose `path` it takes. This one has a `share` of them. `inside`
    and `outside` are the mean errors of its rows, and of those that no rule up to it has.
    """

    condition: str
    share: float
    path: Path
    inside: float
    outside: float


def find_error_rules(schema: Schema, frame: pd.DataFrame, errors: np.ndarray) -> list[ErrorRule]:
    """Find up to three rules, the one that explains the most of the rows' `errors` first."""
    too_few = len(frame) < MIN_ROWS or np.count_nonzero(errors) < 2 * _MIN_ROWS_INSIDE
    if too_few or not np.ptp(errors):
        return []
    size = max(MIN_ROWS, min(_MAX_ROWS, _MAX_CELLS // len(schema.features)))
    sample = np.random.default_rng(0).permutation(len(frame))[:size]
    X, errors = schema.encode(frame.iloc[sample]), errors[sample].astype(float)
    searched = np.arange(len(sample)) % 2 == 0
    held_out = ~searched
    branches = cache(lambda test: test.branches(X))

    def covers(path: Path) -> np.ndarray:
        return np.asarray(np.logical_and.reduce([branches(test) == way for test, way in path]))

    candidates = _candidates(schema, X[searched], errors[searched])
    uncovered = np.ones(len(X), bool)
    rules: list[ErrorRule] = []
    while candidates and len(rules) < _MAX_RULES:
        rows = searched & uncovered
        path = max(candidates, key=lambda path: _gain(covers(path)[rows], errors[rows], len(path)))
        inside, outside = held_out & uncovered & covers(path), held_out & uncovered & ~covers(path)
        if not _is_confirmed(errors[inside], errors[outside]):
            break
        rules.append(
            ErrorRule(
                condition=" and ".join(conditions(path, schema)),
                share=inside.sum() / held_out.sum(),
                path=path,
                inside=errors[inside].mean(),
                outside=errors[outside].mean(),
            )
        )
        uncovered &= ~covers(path)
    return rules


def first_rules(rules: list[ErrorRule], schema: Schema, frame: pd.DataFrame) -> np.ndarray:
    """Give each row the position of the first rule that it meets, or -1."""
    if not rules:
        return np.full(len(frame), -1)
    X = schema.encode(frame)
    meets = [np.all([test.branches(X) == way for test, way in rule.path], axis=0) for rule in rules]
    return np.select(meets, list(range(len(rules))), -1)


def _candidates(schema: Schema, X: np.ndarray, errors: np.ndarray) -> list[Path]:
    """List the paths to all nodes of the best trees, and each with one condition left out."""
    features = schema.features
    options = SearchOptions([f.categories for f in features], [1] * len(features), [], False, 6, 16)
    rows = LabelledRows(X, errors, Numbers(), np.ones(len(X), bool))
    trees = default_search(rows, options, Budget(generations=8), 0, [])
    paths = [path for tree in trees for path in _paths(tree, ())]
    paths += [path[:n] + path[n + 1 :] for path in paths for n in range(len(path))]
    return [path for path in dict.fromkeys(paths) if 0 < len(path) <= _MAX_CONDITIONS]


def _paths(tree: Tree, path: Path) -> Iterator[Path]:
    yield path
    if isinstance(tree, Split):
        for branch, child in enumerate(tree.children):
            yield from _paths(child, (*path, (tree.test, branch)))


def _gain(inside: np.ndarray, errors: np.ndarray, length: int) -> float:
    """Give the variance of the errors that a rule explains, or 0 if they are lower inside it."""
    if not _MIN_ROWS_INSIDE <= inside.sum() < len(inside):
        return 0.0
    share, gap = inside.mean(), errors[inside].mean() - errors[~inside].mean()
    return float(share * (1 - share) * max(gap, 0) ** 2 * _DISCOUNT_PER_CONDITION**length)


def _is_confirmed(inside: np.ndarray, outside: np.ndarray) -> bool:
    """Tell whether the errors inside a rule are clearly higher, and not by chance."""
    if min(len(inside), len(outside)) < _MIN_ROWS_INSIDE:
        return False
    if inside.mean() <= _MIN_ERROR_RATIO * outside.mean():
        return False
    if np.isin(np.r_[inside, outside], (0, 1)).all():
        table = [[side.sum(), len(side) - side.sum()] for side in (inside, outside)]
        return bool(stats.fisher_exact(table, alternative="greater").pvalue < _SIGNIFICANCE)
    return bool(stats.mannwhitneyu(inside, outside, alternative="greater").pvalue < _SIGNIFICANCE)
