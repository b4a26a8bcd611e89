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

from evogrove import AutoVoter, InputError
from evogrove.components.io import reading
from evogrove.mlproject.cli import run_job
from evogrove.registry import versions
from evogrove.registry.black_boxes.opening import load_own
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
    uri = search("train.csv", categorical=",".join(CATEGORIES), test_data="train.csv").model_uri
    model = load_own(versions.resolve(uri))
    assert len(model.schema.used) == new.shape[1]
    assert model.classes.tolist() == ["3.1", "3.10"]
    expected = model.predict_proba(new)[:, 0]

    def same(found, rows=slice(None)):
        np.testing.assert_allclose(found, expected[rows], atol=1e-5)

    estimator = AutoVoter(categorical=list(CATEGORIES), candidates=2, cv=2, random_state=0)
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
    result = search("rows.csv", target="outcome", time_column="day")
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
