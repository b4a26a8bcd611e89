"""A job's result in Markdown: the run's description, summary.md and GitHub's step summary."""

import os
from contextlib import suppress
from pathlib import Path

from mlflow import MlflowClient

from evogrove.components.base.escaping import as_text
from evogrove.components.base.setting_names import respelt
from evogrove.components.persistence.output_folder import write_file
from evogrove.components.persistence.scratch import scratch_folder
from evogrove.mlproject.result import Result
from evogrove.registry import record, ui_links, versions
from evogrove.tracking.notes import write_note
from evogrove.tracking.progress import remarks, warn
from evogrove.tracking.store import store_errors

SUMMARY_FILE = "summary.md"


def describe_run(result: Result) -> None:
    """Put the result on its run's page, with links to what it made."""
    if result.run_id is None:
        return
    with suppress(*store_errors()):  # the results are stored by now, so this must not fail the job
        links = {title: ui_links.report_page(run_id) for title, run_id in result.reports.items()}
        if result.model_uri:
            # `mlflow run` hands its caller a run and nothing else.
            MlflowClient().set_tag(result.run_id, "evogrove.model_uri", result.model_uri)
            if version := versions.registered_version(result.model_uri):
                links[f"{version.name} version {version.version}"] = ui_links.version_page(version)
        write_note(result.run_id, _lines(result), links | dict(result.links))


def write_summary(job: str, result: Result, output: str | None) -> None:
    """Write summary.md to the run and to a folder `output`, and add it to GitHub's step summary."""
    blocks = [f"## evogrove {job}"]
    blocks += (
        [respelt(result.markdown)]
        if result.markdown
        else map(as_text, filter(None, _lines(result)))
    )
    blocks += _section("Warnings", list(dict.fromkeys(remarks().warnings)))
    with suppress(*store_errors()):
        if version := result.about:
            title = f"The record of {version.name} version {version.version}"
            blocks += _section(title, record.Record.fetch(version).sentences)
    text = "\n\n".join(blocks) + "\n"
    append_to_step_summary(text)
    with suppress(*store_errors()):
        if result.run_id:
            MlflowClient().log_text(result.run_id, text, SUMMARY_FILE)
    if output and Path(output).is_dir():
        with scratch_folder() as scratch:
            (scratch / SUMMARY_FILE).write_text(text, "utf-8")
            write_file(scratch / SUMMARY_FILE, Path(output, SUMMARY_FILE))


def append_to_step_summary(text: str) -> None:
    try:
        if path := os.environ.get("GITHUB_STEP_SUMMARY"):
            with Path(path).open("a", encoding="utf-8") as file:
                file.write(f"{text}\n")
    except OSError as error:
        warn(f"GITHUB_STEP_SUMMARY cannot be written to: {error.strerror}.")


def _lines(result: Result) -> list[str]:
    gate = [f"Gate missed: {result.missed_gate}"] if result.missed_gate else []
    return list(map(respelt, [*gate, *result.lines]))


def _section(title: str, items: list[str]) -> list[str]:
    return (
        [f"### {as_text(title)}", "\n".join(f"- {as_text(item)}" for item in items)]
        if items
        else []
    )
