"""The metrics and files that describe a finished ensemble search."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from evogrove.components.ensembles import tree
from evogrove.components.ensembles.held_out import Answers, HeldOut
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.ensembles.picture import vote_svg
from evogrove.components.ensembles.vote_search import VoteSearch
from evogrove.components.events import Generation
from evogrove.components.judging.card import ModelCard
from evogrove.components.reasons.importance import mean_contributions
from evogrove.components.tables.files.writing import write_csv
from evogrove.components.tables.inference import checked_columns
from evogrove.mlproject.flags import SearchJobFlags
from evogrove.mlproject.steps.job_rows import JobRows
from evogrove.mlproject.steps.model_facts import decision_sentence, model_facts, threshold_of
from evogrove.tracking import reports
from evogrove.tracking.progress import say
from evogrove.tracking.run import JobRun

_BASELINES = {"random_forest": "random forest", "majority": "majority class"}


def describe_search(
    run: JobRun,
    search: VoteSearch,
    rows: JobRows,
    held_out: HeldOut,
    answers: Answers,
    history: Sequence[Generation],
    flags: SearchJobFlags,
) -> dict[str, float]:
    """Score the model's `answers`, write the run's files, and return its metrics."""
    model, name = search.model_, held_out.metric.name
    labels, weights = rows.train[rows.target].to_numpy(), rows.weights(rows.train)
    baselines = held_out.baselines(
        rows.schema, rows.train, labels, weights, rows.seed, search.n_jobs
    )
    metrics = {f"test_{key}": value for key, value in held_out.figures(answers).items()}
    metrics[f"cv_{name}"] = search.cv_score_
    for baseline, theirs in baselines.items():
        metrics |= {f"baseline_{baseline}_{k}": v for k, v in held_out.main_figures(theirs).items()}
    metrics |= {
        "members": len(model.fitted),
        "fits": search.n_fits_,
        "failed_members": len(search.failures_),
    }
    figures = {
        f"test {name}": metrics[f"test_{name}"],
        "the search's own score": search.cv_score_,
        "default random forest": metrics[f"baseline_random_forest_{name}"],
        "majority class": metrics[f"baseline_majority_{name}"],
        "test Brier score": metrics["test_brier"],
    }
    if "test_cost" in metrics:
        figures = {"test cost a row": metrics["test_cost"]} | figures
    cautions = list(_cautions(run, search, rows))
    for caution in cautions:
        say(caution)
    sizes = f"Searched on {len(rows.train):,} rows and tested on {len(rows.test):,} others."
    importance = None
    if model.background is not None:
        importance = mean_contributions(model.attribution(), held_out.frame)
    slice_by = sorted(checked_columns(flags.slice_by, rows.test.columns))
    card = ModelCard.of(
        held_out.scored(answers), model.schema, rows.test, slice_by, threshold_of(model)
    )
    if slice_by:
        write_csv(card.slices, run.folder / "slices.csv")
    about = model_facts(model, run.id, flags.reference_rows > 0)
    page = reports.ensemble_report(
        f"{flags.model_name or 'An ensemble'}, which predicts {rows.target}",
        model,
        figures,
        [decision_sentence(model), sizes, *rows.notes, *cautions],
        history,
        card,
        about,
        search.leaderboard_,
        importance,
    )
    run.write("report.html", page)
    write_vote_tree(run, model.tree)
    write_csv(search.leaderboard_, run.folder / "leaderboard.csv")
    if importance:
        write_csv(importance.table, run.folder / "importance.csv")
    if search.failures_:
        failures = pd.DataFrame(search.failures_.items(), columns=["member", "cause"])
        write_csv(failures, run.folder / "failures.csv")
    return metrics


def summary_lines(model: Ensemble, metrics: Mapping[str, float], metric: str) -> list[str]:
    def baselines(name: str) -> str:
        return ", ".join(
            f"{t} {metrics[f'baseline_{b}_{name}']:.4f}" for b, t in _BASELINES.items()
        )

    lines = [
        f"Test {metric} {metrics[f'test_{metric}']:.4f} (search's own score "
        f"{metrics[f'cv_{metric}']:.4f}, {baselines(metric)})."
    ]
    if "test_cost" in metrics and metric != "cost":
        cost = f"Test cost {metrics['test_cost']:.4f} a row ({baselines('cost')})."
        lines.insert(0, cost.replace(_BASELINES["majority"], "one answer for all"))
    return [*lines, decision_sentence(model)]


def write_vote_tree(run: JobRun, vote: tree.Tree) -> None:
    run.write("tree.json", tree.to_json(vote))
    run.write("tree.svg", vote_svg(vote))


def _cautions(run: JobRun, search: VoteSearch, rows: JobRows) -> Iterator[str]:
    if search.stopped_by_ == "interrupt":
        yield f"The search was interrupted; --resume {run.id} continues it."
    if search.hit_time_limit_:
        yield "A time limit shaped this search, so the same seed may not reproduce it."
    if search.model_.training_rows < len(rows.train):
        yield f"There was time to refit on only {search.model_.training_rows:,} rows."
