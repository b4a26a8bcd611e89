"""The metrics and files that describe a finished ensemble search."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from evogrove.components.base.budget import OVERTIME
from evogrove.components.base.events import Generation
from evogrove.components.base.number_text import number_text, percent_text, score_text
from evogrove.components.ensembles import tree
from evogrove.components.ensembles.estimators.base import VoteSearch
from evogrove.components.ensembles.model import Ensemble, NumberEnsemble
from evogrove.components.ensembles.picture import vote_svg
from evogrove.components.ensembles.spaces.loading import can_load
from evogrove.components.evaluation.baselines import BASELINE_TITLES, baseline_predictions
from evogrove.components.evaluation.model_card import ModelCard
from evogrove.components.evaluation.scores import Scorer, Scores
from evogrove.components.io.writing import write_csv
from evogrove.components.reasons.dependence import dependence_table, dependences, top_columns
from evogrove.components.reasons.importance import mean_contributions
from evogrove.components.tables.inference import checked_columns
from evogrove.mlproject.artifacts.model_facts import decision_sentence, model_facts, threshold_of
from evogrove.mlproject.flags import SearchJobFlags
from evogrove.mlproject.inputs.rows import JobRows
from evogrove.tracking.progress import note, warn
from evogrove.tracking.reports.ensemble import ensemble_report
from evogrove.tracking.run import JobRun

_NO_OPENMP = (
    "does not load, which costs accuracy. Install OpenMP: libgomp1 on Debian, or libomp on macOS."
)
_OPTIONAL = {
    "catboost": "CatBoost is not installed, so it was not tried. The `catboost` extra adds it.",
    "lightgbm": f"LightGBM {_NO_OPENMP}",
    "xgboost": f"XGBoost {_NO_OPENMP}",
}
_NAMED_FEATURES = 3
_SHORTFALL = 2.5
"""By so many standard errors, the test rows' coverage may fall short by chance."""


def _baseline_scores(search: VoteSearch, rows: JobRows, scorer: Scorer) -> dict[str, Scores]:
    baselines = baseline_predictions(
        search.goal_,
        rows.schema.plain,
        rows.train,
        rows.train[rows.target].to_numpy(),
        rows.weights(rows.train),
        rows.test,
        rows.seed,
        search.n_jobs,
    )
    return {name: scorer.score(predictions) for name, predictions in baselines.items()}


def _search_metrics(
    search: VoteSearch, scores: Scores, baselines: Mapping[str, Scores]
) -> dict[str, float]:
    """Gather the model's `scores` on the test rows, the baselines' scores, and some counts."""
    metrics = {f"test_{name}": value for name, value in scores.figures.items()}
    metrics[f"cv_{scores.scorer.metric.name}"] = search.cv_score_
    if search.unlimited_cv_score_ is not None:
        metrics[f"unlimited_cv_{scores.scorer.metric.name}"] = search.unlimited_cv_score_
    for baseline, its_scores in baselines.items():
        for name, value in its_scores.main_figures.items():
            if baseline != "cheapest" or name == "cost":
                metrics[f"baseline_{baseline}_{name}"] = value
    return metrics | {
        "members": len(search.model_.fitted),
        "evolved_features": len(search.features_),
        "fits": search.n_fits_,
        "failed_members": len(search.failures_),
    }


def describe_search(
    run: JobRun,
    search: VoteSearch,
    rows: JobRows,
    scores: Scores,
    history: Sequence[Generation],
    flags: SearchJobFlags,
    descent: pd.DataFrame | None,
) -> dict[str, float]:
    """Write the run's report and files, and return its metrics."""
    model, baselines = search.model_, _baseline_scores(search, rows, scores.scorer)
    metrics = _search_metrics(search, scores, baselines)
    for text in _notes(search, history):
        note(text)
    cautions = [*_cautions(run, search, rows), *_regression_cautions(model, metrics, scores)]
    for caution in (*cautions, *_loss_to_the_forest(scores, baselines["random_forest"])):
        warn(caution)
    importance, directions, test = None, [], rows.features(rows.test)
    if model.background is not None and (
        importance := mean_contributions(model.attribution(), test)
    ):
        columns = top_columns(model.attribution(), importance)
        directions = dependences(model.attribution(), test, columns, None)
    slice_by = sorted(checked_columns(flags.slice_by, rows.test.columns))
    card = ModelCard.of(scores, model.schema.plain, rows.test, slice_by, threshold_of(model))
    if slice_by:
        write_csv(card.slices, run.folder / "slices.csv")
    about = model_facts(model, run.id, flags.reference_rows > 0)
    report = ensemble_report(
        flags.model_name or "An ensemble",
        rows.target,
        search,
        history,
        card,
        baselines,
        rows.doubt,
        about,
        (importance, directions),
        descent,
    )
    run.write_report(report)
    if directions:
        write_csv(dependence_table(directions), run.folder / "dependence.csv")
    if descent is not None:
        write_csv(descent, run.folder / "descent.csv")
    write_vote_tree(run, model.tree)
    write_csv(search.leaderboard_, run.folder / "leaderboard.csv")
    if len(search.features_) or any(each.best_feature_fitness is not None for each in history):
        write_csv(search.features_, run.folder / "features.csv")
    if importance:
        write_csv(importance.table, run.folder / "importance.csv")
    if search.failures_:
        failures = pd.DataFrame(search.failures_.items(), columns=["member", "cause"])
        write_csv(failures, run.folder / "failures.csv")
    return metrics


def summary_lines(model: Ensemble, metrics: Mapping[str, float], scores: Scores) -> list[str]:
    def baselines(name: str) -> str:
        return ", ".join(
            f"{title} {score_text(metrics[f'baseline_{key}_{name}'])}"
            for key, title in BASELINE_TITLES.items()
            if f"baseline_{key}_{name}" in metrics
        )

    metric = scores.scorer.metric
    name = metric.name
    direction = "; lower is better" if metric.is_error else ""
    lines = [
        f"Test {name} {score_text(metrics[f'test_{name}'])} (search's own score "
        f"{score_text(metrics[f'cv_{name}'])}, {baselines(name)}){direction}."
    ]
    if "test_cost" in metrics and name != "cost":
        lines.insert(0, f"Test cost {metrics['test_cost']:.4f} a row ({baselines('cost')}).")
    if model.classes is not None:
        lines[0] += f" {scores.recall_sentence}"
    lines.append(decision_sentence(model))
    if "test_coverage" in metrics:
        lines[-1] += (
            f" The intervals hold {percent_text(metrics['test_coverage'])} of the test rows, and "
            f"are {number_text(metrics['test_interval_width'], 3)} wide on average."
        )
    return lines


def footprint_sentence(metrics: Mapping[str, float], name: str) -> str:
    """Say what the model costs to serve, and what its limits cost in the metric `name`."""
    latency, size = (number_text(metrics[key], 2) for key in ("row_latency_ms", "model_mb"))
    sentence = f"It answers a row in {latency} ms, and takes {size} MB."
    if f"unlimited_cv_{name}" not in metrics:
        return sentence
    limited, free = (score_text(metrics[f"{key}_{name}"]) for key in ("cv", "unlimited_cv"))
    if limited == free:
        return f"{sentence} The limits cost nothing in score."
    return f"{sentence} The limits cost: the search's own {name} is {limited}, and {free} without."


def write_vote_tree(run: JobRun, vote: tree.Tree) -> None:
    run.write("tree.json", tree.to_json(vote))
    run.write("tree.svg", vote_svg(vote))


def _notes(search: VoteSearch, history: Sequence[Generation]) -> Iterator[str]:
    settings = search.get_params()
    breeds = settings.get("max_features") and settings["voting"] != "hard"
    has_bred = any(each.best_feature_fitness is not None for each in history)
    if breeds and search.preset == "default" and search.generations != 0 and not has_bred:
        yield "The search ended before any feature was bred. Allow more time or `candidates`."
    if search.space is None and search.preset == "default":
        yield from (remedy for package, remedy in _OPTIONAL.items() if not can_load(package))
    if search.hit_time_limit_:
        yield "A time limit shaped this search, so the same seed may not reproduce it."


def _cautions(run: JobRun, search: VoteSearch, rows: JobRows) -> Iterator[str]:
    yield from search.inheritance_notes_
    if search.stopped_by_ == "interrupt":
        yield f"The search was interrupted; `resume='{run.id}'` continues it."
    if search.overran_:
        yield OVERTIME
    if search.model_.training_rows < len(rows.train):
        yield f"There was time to refit on only {search.model_.training_rows:,} rows."


def _loss_to_the_forest(scores: Scores, forest: Scores) -> Iterator[str]:
    metric = scores.scorer.selection_metric
    is_behind = scores.signed(metric) < forest.signed(metric)
    if is_behind and scores.lead_over(forest, metric).high < 0:
        ours, its = (score_text(each.value(metric)) for each in (scores, forest))
        yield (
            f"A plain random forest beats this model on the test rows, beyond chance: its "
            f"{metric.name} is {its}, and the model's is {ours}. Search for longer, or widen the "
            "space."
        )


def features_sentence(features: pd.DataFrame) -> str:
    best = "; ".join(features.feature[:_NAMED_FEATURES])
    more = len(features) - _NAMED_FEATURES
    return f"Evolved features: {best}{f'; and {more} more' if more > 0 else ''}."


def _regression_cautions(
    model: Ensemble, metrics: Mapping[str, float], scores: Scores
) -> Iterator[str]:
    if not isinstance(model, NumberEnsemble):
        return
    metric, promised = scores.scorer.metric, model.intervals.coverage
    ours, flat = (metric.shown(metrics[f"{k}_{metric.name}"]) for k in ("test", "baseline_mean"))
    if not ours > flat:
        yield "On the test rows, the model does no better than always saying the mean."
    chance = (promised * (1 - promised) * 1.25 / len(scores.y)) ** 0.5
    if metrics["test_coverage"] < promised - _SHORTFALL * chance:
        yield (
            f"The intervals hold only {percent_text(metrics['test_coverage'])} of the test rows, "
            "so those differ from the training rows. Do not rely on the intervals there."
        )
