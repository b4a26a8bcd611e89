"""The reports of the searches and of an explanation, as self-contained HTML pages."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from evogrove.components.base.events import Generation
from evogrove.components.base.number_text import percent_text
from evogrove.components.ensembles.learners.catalogue import box_type
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.ensembles.picture import vote_svg
from evogrove.components.ensembles.tree import influence
from evogrove.components.evaluation.comparison import Comparison
from evogrove.components.evaluation.model_card import ModelCard
from evogrove.components.reasons.dependence import Dependence
from evogrove.components.reasons.importance import Importance
from evogrove.components.surrogates.assessment.held_out import Assessment
from evogrove.components.surrogates.changes import RuleChanges
from evogrove.components.surrogates.explainer import SurrogateExplainer
from evogrove.components.surrogates.picture import (
    class_mixes,
    surrogate_card,
)
from evogrove.components.surrogates.rules import points, rules, score_names
from evogrove.components.surrogates.search.front import FrontPoint
from evogrove.components.surrogates.tree import has_formula
from evogrove.components.tables.schema import Schema
from evogrove.components.tradeoff.displays import display
from evogrove.components.tradeoff.search import TradeoffSearch
from evogrove.components.tradeoff.verdict import Verdict
from evogrove.tracking.reports import charts
from evogrove.tracking.reports.pages import PAGES

_CLASS_HEADINGS = {
    "class": "class", "rows": "model says", "claimed": "tree says", "found": "both say",
    "recall": "recall", "precision": "precision",
}  # fmt: skip


def column_table(schema: Schema) -> pd.DataFrame:
    return pd.DataFrame(
        [(c.name, c.kind, c.note) for c in schema.columns], columns=["column", "taken as", "note"]
    )


def ensemble_report(
    title: str,
    model: Ensemble,
    figures: Mapping[str, float],
    notes: Sequence[str],
    history: Sequence[Generation],
    card: ModelCard,
    about: Mapping[str, str],
    leaderboard: pd.DataFrame,
    features: pd.DataFrame,
    importance: Importance | None,
    descent: pd.DataFrame | None,
    directions: Sequence[Dependence],
) -> str:
    marks = np.where(leaderboard.winner, "★ winner: ", "")
    leaderboard = leaderboard.assign(candidate=marks + leaderboard.candidate).drop(columns="winner")
    members = [
        (str(member), share, box_type(member)) for member, share in influence(model.tree).items()
    ]
    return PAGES.get_template("ensemble.html").render(
        title=title,
        figures=figures,
        notes=notes,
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
        descent=descent,
        directions=directions,
        tree=Markup(vote_svg(model.tree)),
        members=pd.DataFrame(members, columns=["member", "share of the vote", "box type"]),
        card=card,
        about=about,
        leaderboard=leaderboard.rename(columns=lambda name: name.replace("_", " ")),
        columns=column_table(model.schema),
        importance=importance,
    )


def front_table(explainer: SurrogateExplainer, assessments: Sequence[Assessment]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "complexity": point.complexity,
            "leaves": point.leaves,
            "validation_fidelity": point.fidelity,
            "test_fidelity": assessment.fidelity,
            "chosen": point.model is explainer.model_,
            "validation_balanced_fidelity": point.by_class and point.by_class.balanced,
            "test_balanced_fidelity": assessment.balanced_fidelity,
            "test_class_fidelity": assessment.class_fidelity,
        }
        for point, assessment in zip(explainer.front_, assessments, strict=True)
    )


def explanation_report(
    title: str,
    explainer: SurrogateExplainer,
    assessments: Sequence[Assessment],
    notes: Sequence[str],
    change: tuple[Comparison, str] | None = None,
    importance: Importance | None = None,
    since: tuple[Sequence[str], RuleChanges, str | None] | None = None,
    directions: Sequence[Dependence] = (),
) -> str:
    """`assessments` are those of the explainer's front, and `importance` is the model's.

    `change` is against an earlier version, with a remark. `since` compares the rules with an
    earlier tree's: in sentences, in detail, and with a link to its report.
    """
    front, regression = front_table(explainer, assessments), explainer.classes_ is None
    return PAGES.get_template("explanation.html").render(
        title=title,
        regression=regression,
        notes=notes,
        chart=charts.front_chart(
            front.complexity.tolist(),
            front.test_fidelity.tolist(),
            None if regression else front.test_balanced_fidelity.tolist(),
            int(front.chosen.argmax()),
        ),
        panels=[
            _panel(point, assessment) | {"chosen": chosen}
            for point, assessment, chosen in zip(
                explainer.front_, assessments, front.chosen, strict=True
            )
        ],
        change=change,
        since=since,
        directions=directions,
        importance=importance,
    )


def _panel(point: FrontPoint, assessment: Assessment) -> dict[str, Any]:
    model, scores = point.model, score_names(point.model.tree)
    per_leaf = assessment.per_leaf.to_dict("records")
    return {
        "point": point,
        "assessment": assessment,
        "card": surrogate_card(model),
        "rules": list(zip(rules(model, scores), class_mixes(model), per_leaf, strict=True)),
        "scores": {name: points(score, model.schema) for score, name in scores.items()},
        "has_formula": has_formula(model.tree),
        "classes": assessment.per_class[list(_CLASS_HEADINGS)].rename(columns=_CLASS_HEADINGS),
    }


def curve_table(search: TradeoffSearch) -> pd.DataFrame:
    return pd.DataFrame(
        [(trial.size, trial.algorithm, trial.score) for trial in search.curve_],
        columns=["size", "algorithm", "cv_score"],
    )


def tradeoff_report(
    title: str,
    search: TradeoffSearch,
    verdict: Verdict,
    searches: pd.DataFrame,
    examples: pd.DataFrame,
) -> str:
    trials = {
        trial.tree: trial
        for result in (*search.results_, search.white_, search.other_)
        for trial in result.trials
    }
    trials |= {trial.tree: trial for trial in search.curve_}
    finalists = [trials[result.best.tree] for result in (search.white_, search.other_)]
    shown = display(search.white_.model, examples)
    table = pd.DataFrame(
        [(t.algorithm, t.box, t.score, t.size) for t in trials.values()],
        columns=["algorithm", "box type", "validation score", "size"],
    )
    return PAGES.get_template("tradeoff.html").render(
        title=title,
        search=search,
        verdict=verdict,
        chart=charts.tradeoff_chart(
            [(t.box, t.size, t.score) for t in trials.values()],
            [(t.size, t.score) for t in finalists],
            [(t.size, t.score) for t in search.curve_],
            search.trial_metric_,
        ),
        curve=curve_table(search).rename(columns={"cv_score": "validation score"}),
        shown=shown,
        other=Markup(vote_svg(search.other_.model.tree)),
        algorithms=table.sort_values("validation score", ascending=False).drop_duplicates(
            ["algorithm", "box type"]
        ),
        searches=searches.rename(columns=lambda name: name.replace("_", " ")),
    )
