"""Fits each tool, and times its saved model in a fresh process on the same core."""

import http.client
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.harness.splits import Split
from benchmarks.methods.accuracy_peers import by_task

BUDGET, RECORDS, CLIENTS = 20, 100, 4


def evogrove(split: Split) -> dict:
    import mlflow

    from evogrove import save_model

    class Empty(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return np.zeros(len(model_input))

    search = _search(split)
    with tempfile.TemporaryDirectory() as scratch:
        ours, empty = Path(scratch, "ours"), Path(scratch, "empty")
        save_model(search, ours)
        signature = mlflow.models.Model.load(ours).signature
        mlflow.pyfunc.save_model(
            empty, python_model=Empty(), signature=signature, pip_requirements=[]
        )
        record = {
            "members": len(search.model_.fitted),
            "files": sum(path.is_file() for path in ours.rglob("*")),
            "MB": search.model_mb_,
            **_served("predict_row", "predict_row", ours, split),
            **_served("pyfunc", "pyfunc", ours, split),
            **_served("empty model", "pyfunc", empty, split),
        }
    rows = split.X_test.sample(100_000, replace=True, random_state=0)
    reasons = [_seconds(search.predict_reasons, rows.iloc[[n]]) for n in range(9)]
    return record | {
        "ms with reasons": 1000 * float(np.median(reasons)),
        "s for 100000 rows": _seconds(search.predict, rows),
    }


def onnx(split: Split) -> dict:
    """Our export of a search that keeps to what ONNX can hold."""
    from evogrove.registry.exports.onnx.models import to_onnx

    graph = to_onnx(_search(split, onnx=True).model_)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "model.onnx").write_bytes(graph.SerializeToString())
        return _served("ONNX Runtime", "onnx", Path(scratch, "model.onnx"), split)


def lightgbm(split: Split) -> dict:
    """A one-hot encoder and LightGBM at its defaults, logged with MLflow's scikit-learn flavor."""
    import mlflow
    from lightgbm import LGBMClassifier, LGBMRegressor
    from sklearn.pipeline import make_pipeline

    booster = (LGBMRegressor if split.numeric else LGBMClassifier)(verbose=-1, n_jobs=1)
    rows = _plain(split.X_train)
    for name in _texts(rows):  # MLflow's server reads a text of digits as a number
        if rows[name].astype(str).str.isdecimal().all():
            rows[name] = rows[name].astype(float)
    pipeline = make_pipeline(split.one_hot_encoder(), booster).fit(rows, split.y_train)
    with tempfile.TemporaryDirectory() as scratch:
        mlflow.sklearn.save_model(
            pipeline,
            f"{scratch}/model",
            signature=mlflow.models.infer_signature(rows.fillna(dict.fromkeys(_texts(rows), ""))),
            serialization_format="cloudpickle",
            pip_requirements=[],
        )
        return _served("LightGBM pyfunc", "pyfunc", Path(scratch, "model"), split)


def autogluon(split: Split) -> dict:
    """Its quickest way to serve: no bagging, and a copy that holds only the models in use."""
    from autogluon.tabular import TabularPredictor

    kind = by_task(split, "regression", "binary", "multiclass")
    with tempfile.TemporaryDirectory() as scratch:
        model = TabularPredictor("label", kind, path=f"{scratch}/all", verbosity=0)
        model.fit(_plain(split.X_train).assign(label=split.y_train), time_limit=BUDGET, num_cpus=1)
        model.clone_for_deployment(f"{scratch}/model")
        return _served("AutoGluon", "autogluon", Path(scratch, "model"), split)


def _search(split: Split, **settings):
    from evogrove import AutoVoter, AutoVoterRegressor

    kind = AutoVoterRegressor if split.numeric else AutoVoter
    search = kind(time_budget=BUDGET, n_jobs=1, random_state=0, **settings)
    return search.fit(split.X_train, split.y_train)


def _texts(rows) -> list[str]:
    return list(rows.select_dtypes(exclude="number"))


def _plain(rows):
    """Give the rows the types that JSON has."""
    return rows.astype({name: object if name in _texts(rows) else float for name in rows})


def _seconds(function, argument) -> float:
    started = time.perf_counter()
    function(argument)
    return time.perf_counter() - started


def _served(title: str, loader: str, path: Path, split: Split) -> dict:
    records = json.loads(_plain(split.X_test).head(RECORDS).to_json(orient="records"))
    command = [sys.executable, "-m", "benchmarks.methods.server", loader, path]
    started = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        try:
            server.stdin.write(json.dumps(records).encode())
            server.stdin.close()
            server.stdout.readline()
            figures = {"start": time.perf_counter() - started}
            figures |= json.loads(server.stdout.readline())
            figures["p99"] = _p99_ms(figures.pop("port"), records)
        finally:
            server.kill()
    return {f"{title}, {name}": value for name, value in figures.items()}


def _p99_ms(port: int, records: list[dict]) -> float:
    def client(_) -> list[float]:
        connection = http.client.HTTPConnection("127.0.0.1", port)

        def ask(record: dict) -> None:
            connection.request("POST", "/", json.dumps(record).encode())
            connection.getresponse().read()

        return [_seconds(ask, record) for record in records]

    with ThreadPoolExecutor(CLIENTS) as clients:
        return 1000 * float(np.quantile(list(clients.map(client, range(CLIENTS))), 0.99))
