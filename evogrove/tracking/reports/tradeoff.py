"""The report of a trade-off search."""

import pandas as pd

from evogrove.components.base.number_text import score_text
from evogrove.components.ensembles.words import decision_of
from evogrove.components.surrogates.subject import Subject
from evogrove.components.targets.measure_names import meaning_of, title_of
from evogrove.components.tradeoff.displays import display
from evogrove.components.tradeoff.search import TradeoffSearch
from evogrove.components.tradeoff.verdict import Verdict
from evogrove.tracking.reports import charts
from evogrove.tracking.reports.ensemble import vote_parts
from evogrove.tracking.reports.report import Figure, Finding, Report


def curve_table(search: TradeoffSearch) -> pd.DataFrame:
    return pd.DataFrame(
        [(trial.size, trial.algorithm, trial.score) for trial in search.curve_],
        columns=["size", "algorithm", "cv_score"],
    )


def tradeoff_report(
    data: str,
    label: str,
    search: TradeoffSearch,
    verdict: Verdict,
    searches: pd.DataFrame,
    examples: pd.DataFrame,
) -> Report:
    results = (*search.results_, search.white_, search.other_)
    trials = {trial.tree: trial for result in results for trial in result.trials}
    # A refitted model's true size replaces the one that its trial had on the folds.
    trials |= {trial.tree: trial for trial in (*search.curve_, *(each.best for each in results))}
    table = pd.DataFrame(
        [(t.algorithm, t.box, t.score, t.size) for t in trials.values()],
        columns=["algorithm", "box type", "validation score", "size"],
    )
    title = f"Does predicting {label} in {data} need a black box?"
    return Report(title, [_finding(verdict)], _figures(search, verdict)).filled(
        "tradeoff.html",
        search=search,
        chart=charts.tradeoff_chart(
            [(t.box, t.size, t.score) for t in trials.values()],
            [(each.best.size, each.best.score) for each in (search.white_, search.other_)],
            [(t.size, t.score) for t in search.curve_],
            search.trial_metric_,
        ),
        curve=curve_table(search).rename(columns={"cv_score": "validation score"}),
        shown=display(search.white_.model, examples, label),
        label=label,
        **vote_parts(search.other_.model.tree),
        decision=decision_of(search.other_.model, Subject(label).named),
        algorithms=table.sort_values("validation score", ascending=False).drop_duplicates(
            ["algorithm", "box type"]
        ),
        searches=searches.rename(columns=_heading),
    )


def _heading(column: str) -> str:
    rows, _, measure = column.partition("_")
    if rows in ("cv", "test"):
        return f"{'validation' if rows == 'cv' else rows} {title_of(measure)}"
    return column.replace("_", " ")


def _finding(verdict: Verdict) -> Finding:
    detail = verdict.sentence.removeprefix(verdict.headline).lstrip()
    if not verdict.conclusive:
        return Finding("unsure", verdict.headline, detail)
    return Finding("good" if verdict.recommend_white else "neutral", verdict.headline, detail)


def _figures(search: TradeoffSearch, verdict: Verdict) -> list[Figure]:
    name, (low, high) = search.metric_.name, verdict.interval
    return [
        Figure(
            f"White box's {title_of(name)}",
            score_text(verdict.white_score, 3),
            meaning_of(name),
            f"the other model {score_text(verdict.other_score, 3)}",
            search.metric_.is_error,
        ),
        Figure(
            "What it gives up",
            f"{verdict.loss:.3f}",
            f"95% interval: {low:.3f} to {high:.3f}",
            f"tolerance {search.tolerance:g}",
            lower_is_better=True,
        ),
        Figure(
            "White box's size",
            f"{search.white_.best.size:,}",
            "the parts that there are to read",
            f"the other model {search.other_.best.size:,}",
            lower_is_better=True,
        ),
    ]
