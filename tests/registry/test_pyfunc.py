"""What goes into a loaded pyfunc and what comes out, through `mlflow.pyfunc.load_model` alone."""

import copy
import json
import pickle
import shutil
import sys

import cloudpickle
import mlflow
import numpy as np
import pandas as pd
import pytest

from evogrove import AutoVoter, AutoVoterRegressor, SurrogateExplainer
from evogrove.registry.packaging.mlflow_model import write_model
from tests.processes import model_server, run
from tests.samples import QUICK_REGRESSORS, QUICK_SPACE, customers_xy

pytestmark = pytest.mark.slow
X, Y = customers_xy()
QUICK = {"candidates": 2, "cv": 2, "random_state": 0}
REASONS = {"predict_method": "predict_reasons"}
INDEXES = {
    "shuffled": pd.Index([7, 0, 3]),
    "repeated": pd.Index(["a", "b", "a"], name="customer"),
    "two levels": pd.MultiIndex.from_tuples([(1, "x"), (0, "y"), (1, "x")]),
    "dates": pd.date_range("2024-01-01", periods=3, tz="Asia/Tokyo"),
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pyfuncs")
    fitted = {
        "classes": AutoVoter(space=QUICK_SPACE, **QUICK).fit(X, 5 + 2 * (Y == "leave")),
        "numbers": AutoVoterRegressor(space=QUICK_REGRESSORS, **QUICK).fit(X, X.age / 7),
        "tree": SurrogateExplainer(generations=1, random_state=0).fit(X, Y),
    }
    for name, estimator in fitted.items():
        write_model(estimator.model_, folder / name)
    return {name: str(folder / name) for name in fitted}


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("classes", "predict_proba"),
        ("classes", "predict_reasons"),
        ("numbers", "predict_interval"),
        ("numbers", "predict_reasons"),
        ("tree", "predict_proba"),
        ("tree", "predict_rule"),
    ],
)
def test_an_answer_has_the_index_of_its_rows(folders, name, method):
    model, params = mlflow.pyfunc.load_model(folders[name]), {"predict_method": method}
    plain = model.predict(X.head(3), params)
    for index in INDEXES.values():
        answer = model.predict(X.head(3).set_axis(index), params)
        pd.testing.assert_frame_equal(answer, plain.set_axis(index))
    columns = {name: cells.set_axis(INDEXES["shuffled"]) for name, cells in X.head(3).items()}
    assert model.predict(columns, params).index.tolist() == [7, 0, 3]


@pytest.mark.parametrize(
    "labels", [(7, -5), (False, True), (2.0, 1.0), ("1", "01"), (2**62 + 1, 2**62)], ids=str
)
def test_for_class_takes_each_label_as_predict_gave_it(tmp_path, labels):
    y = np.array(labels)[(Y == "leave").to_numpy(int)]
    write_model(AutoVoter(space=QUICK_SPACE, **QUICK).fit(X, y).model_, tmp_path / "model")
    model = mlflow.pyfunc.load_model(str(tmp_path / "model"))
    given = np.unique(model.predict(X))
    assert len(given) == 2
    for label in (*given, *given.tolist()):
        params = REASONS | {"for_class": label}
        assert model.predict(X.head(1), params).explained_class.tolist() == [label]
        assert params["for_class"] is label
    with pytest.raises(mlflow.MlflowException, match="Unknown class"):
        model.predict(X.head(1), REASONS | {"for_class": 3})


def test_a_server_takes_a_json_number_for_the_class(folders):
    records = json.loads(X.head(1).to_json(orient="records"))
    with model_server(folders["classes"]) as post:
        reply = post(json={"dataframe_records": records, "params": REASONS | {"for_class": 5}})
    assert reply.json()["predictions"][0]["explained_class"] == 5


@pytest.fixture(scope="module")
def of_another_release(folders, tmp_path_factory):
    """A model whose copy of our code differs from the installed one."""
    folder = shutil.copytree(folders["classes"], tmp_path_factory.mktemp("other") / "model")
    with next((folder / "code").glob("*/__init__.py")).open("a") as file:
        file.write("# another release\n")
    return str(folder)


# A fork for each pickle, so that each is the first of our models in its process.
UNPICKLE = """
import os, pickle, sys, mlflow.pyfunc, sklearn.linear_model
for file in sys.argv[1:]:
    if child := os.fork():
        os.waitpid(child, 0)
        continue
    model, rows = pickle.load(open(file, "rb"))
    predict = getattr(model, "predict", model)
    reasons = predict(rows, {"predict_method": "predict_reasons", "for_class": 5})
    print(reasons.score.tolist(), flush=True)
    os._exit(0)
"""


def test_a_pickled_model_casts_its_requests_in_a_new_process(folders, of_another_release, tmp_path):
    model, other = map(mlflow.pyfunc.load_model, (folders["classes"], of_another_release))
    rows, files = X.head(2), []
    for dumps, value in (
        (pickle.dumps, model),
        (cloudpickle.dumps, model.predict),  # as joblib and Dask send it
        (pickle.dumps, other),
    ):
        files.append(tmp_path / f"{len(files)}.pickle")
        files[-1].write_bytes(dumps((value, rows)))
    done = run([sys.executable, "-c", UNPICKLE, *files])
    expected = model.predict(rows, REASONS | {"for_class": "5"}).score.tolist()
    assert list(map(json.loads, done.stdout.splitlines())) == [expected] * 3, done.stderr
    assert copy.deepcopy(other).predict(X).tolist() == model.predict(X).tolist()


WITHOUT_EVOGROVE = """
import os, pickle, sys, mlflow.pyfunc, sklearn.linear_model
sys.path[:] = [path for path in sys.path if not os.path.isdir(f"{path}/evogrove")]
if child := os.fork():
    os.waitpid(child, 0)
    model = pickle.load(open("model.pickle", "rb"))
    print(model.predict(model.input_example.assign(age=30)).tolist())
else:
    with open("model.pickle", "wb") as file:
        pickle.dump(mlflow.pyfunc.load_model(sys.argv[1]), file)
    os._exit(0)
"""


def test_a_model_is_pickled_where_evogrove_is_not_installed(folders, tmp_path):
    command = [sys.executable, "-c", WITHOUT_EVOGROVE, folders["classes"]]
    assert run(command, cwd=tmp_path, PYTHONPATH="").stdout.strip() in ("[5]", "[7]")
