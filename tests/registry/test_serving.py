import sys

import numpy as np
import pandas as pd
import pytest

from evogrove.registry import versions
from evogrove.registry.black_boxes.loading import load_own
from tests.jobs import explain, search
from tests.processes import model_server, run
from tests.samples import customers, reviews


@pytest.mark.parametrize("env_manager", ["local", pytest.param("uv", marks=pytest.mark.install)])
def test_a_served_ensemble_takes_raw_rows(client, data, env_manager):
    search(data, model_name="churn", candidates=4)
    rows = customers(20, seed=5).drop(columns="outcome").astype(object)
    rows.loc[0, "age"] = None
    rows.loc[1, "plan"] = "unseen"
    rows.loc[2, "active"] = None
    rows.loc[3, "active"] = "false"
    model = load_own(versions.resolve("models:/churn/1"))
    expected = model.predict(rows).tolist()
    shuffled = rows.iloc[:, ::-1].assign(extra="x")
    records = shuffled.where(shuffled.notna(), None).to_dict("records")
    with model_server("models:/churn/1", env_manager) as post:
        assert post(json={"dataframe_records": records}).json()["predictions"] == expected
        assert [
            post(json={"dataframe_records": [record]}).json()["predictions"][0]
            for record in records
        ] == expected
        assert (
            post(data=shuffled.to_csv(index=False), headers={"Content-Type": "text/csv"}).json()[
                "predictions"
            ]
            == expected
        )
        shares = post(
            json={"dataframe_records": records, "params": {"predict_method": "predict_proba"}}
        ).json()["predictions"]
        np.testing.assert_allclose(
            pd.DataFrame(shares)[["leave", "stay"]], model.predict_proba(rows), atol=1e-6
        )
        refused = post(json={"dataframe_records": [{"age": 30, "plan": "basic", "active": True}]})
        assert refused.status_code == 400 and "spend" in refused.text


def test_a_served_regressor_reads_text_and_gives_intervals(client):
    reviews().to_csv("reviews.csv", index=False)
    uri = search("reviews.csv", target="stars").model_uri
    notes = ["ban awful cel", "ban GREAT cel", None, "", "未知 words"]
    records = [{"note": note, "shop": "new", "n": 0.5} for note in notes]
    asked = {"dataframe_records": records, "params": {"predict_method": "predict_interval"}}
    with model_server(uri) as post:
        served = pd.DataFrame(post(json=asked).json()["predictions"])
    own = load_own(versions.resolve(uri)).predict_interval(pd.DataFrame(records))
    np.testing.assert_allclose(served, own)
    assert served.upper[0] < served.lower[1]


def test_a_surrogate_runs_on_its_own_code_and_names_its_rule(searched):
    surrogate = explain(searched.model_uri).model_uri
    script = (
        "import os, sys, mlflow\n"
        "sys.path[:] = [path for path in sys.path if not os.path.isdir(f'{path}/evogrove')]\n"
        "sys.modules.update(dict.fromkeys(['numba', 'deap', 'optuna', 'clevercsv']))\n"
        f"model = mlflow.pyfunc.load_model({surrogate!r})\n"
        "print(model.predict(model.input_example, "
        "params={'predict_method': 'predict_rule'}).to_dict('records'))\n"
        "print('evogrove' in sys.modules)"
    )
    answer, used = run([sys.executable, "-c", script], PYTHONPATH="").stdout.splitlines()[-2:]
    assert "'rule':" in answer and "'condition':" in answer and used == "False"


def test_a_model_pins_its_needs_and_carries_the_users_classifier(client, data, tmp_path):
    (tmp_path / "space.yaml").write_text("classifiers: {mine: {class: tests.samples.Slow}}")
    (tmp_path / "boosted.yaml").write_text("classifiers: {one: {class: xgboost.XGBClassifier}}")
    for space, folders, package in (
        ("boosted.yaml", {"evogrove"}, "onnxruntime=="),
        ("space.yaml", {"evogrove", "tests"}, "skops=="),
    ):
        folder = versions.download(
            versions.resolve(search(data, space=space).model_uri), tmp_path / str(len(folders))
        )
        requirements = (folder / "requirements.txt").read_text()
        assert {path.name.partition("_")[0] for path in (folder / "code").iterdir()} == folders
        assert package in requirements and "xgboost" not in requirements
        assert all("==" in line for line in requirements.splitlines())
        assert not list((folder / "artifacts").rglob("*.parquet"))


def test_a_json_number_is_no_text_with_a_thousands_mark(client):
    amounts = np.random.default_rng(0).uniform(0, 3000, 300)
    written = [f"{a:,.2f} €".translate(str.maketrans(",.", ".,")) for a in amounts]
    pd.DataFrame({"amount": written, "large": amounts > 500}).to_csv("euros.csv", index=False)
    with model_server(search("euros.csv", target="large").model_uri) as post:
        for cells, large in (([1.234], [0]), (["1.234,00"], [1]), ([1.234, "1.234,00"], [0, 1])):
            answer = post(json={"dataframe_records": [{"amount": cell} for cell in cells]})
            assert [str(a).lower() == "true" for a in answer.json()["predictions"]] == large
