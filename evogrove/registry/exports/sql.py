"""A surrogate as one SQL CASE expression."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from evogrove.components.errors import InputError
from evogrove.components.surrogates.expressions import (
    Arithmetic,
    Expression,
    Indicator,
    Same,
    Value,
    WeightedSum,
)
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.tree import Among, Below, Leaf, Split, Test, Tree, binary
from evogrove.components.tables.cells import BOOLEAN_CODES, RETYPED, category_text
from evogrove.components.tables.dates import read_dates
from evogrove.components.tables.schema import Column, Feature
from evogrove.registry.storage import Model

EXPECTS = "It needs plain numbers, NULL for missing values, and dates as in 2024-12-31."
_DATE_PARTS = {
    "date": "(CAST(strftime('%s', {}) AS INTEGER) / 86400.0)",
    "month": "CAST(strftime('%m', {}) AS INTEGER)",
    "weekday": "((CAST(strftime('%w', {}) AS INTEGER) + 6) % 7 + 1)",
    "hour": "CAST(strftime('%H', {}) AS INTEGER)",
}


def write(model: Model, path: Path) -> None:
    path.write_text(f"{to_sql(model)}/* {EXPECTS} */\n", "utf-8")


def run(model: Model, path: Path, rows: pd.DataFrame) -> tuple[np.ndarray, None]:
    """On a table as a database would hold it: typed cells, NULL for missing, ISO dates."""
    assert isinstance(model, Surrogate)
    columns = dict.fromkeys(model.schema.features[n].column for n in model.used_features)
    cells = {column.name: _as_stored(column, rows[column.name]) for column in columns}
    with closing(sqlite3.connect(":memory:")) as database:
        pd.DataFrame(cells, index=rows.index).to_sql("rows", database, index_label="evogrove row")
        answers = database.execute(f"SELECT {path.read_text('utf-8')} FROM rows ORDER BY rowid")
        return np.array([answer for [answer] in answers], dtype=object), None


def _as_stored(column: Column, values: pd.Series) -> pd.Series:
    if column.kind == "date":
        return read_dates(values, column.date_format).dt.strftime("%Y-%m-%d %H:%M:%S")
    if column.kind == "number" or column.coded:
        numbers = pd.to_numeric(values.astype(object), errors="coerce")
        return numbers.replace([np.inf, -np.inf], np.nan)
    texts = values.astype(object).map(category_text, na_action="ignore")
    return texts.where(~np.isnan(column.encode(values)[0]))


def to_sql(model: Model) -> str:
    """Date columns use SQLite's functions."""
    if not isinstance(model, Surrogate):
        raise InputError(
            "Only a surrogate can be SQL. Explain this model and export its surrogate, "
            "or use --format onnx."
        )
    for feature in (model.schema.features[n] for n in model.used_features):
        if feature.reads_words:
            raise InputError(
                f"SQL cannot carry the rule on {feature.name}, since databases split words in "
                "their own ways. Use --format python, or explain again with that column in --drop."
            )
    return _Writer(model).node(binary(model.tree), "") + "\n"


class _Writer:
    def __init__(self, model: Surrogate) -> None:
        self._model, self._features = model, model.schema.features

    def node(self, node: Tree, indent: str) -> str:
        if isinstance(node, Leaf):
            return _literal(self._model.prediction_of(node))
        lines = ["CASE"]
        while isinstance(node, Split):
            lines.append(
                f"{indent}  WHEN {self._test(node.test)} THEN "
                f"{self.node(node.children[0], indent + '  ')}"
            )
            node = node.children[1]
        return "\n".join([*lines, f"{indent}  ELSE {self.node(node, indent)}", f"{indent}END"])

    def _test(self, test: Test) -> str:
        if isinstance(test, Below):
            subject = self._expression(test.expression)
            condition = f"{subject} < {test.threshold!r}"
        else:
            assert isinstance(test, Among)
            subject = _column(self._features[test.feature])
            condition = self._among(test.feature, test.codes)
        return f"({condition} OR {subject} IS NULL)" if test.missing == 0 else condition

    def _among(self, position: int, codes: tuple[int, ...]) -> str:
        feature = self._features[position]
        if feature.column.kind == "boolean":
            spellings = [_literal(text) for text, code in BOOLEAN_CODES.items() if code in codes]
            return f"lower(CAST({_column(feature)} AS VARCHAR)) IN ({', '.join(spellings)})"
        variants = (text for text in feature.column.variants if feature.column.code(text) in codes)
        values = [*(feature.categories[code] for code in codes), *variants]
        literals = [
            value if feature.column.coded and re.fullmatch(RETYPED, value) else _literal(value)
            for value in values
        ]
        return f"{_column(feature)} IN ({', '.join(literals)})"

    def _expression(self, expression: Expression) -> str:
        match expression:
            case Value(position):
                feature = self._features[position]
                return (
                    _DATE_PARTS[feature.date_part].format(_column(feature))
                    if feature.date_part
                    else _column(feature)
                )
            case Indicator(position, code):
                return f"(CASE WHEN {self._among(position, (code,))} THEN 1 ELSE 0 END)"
            case Same(left, right, pairs):
                either = " OR ".join(
                    f"{self._among(left, (a,))} AND {self._among(right, (b,))}" for a, b in pairs
                )
                return f"(CASE WHEN {either} THEN 1 ELSE 0 END)"
            case WeightedSum(weights, terms):
                return (
                    "("
                    + " + ".join(
                        f"{w!r} * {self._operand(t)}" for w, t in zip(weights, terms, strict=True)
                    )
                    + ")"
                )
            case Arithmetic(operator, left_side, right_side):
                a, b = self._operand(left_side), self._operand(right_side)
                return (
                    f"(CASE WHEN {b} = 0 THEN 1.0 ELSE {a} / {b} END)"
                    if operator == "/"
                    else f"({a} {operator} {b})"
                )

    def _operand(self, expression: Expression) -> str:
        text = self._expression(expression)
        return text if isinstance(expression, Arithmetic) else f"CAST({text} AS DOUBLE PRECISION)"


def _column(feature: Feature) -> str:
    return '"' + feature.column.name.replace('"', '""') + '"'


def _literal(value: object) -> str:
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    return (
        repr(value) if isinstance(value, int | float) else "'" + str(value).replace("'", "''") + "'"
    )
