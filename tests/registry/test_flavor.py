"""From a fitted estimator to the registry and back, and what a saved model needs to run."""

import json
import subprocess
import sys

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

from evogrove import (
    AutoVoter,
    AutoVoterRegressor,
    InputError,
    SurrogateExplainer,
    load_model,
    log_model,
    save_model,
)
from evogrove.mlproject.cli import run_job
from evogrove.registry.explanations.reference_rows import read_reference_rows
from tests.jobs import explain, log_sklearn, search
from tests.processes import ROOT, run
from tests.samples import QUICK_REGRESSORS, customers, customers_xy, houses_xy

X, Y = customers_xy()
QUICK = {"cv": 3, "random_state": 0}


@pytest.fixture(scope="module")
def boosted():
    space = {
        "lightgbm": {"class": "lightgbm.LGBMClassifier", "params": {"n_estimators": 20}},
        "network": {"class": "evogrove.NetworkClassifier", "params": {"updates": 100}},
        "xgboost": {"class": "xgboost.XGBClassifier", "params": {"n_estimators": 20}},
    }
    settings = {"voting": "hard", "candidates": 3, "metric": "balanced_accuracy"}
    return AutoVoter(space={"classifiers": space}, **settings, **QUICK).fit(X, Y)


def test_a_logged_estimator_is_treated_as_a_jobs_model(boosted, client, data):
    info = log_model(boosted, registered_model_name="churn", reference_rows=customers())
    assert int(info.registered_model_version) == 1 and mlflow.active_run() is None
    client.set_registered_model_alias("churn", "champion", 1)
    loaded = load_model("models:/churn@champion")
    pd.testing.assert_frame_equal(loaded.predict_all(X), boosted.predict_all(X))
    pd.testing.assert_frame_equal(loaded.predict_reasons(X[:2]), boosted.predict_reasons(X[:2]))
    assert loaded.classes_.tolist() == ["leave", "stay"]
    assert explain("models:/churn/1").metrics["test_fidelity"] > 0.7
    evaluated = run_job("evaluate", model_uri="models:/churn/1", data=data).metrics
    assert "test_balanced_accuracy_low" in evaluated and evaluated["drifted_columns"] == 0
    customers(seed=1).to_csv(data, index=False)
    assert "holder_test_f1_macro" in search(data, model_name="churn", promote="champion").metrics


def test_regressors_surrogates_and_arrays_come_back_with_their_methods(tmp_path):
    rows, prices = houses_xy()
    array = rows[["area", "age"]].to_numpy()
    regressor = AutoVoterRegressor(space=QUICK_REGRESSORS, candidates=2, **QUICK).fit(array, prices)
    tree = SurrogateExplainer(generations=1, random_state=0).fit(X, Y)
    save_model(regressor, tmp_path / "regressor")
    save_model(tree, tmp_path / "tree")
    intervals = load_model(tmp_path / "regressor").predict_interval(array)
    np.testing.assert_array_equal(intervals, regressor.predict_interval(array))
    loaded = load_model(tmp_path / "tree")
    np.testing.assert_array_equal(loaded.predict_proba(X), tree.predict_proba(X))
    assert str(loaded.explain_row(X.iloc[0])) == str(tree.explain_row(X.iloc[0]))


def test_what_cannot_be_saved_or_loaded_gets_a_message(boosted, client, tmp_path):
    with pytest.raises(NotFittedError):
        save_model(AutoVoter(), tmp_path / "new")
    with pytest.raises(InputError, match="flavor of its own"):
        log_model(Ridge())
    with pytest.raises(InputError, match="not empty"):
        save_model(boosted, tmp_path)
    with pytest.raises(InputError, match="not an evogrove"):
        load_model(log_sklearn(Ridge().fit([[0], [1]], [0, 1])).model_uri)


WITHOUT_LIBRARIES = """
import json, sys, mlflow.pyfunc
hidden = "evogrove lightgbm xgboost catboost sklearn skops onnx numba optuna deap"
sys.modules.update(dict.fromkeys(hidden.split()))
model = mlflow.pyfunc.load_model(sys.argv[1])
answer = model.predict([json.loads(sys.argv[2])], {"predict_method": "predict_all"})
print(answer.to_json(orient="records"), "libgomp" in open("/proc/self/maps").read(), sep="\\n")
"""


@pytest.mark.slow
def test_a_model_is_small_and_runs_without_its_libraries_or_openmp(boosted, tmp_path):
    save_model(boosted, tmp_path / "model")
    row = {"age": 61, "spend": 20.5, "plan": "gold", "active": False}
    done = run([sys.executable, "-c", WITHOUT_LIBRARIES, tmp_path / "model", json.dumps(row)])
    *_, answer, uses_openmp = done.stdout.splitlines() or [done.stderr]
    [served], expected = json.loads(answer), boosted.predict_row(row)
    assert served.pop("warnings") == expected.pop("warnings") != []
    assert served == pytest.approx(expected)
    assert uses_openmp == "False"
    files = (path for path in (tmp_path / "model").rglob("*") if path.is_file())
    assert sum(path.suffix != ".pyc" for path in files) < 75
    requirements = (tmp_path / "model" / "requirements.txt").read_text()
    assert "onnxruntime==" in requirements and "lightgbm" not in requirements


def test_a_model_of_format_2_says_what_it_lacks_on_a_system_without_openmp(tmp_path):
    (tmp_path / "lightgbm.py").write_text(
        'raise OSError("libgomp.so.1: cannot open shared object")'
    )
    load = (
        "from pathlib import Path; from evogrove.registry.packaging.storage import load_model; "
        f"load_model(Path({str(ROOT / 'tests/stored/2/regressor')!r}))"
    )
    done = subprocess.run(
        [sys.executable, "-c", load], cwd=tmp_path, capture_output=True, text=True
    )
    assert "libgomp1" in done.stderr.splitlines()[-1] and "damaged" not in done.stderr


def test_a_second_model_cannot_replace_the_reference_rows_of_its_run(boosted, client, tmp_path):
    with mlflow.start_run() as active:
        log_model(boosted, "first", reference_rows=customers())
        log_model(boosted, "second", reference_rows=customers())
        with pytest.raises(InputError, match="run of its own"):
            log_model(boosted, "third", reference_rows=customers()[:50])
    assert len(read_reference_rows(active.info.run_id, tmp_path).train) == len(X)
    assert len(client.get_run(active.info.run_id).outputs.model_outputs) == 2


def test_a_loaded_model_matches_columns_by_name_even_if_they_are_named_like_an_arrays(tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["x0", "x1"])
    fitted = AutoVoter(candidates=1, **QUICK).fit(rows, rows.x0 > 0)
    save_model(fitted, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    for given in (rows[["x1", "x0"]], rows.assign(extra=1), rows.to_numpy()):
        np.testing.assert_allclose(loaded.predict_proba(given), fitted.predict_proba(rows))
