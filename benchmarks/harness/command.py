"""The command line that all benchmarks share."""

import argparse
import os
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import pandas as pd

from benchmarks.harness.openml import fetch_folder
from benchmarks.harness.runner import CACHE, ROOT, Cell, forget, read_results, run_cells


def add_shared_flags(command: argparse.ArgumentParser) -> argparse.ArgumentParser:
    add = command.add_argument
    add(
        "--data",
        type=Path,
        help="folder with manifest.csv and the sets; default: fetch from OpenML",
    )
    add("--results", type=Path, default=ROOT / "benchmarks" / "results", help="results folder")
    add("--methods", default=".*", help="run only methods that match this regular expression")
    add("--sets", default=".*", help="run only data sets that match this regular expression")
    add("--forget", help="first drop the stored results of methods that match this expression")
    add("--cores", type=int, nargs="+", default=sorted(os.sched_getaffinity(0))[:2])
    add("--peers", type=Path, default=ROOT / ".peers", help="folder of the peers' environments")
    add("--report-only", action="store_true", help="run nothing; report what is stored")
    add("--no-report", action="store_true", help="run only")
    return command


def peer_python(arguments: argparse.Namespace, environment: str) -> str:
    return str(arguments.peers.absolute() / environment / "bin" / "python")


def published(arguments: argparse.Namespace, name: str) -> pd.DataFrame:
    """A paper's figures by data set; empty if the data folder has none."""
    path = arguments.data / "published" / f"{name}.csv"
    return pd.read_csv(path, index_col="name") if path.exists() else pd.DataFrame()


def run_and_report(
    name: str,
    suites: Collection[str],
    arguments: argparse.Namespace,
    cells: Callable[[argparse.Namespace], Iterable[Cell]],
    report: Callable[[pd.DataFrame, argparse.Namespace], Iterable[str]],
) -> None:
    """Measure the missing cells, then write the report's paragraphs to `<name>.md`."""
    os.environ.update(ORT_DISABLE_TELEMETRY="1", MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="1")
    arguments.data = arguments.data or fetch_folder(CACHE / "openml", suites, arguments.sets)
    stored = arguments.results / f"{name}.jsonl"
    if arguments.forget:
        forget(stored, arguments.forget)
    if not arguments.report_only:
        chosen = [
            cell
            for cell in cells(arguments)
            if re.fullmatch(arguments.methods, cell.method)
            and re.fullmatch(arguments.sets, cell.dataset)
        ]
        if not chosen:
            raise SystemExit(
                f"Nothing to run in {arguments.data}. Check --data, --sets and --methods."
            )
        for alone, lanes in ((True, [arguments.cores]), (False, arguments.cores)):
            run_cells(
                [c for c in chosen if c.whole_machine == alone], arguments.data, stored, lanes
            )
    if not arguments.no_report:
        publish(name, arguments, "\n\n".join(report(read_results(stored), arguments)))


def publish(name: str, arguments: argparse.Namespace, text: str) -> None:
    """Write the report, and log it to MLflow with each method's mean figures."""
    import mlflow

    page, stored = (arguments.results / f"{name}.{ending}" for ending in ("md", "jsonl"))
    page.write_text(text + "\n")
    print(text)
    means = (
        read_results(stored)
        .drop(columns="fold")
        .groupby("method")
        .mean(numeric_only=True)
        .stack()
        .dropna()
    )
    mlflow.set_experiment("evogrove benchmarks")
    with mlflow.start_run(run_name=name):
        mlflow.log_metrics(
            {re.sub(r"[^\w./-]", "_", "/".join(key)): mean for key, mean in means.items()}
        )
        for path in (page, stored):
            mlflow.log_artifact(str(path))
