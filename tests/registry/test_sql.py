"""SQL exports in real databases."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlalchemy
import sqlglot
from hypothesis import given

from evogrove import InputError, SurrogateExplainer
from evogrove.mlproject.cli import run_job
from evogrove.registry.exports.sql import as_stored, to_sql
from evogrove.registry.exports.sql_dialects import DIALECTS, STANDARD
from tests.surrogate_trees import FRAME, dated_tree, surrogates


def in_sqlite(expression, rows):
    with closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql("t", database, index_label="position")
        return [a for [a] in database.execute(f"SELECT {expression} FROM t ORDER BY position")]


def in_duckdb(expression, rows):
    with duckdb.connect() as database:
        database.register("t", rows.reset_index(names="position"))
        found = database.sql(f"SELECT {expression} FROM t ORDER BY position").fetchall()
        return [answer for [answer] in found]


@pytest.fixture(scope="module")
def in_postgres(postgres):
    def ask(expression, rows):
        rows.to_sql("t", database, index_label="position", if_exists="replace")
        query = f"SELECT {expression} FROM t ORDER BY position"
        return [answer for [answer] in database.connection.driver_connection.execute(query)]

    with sqlalchemy.create_engine(postgres, isolation_level="AUTOCOMMIT").connect() as database:
        yield ask


@pytest.fixture(
    scope="module", params=["sqlite", "duckdb", pytest.param("postgres", marks=pytest.mark.slow)]
)
def database(request):
    here = {"sqlite": in_sqlite, "duckdb": in_duckdb}
    return DIALECTS[request.param], here.get(request.param) or request.getfixturevalue(
        "in_postgres"
    )


@given(model=surrogates)
def test_a_database_answers_as_the_tree(database, model):
    dialect, ask = database
    for written_in in (dialect, STANDARD):
        answers = ask(to_sql(model, written_in), as_stored(model, FRAME))
        assert answers == model.predict(FRAME).tolist()


def test_a_database_reads_dates_as_the_tree(database):
    (dialect, ask), (model, rows) = database, dated_tree()
    as_text = as_stored(model, rows)
    for stored in (as_text, as_text.assign(day=pd.to_datetime(as_text.day))):
        answers = np.array(ask(to_sql(model, dialect), stored), float)
        np.testing.assert_allclose(answers, model.predict(rows))


@pytest.mark.parametrize("name", DIALECTS)
@given(model=surrogates)
def test_names_are_columns_and_texts_are_texts_in_every_grammar(name, model):
    parsed = sqlglot.parse_one(to_sql(model, DIALECTS[name]), read=name)
    columns = {column.name for column in parsed.find_all(sqlglot.exp.Column)}
    assert columns == set(as_stored(model, FRAME))


def test_an_absent_column_gives_no_answer_in_sqlite():
    rows = pd.DataFrame({"age": np.arange(100), "other": 0})
    model = SurrogateExplainer(generations=1, random_state=0).fit(rows, rows.age > 40).model_
    assert set(in_sqlite(to_sql(model), rows[["other"]])) == {None}
    with pytest.raises(sqlite3.OperationalError, match="no such column: age"):
        in_sqlite(to_sql(model, DIALECTS["sqlite"]), rows[["other"]])


def test_a_wrong_dialect_is_named(client):
    with pytest.raises(InputError, match="Did you mean 'duckdb'"):
        run_job("export", format="sql", dialect="duck")
    with pytest.raises(InputError, match="--format sql"):
        run_job("export", dialect="duckdb")


def test_a_database_overlooks_padding_as_the_tree(database):
    dialect, ask = database
    rows = pd.DataFrame({"plan": ["basic", "plus"] * 100, "paid": ["yes", "yes", "no", "no"] * 50})
    model = SurrogateExplainer(generations=3, random_state=0).fit(
        rows, (rows.plan == "plus") & (rows.paid == "no")
    )
    padded = " " + rows + "  "
    expected = model.model_.predict(padded).astype(str).tolist()
    assert len(model.model_.used_features) == 2 and expected.count("True") == 50
    assert [a in ("True", "true", True) for a in ask(to_sql(model.model_, dialect), padded)] == [
        a == "True" for a in expected
    ]


@pytest.mark.parametrize(
    "kind", ["BOOLEAN", "INTEGER", "REAL", "DOUBLE PRECISION", "DECIMAL(5, 1)", "DECIMAL(20, 6)"]
)
def test_a_boolean_may_be_stored_in_any_type(database, kind):
    dialect, ask = database
    rows = pd.DataFrame({"paid": [True, False, None] * 20})
    stored = pd.DataFrame({"paid": pd.array([1, 0, None, 10], "Int32")})[: 4 - (kind == "BOOLEAN")]
    for value in (True, False):
        y = np.where(rows.paid.isin([value]), "a", "b")
        model = SurrogateExplainer(generations=1, random_state=0).fit(rows, y).model_
        for written_in in (dialect, STANDARD):
            typed = f"CAST(CAST(paid AS INTEGER) AS {kind})"
            expression = to_sql(model, written_in).replace(written_in.column("paid"), typed)
            assert ask(expression, stored) == model.predict(stored).tolist()


@pytest.mark.filterwarnings("ignore:.*mostly numbers")
def test_a_code_that_was_text_may_be_stored_as_a_double(database):
    dialect, ask = database
    rows = pd.DataFrame({"grade": ["1", "2", "x"] * 20})
    model = SurrogateExplainer(generations=1, random_state=0).fit(rows, "is " + rows.grade).model_
    assert ask(to_sql(model, dialect), pd.DataFrame({"grade": [2.0, 1.0]})) == ["is 2", "is 1"]
