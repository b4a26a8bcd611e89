"""Exports a surrogate as one SQL CASE expression."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import sqlglot

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.tree import Among, Below, Leaf, Split, Test, Tree, binary
from evogrove.components.tables.expressions import (
    Arithmetic,
    Expression,
    Indicator,
    Same,
    Value,
    WeightedSum,
)
from evogrove.components.tables.parsing.cells import BOOLEAN_CODES, RETYPED
from evogrove.components.tables.parsing.dates import read_dates
from evogrove.components.tables.parsing.numbers import as_texts
from evogrove.components.tables.schema import Column
from evogrove.registry.exports.sql_dialects import DIALECTS, STANDARD, Dialect
from evogrove.registry.packaging.model_files import Model

EXPECTS = (
    "It needs plain numbers, codes such as 00501 as text, dates as in 2024-12-31, and NULL for "
    "missing values and for placeholders such as 9999-12-31."
)


def write(model: Model, path: Path, dialect: Dialect = STANDARD) -> None:
    path.write_text(f"{to_sql(model, dialect)}/* {EXPECTS} */\n", "utf-8")


def run(
    model: Model, path: Path, rows: pd.DataFrame, dialect: Dialect = STANDARD
) -> tuple[np.ndarray, None]:
    """Run the expression in SQLite.

    A file for another database is only parsed, and the tree is rewritten for SQLite to be run.
    """
    expression = path.read_text("utf-8")
    sqlite = DIALECTS["sqlite"]
    if dialect not in (STANDARD, sqlite):
        sqlglot.parse_one(expression, read=dialect.name)
        expression = to_sql(model, sqlite)
    with closing(sqlite3.connect(":memory:")) as database:
        as_stored(model, rows).to_sql("rows", database, index_label="evogrove row")
        results = database.execute(f"SELECT {expression} FROM rows ORDER BY rowid")
        return np.array([prediction for [prediction] in results], dtype=object), None


def as_stored(model: Model, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows as a database would hold them: typed, with NULLs and ISO dates."""
    assert isinstance(model, Surrogate)
    cells = {
        column.name: _stored_column(column, rows[column.name]) for column in _used_columns(model)
    }
    return pd.DataFrame(cells, index=rows.index)


def _used_columns(model: Surrogate) -> list[Column]:
    return list(dict.fromkeys(model.schema.features[n].column for n in model.used_features))


def _stored_column(column: Column, values: pd.Series) -> pd.Series:
    if column.kind == "date":
        return read_dates(values, column.date_format).dt.strftime("%Y-%m-%d %H:%M:%S")
    if column.kind == "number" or column.coded:
        numbers = pd.to_numeric(values.astype(object), errors="coerce")
        return numbers.replace([np.inf, -np.inf], np.nan)
    return as_texts(values).where(~np.isnan(column.encode(values)[0]))


def to_sql(model: Model, dialect: Dialect = STANDARD) -> str:
    if not isinstance(model, Surrogate):
        raise InputError(
            "Only a surrogate can be SQL. Explain this model and export its surrogate, "
            "or use `format='onnx'`."
        )
    if texts := model.schema.worded_among(model.used_features):
        raise InputError(
            f"SQL cannot carry the rules on the words of {quoted_list(texts)}, since databases "
            "split words in their own ways. Use `format='python'`, or explain again with them in "
            "`drop`."
        )
    expression = _CaseWriter(model, dialect).node(binary(model.tree), "")
    expression = expression.replace("CASE\n", f"CASE\n{_unit_guard(model, dialect)}", 1)
    if dialect == STANDARD and (guard := _quoting_guard(model)):
        expression = expression.replace("CASE\n", f"CASE\n{guard}", 1)
    return expression + "\n"


def _unit_guard(model: Surrogate, dialect: Dialect) -> str:
    """Return WHEN clauses that give NULL for a cell such as 8GB, which SQL cannot convert."""
    clauses = ""
    for column in _used_columns(model):
        if column.spelling.factors:
            text = f"trim({dialect.cast(dialect.column(column.name), 'varchar')})"
            unit = "".join(column.spelling.unit_names).replace("/", " per ") or "no unit"
            clauses += (
                f"  WHEN substr({text}, length({text}), 1) NOT BETWEEN '0' AND '9'\n"
                f"    THEN NULL /* a plain number is needed, in {unit} */\n"
            )
    return clauses


def _quoting_guard(model: Surrogate) -> str:
    """Return a first WHEN clause that catches a database reading a quoted column name as a string.

    SQLite does that if the column is absent, and then the clause gives NULL. Some other databases
    do it with every name in double quotes, and they refuse the clause's cast.
    """
    tests = [
        f"{STANDARD.cast(STANDARD.column(c.name), 'varchar')} = {STANDARD.literal(c.name)}"
        for c in _used_columns(model)
        if c.kind != "category" or c.code(c.name) < 0
    ]
    any_test = "\n    OR ".join(tests)
    return f"  WHEN {any_test}\n    THEN NULL /* a name was taken for text */\n" if tests else ""


class _CaseWriter:
    """Writes a surrogate tree as nested CASE expressions in one dialect."""

    def __init__(self, model: Surrogate, dialect: Dialect) -> None:
        self._model = model
        self._features = model.schema.features
        self._dialect = dialect

    def node(self, node: Tree, indent: str) -> str:
        if isinstance(node, Leaf):
            return self._dialect.literal(self._model.prediction_of(node))
        lines = ["CASE"]
        while isinstance(node, Split):
            first_branch = self.node(node.children[0], indent + "  ")
            lines.append(f"{indent}  WHEN {self._test(node.test)} THEN {first_branch}")
            node = node.children[1]
        return "\n".join([*lines, f"{indent}  ELSE {self.node(node, indent)}", f"{indent}END"])

    def _test(self, test: Test) -> str:
        if isinstance(test, Below):
            subject = self._expression(test.expression)
            condition = f"{subject} < {test.threshold!r}"
        else:
            assert isinstance(test, Among)
            subject = self._column(test.feature)
            condition = self._among(test.feature, test.codes)
        return f"({condition} OR {subject} IS NULL)" if test.missing == 0 else condition

    def _among(self, position: int, codes: tuple[int, ...]) -> str:
        """Return the condition that a feature is one of these categories, in any known spelling."""
        feature = self._features[position]
        column = self._column(position)
        dialect = self._dialect
        trimmed = f"trim({dialect.cast(column, 'varchar')})"
        if feature.column.kind == "boolean":
            return self._boolean_among(trimmed, codes)
        variants = (text for text in feature.column.variants if feature.column.code(text) in codes)
        values = [*(feature.categories[code] for code in codes), *variants]
        if not feature.column.coded:  # a database that holds the code 2 as a double prints 2.0
            doubles = [f"{value}.0" for value in values if re.fullmatch(r"-?\d+", value)]
            values += [text for text in doubles if feature.column.code(text) in codes]
        numbers = {text for text in values if feature.column.coded and re.fullmatch(RETYPED, text)}
        literals = [text if text in numbers else dialect.literal(text) for text in values]
        subject = column if feature.column.coded else dialect.exact_text.format(trimmed)
        return f"{subject} IN ({', '.join(literals)})"

    def _boolean_among(self, text: str, codes: tuple[int, ...]) -> str:
        """Return the condition that a boolean, cast to `text`, has one of these codes."""
        literal = self._dialect.literal
        words = ", ".join(literal(word) for word, code in BOOLEAN_CODES.items() if code in codes)
        tests = [f"lower({text}) IN ({words})"]
        # A double or a decimal is printed with any number of zeros after its point.
        for code in codes:
            without_zeros = "1." if code else "."
            tests.append(f"{text} LIKE '{code}.%' AND replace({text}, '0', '') = '{without_zeros}'")
        return f"({' OR '.join(tests)})"

    def _expression(self, expression: Expression) -> str:
        match expression:
            case Value(position):
                column = self._column(position)
                part = self._features[position].date_part
                return self._dialect.date_part(part, column) if part else column
            case Indicator(position, code):
                return f"(CASE WHEN {self._among(position, (code,))} THEN 1 ELSE 0 END)"
            case Same(left, right, pairs):
                either = " OR ".join(
                    f"{self._among(left, (a,))} AND {self._among(right, (b,))}" for a, b in pairs
                )
                return f"(CASE WHEN {either} THEN 1 ELSE 0 END)"
            case WeightedSum(weights, terms):
                weighted = zip(weights, terms, strict=True)
                products = [f"{weight!r} * {self._operand(term)}" for weight, term in weighted]
                return f"({' + '.join(products)})"
            case Arithmetic(operator, left_side, right_side):
                a, b = self._operand(left_side), self._operand(right_side)
                if operator == "/":  # protected division
                    return f"(CASE WHEN {b} = 0 THEN 1.0 ELSE {a} / {b} END)"
                return f"({a} {operator} {b})"
        raise NotImplementedError(f"A surrogate cannot hold {expression}")

    def _operand(self, expression: Expression) -> str:
        """Return an expression as a double, so that the database does no integer arithmetic."""
        text = self._expression(expression)
        return text if isinstance(expression, Arithmetic) else self._dialect.cast(text, "double")

    def _column(self, position: int) -> str:
        return self._dialect.column(self._features[position].column.name)
