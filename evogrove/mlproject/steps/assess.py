"""Assesses a finished search on the test rows: its metrics, gates, files and report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from mlflow.entities import Run

from evogrove.components.base.budget import OVERTIME
from evogrove.components.base.errors import quoted_list
from evogrove.components.base.events import Generation
from evogrove.components.base.judge import judge, reaches
from evogrove.components.base.number_text import number_text, percent_text, score_text
from evogrove.components.ensembles import tree
from evogrove.components.ensembles.estimators.base import VoteSearch
from evogrove.components.ensembles.members.footprint import model_mb, row_latency_ms
from evogrove.components.ensembles.model import Ensemble, NumberEnsemble
from evogrove.components.ensembles.monotone import TOLERANCE, worst_reversals
from evogrove.components.ensembles.picture import vote_svg
from evogrove.components.ensembles.spaces.loading import can_load
from evogrove.components.evaluation.baselines import BASELINE_TITLES, baseline_predictions
from evogrove.components.evaluation.error_rules import find_error_rules
from evogrove.components.evaluation.group_ratios import (
    favourable_answers,
    group_ratios,
    lowest_in_words,
)
from evogrove.components.evaluation.model_card import ModelCard
from evogrove.components.evaluation.scores import Scores
from evogrove.components.tables.glossary import titles_of
from evogrove.mlproject.steps.backtest import Backtest
from evogrove.mlproject.steps.bars import Bars, at_most
from evogrove.mlproject.steps.effects import Effects, column_effects
from evogrove.mlproject.steps.findings import Findings
from evogrove.mlproject.steps.gates import Checks, Gates
from evogrove.mlproject.steps.model_facts import decision_sentence, monotone_words
from evogrove.mlproject.steps.split import Split
from evogrove.registry import lineage, ui_links
from evogrove.registry.packaging.mlflow_model import model_tags
from evogrove.tracking.progress import note, warn
from evogrove.tracking.reports.ensemble import ensemble_report

_NO_OPENMP = (
    "does not load, which costs accuracy. Install OpenMP: libgomp1 on Debian, or libomp on macOS."
)
_OPTIONAL = {
    "catboost": "CatBoost is not installed, so it was not tried. The `catboost` extra adds it.",
    "lightgbm": f"LightGBM {_NO_OPENMP}",
    "xgboost": f"XGBoost {_NO_OPENMP}",
}
_NAMED_FEATURES = 3
_NAMED_ANCESTORS = 6


@dataclass(frozen=True)
class Searched:
    """A fitted `estimator`, and the `scores` of its model on the `split`'s test rows.

    `model` is the one to publish, which may have been refitted on the test rows too.
    """

    estimator: VoteSearch
    split: Split
    history: Sequence[Generation]
    scores: Scores
    model: Ensemble
    parent: lineage.Parent | None
    backtest: Backtest | None

    @property
    def has_learnt_test_rows(self) -> bool:
        return self.model.fitted is not self.estimator.model_.fitted


def assess(
    searched: Searched,
    title: str,
    bars: Bars,
    slice_by: Sequence[str],
    favourable_class: object,
    about: Mapping[str, str],
    more_checks: Checks,
) -> tuple[Findings, Effects]:
    """Assess the model. Also return the columns' effects, which its explanation shows too."""
    search, split, scores, model = (
        searched.estimator, searched.split, searched.scores, searched.model,
    )  # fmt: skip
    metric, test = scores.scorer.metric, split.features(split.test)
    baselines = _baseline_scores(search, split, scores)
    metrics = _metrics(searched, baselines)
    for text in _notes(search, searched.history):
        note(text)
    for caution in _cautions(searched, baselines):
        warn(caution)
    checks = bars.on_score(metric, metrics[f"test_{metric.name}"])
    checks += at_most("test_cost", metrics.get("test_cost", np.inf), bars.max_cost)
    checks += at_most("row_latency_ms", metrics["row_latency_ms"], bars.max_latency)
    checks += at_most("model_mb", metrics["model_mb"], bars.max_size)
    lines = [*_score_lines(model, metrics, scores), _footprint_sentence(metrics, metric.name)]
    effects = Effects()
    if search.model_.background is not None:
        effects = column_effects(search.model_.attribution(), test)
    error_rules = find_error_rules(model.schema.plain, split.test, scores.row_errors)
    card = ModelCard.of(scores, split.test, slice_by, error_rules, model.threshold)
    files = vote_files(model.tree) | effects.files | {"leaderboard.csv": search.leaderboard_}
    ancestry, forward, titles = None, searched.backtest, titles_of(model.schema)
    ancestors = list(lineage.ancestors(searched.parent.reference)) if searched.parent else []
    if forward:
        files["backtest.csv"] = forward.table
        lines[1:1] = forward.lines
    if ancestors:
        files["descent.csv"] = ancestry = _ancestry(ancestors, scores)
        lines.append(_ancestry_sentence(ancestry))
    if len(search.features_):
        lines.append(_features_sentence(search.features_))
    if len(search.features_) or _has_bred(searched.history):
        files["features.csv"] = search.features_
    if model.monotone:
        reversals = worst_reversals(model, test)
        metrics["monotone_reversal"] = max(reversals.values())
        miss, kept = _on_monotone(model, reversals)
        checks.append(miss)
        lines.append(miss or kept)
    if slice_by:
        files["slices.csv"] = card.slices
    ratios = group_ratios(
        split.test, slice_by, scores.predicted,
        favourable_answers(scores.target, favourable_class, bars.min_group_ratio is not None),
        scores.scorer.groups,
    )  # fmt: skip
    checks += bars.on_group_ratios(ratios)
    if len(ratios):
        files["group_ratios.csv"], metrics["group_ratio"] = ratios, ratios.ratio.min()
        lines.append(lowest_in_words(ratios, titles))
    if search.failures_:
        files["failures.csv"] = pd.DataFrame(search.failures_.items(), columns=["member", "cause"])
    report = ensemble_report(
        title, split.rows.target, search, searched.history, card, baselines, split.doubt, about,
        effects, ancestry, [split.structure.reason, *(forward.lines if forward else ())],
        forward.table if forward else None,
    ).filled("group_ratios.html", ratios=ratios, titles=titles)  # fmt: skip
    tags = model_tags(model) | {
        "evogrove.libraries": ",".join(search.libraries_),
        "evogrove.hit_time_limit": search.hit_time_limit_,
    }
    gates = Gates((*checks, *more_checks), "model")
    links = {
        f"Ancestor {uri.removeprefix('models:/')}": ui_links.run_page(run.info.run_id)
        for uri, run in ancestors[:_NAMED_ANCESTORS]
        if run
    }
    return Findings(metrics, files, lines, report, gates, tags, links), effects


def vote_files(vote: tree.Tree) -> dict[str, str | pd.DataFrame]:
    return {"tree.json": tree.to_json(vote), "tree.svg": vote_svg(vote)}


def _baseline_scores(search: VoteSearch, split: Split, scores: Scores) -> dict[str, Scores]:
    train = split.train
    baselines = baseline_predictions(
        search.goal_, split.schema.plain, train, split.labels(train).to_numpy(),
        split.weights(train), split.test, split.seed, search.n_jobs,
    )  # fmt: skip
    return {name: scores.scorer.score(predictions) for name, predictions in baselines.items()}


def _metrics(searched: Searched, baselines: Mapping[str, Scores]) -> dict[str, float]:
    search, scores, model = searched.estimator, searched.scores, searched.model
    metrics = {f"test_{name}": value for name, value in scores.figures.items()}
    metrics[f"cv_{scores.scorer.metric.name}"] = search.cv_score_
    if search.unlimited_cv_score_ is not None:
        metrics[f"unlimited_cv_{scores.scorer.metric.name}"] = search.unlimited_cv_score_
    for baseline, its_scores in baselines.items():
        for name, value in its_scores.main_figures.items():
            if baseline != "cheapest" or name == "cost":
                metrics[f"baseline_{baseline}_{name}"] = value
    latency = search.row_latency_ms_
    if searched.has_learnt_test_rows:
        latency = row_latency_ms(model, searched.split.test, passes=5)
    return metrics | {
        "training_rows": model.training_rows,
        "members": len(model.fitted),
        "evolved_features": len(search.features_),
        "fits": search.n_fits_,
        "failed_members": len(search.failures_),
        "row_latency_ms": latency,
        "model_mb": model_mb(model),
    }


def _score_lines(model: Ensemble, metrics: Mapping[str, float], scores: Scores) -> list[str]:
    def baselines(name: str) -> str:
        return ", ".join(
            f"{title} {score_text(metrics[f'baseline_{key}_{name}'])}"
            for key, title in BASELINE_TITLES.items()
            if f"baseline_{key}_{name}" in metrics
        )

    name = scores.scorer.metric.name
    direction = "; lower is better" if scores.scorer.metric.is_error else ""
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


def _footprint_sentence(metrics: Mapping[str, float], name: str) -> str:
    """Say what the model costs to serve, and what its limits cost in the metric `name`."""
    latency, size = (number_text(metrics[key], 2) for key in ("row_latency_ms", "model_mb"))
    sentence = f"It answers a row in {latency} ms, and takes {size} MB."
    if f"unlimited_cv_{name}" not in metrics:
        return sentence
    limited, free = (score_text(metrics[f"{key}_{name}"]) for key in ("cv", "unlimited_cv"))
    if limited == free:
        return f"{sentence} The limits cost nothing in score."
    return f"{sentence} The limits cost: the search's own {name} is {limited}, and {free} without."


def _features_sentence(features: pd.DataFrame) -> str:
    best = "; ".join(features.feature[:_NAMED_FEATURES])
    more = len(features) - _NAMED_FEATURES
    return f"Evolved features: {best}{f'; and {more} more' if more > 0 else ''}."


def _ancestry(ancestors: Sequence[tuple[str, Run | None]], scores: Scores) -> pd.DataFrame:
    """List the ancestors, oldest first, and then this model. Each has its own test score."""
    key = f"test_{scores.scorer.metric.name}"
    rows = [(uri, run.data.metrics.get(key) if run else None) for uri, run in ancestors]
    last = ("this model", scores.value(scores.scorer.metric))
    return pd.DataFrame([*rows[::-1], last], columns=["model", key]).astype({key: float})


def _ancestry_sentence(table: pd.DataFrame) -> str:
    steps = [
        model if pd.isna(score) else f"{model} ({score_text(score)})"
        for model, score in table.itertuples(index=False)
    ]
    if len(steps) > _NAMED_ANCESTORS:
        steps[:-_NAMED_ANCESTORS] = ["…"]
    return f"Lineage, each with its own {table.columns[1]}: {' → '.join(steps)}."


def _on_monotone(model: Ensemble, reversals: Mapping[str, float]) -> tuple[str | None, str]:
    """Give the miss of the gate, if there is one, and the sentence for a pass."""
    broken = [name for name, reversal in reversals.items() if reversal > TOLERANCE]
    miss = f"The {model.output_words} moves the wrong way along {quoted_list(broken)}."
    kept = f"Swept over held-out rows, the {monotone_words(model)}."
    return miss if broken else None, kept


def _has_bred(history: Sequence[Generation]) -> bool:
    return any(each.best_feature_fitness is not None for each in history)


def _notes(search: VoteSearch, history: Sequence[Generation]) -> Iterator[str]:
    breeds = getattr(search, "max_features", 0) and search.voting != "hard"
    if breeds and search.preset == "default" and search.generations != 0 and not _has_bred(history):
        yield "The search ended before any feature was bred. Allow more time or `candidates`."
    if search.space is None and search.preset == "default":
        yield from (remedy for package, remedy in _OPTIONAL.items() if not can_load(package))
    if search.hit_time_limit_:
        yield "A time limit shaped this search, so the same seed may not reproduce it."


def _cautions(searched: Searched, baselines: Mapping[str, Scores]) -> Iterator[str]:
    search, scores = searched.estimator, searched.scores
    yield from search.inheritance_notes_
    if search.overran_:
        yield OVERTIME
    if search.model_.training_rows < len(searched.split.train):
        yield f"There was time to refit on only {search.model_.training_rows:,} rows."
    metric, forest = scores.scorer.selection_metric, baselines["random_forest"]
    if isinstance(search.model_, NumberEnsemble):
        if not scores.signed(metric) > baselines["mean"].signed(metric):
            yield "On the test rows, the model does no better than always predicting the mean."
        coverage = scores.coverage
        if reaches(coverage.widened(1.4), search.model_.intervals.coverage) == "worse":
            advice = (
                "The intervals were widened to fit."
                if searched.backtest
                else "Do not rely on the intervals there."
            )
            yield (
                f"The intervals hold only {percent_text(coverage.value)} of the test rows' true "
                f"values, so those rows differ from the training rows. {advice}"
            )
    is_behind = scores.signed(metric) < forest.signed(metric)
    if is_behind and judge(forest.lead_over(scores, metric), margin=0) == "worse":
        ours, its = (score_text(each.value(metric)) for each in (scores, forest))
        yield (
            f"A plain random forest beats this model on the test rows, beyond chance: its "
            f"{metric.name} is {its}, and the model's is {ours}. Search for longer, or widen the "
            "space."
        )
