"""Expressions as ONNX nodes: a surrogate's formulas, and an ensemble's evolved features."""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from evogrove.components.persistence.onnx_graph import Graph
from evogrove.components.runtime.formulas import CODE_LIMIT, Formulas, GroupTable, group_statistics
from evogrove.components.tables.expressions import (
    Arithmetic,
    Expression,
    Gaps,
    GroupStatistic,
    Indicator,
    Same,
    Value,
    WeightedSum,
)

_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div"}


def expression_values(
    graph: Graph, expression: Expression, X: str, known: Mapping[GroupStatistic, str] | None = None
) -> str:
    """Map doubles of shape (rows, features) to an expression's values, of shape (rows,)."""

    def values(part: Expression) -> str:
        return expression_values(graph, part, X, known)

    match expression:
        case Value(feature):
            return graph.columns(X, feature)
        case Indicator(feature, code):
            return graph.doubles(graph.op("Equal", graph.columns(X, feature), float(code)))
        case Same(left, right, pairs):
            both = (Arithmetic("*", Indicator(left, a), Indicator(right, b)) for a, b in pairs)
            return graph.op("Sum", *map(values, both))
        case WeightedSum(weights, terms):
            weighted = zip(weights, terms, strict=True)
            products = (graph.op("Mul", values(term), float(weight)) for weight, term in weighted)
            return reduce(lambda a, b: graph.op("Add", a, b), products)
        case GroupStatistic():
            assert known
            return known[expression]
        case Gaps(features):
            missing = graph.doubles(graph.op("IsNaN", graph.columns(X, features)))
            return graph.op("ReduceSum", missing, [1], keepdims=0)
        case Arithmetic(operator, left_side, right_side):
            a, b = values(left_side), values(right_side)
            result = graph.op(_OPERATORS[operator], a, b)
            if operator == "/":  # protected division
                return graph.op("Where", graph.op("Equal", b, 0.0), 1.0, result)
            return result
    raise NotImplementedError(f"ONNX reads no dates, so it cannot compute {expression}")


def evolved_columns(graph: Graph, formulas: Formulas, X: str) -> str:
    """Do what `Formulas.columns` does to the encoded float rows."""
    encoded = graph.doubles(X)
    tables = zip(group_statistics(formulas.expressions), formulas.tables, strict=True)
    known = {each: _looked_up(graph, each, table, encoded) for each, table in tables}
    numbers = graph.op("Add", encoded, formulas.origins)
    columns = [expression_values(graph, each, numbers, known) for each in formulas.expressions]
    values = graph.op("Concat", *(graph.op("Unsqueeze", each, [1]) for each in columns), axis=1)
    # Comparisons keep a NaN in every runtime, which Min and Max do not.
    values = graph.op("Where", graph.op("Less", values, formulas.low), formulas.low, values)
    values = graph.op("Where", graph.op("Greater", values, formulas.high), formulas.high, values)
    return graph.floats(values)


def _looked_up(graph: Graph, statistic: GroupStatistic, table: GroupTable, X: str) -> str:
    keys, limit = graph.columns(X, [statistic.keys[0], statistic.keys[-1]]), float(CODE_LIMIT)
    filled = graph.op("Where", graph.op("IsNaN", keys), -limit, keys)
    codes = graph.integers(graph.op("Clip", filled, -limit, limit - 1))
    first = graph.op("Mul", graph.columns(codes, 0), 2 * CODE_LIMIT)
    positions = graph.op(
        "LabelEncoder",
        graph.op("Add", first, graph.columns(codes, 1)),
        keys_int64s=table.groups.tolist(),
        values_int64s=list(range(len(table.groups))),
        default_int64=len(table.groups),
    )
    return graph.op("Gather", np.append(table.values, table.default), positions)
