"""Puts a job's result on its run's page, with links to what it made."""

from contextlib import suppress

from mlflow import MlflowClient

from evogrove.mlproject.result import Result
from evogrove.registry import ui_links, versions
from evogrove.tracking.notes import write_note
from evogrove.tracking.store import store_errors


def show_result(result: Result) -> None:
    if result.run_id is None:
        return
    with suppress(*store_errors()):  # the results are stored by now, so this must not fail the job
        links = {title: ui_links.report_page(run_id) for title, run_id in result.reports.items()}
        if result.model_uri:
            # `mlflow run` hands its caller a run and nothing else.
            MlflowClient().set_tag(result.run_id, "evogrove.model_uri", result.model_uri)
            if version := versions.registered_version(result.model_uri):
                links[f"{version.name} version {version.version}"] = ui_links.version_page(version)
        gate = [f"Gate missed: {result.missed_gate}"] if result.missed_gate else []
        write_note(result.run_id, [*gate, *result.lines], links)
