"""Which rows a model is explained on when nobody gives any."""

import re

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression

from evogrove.components.base.errors import InputError
from evogrove.components.surrogates.model import Surrogate
from evogrove.mlproject.cli import run_job
from tests.jobs import all_runs, artifact, explain, explanation_tags, log_sklearn
from tests.mlproject.test_watch import watch

_rng = np.random.default_rng(0)
X = pd.DataFrame({"income": _rng.normal(50, 8, 600), "age": _rng.uniform(20, 70, 600)})
Y = ((X.income > 55) | (X.age < 28)).to_numpy(int)
SCALED = (X - X.mean()) / X.std()


def forest(rows):
    return RandomForestClassifier(8, random_state=0).fit(rows, Y)


def log_table(run_id, name, table, context):
    table.to_csv(name, index=False)
    with mlflow.start_run(run_id):
        mlflow.log_input(mlflow.data.from_pandas(table, source=name), context)


def tree_of(client, name):
    run_id = explanation_tags(client, name)["run_id"]
    return Surrogate.from_json(artifact(run_id, "tree.json").read_text())


@pytest.mark.usefixtures("forked_explanations")
def test_a_drawn_tree_says_so_and_is_checked_when_real_rows_appear(client):
    model, cells = forest(SCALED.to_numpy()), SCALED.set_axis(["x0", "x1"], axis="columns")
    log_table(log_sklearn(model, "m").run_id, "raw.csv", X, "training")
    assert watch() == {"explained": 1} and watch() == {}
    tags = explanation_tags(client, "m")
    assert (tags["data_source"], tags["verdict"]) == ("drawn", "unchecked")
    assert "raw.csv" in tags["rejected"] and "thresholds from 0.6" in tags["rejected"]
    assert np.mean(tree_of(client, "m").predict(cells) == model.predict(cells.values)) > 0.95
    page = artifact(tags["run_id"], "report.html").read_text()
    assert "made-up rows" in page.partition("<section")[0]
    shown = page.partition("<main>")[2] + artifact(tags["run_id"], "tree.svg").read_text()
    assert not re.search(r"\d rows|for \d+%|of rows", shown)

    SCALED.assign(y=Y).to_csv("new.csv", index=False)
    with pytest.raises(InputError, match="typical rows"):
        run_job("predict", model_uri="models:/m/1", data="new.csv", target="y", reasons=1)
    X.to_csv("wrong.csv", index=False)
    run_job("evaluate", model_uri="models:/m/1", data="wrong.csv")
    runs = len(all_runs(client))
    assert watch() == {} and len(all_runs(client)) == runs
    evaluated = run_job("evaluate", model_uri="models:/m/1", data="new.csv", target="y")
    assert "largest_drift" not in evaluated.metrics
    assert watch() == {"explained": 1} and watch() == {}
    tags = explanation_tags(client, "m")
    assert tags["data_source"] == "evaluation"
    assert client.get_run(tags["run_id"]).data.metrics["kept_previous_tree"] == 1


@pytest.mark.usefixtures("forked_explanations")
def test_a_drawn_tree_that_fails_on_real_rows_is_replaced(client):
    model = forest(X)
    log_sklearn(model, "m")
    explain("models:/m/1", max_complexity=1)
    X.to_csv("new.csv", index=False)
    client.set_model_version_tag("m", 1, "evogrove.data", "new.csv")
    before = np.mean(tree_of(client, "m").predict(X) == model.predict(X))
    assert watch() == {"explained": 1}
    assert before < 0.9 < 0.97 < np.mean(tree_of(client, "m").predict(X) == model.predict(X))
    client.delete_model_version_tag("m", 1, "evogrove.data")
    with pytest.raises(InputError, match="no rows"):  # made-up rows do not replace real ones
        explain("models:/m/1")


@pytest.mark.parametrize("kind", [LogisticRegression, LinearRegression])
def test_a_model_that_records_nothing_must_predict_the_label_of_found_rows(client, kind):
    with mlflow.start_run() as parent:
        pass
    child = log_sklearn(kind().fit(SCALED, Y), "m").run_id
    client.set_tag(child, "mlflow.parentRunId", parent.info.run_id)
    log_table(child, "raw.csv", X.assign(y=Y), "training")
    with pytest.raises(InputError, match=r"raw\.csv .* not used: .*far from column 'y'.* drawn"):
        explain("models:/m/1")
    assert explanation_tags(client, "m")["status"] == "needs_data"
    log_table(child, "test.csv", SCALED.assign(y=Y).head(200), "testing")
    log_table(parent.info.run_id, "train.csv", SCALED.assign(y=Y), "training")
    [used] = client.get_run(explain("models:/m/1").run_id).inputs.dataset_inputs
    assert used.dataset.name == "train" and [
        c.name for c in tree_of(client, "m").schema.used
    ] == list(X)


def test_named_rows_that_do_not_fit_are_refused_and_drawn_ones_pass_no_gate(client):
    log_sklearn(forest(SCALED), "forest")
    log_sklearn(LogisticRegression().fit(SCALED, Y), "linear", input_example=SCALED.head())
    for name, evidence in (("forest", "thresholds"), ("linear", "input example")):
        with pytest.raises(InputError, match=f"do not fit .*'income' runs from .*{evidence}"):
            explain(f"models:/{name}/1", data=X)
    with pytest.raises(InputError, match="no rows"):
        explain("models:/forest/1", min_fidelity=0.5)


def test_a_torch_module_is_explained_by_its_class_scores(client):
    torch = pytest.importorskip("torch")
    module = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(2, 2, bias=False))
    module[1].weight.data = torch.tensor([[-1.0, 0.0], [1.0, 0.0]])
    cells = SCALED.to_numpy("float32")
    with mlflow.start_run() as run:
        mlflow.pytorch.log_model(
            module.eval(),
            name="model",
            registered_model_name="m",
            input_example=cells[:5],
            signature=mlflow.models.infer_signature(cells, cells),
            pip_requirements=[],
        )
    table = SCALED.assign(y=np.where(SCALED.income > 0, "yes", "no"))
    log_table(run.info.run_id, "train.csv", table, "training")
    assert explain("models:/m/1").metrics["test_fidelity"] > 0.98
    assert tree_of(client, "m").predict(pd.DataFrame({"income": [-1, 1], "age": 0})).tolist() == [
        0,
        1,
    ]
