import runpy
import sqlite3
from contextlib import closing

import lightgbm
import mlflow
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from evogrove import AutoVoter, InputError, SurrogateExplainer
from evogrove.components.io import reading
from evogrove.mlproject.cli import run_job
from evogrove.mlproject.flags import AutovoterFlags
from evogrove.mlproject.jobs.from_flags import read_and_split
from evogrove.registry import versions
from evogrove.registry.black_boxes.loading import load_own
from evogrove.registry.exports.sql import to_sql
from evogrove.registry.exports.sql_dialects import dialect_named
from tests.jobs import explain, log_function, log_sklearn, search
from tests.processes import model_server
from tests.samples import customers
from tests.spelt_tables import CATEGORIES, spelt_table


def predicted(uri, data="rows.csv", **flags):
    run_job("predict", model_uri=uri, data=data, output="out.parquet", **flags)
    return pd.read_parquet("out.parquet")


@pytest.mark.parametrize(
    ("seed", "delimiter"), [(0, ","), pytest.param(1, ";", marks=pytest.mark.charts)]
)
@pytest.mark.filterwarnings("ignore:The model has no signature")
def test_a_value_means_the_same_everywhere(client, monkeypatch, seed, delimiter):
    table, new = spelt_table(seed), spelt_table(seed + 10, rows=1100).drop(columns="y")
    table.to_csv("train.csv", index=False, sep=delimiter)
    uri = search(
        "train.csv", categorical=",".join(CATEGORIES), test_data="train.csv", time_column="none"
    ).model_uri
    model = load_own(versions.resolve(uri))
    assert len(model.schema.used) == new.shape[1]
    assert model.classes.tolist() == ["3.1", "3.10"]
    expected = model.predict_proba(new)[:, 0]

    def same(found, rows=slice(None)):
        np.testing.assert_allclose(found, expected[rows], atol=1e-5)

    estimator = AutoVoter(
        categorical=list(CATEGORIES), time_column="none", candidates=2, cv=2, random_state=0
    )
    same(estimator.fit(table.drop(columns="y"), table.y).predict_proba(new)[:, 0])
    new.to_csv("rows.csv", index=False, sep=delimiter)
    new.to_parquet("rows.parquet")
    new.head(1).to_csv("one.csv", index=False)
    same(predicted(uri, "one.csv", probabilities=True)["probability_3.1"], slice(1))
    for cells in (1, 10**6):
        monkeypatch.setattr(reading, "_CHUNK_CELLS", cells)
        for file in ("rows.csv", "rows.parquet"):
            same(predicted(uri, file, probabilities=True)["probability_3.1"])

    params = {"predict_method": "predict_proba"}
    same(mlflow.pyfunc.load_model(uri).predict(new.astype({"narrow": float}), params=params)["3.1"])
    records = new.astype(object).where(new.notna(), None).to_dict("records")
    with model_server(uri) as post:
        for rows in (slice(None), slice(1), slice(5, 6)):
            answer = post(json={"dataframe_records": records[rows], "params": params}).json()
            same(pd.DataFrame(answer["predictions"])["3.1"], rows)
            answer = post(data=new[rows].to_csv(index=False), headers={"Content-Type": "text/csv"})
            assert answer.json()["predictions"] == model.predict(new[rows]).tolist()

    surrogate = explain(uri).model_uri
    assert (predicted(surrogate).prediction == model.predict(new)).mean() > 0.8
    for exported in (uri, surrogate):
        checked = run_job("export", model_uri=exported, format="python", data="rows.csv")
        assert checked.metrics["python_agreement"] == 1


def test_large_close_numbers_survive_onnx(client):
    table = spelt_table(0)[["narrow", "dollars", "rate", "y"]]
    table.to_csv("rows.csv", index=False)
    result = search("rows.csv", categorical="rate", onnx=True)
    assert result.metrics["onnx_probability_agreement"] == 1


def test_predict_gives_a_row_for_each_and_names_a_column_of_unseen_categories(searched, capsys):
    uri, rows = searched.model_uri, customers(20).drop(columns="outcome")
    rows.assign(plan="PLAN-" + rows.plan).reindex([*range(10), -1, 11]).to_csv(
        "rows.csv", index=False
    )
    assert len(predicted(uri)) == 12
    assert "In column 'plan', 100% of the values" in capsys.readouterr().err


def test_copies_and_a_lopsided_split_bring_warnings(client):
    rows = pd.concat([customers(100)] * 3).assign(day=np.arange(300).clip(max=100))
    rows.loc[:, "outcome"] = np.where(np.arange(300) > 290, "new", rows.outcome)
    rows.to_csv("rows.csv", index=False)
    result = search("rows.csv", target="outcome", time_column="day", drop="day")
    warnings = client.get_run(result.run_id).data.tags["evogrove.warnings"]
    assert "100% of the test rows are copies" in warnings
    assert "leaves 100 training rows, not about 240" in warnings
    assert "no training row of 'new'" in warnings


STORES = pd.DataFrame(
    {
        "a": np.arange(300.0) % 7,
        "store": pd.Categorical(np.arange(300) % 4 * 10),
        "code": pd.Categorical(np.array(["01", "2", "3"])[np.arange(300) % 3]),
    }
)
GOOD = (STORES.store.isin([0, 20]) & (STORES.code != "2")).astype(int)
ENCODER = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["store", "code"]))


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1),
        lightgbm.LGBMClassifier(n_estimators=30, n_jobs=1, verbose=-1),
        make_pipeline(ENCODER, DecisionTreeClassifier(random_state=0)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_black_box_gets_its_categories_as_it_was_fitted(client, model):
    uri = log_sklearn(model.fit(STORES, GOOD)).model_uri
    some = STORES[(STORES.store != 0) & (STORES.code != "01")]
    some.assign(store=some.store.astype(float)).to_csv("rows.csv", index=False)
    assert predicted(uri).prediction.tolist() == GOOD[some.index].tolist()


def test_a_black_box_gets_dates_by_the_columns_format(client):
    days = pd.DataFrame({"when": pd.to_datetime(["2020-02-01", "2020-11-03"]), "a": 1.5})
    signature = mlflow.models.infer_signature(days)
    uri = log_function(lambda rows: rows.when.dt.month, signature=signature).model_uri
    days.to_csv("rows.csv", index=False, date_format="%d/%m/%Y")
    with pytest.raises(InputError, match="--day-first"):
        predicted(uri)
    assert predicted(uri, day_first=True).prediction.tolist() == [2, 11]


def test_numbers_outside_0_to_1_are_no_probabilities(client, data):
    uri = log_function(lambda rows: rows.age / 10).model_uri
    with pytest.raises(InputError, match="no probabilities"):
        predicted(uri, data, model_output="probabilities")


def laptops(rows=300):
    rng = np.random.default_rng(0)
    memory, liked = rng.choice([4, 8, 16, 32], rows), rng.integers(0, 2, rows)
    words = rng.choice(["the", "box", "came", "today", "my", "order"], (rows, 6))
    return pd.DataFrame(
        {
            "memory": [f"{n}GB" for n in memory],
            "review": [" ".join([*line, "👎👍"[n]]) for line, n in zip(words, liked, strict=True)],
            "ports": rng.choice(["1", "2", "3+"], rows),
            "code": rng.choice([str(10**18 + 1), str(10**18 + 2)], rows),
            "y": np.where((memory > 10) & liked, "buy", "pass"),
        }
    )


def test_sizes_emoji_and_odd_cells_from_the_file_to_the_exports(client, capsys, recwarn):
    laptops().to_csv("rows.csv", index=False)
    result = search("rows.csv")
    assert "since it holds '3+'" in client.get_run(result.run_id).data.tags["evogrove.warnings"]
    assert capsys.readouterr().err.count("'3+'") == 1
    assert not [warning for warning in recwarn if "'3+'" in str(warning.message)]

    new = laptops(20).drop(columns="y").assign(memory="1TB", review="my order came today 👍🏽")
    new.to_csv("new.csv", index=False)
    assert set(predicted(result.model_uri, "new.csv").prediction) == {"buy"}
    cut = new.assign(**{n: pd.Series("\ud83d", new.index, object) for n in ("review", "ports")})
    assert len(mlflow.pyfunc.load_model(result.model_uri).predict(cut)) == 20

    surrogate = explain(result.model_uri).model_uri
    assert set(predicted(surrogate, "new.csv").prediction) == {"buy"}
    for uri in (result.model_uri, surrogate):
        checked = run_job("export", model_uri=uri, format="python", data="rows.csv", output="m.py")
        assert checked.metrics["python_agreement"] == 1
    script = runpy.run_path("m.py")
    assert script["predict"](dict(new.iloc[0], memory=64)) == "buy"
    with pytest.raises(ValueError, match="a number of GB"):
        script["predict"](new.iloc[0])
    with pytest.raises(ValueError, match="as text"):
        script["category"](1e18, "code")


@pytest.mark.parametrize("dialect", [None, "sqlite"])
def test_sql_gives_null_for_a_size_that_is_still_text(dialect):
    rows = laptops()[["memory"]]
    tree = SurrogateExplainer(generations=1, random_state=0).fit(rows, rows.memory == "32GB").model_
    with closing(sqlite3.connect(":memory:")) as database:
        query = f"SELECT {to_sql(tree, dialect_named(dialect))} FROM (SELECT ? AS memory)"
        found = [database.execute(query, [cell]).fetchone()[0] for cell in (8, 64.0, "8GB")]
    assert found == [0, 1, None]


def test_test_rows_durations_are_read_by_the_training_rows_clock(tmp_path):
    seconds = np.arange(3000, 4200, 13)
    laps = [f"{n // 3600}:{n // 60 % 60:02}:{n % 60:02}".removeprefix("0:") for n in seconds]
    rows = pd.DataFrame({"pace": seconds / 7, "time": laps})
    files = {"data": str(tmp_path / "a.csv"), "test_data": str(tmp_path / "b.csv")}
    rows.to_csv(files["data"], index=False)
    rows.head(9).to_csv(files["test_data"], index=False)
    loaded = read_and_split(AutovoterFlags(**files))
    assert loaded.train.time.tolist() == seconds.tolist()
    assert loaded.test.time.tolist() == seconds[:9].tolist()


def test_labels_that_are_mostly_numbers_become_classes_only_with_a_warning(tmp_path, capsys):
    rows = pd.DataFrame({"a": np.arange(300) / 7, "y": [*map(str, range(27)), *["ask"] * 3] * 10})
    rows.to_csv(tmp_path / "a.csv", index=False)
    for task, warned in (("auto", True), ("classification", False)):
        read_and_split(AutovoterFlags(data=str(tmp_path / "a.csv"), task=task))
        assert ("they hold 'ask'" in capsys.readouterr().err) == warned
