"""Rewrites an expression for another schema, matching columns and categories by name."""

from dataclasses import replace

from evogrove.components.tables.expressions import (
    Arithmetic,
    Cycle,
    Expression,
    Gaps,
    GroupStatistic,
    Indicator,
    Same,
    Value,
    WeightedSum,
)
from evogrove.components.tables.schema import Feature, Schema


class Translation:
    """Maps positions and codes of the `old` schema to the `new` one.

    Each method raises a LookupError if something that it needs is gone, or is of another kind now.
    """

    def __init__(self, old: Schema, new: Schema) -> None:
        self._old, self._new = old.features, new.features
        self._positions = {_identity(feature): n for n, feature in enumerate(new.features)}

    def feature(self, position: int) -> int:
        return self._positions[_identity(self._old[position])]

    def code(self, position: int, code: int) -> int:
        """Translate a category's code. That of an unseen category is negative, and stays."""
        if code < 0:
            return code
        categories = self._new[self.feature(position)].categories
        return {name: n for n, name in enumerate(categories)}[self._old[position].categories[code]]

    def expression(self, expression: Expression) -> Expression:
        """Translate an expression. The class of a group's rate is left as it is."""
        match expression:
            case Value() | Indicator():
                return self._term(expression)
            case Same(left, right, pairs):
                pairs = tuple((self.code(left, a), self.code(right, b)) for a, b in pairs)
                return Same(self.feature(left), self.feature(right), pairs)
            case WeightedSum(weights, terms):
                return WeightedSum(weights, tuple(map(self._term, terms)))
            case Arithmetic(operator, left_side, right_side):
                return Arithmetic(operator, self.expression(left_side), self.expression(right_side))
            case GroupStatistic(statistic, keys, of):
                of = self.feature(of) if statistic == "mean" else of
                return replace(expression, keys=tuple(map(self.feature, keys)), of=of)
            case Cycle(feature, days):
                return Cycle(self.feature(feature), days)
            case Gaps(features):
                kept = [n for n in features if _identity(self._old[n]) in self._positions]
                return Gaps(tuple(map(self.feature, kept or features)))

    def _term(self, term: Value | Indicator) -> Value | Indicator:
        if isinstance(term, Value):
            return Value(self.feature(term.feature))
        return Indicator(self.feature(term.feature), self.code(term.feature, term.code))


def _identity(feature: Feature) -> tuple[object, ...]:
    return feature.column.name, feature.column.kind, feature.date_part, feature.word, feature.slot
