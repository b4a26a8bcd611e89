"""Addresses within the MLflow UI. They are relative, so they work wherever it is served."""

from urllib.parse import quote

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

# Without this query, the UI shows a first-time visitor its pages for GenAI traces.
_TRAINING_PAGES = "?workflowType=machine_learning"


def run_page(run_id: str, artifact: str | None = None) -> str:
    experiment = MlflowClient().get_run(run_id).info.experiment_id
    tab = f"/artifacts/{artifact}" if artifact else ""
    return f"#/experiments/{experiment}/runs/{run_id}{tab}{_TRAINING_PAGES}"


def run_by_id(run_id: str) -> str:
    """Give an address from which the UI finds a run's page itself, which takes no request here."""
    return f"#/runs/{quote(run_id, safe='')}{_TRAINING_PAGES}"


def report_page(run_id: str) -> str:
    return run_page(run_id, "report.html")


def version_page(version: ModelVersion) -> str:
    name = quote(version.name, safe="")
    return f"#/models/{name}/versions/{version.version}{_TRAINING_PAGES}"
