"""Installs and runs from outside the checkout. These use what is committed, and a package index."""

import json
import os
import shutil
import sys
from pathlib import Path

import mlflow
import numpy as np
import pytest

from evogrove import InputError, read_table
from evogrove.registry import versions
from evogrove.registry.black_boxes.opening import load_own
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
    run([*install, "pytest", "hypothesis", "duckdb"])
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


IN_SPARK = """
import json, sys, mlflow
from pyspark.sql import SparkSession, functions
from evogrove.registry.exports import sql, sql_dialects
from tests.surrogate_trees import dated_tree
spark = (SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
         .config("spark.driver.bindAddress", "127.0.0.1").config("spark.driver.host", "127.0.0.1")
         .config("spark.sql.session.timeZone", "Asia/Tokyo").getOrCreate())
rows = spark.read.csv(sys.argv[2], header=True, inferSchema=True)
labels = [row[0] for row in rows.select(mlflow.pyfunc.spark_udf(spark, sys.argv[1])()).collect()]
tree, days = dated_tree()
cells = [(day if day == day else None,) for day in sql.as_stored(tree, days).day]
stored = spark.createDataFrame(cells, "day string")
found = stored.select(functions.expr(sql.to_sql(tree, sql_dialects.DIALECTS["spark"])))
print(json.dumps([labels, [float(row[0]) for row in found.collect()]]))
"""


@pytest.mark.skipif(not shutil.which("java"), reason="Spark needs Java")
def test_spark_runs_a_model_as_a_udf_and_a_tree_as_sql(client, data, tmp_path):
    run(["uv", "pip", "install", "--python", sys.executable, "--target", "spark", "pyspark"])
    uri = search(data).model_uri
    done = run(
        [sys.executable, "-c", IN_SPARK, uri, data],
        PYTHONPATH=f"{ROOT}{os.pathsep}{tmp_path / 'spark'}",
        PYSPARK_PYTHON=sys.executable,
        SPARK_LOCAL_IP="127.0.0.1",
    )
    labels, numbers = json.loads(done.stdout.splitlines()[-1])
    assert labels == load_own(versions.resolve(uri)).predict(read_table(data)).tolist()
    tree, days = dated_tree()
    np.testing.assert_allclose(numbers, tree.predict(days))


def test_a_server_of_mlflow_2_is_refused(client, data, tmp_path):
    run(["uv", "venv", "--python", "3.11", "env"])
    run(["uv", "pip", "install", "--python", "env", "mlflow<3", "sqlalchemy<2.1", "setuptools<80"])
    old = [tmp_path / "env/bin/mlflow"]
    path = f"{old[0].parent}{os.pathsep}{os.environ['PATH']}"
    with tracking_server(f"sqlite:///{tmp_path}/old.db", program=old, PATH=path) as port:
        mlflow.set_tracking_uri(f"http://127.0.0.1:{port}")
        with pytest.raises(InputError, match="Upgrade it to MLflow 3"):
            search(data)
