"""No dependency is left to report usage. Stand-ins take the libraries' place, so none can send."""

import json
import os
import subprocess
import sys

import mlflow
import pytest

from evogrove.mlproject.cli import run_job
from tests.processes import ROOT

OFF = {"ORT_DISABLE_TELEMETRY": "1", "MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "1"}
PRINT = f"import json, os; print(json.dumps({{n: os.getenv(n) for n in {list(OFF)}}}), flush=True)"
# MLflow is imported with its telemetry off. The variables are then as a user who set none has them.
LOAD = f"""
import os, sys, mlflow.pyfunc
mlflow.telemetry.track.is_telemetry_disabled = lambda: True
sys.modules["evogrove"] = None
for name in {list(OFF)}:
    del os.environ[name]
mlflow.pyfunc.load_model(sys.argv[1])
{PRINT}
"""


def variables_after(code, *arguments, folder, environment):
    """Runs the code until it ends or imports ONNX Runtime, and returns the variables then."""
    (folder / "onnxruntime.py").write_text(f"{PRINT}; os._exit(0)")
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments],
        env=environment | {"PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)])},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("chosen", [{}, {"ORT_DISABLE_TELEMETRY": "0"}])
def test_a_process_that_unpickles_our_task_opts_out_unless_the_user_has_chosen(tmp_path, chosen):
    """That is how a Dask worker first meets evogrove."""
    unset = {name: value for name, value in os.environ.items() if name not in OFF}
    code = "import pickle; pickle.loads(b'cevogrove.components.base.errors\\nJobError\\n.')"
    code += "; import onnxruntime"
    assert variables_after(code, folder=tmp_path, environment=unset | chosen) == OFF | chosen


def test_a_logged_model_and_its_onnx_export_opt_out_by_themselves(client, data, tmp_path):
    flags = {"candidates": 1, "cv": 2, "n_jobs": 1, "onnx": True}
    result = run_job("autovoter", data=data, **flags)
    for uri in (result.model_uri, result.details["onnx_model_uri"]):
        folder = mlflow.artifacts.download_artifacts(uri)
        assert variables_after(LOAD, folder, folder=tmp_path, environment=dict(os.environ)) == OFF
