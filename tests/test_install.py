"""Installs and runs from outside the checkout. These use what is committed, and a package index."""

import json
import os
import shutil
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

from evogrove import InputError, read_table
from evogrove.registry import versions
from evogrove.registry.black_boxes.loading import load_own
from tests.jobs import all_runs, search
from tests.processes import MLFLOW, ROOT, run, tracking_server
from tests.surrogate_trees import dated_tree

pytestmark = pytest.mark.install
QUICK = {"candidates": 3, "stability_runs": 0, "max_complexity": 2, "query_budget": 500}


@pytest.mark.parametrize(("source", "python"), [("wheel", "3.13"), ("git", "3.11")])
def test_main_runs_from_an_installed_copy(client, tmp_path, source, python):
    if source == "wheel":
        run(["uv", "build", "--wheel", "--out-dir", tmp_path, ROOT])
    requirement = next(tmp_path.glob("*.whl"), f"evogrove @ git+file://{ROOT}")
    run(["uv", "venv", "--python", python, "env"])
    run(["uv", "pip", "install", "--python", "env", "-c", ROOT / "constraints.txt", requirement])
    assert list(tmp_path.glob("env/lib/*/site-packages/evogrove/py.typed"))
    done = run(
        [
            "env/bin/evogrove",
            "main",
            "--json",
            *(f"--{name}={value}" for name, value in QUICK.items()),
        ],
        PYTHONPATH="",
    )
    assert json.loads(done.stdout)["metrics"]["test_fidelity"] > 0.8


@pytest.mark.parametrize("manager", ["uv", "virtualenv"])
def test_mlflow_builds_the_projects_environment_from_a_git_url(client, tmp_path, manager):
    if manager == "virtualenv" and not shutil.which("pyenv"):
        pytest.skip("MLflow's virtualenv manager needs pyenv")
    command = [
        *MLFLOW,
        "run",
        f"file://{ROOT}",
        "-e",
        "evolve",
        "--env-manager",
        manager,
        "-P",
        "data=sklearn:iris",
        "-P",
        "candidates=2",
    ]
    run(command, PYTHONPATH="", MLFLOW_ENV_ROOT=str(tmp_path / "environments"))
    assert all_runs(client)[0].data.metrics["test_f1_weighted"] > 0.8


@pytest.mark.parametrize(
    ("resolution", "python", "pins"),
    [
        ("lowest-direct", "3.11", []),
        ("highest", "3.12", ["scikit-learn<1.9", "pandas<3"]),
        ("highest", "3.13", []),
    ],
    ids=["lowest", "between", "newest"],
)
def test_the_versions_that_we_allow_work(client, resolution, python, pins):
    """The quick tests, and then `main`."""
    run(["uv", "venv", "--python", python, "env"])
    install = ["uv", "pip", "install", "--python", "env"]
    run(
        [
            *install,
            "--resolution",
            resolution,
            "-r",
            ROOT / "pyproject.toml",
            "--extra",
            "catboost",
            "--extra",
            "dask",
            *pins,
        ]
    )
    run([*install, "pytest", "hypothesis", "duckdb", "polars"])
    interpreter = Path("env/bin/python").absolute()
    quick = [
        "-m",
        "not slow and not install",
        "--ignore",
        "tests/mlproject",
        "tests/components",
        "tests/registry",
    ]
    run([interpreter, "-m", "pytest", "-q", "-p", "no:cacheprovider", *quick], cwd=ROOT)
    flags = [f"--{name}={value}" for name, value in QUICK.items()]
    done = run([interpreter, "-m", "evogrove", "main", "--json", *flags])
    assert json.loads(done.stdout)["metrics"]["test_fidelity"] > 0.8


START_SPARK = """
import json, sys, mlflow
from pyspark.sql import SparkSession, functions
spark = (SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
         .config("spark.driver.bindAddress", "127.0.0.1").config("spark.driver.host", "127.0.0.1")
         .config("spark.sql.session.timeZone", "Asia/Tokyo").getOrCreate())
def scored(rows, uri, **options):
    udf = mlflow.pyfunc.spark_udf(spark, uri, **options)
    return [row[0] for row in rows.select(udf()).collect()]
"""


@pytest.fixture(scope="module")
def in_spark(tmp_path_factory):
    """Runs a script on a local Spark in Tokyo's zone, and returns the JSON that it prints last."""
    if not shutil.which("java"):
        pytest.skip("Spark needs Java")
    folder = tmp_path_factory.mktemp("spark")
    run(["uv", "pip", "install", "--python", sys.executable, "--target", folder, "pyspark"])

    def run_script(script, *arguments, **variables):
        done = run(
            [sys.executable, "-c", START_SPARK + script, *arguments],
            PYTHONPATH=f"{ROOT}{os.pathsep}{folder}",
            PYSPARK_PYTHON=sys.executable,
            SPARK_LOCAL_IP="127.0.0.1",
            **variables,
        )
        return json.loads(done.stdout.splitlines()[-1])

    return run_script


LABELS_AND_SQL = """
from evogrove.registry.exports import sql, sql_dialects
from tests.surrogate_trees import dated_tree
labels = scored(spark.read.csv(sys.argv[2], header=True, inferSchema=True), sys.argv[1])
tree, days = dated_tree()
cells = [(day if day == day else None,) for day in sql.as_stored(tree, days).day]
stored = spark.createDataFrame(cells, "day string")
found = stored.select(functions.expr(sql.to_sql(tree, sql_dialects.DIALECTS["spark"])))
print(json.dumps([labels, [float(row[0]) for row in found.collect()]]))
"""


def test_spark_runs_a_model_as_a_udf_and_a_tree_as_sql(client, data, in_spark):
    uri = search(data).model_uri
    labels, numbers = in_spark(LABELS_AND_SQL, uri, data)
    assert labels == load_own(versions.resolve(uri)).predict(read_table(data)).tolist()
    tree, days = dated_tree()
    np.testing.assert_allclose(numbers, tree.predict(days))


# Each method is refused at first, and then asked with the result type that its refusal names.
ALL_COLUMNS = """
import re
rows = spark.read.csv(sys.argv[1], header=True, inferSchema=True).limit(5)
answers = []
for uri, method in json.loads(sys.argv[2]):
    params = {"predict_method": method}
    try:
        answers.append(scored(rows, uri, params=params))
    except Exception as error:
        result_type = re.search("Pass result_type='(.*)' to spark_udf", str(error))[1]
        records = scored(rows, uri, params=params, result_type=result_type)
        answers.append([record.asDict() for record in records])
print(json.dumps([answers, scored(rows, uri, params=params, result_type="array<double>")]))
"""


def test_a_spark_udf_gives_all_columns_or_names_the_result_type_that_does(client, data, in_spark):
    classes, numbers = (
        search(data).model_uri,
        search(data, target="age", task="regression").model_uri,
    )
    asked = [
        (classes, "predict_proba"),
        (classes, "predict_reasons"),
        (numbers, "predict_interval"),
    ]
    answers, arrays = in_spark(ALL_COLUMNS, data, json.dumps(asked))
    for (uri, method), records in zip(asked, answers, strict=True):
        model = mlflow.pyfunc.load_model(uri)
        expected = model.predict(read_table(data).head(5), {"predict_method": method})
        pd.testing.assert_frame_equal(pd.DataFrame(records), expected)
    np.testing.assert_allclose(arrays, expected)


TIMESTAMPS = """
from pathlib import Path
from tests.jobs import search
read = lambda file: spark.read.csv(file, header=True, inferSchema=True)
read("instants.csv").coalesce(1).write.parquet("by-spark")
[by_spark] = map(str, Path("by-spark").glob("*.parquet"))
tables = {"clock.csv": read("clock.csv"), "instants.csv": read("instants.csv"),
          by_spark: spark.read.parquet(by_spark)}
assert all(dict(rows.dtypes)["at"] == "timestamp" for rows in tables.values())
uris = [search(file, space="space.yaml").model_uri for file in tables]
answers = [scored(rows, uri) for rows, uri in zip(tables.values(), uris)]
for zone in ("-05:00", None):  # then the machine's own
    key = "spark.sql.session.timeZone"
    spark.conf.set(key, zone) if zone else spark.conf.unset(key)
    answers.append(scored(read("instants.csv"), uris[1]))
print(json.dumps(answers))
"""


def test_a_spark_udf_outside_utc_reads_timestamps_as_in_training(client, in_spark):
    hours = np.random.default_rng(0).integers(0, 5000, 300)
    at = pd.Series(pd.Timestamp("2024-04-01") + pd.to_timedelta(hours, "h"))
    shifts = np.where(at.dt.hour < 12, "early", "late").tolist()
    for file, zone in (("clock.csv", ""), ("instants.csv", "Z")):
        texts = at.dt.strftime(f"%Y-%m-%dT%H:%M:%S{zone}")
        pd.DataFrame({"at": texts, "shift": shifts}).to_csv(file, index=False)
    Path("space.yaml").write_text(
        "classifiers: {one: {class: sklearn.tree.DecisionTreeClassifier}}"
    )
    assert in_spark(TIMESTAMPS, TZ="Asia/Kolkata") == [shifts] * 5


def test_a_server_of_mlflow_2_is_refused(client, data, tmp_path):
    run(["uv", "venv", "--python", "3.11", "env"])
    run(["uv", "pip", "install", "--python", "env", "mlflow<3", "sqlalchemy<2.1", "setuptools<80"])
    old = [tmp_path / "env/bin/mlflow"]
    path = f"{old[0].parent}{os.pathsep}{os.environ['PATH']}"
    with tracking_server(f"sqlite:///{tmp_path}/old.db", program=old, PATH=path) as port:
        mlflow.set_tracking_uri(f"http://127.0.0.1:{port}")
        with pytest.raises(InputError, match="Upgrade it to MLflow 3"):
            search(data)
