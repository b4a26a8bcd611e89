"""Carries an earlier tree over to new rows, whose columns, categories and classes may differ."""

from contextlib import suppress
from dataclasses import replace

from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.subject import Subject
from evogrove.components.surrogates.tree import (
    Among,
    Below,
    Leaf,
    Split,
    Test,
    Tree,
    binary,
    leaves,
    refilled,
)
from evogrove.components.tables.schema import MAX_CATEGORIES, Column, Schema
from evogrove.components.tables.translation import Translation
from evogrove.components.targets.target import Target


def imitates_the_same(earlier: Surrogate, subject: Subject, target: Target) -> bool:
    """Tell whether an earlier tree gives the same kind of answer, and shares a class."""
    then = earlier.subject
    if (then.imitates, str(then.of_class)) != (subject.imitates, str(subject.of_class)):
        return False
    if earlier.classes is None or target.labels is None:
        return earlier.classes is None and target.labels is None
    return bool((target.encode(earlier.classes) >= 0).any())


def with_vocabulary_of(earlier: Surrogate, schema: Schema) -> Schema:
    """Add the categories, words and date parts of an earlier tree's columns that the rows lack."""
    features = (earlier.schema.features[position] for position in earlier.used_features)
    asked = {feature.column.name: feature.column for feature in features}

    def widened(column: Column) -> Column:
        then = asked.get(column.name)
        if then is None or then.kind != column.kind:
            return column
        # Where its rows had rare values, a tree of format version 3 or less lists them too.
        named = () if then.unlisted else then.categories
        lacking = [name for name in named if column.code(name) < 0]
        return replace(
            column,
            categories=(*column.categories, *lacking)[:MAX_CATEGORIES],
            words=tuple(dict.fromkeys([*column.words, *then.words])),
            date_parts=tuple(dict.fromkeys([*column.date_parts, *then.date_parts])),
        )

    return Schema(tuple(map(widened, schema.columns)))


def carried_over(earlier: Surrogate, schema: Schema, target: Target) -> Tree:
    """Translate an earlier tree. A split on what is gone gives way to its larger branch.

    A leaf whose class is gone says -1.
    """
    translation = Translation(earlier.schema, schema)
    answers = target.encode(earlier.leaf_predictions).tolist()
    pairs = zip(leaves(earlier.tree), answers, strict=True)
    labelled = refilled(earlier.tree, (Leaf(rows=leaf.rows, says=says) for leaf, says in pairs))

    def translated(node: Tree) -> Tree:
        if isinstance(node, Leaf):
            return Leaf(says=node.says)
        try:
            return Split(_test(node.test, translation), tuple(map(translated, node.children)))
        except LookupError:
            return translated(max(node.children, key=lambda c: sum(x.rows for x in leaves(c))))

    return translated(binary(labelled))


def _test(test: Test, translation: Translation) -> Test:
    if isinstance(test, Below):
        return replace(test, expression=translation.expression(test.expression))
    assert isinstance(test, Among)
    codes = []
    for code in test.codes:
        with suppress(LookupError):
            codes.append(translation.code(test.feature, code))
    return Among(translation.feature(test.feature), tuple(codes), test.missing)
