"""Earlier evaluations of a model, and the link from a run's metrics to that model."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import LoggedModelInput, Metric
from mlflow.exceptions import MlflowException

KEY_TAG, DATA_TAG = "evogrove.evaluation_key", "evogrove.evaluated_data"
_MOST = 100


def key_of(model_uri: str) -> str:
    """Safe in a search filter, as a model's name may not be."""
    return hashlib.sha256(model_uri.encode()).hexdigest()[:24]


def earlier_evaluations(model_uri: str, metrics: Sequence[str]) -> pd.DataFrame:
    """Oldest first, from any experiment."""
    client = MlflowClient()
    runs = client.search_runs(
        [experiment.experiment_id for experiment in client.search_experiments()],
        f"tags.`{KEY_TAG}` = '{key_of(model_uri)}' AND attributes.status = 'FINISHED'",
        max_results=_MOST,
        order_by=["attributes.start_time DESC"],
    )
    return pd.DataFrame(
        [
            entry(run.info.start_time / 1000, run.data.tags[DATA_TAG], run.data.metrics)
            for run in runs[::-1]
        ],
        columns=["when", "data", *metrics],
    )


def entry(seconds: float, data: str, metrics: Mapping[str, float]) -> dict[str, object]:
    return {"when": time.strftime("%Y-%m-%d %H:%M", time.gmtime(seconds)), "data": data, **metrics}


def link_metrics(run_id: str, model_id: str, metrics: Mapping[str, float]) -> None:
    """Under the run's data set, so that they stand beside the model's earlier ones."""
    client, now = MlflowClient(), int(time.time() * 1000)
    with suppress(MlflowException):  # the model was logged to another store
        client.get_logged_model(model_id)
        [used] = client.get_run(run_id).inputs.dataset_inputs
        about = {"dataset_name": used.dataset.name, "dataset_digest": used.dataset.digest}
        client.log_inputs(run_id, models=[LoggedModelInput(model_id)])
        linked = [Metric(*pair, now, 0, model_id=model_id, **about) for pair in metrics.items()]
        client.log_batch(run_id, metrics=linked)
