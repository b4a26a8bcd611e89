"""Earlier evaluations of a model, and the link from a run's metrics to that model."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import mlflow
import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import LoggedModelInput, Metric
from mlflow.exceptions import MlflowException

from evogrove.tracking.store import now_in_milliseconds

KEY_TAG = "evogrove.evaluation_key"
DATA_TAG = "evogrove.evaluated_data"
_MAX_EVALUATIONS = 100


def key_of(model_uri: str) -> str:
    """Return a hash of the URI, which is safe in a search filter whatever the model is called."""
    return hashlib.sha256(model_uri.encode()).hexdigest()[:24]


def earlier_evaluations(model_uri: str, metrics: Sequence[str]) -> pd.DataFrame:
    """Return the model's latest evaluations from all experiments, one per row, oldest first."""
    runs = mlflow.search_runs(
        filter_string=f"tags.`{KEY_TAG}` = '{key_of(model_uri)}' AND status = 'FINISHED'",
        max_results=_MAX_EVALUATIONS,
        order_by=["attributes.start_time DESC"],
        search_all_experiments=True,
        output_format="list",
    )
    return pd.DataFrame(
        [
            entry(run.info.start_time / 1000, run.data.tags[DATA_TAG], run.data.metrics)
            for run in runs[::-1]
        ],
        columns=["when", "data", *metrics],
    )


def entry(seconds: float, data: str, metrics: Mapping[str, float]) -> dict[str, object]:
    """Return one row of that table, for an evaluation at the Unix time `seconds`."""
    return {"when": time.strftime("%Y-%m-%d %H:%M", time.gmtime(seconds)), "data": data, **metrics}


def link_metrics(run_id: str, model_id: str, metrics: Mapping[str, float]) -> None:
    """Show a run's metrics on the logged model's page, under the name of the run's data set."""
    client = MlflowClient()
    now = now_in_milliseconds()
    with suppress(MlflowException):  # the model was logged to another store
        client.get_logged_model(model_id)
        [data] = client.get_run(run_id).inputs.dataset_inputs
        dataset = {"dataset_name": data.dataset.name, "dataset_digest": data.dataset.digest}
        client.log_inputs(run_id, models=[LoggedModelInput(model_id)])
        linked = [Metric(*pair, now, 0, model_id=model_id, **dataset) for pair in metrics.items()]
        client.log_batch(run_id, metrics=linked)
