"""Earlier evaluations of a model, and the link from a run's metrics to that model."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import mlflow
import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import LoggedModelInput, Metric
from mlflow.exceptions import MlflowException

from evogrove.components.evaluation.alarm import MIN_ROWS
from evogrove.tracking.store import now_in_milliseconds

KEY_TAG = "evogrove.evaluation_key"
DATA_TAG = "evogrove.evaluated_data"
VERDICT_TAG = "evogrove.verdict"
SCORED_BY_TAG, SCORED_AT_TAG = "evogrove.scored_by", "evogrove.scored_at"
TRAINING_SHARE = "share_of_training_rows"
_MAX_EVALUATIONS = 100
_FOLLOWED = ("test_roc_auc", "test_coverage", "explanation_fidelity", "largest_drift")


class Entry(NamedTuple):
    """One evaluation, at the Unix time `seconds`. The `digest` is that of its rows."""

    seconds: float
    data: str
    digest: str
    verdict: str
    metrics: Mapping[str, float]
    params: Mapping[str, str]


def key_of(model_uri: str) -> str:
    """Return a hash of the URI, which is safe in a search filter whatever the model is called."""
    return hashlib.sha256(model_uri.encode()).hexdigest()[:24]


def earlier_evaluations(model_uri: str) -> list[Entry]:
    """Return the model's latest evaluations from all experiments, oldest first."""
    runs = mlflow.search_runs(
        filter_string=f"tags.`{KEY_TAG}` = '{key_of(model_uri)}' AND status = 'FINISHED'",
        max_results=_MAX_EVALUATIONS,
        order_by=["attributes.start_time DESC"],
        search_all_experiments=True,
        output_format="list",
    )
    return [
        Entry(
            run.info.start_time / 1000,
            run.data.tags[DATA_TAG],
            "".join(used.dataset.digest for used in run.inputs.dataset_inputs),
            run.data.tags.get(VERDICT_TAG, ""),
            run.data.metrics,
            run.data.params,
        )
        for run in runs[::-1]
    ]


def training_rows_among(model_uri: str, scored_at: pd.Series) -> float:
    """Count the stored answers that were for training rows, by the runs that gave them."""
    runs = mlflow.search_runs(
        filter_string=f"tags.`{SCORED_BY_TAG}` = '{key_of(model_uri)}' AND "
        f"metrics.{TRAINING_SHARE} > 0",
        search_all_experiments=True,
        output_format="list",
    )
    shares = {
        pd.Timestamp(run.data.tags[SCORED_AT_TAG]): run.data.metrics[TRAINING_SHARE] for run in runs
    }
    counts = scored_at.value_counts()
    times = pd.to_datetime(counts.index, utc=True, errors="coerce", format="ISO8601")
    return float(sum(shares.get(t, 0) * n for t, n in zip(times, counts, strict=True)))


def history_table(entries: Sequence[Entry]) -> pd.DataFrame:
    """Give each data set one row, with the latest value of each measure that any month has."""
    # Only an evaluation's main score is logged with its interval.
    main = (name[:-4] for each in entries for name in each.metrics if name.endswith("_low"))
    measures = dict.fromkeys([*(name for name in main if name.startswith("test_")), *_FOLLOWED])
    rows: dict[tuple[str, str], dict[str, object]] = {}
    for each in entries:
        when = time.strftime("%Y-%m-%d", time.gmtime(each.seconds))
        values = {
            name.removeprefix("test_"): each.metrics[name]
            for name in measures
            if name in each.metrics
        }
        if each.metrics.get("rows", MIN_ROWS) < MIN_ROWS:
            values.pop("largest_drift", None)
        row = rows.setdefault((each.data, each.digest), {})
        row |= {"data": each.data, "when": when, "verdict": each.verdict} | values
    columns = ["data", "when", "verdict", *(name.removeprefix("test_") for name in measures)]
    return pd.DataFrame(rows.values(), columns=columns).dropna(axis="columns", how="all")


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
