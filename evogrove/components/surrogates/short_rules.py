"""The rules for each of a tree's predictions, without the conditions that make no difference.

A condition is left out if the wider rule still reaches only leaves with that answer. Different
features and formulas count as independent, so some needless conditions may stay.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.rules import (
    Turn,
    by_subject,
    conditions,
    incomplete_features,
    paths_to_leaves,
    rules,
    score_names,
    takes_missing,
)
from evogrove.components.surrogates.tree import ABOVE_ALL, Among, Below
from evogrove.components.tables.parsing.cells import OTHER
from evogrove.components.tables.schema import Schema

Path = tuple[Turn, ...]


class Answer(NamedTuple):
    """An `outcome` in words, the lists of conditions that each lead to it, and its `leaves`."""

    outcome: str
    alternatives: list[tuple[str, ...]]
    leaves: list[int]


def who_gets_what(model: Surrogate) -> list[Answer]:
    """Give the short rules of each class, the rarest first. The commonest class comes last.

    Of numbers, it gives those of the highest and of the lowest.
    """
    all_rules, predictions = rules(model), model.target.encode(model.leaf_predictions)
    wanted = list(dict.fromkeys([predictions.max(), predictions.min()]))
    if model.classes is not None:
        rows = np.bincount(predictions, [rule.leaf.rows for rule in all_rules])
        wanted = sorted(set(predictions), key=rows.__getitem__)
    answers, scores = [], score_names(model.tree)
    for value in wanted:
        paths = short_paths(model, predictions == value)
        words = [conditions(path, model.schema, scores) for path in paths]
        leaves = np.flatnonzero(predictions == value).tolist()
        answers.append(Answer(all_rules[leaves[0]].outcome, words, leaves))
    return answers


def leaves_within(model: Surrogate, answer: Answer) -> list[list[int]]:
    """For each of an answer's alternatives, give the leaves whose rows all meet it."""
    paths = [path for path, _ in paths_to_leaves(model.tree)]
    return [
        [leaf for leaf in answer.leaves if _implies(paths[leaf], short, model.schema)]
        for short in short_paths(model, np.isin(range(len(paths)), answer.leaves))
    ]


def short_paths(model: Surrogate, chosen: np.ndarray) -> list[Path]:
    """Shorten the paths to the `chosen` leaves. Together they still cover exactly those leaves."""
    leaves, schema = list(zip(paths_to_leaves(model.tree), chosen, strict=True)), model.schema
    others = [path for (path, _), is_chosen in leaves if not is_chosen]
    ours = [pair for pair, is_chosen in leaves if is_chosen]
    shortened = []
    for path, _ in sorted(ours, key=lambda pair: -pair[1].rows):
        for turn in path:
            wider = tuple(each for each in path if each != turn)
            if not any(_is_possible(wider + other, schema) for other in others):
                path = wider
        shortened.append(path)
    for position in reversed(range(len(shortened))):
        rest = shortened[:position] + shortened[position + 1 :]
        if any(_implies(shortened[position], other, schema) for other in rest):
            shortened = rest
    return shortened


def _implies(path: Path, other: Path, schema: Schema) -> bool:
    """Tell whether every row that takes `path` also takes `other`."""
    return all(
        (test, branch) in path
        or (
            isinstance(test, Below | Among)
            and not _is_possible((*path, (test, 1 - branch)), schema)
        )
        for test, branch in other
    )


def _is_possible(path: Path, schema: Schema) -> bool:
    return all(_has_a_value(group, schema) for group in by_subject(path))


def _has_a_value(group: Sequence[Turn], schema: Schema) -> bool:
    """Tell whether some value of one feature or formula takes all these turns."""
    first = group[0][0]
    if all(map(takes_missing, group)) and incomplete_features(first, schema):
        return True
    if isinstance(first, Below):
        cuts = [(test.threshold, branch) for test, branch in group if isinstance(test, Below)]
        low = max((cut for cut, branch in cuts if branch == 1), default=-math.inf)
        return low < min((cut for cut, branch in cuts if branch == 0), default=ABOVE_ALL)
    feature = schema.features[first.feature]
    codes = [0, 1] if feature.word else list(range(len(feature.categories)))
    X = np.zeros((len(codes) + 1, first.feature + 1))
    X[:, first.feature] = [*codes, OTHER if feature.column.unlisted and not feature.word else 0]
    return bool(np.all([test.branches(X) == branch for test, branch in group], axis=0).any())
