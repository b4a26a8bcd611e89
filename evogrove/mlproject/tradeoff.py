"""The `tradeoff` job: does this data need a black box?"""

from dataclasses import asdict

import pandas as pd
from mlflow import MlflowClient

from evogrove.components.ensembles.held_out import HeldOut
from evogrove.components.errors import InputError
from evogrove.components.formats import tag_text
from evogrove.components.tables.files.writing import write_csv
from evogrove.components.tradeoff.displays import display
from evogrove.components.tradeoff.search import TradeoffSearch
from evogrove.components.tradeoff.verdict import Verdict
from evogrove.mlproject.flags import TradeoffFlags
from evogrove.mlproject.result import Result
from evogrove.mlproject.steps import delivery
from evogrove.mlproject.steps.estimators import make_search
from evogrove.mlproject.steps.job_rows import JobRows, load_job_rows, log_rows
from evogrove.mlproject.steps.search_files import write_vote_tree
from evogrove.registry import packaging, versions
from evogrove.tracking import reports
from evogrove.tracking.children import ChildRuns
from evogrove.tracking.run import JobRun, open_run


def perform(flags: TradeoffFlags) -> Result:
    versions.check_names(flags.model_name)
    delivery.check_output_folder(flags.output)
    rows = load_job_rows(flags)
    search = make_search(TradeoffSearch, flags, rows, time_budget=_budgets(flags))
    rows, held_out = rows.with_goal(search.goal(rows.classes))
    with (
        open_run("tradeoff", f"tradeoff {rows.name}", asdict(flags)) as run,
        ChildRuns(run.id) as children,
    ):
        log_rows(run, rows)
        search.fit(**rows.fit_arguments, callbacks_for=children.start)
        children.stop()
        verdict = search.verdict(held_out.frame, rows.test[rows.target], rows.weights(rows.test))
        searches = _search_table(search, held_out)
        _write_files(run, search, verdict, searches, rows)
        delivery.keep_reference_rows(run, rows.reference(flags.reference_rows))
        with delivery.delivering(
            run,
            {"white_box": search.white_.model, "non_white_box": search.other_.model},
            rows.train,
            flags.output,
            flags.model_name,
        ):
            name = held_out.metric.name
            for found, row in zip(search.results_, searches.to_dict("records"), strict=True):
                metrics = {key: row[key] for key in (f"cv_{name}", f"test_{name}", "size")}
                steps = [
                    {f"trial_{name}": trial.score, "trial_size": trial.size}
                    for trial in found.trials
                ]
                children.finish(
                    found.name,
                    metrics,
                    steps,
                    {packaging.BOX_TAG: found.best.box, "evogrove.algorithm": found.best.algorithm},
                )
            return _publish(run, flags, search, verdict, rows)


def _budgets(flags: TradeoffFlags) -> list[float] | float | None:
    try:
        return (
            list(dict.fromkeys(map(float, flags.budgets.split(","))))
            if flags.budgets
            else flags.time_budget
        )
    except ValueError:
        raise InputError(
            f"Cannot read --budgets {flags.budgets!r}. Give seconds, as in '30,120'."
        ) from None


def _search_table(search: TradeoffSearch, held_out: HeldOut) -> pd.DataFrame:
    name = held_out.metric.name
    return pd.DataFrame(
        {
            "search": found.name,
            "selected": found.best.algorithm,
            "box_type": found.best.box,
            "size": found.best.size,
            "trials": len(found.trials),
            f"cv_{name}": found.best.score,
            f"test_{name}": held_out.score(held_out.answers_of(found.model), held_out.metric),
        }
        for found in search.results_
    )


def _write_files(
    run: JobRun, search: TradeoffSearch, verdict: Verdict, searches: pd.DataFrame, rows: JobRows
) -> None:
    recommended = (search.white_ if verdict.recommend_white else search.other_).model
    shown = display(search.white_.model, rows.test)
    write_vote_tree(run, recommended.tree)
    run.write(
        "report.html",
        reports.tradeoff_report(
            f"Does {rows.name} need a black box?", search, verdict, searches, rows.test
        ),
    )
    if shown.svg:
        run.write("white_box.svg", shown.svg)
    trials = [
        (found.name, t.algorithm, t.box, t.score, t.size, str(t.tree))
        for found in search.results_
        for t in found.trials
    ]
    tables = {
        "searches": searches,
        "selections": search.selections_,
        "trials": pd.DataFrame(
            trials, columns=["search", "algorithm", "box_type", "cv_score", "size", "model"]
        ),
        "white_box": shown.table,
    }
    for name, table in tables.items():
        if table is not None:
            write_csv(table, run.folder / f"{name}.csv")


def _publish(
    run: JobRun, flags: TradeoffFlags, search: TradeoffSearch, verdict: Verdict, rows: JobRows
) -> Result:
    name = search.metric_.name
    sides = {
        "white_box": (search.white_, verdict.white_score),
        "non_white_box": (search.other_, verdict.other_score),
    }
    recommended = "white_box" if verdict.recommend_white else "non_white_box"
    metrics = {
        "loss": verdict.loss,
        "loss_low": verdict.interval[0],
        "loss_high": verdict.interval[1],
    }
    for side, (found, score) in sides.items():
        figures = {f"test_{name}": score, f"cv_{name}": found.best.score, "size": found.best.size}
        metrics |= {f"{side}_{key}": value for key, value in figures.items()} | (
            figures if side == recommended else {}
        )
    run.log_metrics(metrics)
    run.set_tags(
        {
            "evogrove.recommended": recommended,
            "evogrove.conclusive": verdict.conclusive,
            "evogrove.verdict": verdict.sentence,
        }
    )
    uris = {
        side: packaging.log_model(found.model, side, rows.train)
        for side, (found, _) in sides.items()
    }
    for side, (found, _) in sides.items() if flags.model_name else ():
        assert flags.model_name
        uris[side] = delivery.register(
            run,
            found.model,
            uris[side],
            flags.model_name,
            {"evogrove.recommended": tag_text(side == recommended)},
        )
        for alias in (side.replace("_", "-"), *["recommended"] * (side == recommended)):
            MlflowClient().set_registered_model_alias(
                flags.model_name, alias, uris[side].rpartition("/")[2]
            )
    details = {f"{side}_uri": uri for side, uri in uris.items()} | {
        "recommended": recommended,
        "verdict": verdict.sentence,
    }
    lines = [verdict.sentence]
    lines += [
        f"{found.best.box.capitalize()} box: test {name} {score:.4f}, size "
        f"{found.best.size:,}, {uris[side]}"
        for side, (found, score) in sides.items()
    ]
    if flags.preset == "paper":
        lines += [
            "Selected:",
            *(
                f"  {row.selected} x {row.algorithm} ({row.box} box)"
                for row in search.selections_.itertuples()
            ),
        ]
    return Result(
        run.id, run.metrics, uris[recommended], details, lines, reports={"Report": run.id}
    )
