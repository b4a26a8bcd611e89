"""The metrics and files that describe a finished ensemble search."""

from collections.abc import Iterator

import pandas as pd

from evogrove.components.ensembles import tree
from evogrove.components.ensembles.held_out import HeldOut
from evogrove.components.ensembles.picture import vote_svg
from evogrove.components.ensembles.vote_search import VoteSearch
from evogrove.components.tables.files.writing import write_csv
from evogrove.mlproject.steps.job_rows import JobRows
from evogrove.tracking import reports
from evogrove.tracking.progress import say
from evogrove.tracking.run import JobRun
from evogrove.tracking.stream import GenerationStream

_ALSO_TESTED = ("f1_weighted", "accuracy", "roc_auc")


def describe_search(
    run: JobRun, search: VoteSearch, rows: JobRows, held_out: HeldOut, stream: GenerationStream
) -> dict[str, float]:
    """Score the model, write the run's files, and return its metrics."""
    model, name, flags = search.model_, held_out.metric.name, rows.flags
    probabilities = model.predict_proba(held_out.frame)
    labels = rows.train[rows.target].to_numpy()
    weights = rows.weights(rows.train)
    baselines = held_out.baselines(
        rows.schema, rows.train, labels, weights, flags.seed, flags.n_jobs
    )
    metrics = {f"test_{other}": held_out.score(probabilities, other) for other in _ALSO_TESTED}
    metrics |= {f"test_{name}": held_out.score(probabilities), f"cv_{name}": search.cv_score_}
    metrics |= {f"baseline_{baseline}_{name}": score for baseline, score in baselines.items()}
    metrics |= {
        "members": len(model.fitted),
        "fits": search.n_fits_,
        "failed_members": len(search.failures_),
    }
    figures = {
        f"test {name}": metrics[f"test_{name}"],
        "the search's own score": search.cv_score_,
        "default random forest": baselines["random_forest"],
        "majority class": baselines["majority"],
    }
    cautions = list(_cautions(run, search, rows))
    for caution in cautions:
        say(caution)
    sizes = f"Searched on {len(rows.train):,} rows and tested on {len(rows.test):,} others."
    page = reports.ensemble_report(
        f"Ensemble for {rows.name}",
        model,
        figures,
        [sizes, *rows.notes, *cautions],
        stream.history,
        held_out.confusion(probabilities),
        search.leaderboard_,
    )
    run.write("report.html", page)
    write_vote_tree(run, model.tree)
    write_csv(search.leaderboard_, run.folder / "leaderboard.csv")
    if search.failures_:
        failures = pd.DataFrame(search.failures_.items(), columns=["member", "cause"])
        write_csv(failures, run.folder / "failures.csv")
    return metrics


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
