"""Small, quick runs of the jobs in this process."""

from pathlib import Path

import mlflow
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore as RegistryStore
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore as TrackingStore

from evogrove.mlproject.cli import run_job

QUICK_EXPLAIN = {"generations": 2, "population": 8, "query_budget": 500, "stability_runs": 0}


def search(data, job="autovoter", **flags):
    return run_job(job, **{"data": data, "candidates": 2, "cv": 2, "n_jobs": 1} | flags)


def explain(model_uri, **flags):
    return run_job("explain", model_uri=model_uri, **QUICK_EXPLAIN | flags)


def artifact(run_id, name):
    return Path(mlflow.artifacts.download_artifacts(run_id=run_id, artifact_path=name))


def all_runs(client):
    return client.search_runs(
        [experiment.experiment_id for experiment in client.search_experiments()]
    )


def explanation_tags(client, name, version=1):
    prefix = "evogrove.explanation."
    tags = client.get_model_version(name, version).tags
    return {
        key.removeprefix(prefix): value for key, value in tags.items() if key.startswith(prefix)
    }


def log_sklearn(model, name=None, **options):
    with mlflow.start_run():
        return mlflow.sklearn.log_model(
            model,
            name="model",
            registered_model_name=name,
            serialization_format="cloudpickle",
            pip_requirements=[],
            **options,
        )


def log_function(function, name=None, **options):
    class Model(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return function(model_input)

    with mlflow.start_run():
        return mlflow.pyfunc.log_model(
            name="model",
            python_model=Model(),
            registered_model_name=name,
            pip_requirements=[],
            **options,
        )


def use_pages_of_one(monkeypatch):
    """Makes the SQLite store answer every search with one result a page, as a server may."""

    def shorten(store, name, position):
        search = getattr(store, name)

        def one_page(self, *arguments, **options):
            if len(arguments) > position:
                arguments = (*arguments[:position], 1, *arguments[position + 1 :])
            else:
                options["max_results"] = 1
            return search(self, *arguments, **options)

        monkeypatch.setattr(store, name, one_page)

    shorten(TrackingStore, "search_experiments", 1)
    shorten(TrackingStore, "search_runs", 3)
    shorten(RegistryStore, "search_registered_models", 1)
    shorten(RegistryStore, "search_model_versions", 1)
