"""Installs and runs from outside the checkout. These use what is committed, and a package index."""

import json
import shutil

import pytest

from tests.jobs import all_runs
from tests.processes import MLFLOW, ROOT, run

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
