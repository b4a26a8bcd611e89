"""The report of an explanation."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd

from evogrove.components.base.number_text import score_text
from evogrove.components.evaluation.comparison import Comparison
from evogrove.components.reasons.dependence import Dependence
from evogrove.components.reasons.importance import Importance
from evogrove.components.surrogates.assessment.drawn import DrawnVerdict
from evogrove.components.surrogates.assessment.held_out import Assessment
from evogrove.components.surrogates.assessment.standing import Standing
from evogrove.components.surrogates.assessment.tables import TrueRate, typical_miss
from evogrove.components.surrogates.changes import RuleChanges
from evogrove.components.surrogates.explainer import SurrogateExplainer
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.picture import leaf_cards, tree_card
from evogrove.components.surrogates.rules import points, rules, score_names
from evogrove.components.surrogates.search.front import FrontPoint
from evogrove.components.surrogates.short_rules import leaves_within, who_gets_what
from evogrove.components.targets.measure_names import meaning_of, title_of
from evogrove.tracking.reports import charts
from evogrove.tracking.reports.report import Figure, Finding, Report, Tone

_TONES: dict[Standing, Tone] = {
    "faithful": "good", "unfaithful": "bad", "close": "unsure", "unchecked": "unsure",
}  # fmt: skip
_CLASS_HEADINGS = {
    "class": "class", "rows": "model predicts", "claimed": "tree predicts", "found": "both do",
    "recall": "recall", "precision": "precision",
}  # fmt: skip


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
    truth: Callable[[Surrogate], Sequence[TrueRate]] = lambda tree: (),
    effects: tuple[Importance | None, Sequence[Dependence]] = (None, ()),
    change: tuple[Comparison, str] | None = None,
    since: tuple[Sequence[str], RuleChanges, bool] | None = None,
) -> Report:
    """`assessments` are those of the explainer's front, and `truth` gives a tree's true rates.

    `change` is against an earlier version, with a remark. `since` compares the rules with an
    earlier tree's: in sentences, in detail, and with whether the run links its report.
    """
    front, model = front_table(explainer, assessments), explainer.model_
    chosen, regression = int(front.chosen.argmax()), model.classes is None
    pairs = zip(explainer.front_, assessments, strict=True)
    panels = [_panel(point, assessment, truth(point.model)) for point, assessment in pairs]
    assessment = assessments[chosen]
    headline, *reliance = assessment.sentences[:2]
    detail = " ".join(["The tree explains the model in a few rules.", *reliance])
    findings = [Finding(_TONES[assessment.standing], headline, detail)]
    if since:
        first, *rest = since[0]
        findings.append(Finding("neutral", first, " ".join(rest)))
    return Report(title, findings, list(_figures(assessment, model))).filled(
        "explanation.html",
        named=model.subject.named,
        regression=regression,
        answers=[
            (each, [assessment.per_leaf.iloc[leaves] for leaves in leaves_within(model, each)])
            for each in who_gets_what(model)
        ],
        chart=charts.front_chart(
            front.complexity.tolist(),
            front.test_fidelity.tolist(),
            None if regression else front.test_balanced_fidelity.tolist(),
            chosen,
        ),
        panels=panels,
        chosen=panels[chosen],
        change=change,
        since=since,
        importance=effects[0],
        directions=effects[1],
    )


def drawn_report(title: str, model: Surrogate, verdict: DrawnVerdict) -> Report:
    """The report of a tree that has met no real row, and so has no counts or shares to show."""
    assessment, (opening, *details) = verdict.assessment, verdict.sentences
    finding = Finding(_TONES[verdict.standing], opening, " ".join(details))
    figure = Figure(
        "Fidelity on made-up rows",
        f"{assessment.fidelity:.3f}",
        meaning_of("fidelity"),
        f"an ordinary tree {assessment.cart_fidelity:.3f}",
    )
    figures = [figure, _miss_figure(assessment)] if model.classes is None else [figure]
    cards = leaf_cards(model, assessment.per_leaf.weak.tolist())
    return Report(title, [finding], figures).filled(
        "drawn_explanation.html",
        regression=model.classes is None,
        card=tree_card(model.tree, model.schema, iter(cards)),
        rules=rules(model),
    )


def _figures(assessment: Assessment, model: Surrogate) -> Iterator[Figure]:
    def figure(name: str, value: float, baseline: str) -> Figure:
        return Figure(title_of(name), f"{value:.3f}", meaning_of(name), baseline)

    if model.classes is None:
        yield _miss_figure(assessment)
    ordinary = "an ordinary tree {:.3f}".format
    yield figure("fidelity", assessment.fidelity, ordinary(assessment.cart_fidelity))
    if model.classes is not None:
        baseline = ordinary(assessment.cart_balanced_fidelity)
        yield figure("balanced_fidelity", assessment.balanced_fidelity, baseline)


def _miss_figure(assessment: Assessment) -> Figure:
    return Figure(
        title_of("explanation_miss"),
        score_text(typical_miss(assessment.per_leaf), 3),
        meaning_of("explanation_miss"),
        f"always the mean {score_text(assessment.spread, 3)}",
        lower_is_better=True,
    )


def _panel(point: FrontPoint, assessment: Assessment, truth: Sequence[TrueRate]) -> dict[str, Any]:
    model, scores = point.model, score_names(point.model.tree)
    cards = leaf_cards(model, assessment.per_leaf.weak.tolist(), truth)
    per_leaf = assessment.per_leaf.to_dict("records")
    return {
        "point": point,
        "assessment": assessment,
        "card": tree_card(model.tree, model.schema, iter(cards)),
        "rules": list(zip(rules(model, scores), cards, per_leaf, strict=True)),
        "scores": {name: points(score, model.schema) for score, name in scores.items()},
        "has_weekday": any(
            model.schema.features[n].date_part == "weekday" for n in model.used_features
        ),
        "divides": any("÷" in rule.condition for rule in rules(model)),
        "classes": assessment.per_class[list(_CLASS_HEADINGS)].rename(columns=_CLASS_HEADINGS),
    }
