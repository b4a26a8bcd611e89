"""The report of an ensemble search."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from evogrove.components.base.events import Generation
from evogrove.components.base.number_text import percent_text, score_text
from evogrove.components.ensembles.estimators.base import VoteSearch
from evogrove.components.ensembles.learners.catalogue import box_type
from evogrove.components.ensembles.picture import vote_card
from evogrove.components.ensembles.tree import Tree, by_influence, influence, is_mean
from evogrove.components.ensembles.words import description_of, name_of
from evogrove.components.evaluation.model_card import ModelCard
from evogrove.components.evaluation.scores import Scores
from evogrove.components.reasons.dependence import Dependence
from evogrove.components.reasons.importance import Importance
from evogrove.components.surrogates.subject import Subject
from evogrove.components.tables.glossary import titles_of
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.measure_names import meaning_of, title_of
from evogrove.components.targets.target import Classes
from evogrove.tracking.reports import charts
from evogrove.tracking.reports.report import Figure, Finding, Report, Tone

_LOW_RECALL = 0.5


def column_table(schema: Schema) -> pd.DataFrame:
    return pd.DataFrame(
        [(c.name, c.kind, c.note) for c in schema.columns], columns=["column", "taken as", "note"]
    )


def ensemble_report(
    name: str,
    label: str,
    search: VoteSearch,
    history: Sequence[Generation],
    card: ModelCard,
    baselines: Mapping[str, Scores],
    doubt: str,
    about: Mapping[str, str],
    effects: tuple[Importance | None, Sequence[Dependence]],
    lineage: pd.DataFrame | None,
    testing: Sequence[str],
    backtest: pd.DataFrame | None,
) -> Report:
    """`label` names the predicted column, and `doubt` says why the scores may flatter the model.

    `testing` says how the rows were split, and then what the `backtest` shows.
    """
    model, leaderboard, features = search.model_, search.leaderboard_, search.features_
    named = Subject(label).named
    titles, columns = titles_of(model.schema), column_table(model.schema)
    if titles:
        columns.insert(1, "shown as", columns.column.map(titles).fillna(""))
    finding = _finding(card.scores, baselines, label, doubt)
    if model.classes is not None:
        finding = finding._replace(detail=f"{finding.detail} {card.scores.found_sentence(named)}")
    figures = list(_figures(card.scores, baselines, named))
    findings = [finding]
    if testing[0]:
        findings.append(Finding("neutral", testing[0], " ".join(testing[1:])))
    return Report(f"{name}, which predicts {label}", findings, figures).filled(
        "ensemble.html",
        backtest=backtest,
        backtest_chart=None if backtest is None else charts.backtest_chart(backtest),
        named=named,
        chart=charts.fitness_chart(history),
        score_chart=charts.score_chart(history),
        feature_chart=charts.feature_chart(history),
        features=pd.DataFrame(
            {
                "feature": features.feature,
                "error removed": features.gain.map(percent_text, "ignore").fillna("inherited"),
                "used by": features.share_of_winner.map("{:.0%} of the vote".format),
            }
        ),
        lineage=lineage,
        importance=effects[0],
        directions=effects[1],
        **vote_parts(model.tree),
        card=card,
        titles=titles,
        beside={
            title: baselines[key].figures
            for key, title in (("random_forest", "random forest"), ("mean", "always the mean"))
            if key in baselines
        },
        cv_score=search.cv_score_,
        about=about,
        leaderboard=leaderboard,
        columns=columns,
    )


def vote_parts(tree: Tree) -> dict[str, object]:
    """Give what the macro `members` shows. A plain average needs no picture."""
    shares = influence(tree)
    return {
        "members": [
            (name_of(each), description_of(each), shares[each], box_type(each), str(each))
            for each in by_influence(tree)
        ],
        "vote": None if is_mean(tree) else vote_card(tree),
    }


def _finding(scores: Scores, baselines: Mapping[str, Scores], label: str, doubt: str) -> Finding:
    """Set the model against one answer for all rows, and against a plain random forest."""
    metric, named = scores.main, Subject(label).named
    constant = next(baselines[key] for key in ("cheapest", "majority", "mean") if key in baselines)
    if isinstance(scores.target, Classes):
        always = named(scores.target.names[constant.predicted[0]])
        shown, subject = metric, f"its {title_of(metric.name)} is"
    else:
        always, shown = "the mean", scores.measures["mae"]
        subject = f"its average miss of {label} is"
    ours, its = (score_text(each.value(shown), 3) for each in (scores, constant))
    detail = (
        f"On {len(scores.y):,} rows that it never saw, {subject} {ours}, against {its} for "
        f"always predicting {always}."
    )
    gain = scores.lead_over(constant, metric)
    if not gain.low > 0:
        return Finding(
            "unsure" if gain.value > 0 else "bad",
            f"The model is {'not surely' if gain.value > 0 else 'no'} better than always "
            f"predicting {always}.",
            f"Do not rely on it{' until more rows confirm it' if gain.value > 0 else ''}. {detail}",
        )
    lead = scores.lead_over(baselines["random_forest"], metric)
    standing = "ahead of" if lead.low > 0 else "behind" if lead.high < 0 else "level with"
    tone: Tone = "unsure" if lead.high < 0 else "good"
    headline = f"The model works, and is {standing} a standard model (a random forest)."
    if doubt:
        return Finding("unsure", "The scores may flatter this model.", doubt)
    if isinstance(scores.target, Classes):
        weakest = scores.per_class.loc[scores.per_class.recall.idxmin()]
        if weakest.recall < _LOW_RECALL:
            missed = f"It misses {percent_text(1 - weakest.recall)} of {named(weakest['class'])}."
            return Finding("unsure", f"{headline} {missed}", detail)
    return Finding(tone, headline, detail)


def _figures(
    scores: Scores, baselines: Mapping[str, Scores], named: Callable[[object], str]
) -> Iterator[Figure]:
    def figure(name: str) -> Figure:
        metric = scores.measures[name]
        ours, its = (score_text(each.value(metric), 3) for each in (scores, forest))
        baseline = f"random forest {its}"
        if "mean" in baselines and metric.is_error:
            baseline += f", always the mean {score_text(baselines['mean'].value(metric), 3)}"
        return Figure(title_of(name), ours, meaning_of(name), baseline, metric.is_error)

    main, forest = scores.main.name, baselines["random_forest"]
    yield figure(main)
    if isinstance(scores.target, Classes):
        ours, its = (each.per_class.iloc[scores.scorer.positive] for each in (scores, forest))
        for name in ("recall", "precision"):
            if name != main and not np.isnan(ours[name]):
                title = f"{title_of(name)}, {named(ours['class'])}"
                baseline = "none" if np.isnan(its[name]) else percent_text(its[name])
                yield Figure(
                    title, percent_text(ours[name]), meaning_of(name), f"random forest {baseline}"
                )
    yield from (figure(x) for x in ("roc_auc", "mae", "r2") if x != main and x in scores.measures)
