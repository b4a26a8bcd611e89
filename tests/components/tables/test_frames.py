"""A black box is asked in the column types that it was given."""

import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import skops.io

from evogrove import SurrogateExplainer
from evogrove.components.tables.frames import Form, as_frame
from evogrove.components.tables.inference import infer_schema

pl = pytest.importorskip("polars")
LEVELS = ["low", "mid", "high", "unused"]
DAY, NOON = dt.date(2024, 1, 31), dt.datetime(2024, 1, 31, 12)
COLUMNS = {
    "enum": pl.Series(["high", "low", None], dtype=pl.Enum(LEVELS)),
    "categorical": pl.Series(["b", "a", None], dtype=pl.Categorical),
    "text": pl.Series(["01", "1", None]),
    "small": pl.Series([1, 2, None], dtype=pl.UInt8),
    "integers": pl.Series([1, -2, None]),
    "long": pl.Series([-(2**62) - 1, 3, None]),
    "unsigned": pl.Series([2**64 - 1, 3, None], dtype=pl.UInt64),
    "single": pl.Series([0.1, 2.5, None], dtype=pl.Float32),
    "nan": pl.Series([0.1, 2.5, np.nan]),
    "nan and null": pl.Series([0.1, np.nan, None]),
    "flag": pl.Series([True, False, None]),
    "decimal": pl.Series([Decimal("1.50"), Decimal("120.25"), None], dtype=pl.Decimal(12, 2)),
    "date": pl.Series([DAY, dt.date(1900, 3, 1), None]),
    "zoned": pl.Series([NOON, NOON.replace(hour=3), None]).dt.replace_time_zone("Asia/Tokyo"),
    "nanoseconds": pl.Series([1, 2 * 10**18 + 1, None]).cast(pl.Datetime("ns")),
    "duration": pl.Series([dt.timedelta(1), dt.timedelta(0, 5), None], dtype=pl.Duration("ms")),
    "time": pl.Series([dt.time(9), dt.time(17, 30), None]),
    "list": pl.Series([[1, None], [], None], dtype=pl.List(pl.Int16)),
    "struct": pl.Series([{"a": 1}, {"a": None}, None]),
    "bytes": pl.Series([b"a", b"b", None]),
    "empty": pl.Series([None] * 3, dtype=pl.Int32),
}
TABLE = pl.DataFrame(COLUMNS)


def explainer_of(box):
    return SurrogateExplainer(box, generations=2, query_budget=200, random_state=0)


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("rows", [[0, 1, 2], [1], [2]], ids=str)
def test_rows_come_back_as_they_were(name, rows):
    table = TABLE.select(name)
    for X, expected in ((table, table[rows]), (table.to_arrow(), table.to_arrow().take(rows))):
        back = Form(X).of(as_frame(X).iloc[rows])
        assert type(back) is type(X) and back.schema == X.schema
        assert pl.DataFrame(back).equals(pl.DataFrame(expected))


@pytest.mark.filterwarnings("ignore:.*mostly numbers")
def test_every_question_has_the_given_types():
    rng = np.random.default_rng(0)
    X = TABLE.drop("list")[rng.integers(0, 3, 90)]
    X = X.with_columns(many=rng.integers(0, 999, 90).astype("int16"))

    def box(rows):
        assert rows.schema == X.schema
        return (rows["enum"] >= "mid").fill_null(False)

    explainer = explainer_of(box).fit(X)
    assert (explainer.predict(X) == box(X).to_numpy()).all()
    assert explainer.explain_row(X.row(0, named=True)).agrees
    assert explainer.assess(X).fidelity == 1
    assert explainer.contributions(X.head(1)).drop(columns="enum").abs().to_numpy().max() == 0


def test_a_tree_that_cannot_tell_nan_from_null_does_not_claim_to():
    X = pl.DataFrame({"x": [np.nan, None, None, *range(7)] * 20}, {"x": pl.Float64})
    explainer = explainer_of(lambda rows: rows["x"].is_null()).fit(X)
    assert explainer.schema_.used[0].kind == "number" and explainer.score(X) < 0.95


def test_a_value_that_the_type_cannot_hold_is_not_rounded():
    form = Form(pl.DataFrame({"n": [1, 2]}))
    assert form.of(pd.DataFrame({"n": [2.5]}))["n"].to_list() == [2.5]


def test_catboost_is_explained_on_a_polars_frame():
    catboost = pytest.importorskip("catboost")
    rng = np.random.default_rng(0)
    X = pl.DataFrame(
        {
            "level": rng.choice(LEVELS, 200),
            "town": rng.integers(0, 3, 200).astype("uint8"),
            "visits": [None, *rng.integers(0, 9, 199).tolist()],
        }
    )
    model = catboost.CatBoostClassifier(
        10, cat_features=["level", "town"], verbose=0, allow_writing_files=False, thread_count=1
    ).fit(X, (X["level"] == "mid").to_numpy().astype(int))
    assert (explainer_of(model).fit(X).predict(X) == model.predict(X)).all()


def test_a_polars_frame_of_probabilities_names_its_classes():
    X = pl.DataFrame({"x": np.linspace(0, 1, 60)})
    explainer = explainer_of(lambda rows: rows.select(yes=pl.col("x"), no=1 - pl.col("x")))
    explainer.set_params(imitate="probabilities", for_class="yes").fit(X)
    assert np.corrcoef(explainer.predict(X), X["x"])[0, 1] > 0.8


def test_one_row_reaches_a_pandas_black_box_with_its_categories():
    X = pd.DataFrame({7: pd.Categorical(LEVELS * 20, LEVELS, ordered=True)})
    explainer = explainer_of(lambda rows: rows[7] >= "mid").fit(X)
    assert all(explainer.explain_row({7: level}).agrees for level in LEVELS)


@pytest.mark.parametrize("X", [TABLE, pd.DataFrame({"c": pd.Categorical(["b"], ["b", "a"])})])
def test_a_stored_form_keeps_its_types(X):
    saved = skops.io.dumps(Form(X))
    by_skops = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    for form in (by_skops, pickle.loads(pickle.dumps(Form(X)))):
        assert form.of(as_frame(X).astype({X.columns[0]: object})).equals(X)


@pytest.mark.parametrize(
    ("cells", "zoned"),
    [
        (["2024-01-31T10:00:00Z", "2024-02-01T11:00:00Z"], True),
        (["2024-01-31 10:00:00.5+09:00", "2024-02-01 11:00-0500"], True),
        (pd.date_range("2024-01-01", periods=2, tz="UTC"), True),
        (pd.date_range("2024-01-01", periods=2, tz="Asia/Tokyo"), True),
        (["2024-01-31 10:00:00", "2024-02-01 11:00:00"], False),
        (["2024-01-31", "2024-02-01"], False),
        (pa.array([NOON, NOON.replace(hour=3)]).to_pandas(), False),
    ],
)
def test_a_date_remembers_whether_it_had_a_zone(cells, zoned):
    assert infer_schema(pd.DataFrame({"at": cells})).used[0].zoned == zoned
