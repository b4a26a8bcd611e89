"""What people call in MLflow, on our models."""

import json
import random
import subprocess
import sys
import tarfile
from dataclasses import replace

import mlflow
import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.dummy import DummyClassifier

from evogrove import (
    AutoVoter,
    AutoVoterRegressor,
    EnsembleEvolver,
    InputError,
    SurrogateExplainer,
    TradeoffSearch,
    read_table,
    save_model,
)
from evogrove.components.ensembles.members.refit import refit_on
from evogrove.components.ensembles.spaces.loading import BUILT_IN, data_shape, load_space
from evogrove.registry import versions
from evogrove.registry.black_boxes.loading import load_own
from evogrove.registry.packaging.mlflow_model import write_model
from evogrove.registry.packaging.storage import load_model
from tests.jobs import log_sklearn, search
from tests.processes import ROOT, run
from tests.samples import customers, customers_xy, reviews

RELEASE = "17234a3"


def test_a_loaded_model_takes_rows_in_any_types(client, tmp_path):
    table = customers()
    table["price"] = [f"${n:,}.50" for n in 100 * table.age]
    table["visits"] = ["?" if n % 9 == 0 else n % 13 for n in range(len(table))]
    table["day"] = pd.date_range("2024-01-01", periods=len(table)).strftime("%Y-%m-%d")
    table["zone"] = table.age % 3
    table.to_csv("rows.csv", index=False)
    uri = search("rows.csv", target="outcome", categorical="zone").model_uri
    model, own = mlflow.pyfunc.load_model(uri), load_own(versions.resolve(uri))
    read = pd.read_csv("rows.csv", keep_default_na=False, na_values=[""])
    signature = model.metadata.get_input_schema()
    assert signature.input_names() == list(table.columns.drop("outcome"))
    for rows in (
        read,
        read.convert_dtypes().set_index(read.age % 2),
        read.astype({"plan": "category", "zone": "category", "age": "int8"}),
        read.assign(day=pd.to_datetime(read.day), price=100 * read.age + 0.5),
        read.to_dict("records"),
        read.to_dict("list"),
    ):
        shares = model.predict(rows, params={"predict_method": "predict_proba"})
        np.testing.assert_allclose(shares, own.predict_proba(read_table("rows.csv")), atol=1e-6)
    assert model.predict(read.iloc[0].to_dict())[0] == own.predict(read)[0]
    scores = mlflow.models.evaluate(
        uri, read, targets="outcome", model_type="classifier", evaluators="classifier"
    ).metrics
    assert scores["accuracy_score"] == (own.predict(read) == read.outcome).mean()


def test_other_models_keep_their_enforcement(searched):
    mlflow.pyfunc.load_model(searched.model_uri)
    rows = pd.DataFrame({"a": [1.5, 2.5]})
    uri = log_sklearn(DummyClassifier().fit(rows, [0, 1]), input_example=rows).model_uri
    with pytest.raises(mlflow.MlflowException, match="Failed to enforce"):
        mlflow.pyfunc.load_model(uri).predict(pd.DataFrame({"a": [7, 8]}))


def fitted(kind):
    X, y = customers_xy()
    if kind is SurrogateExplainer:
        X["day"] = pd.date_range("2024-01-01", periods=len(X), tz="UTC")
        X["code"] = pd.Series([7, "x"] * len(X), dtype=object)
        return kind(generations=1, random_state=0).fit(X.astype({"plan": "category"}), y), X
    if kind is AutoVoterRegressor:
        X = reviews(150)
        y = X.pop("stars")
    limits = {"seeds": 1} if kind is TradeoffSearch else {}
    return kind(candidates=2 if limits else 4, cv=2, random_state=0, **limits).fit(X, y), X


@pytest.mark.parametrize(
    "kind", [AutoVoter, AutoVoterRegressor, EnsembleEvolver, SurrogateExplainer, TradeoffSearch]
)
def test_a_fitted_estimator_is_logged_with_skops(client, kind):
    estimator, X = fitted(kind)
    types = skops.io.get_untrusted_types(data=skops.io.dumps(estimator))
    uri = mlflow.sklearn.log_model(
        estimator, name="model", skops_trusted_types=types, pip_requirements=[]
    ).model_uri
    mlflow.end_run()
    assert mlflow.pyfunc.load_model(uri).predict(X).tolist() == estimator.predict(X).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("numbers", [False, True])
def test_skops_takes_every_family(numbers):
    X, y = customers_xy()
    kind, y = (AutoVoterRegressor, X.pop("age")) if numbers else (AutoVoter, y)
    model = kind(candidates=1, cv=2, random_state=0).fit(X, y).model_
    shape = data_shape(len(X), model.schema.plain.category_counts, model.target.width, 0)
    space = load_space(BUILT_IN / kind._space_file, shape | {"categories": 99})
    members = [space.smaller_sizes(family.sample(random.Random(0)))[0] for family in space.families]
    model = replace(model, fitted=dict.fromkeys(members, ()))
    model = refit_on(model, X, model.target.encode(y), None, 0)
    saved = skops.io.dumps(model)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    rows = model.schema.encode(X, np.float32)
    np.testing.assert_array_equal(loaded.member_scores(rows), model.member_scores(rows))
    pd.testing.assert_frame_equal(loaded.background, model.background)


@pytest.mark.filterwarnings("ignore:.*stages will be removed")
def test_a_stage_names_its_latest_version(client):
    for _ in range(3):
        log_sklearn(DummyClassifier().fit([[0]], [0]), "m")
    for number in (1, 2):
        client.transition_model_version_stage("m", number, "Production")
    assert versions.resolve("models:/m/production").uri == "models:/m/2"
    with pytest.raises(InputError, match="no versions in the stage Staging"):
        versions.resolve("models:/m/Staging")


# Each order of loading needs a process that has not seen evogrove; the two share their imports.
ASK_IN_TURN = """
import json, os, sys, mlflow.pyfunc, pandas, skops.io
stored = sys.argv[1]
old, new = (pandas.read_csv(f"{stored}/{n}", keep_default_na=False, na_values=[""])
            for n in ("1/rows.csv", "2/reviews.csv"))
old = old.astype({"age": float, "active": str})
assert "evogrove" not in sys.modules
if child := os.fork():
    os.waitpid(child, 0)
names = ["old", "new"] if child else ["new", "old"]
models = {name: mlflow.pyfunc.load_model(name) for name in names}
ask = lambda name, rows, method: models[name].predict(rows, params={"predict_method": method})
ask("new", new.head(1), "predict_reasons")
answers = ask("old", old, "predict_proba")["leave"], ask("new", new, "predict")
print(json.dumps([answer.tolist() for answer in answers]), flush=True)
os._exit(0)
"""


@pytest.mark.slow
def test_models_of_two_releases_answer_in_one_process(tmp_path):
    archive, stored = tmp_path / "release.tar", ROOT / "tests" / "stored"
    if subprocess.run(["git", "archive", "-o", archive, RELEASE, "evogrove"], cwd=ROOT).returncode:
        pytest.skip("needs the repository's history")
    with tarfile.open(archive) as files:
        files.extractall(tmp_path / "release", filter="data")
    save = (
        "from pathlib import Path; from evogrove.registry import packaging, storage; "
        f"model = storage.load_model(Path({str(stored / '1/ensemble')!r})); "
        "packaging.write_model(model, Path('old'))"
    )
    run([sys.executable, "-c", save], cwd=tmp_path, PYTHONPATH=str(tmp_path / "release"))
    numbers = json.loads((stored / "2/numbers.json").read_text())
    name = max(
        numbers, key=lambda name: "own.network" in (stored / "2" / name / "tree.json").read_text()
    )
    write_model(load_model(stored / "2" / name), tmp_path / "new")
    done = run([sys.executable, "-c", ASK_IN_TURN, stored], cwd=tmp_path, PYTHONPATH="")
    answers = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("[[")]
    assert len(answers) == 2, done.stderr
    for old, new in answers:
        expected = json.loads((stored / "1/expected.json").read_text())["ensemble"]
        np.testing.assert_allclose(old, expected, atol=1e-5)
        np.testing.assert_allclose(new, np.array(numbers[name])[:, 0], atol=1e-4)


def test_a_model_of_a_later_scikit_learn_is_refused_with_the_remedy(tmp_path):
    space = ["sklearn.neighbors.KNeighborsClassifier"]
    uri = str(tmp_path / "model")
    save_model(AutoVoter(space=space, candidates=1, random_state=0).fit(*customers_xy()), uri)
    requirements = tmp_path / "model" / "requirements.txt"
    requirements.write_text(
        requirements.read_text().replace("scikit-learn==1.", "scikit-learn==9.")
    )
    with pytest.raises(InputError, match="pip install scikit-learn=="):
        load_own(versions.resolve(uri))
