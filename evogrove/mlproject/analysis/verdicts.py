"""The verdicts of `evaluate` on the model, its explanation and its intervals, and its figures."""

from collections.abc import Iterator
from typing import NamedTuple

from evogrove.components.base.errors import quoted_list
from evogrove.components.base.number_text import percent_text, score_text
from evogrove.components.evaluation import drift
from evogrove.components.evaluation.decay import MIN_CLASS_ROWS, MIN_ROWS, Outcome, Trend, deciding
from evogrove.components.evaluation.explanation_check import ExplanationCheck
from evogrove.components.evaluation.scores import Estimate, Scores, rate
from evogrove.components.surrogates.subject import Subject
from evogrove.components.targets.target import Classes
from evogrove.mlproject.analysis.evaluation import Drift, Evaluation
from evogrove.mlproject.inputs.earlier_scores import EarlierScores
from evogrove.tracking.reports.measures import meaning_of, title_of
from evogrove.tracking.reports.report import Figure, Finding, Tone

_TONES: dict[Outcome, Tone] = {"holds": "good", "worse": "bad", "unknown": "unsure"}
_BY_CHANCE = {"roc_auc": 0.5, "r2": 0.0}
_NEW_GAPS = 0.01
"""A column that had no missing values is named once this share of its values is missing."""
_MAX_NAMED = 5


class Verdict(NamedTuple):
    outcome: Outcome
    headline: str
    detail: str = ""

    @property
    def finding(self) -> Finding:
        return Finding(_TONES[self.outcome], self.headline, self.detail)


def verdicts(found: Evaluation) -> dict[str, Verdict]:
    """Give the verdicts by the names of their tags. The first is the model's."""
    given = {"verdict": _on_the_model(found)}
    if found.explanation:
        given["explanation_verdict"] = _on_the_explanation(found.explanation, len(found.table))
    if found.card and found.promised:
        given["coverage_verdict"] = _on_coverage(found.card.scores, found.promised)
    return given


def findings(found: Evaluation, given: dict[str, Verdict]) -> list[Finding]:
    """Put the model's verdict first, and then whatever is worse."""
    first, *others = (verdict.finding for verdict in given.values())
    if found.drift:
        others.insert(0, _on_drift(found.drift, len(found.table)))
    if found.rivalry:
        summary, remarks = found.rivalry.comparison.summary, found.rivalry.remarks
        others.insert(0, Finding("neutral", summary, " ".join(remarks)))
    return [first, *sorted(others, key=lambda finding: finding.tone != "bad")]


def figures(found: Evaluation) -> Iterator[Figure]:
    if found.card:
        scores, then = found.card.scores, found.then
        for name in dict.fromkeys([scores.main.name, *_BY_CHANCE.keys() & scores.measures.keys()]):
            metric, baseline = scores.measures[name], "no earlier score"
            if then and name in then.scores:
                baseline = f"{score_text(then.scores[name], 3)} {then.when}"
            value = score_text(scores.value(metric), 3)
            yield Figure(title_of(name), value, meaning_of(name), baseline, metric.is_error)
    if found.explanation:
        trend, name = found.explanation.trends[0], "explanation_fidelity"
        baseline = f"{trend.then:.3f} when made"
        yield Figure(title_of(name), f"{trend.now.value:.3f}", meaning_of(name), baseline)
    if found.drift and len(found.table) >= drift.MIN_ROWS:
        name, value = "largest_drift", f"{found.drift.largest:.2f}"
        yield Figure(title_of(name), value, meaning_of(name), f"alarm from {drift.ALARM}", True)


def _on_the_model(found: Evaluation) -> Verdict:
    if not found.card:
        remedy = "Name their column with --target."
        if found.label:
            state = "empty" if found.label in found.table else "missing"
            remedy = f"The column {found.label!r} is {state}."
        return Verdict("unknown", "Unknown: these rows have no labels.", remedy)
    scores, then, named = found.card.scores, found.then, Subject(found.label).named
    name, value, low, high = scores.table.iloc[0]
    detail = (
        f"Its {title_of(name)} is {score_text(value, 3)} (95%: {score_text(low, 3)} to "
        f"{score_text(high, 3)}) on {len(scores.y):,} labelled rows."
    )
    fewest = len(scores.y)
    if isinstance(scores.target, Classes):
        classes = scores.per_class
        shown = classes.iloc[scores.scorer.positive]
        if len(classes) > 2 or not shown.rows:
            shown = classes.loc[classes.recall.idxmin()]
        detail += f" It finds {percent_text(shown.recall)} of {named(shown['class'])}."
        fewest = classes.rows.nlargest(2).min()
    if len(scores.y) < MIN_ROWS:
        return Verdict("unknown", "Unknown: there are too few labelled rows to tell.", detail)
    if not then or name not in then.scores:
        later = "Later evaluations are judged against this one."
        return Verdict("unknown", "Unknown: there is no earlier score.", f"{detail} {later}")
    trends = list(_trends(scores, then, Subject(found.label)))
    trend = deciding(trends)
    words = trend.words if trend is trends[0] else f"{title_of(trend.name)} {trend.words}"
    if trend.outcome == "worse":
        is_useless = any(t.now.low <= _BY_CHANCE[t.name] for t in trends if t.name in _BY_CHANCE)
        if then.held_out or is_useless:
            return Verdict("worse", f"Worse than {then.when}: {words}.", detail)
        flattered = "The model may have trained on the reference rows, which flatters it there."
        return Verdict("unknown", f"Unknown: {words} {then.when}.", f"{flattered} {detail}")
    if trend.outcome == "unknown" or fewest < MIN_CLASS_ROWS:
        cause = "rows of one class" if fewest < MIN_CLASS_ROWS else "rows to rule out a large fall"
        return Verdict("unknown", f"Unknown: {words}, with too few {cause}.", detail)
    if trend.fall.value > trend.margins[0]:
        detail += " Chance could explain the fall."
    return Verdict("holds", f"Holds: {words} {then.when}.", detail)


def _trends(scores: Scores, then: EarlierScores, subject: Subject) -> Iterator[Trend]:
    """Yield the main score's trend, and those that may show a loss which it hides."""
    growth = len(scores.y) / (then.rows or len(scores.y))
    for name, *estimate in scores.table.itertuples(index=False):
        if name in (scores.main.name, *_BY_CHANCE) and name in then.scores:
            yield Trend.of(scores.measures[name], Estimate(*estimate), then.scores[name], growth)
    if isinstance(scores.target, Classes):
        now = scores.per_class.iloc[scores.scorer.positive]
        if now.rows and (earlier := then.classes.get(now["class"])) and earlier["rows"]:
            recall = Estimate(now.recall, now.recall_low, now.recall_high)
            name = f"the share found of {subject.named(now['class'])} is"
            yield Trend(name, recall, earlier["recall"], now.rows / earlier["rows"], "rate")


def _on_the_explanation(check: ExplanationCheck, rows: int) -> Verdict:
    trend = deciding(check.trends)
    measure = "its fidelity" if trend is check.trends[0] else "its fidelity for the weakest class"
    outcome = "unknown" if rows < MIN_ROWS else trend.outcome
    headline = {
        "holds": "The explanation holds:",
        "worse": "The explanation is worse than when it was made:",
        "unknown": "Unknown whether the explanation holds:",
    }[outcome]
    detail = f"{measure} is {trend.words}."
    if outcome == "unknown":
        detail += " The rows are too few to tell."
    if not check.beats_majority:
        detail += " It does no better than one answer for all."
    return Verdict(outcome, headline, detail)


def _on_coverage(scores: Scores, promised: float) -> Verdict:
    rows, held = len(scores.y), scores.interval_figures["coverage"]
    _, low, high = rate("", round(held * rows), rows).values()
    trend = Trend(
        "coverage", Estimate(held, min(low, held), max(high, held)), promised, 0, "coverage"
    )
    outcome = "unknown" if rows < MIN_ROWS else trend.outcome
    headline = {
        "holds": "The intervals hold:",
        "worse": "The intervals are worse than promised:",
        "unknown": "Unknown whether the intervals hold:",
    }[outcome]
    share = f"{percent_text(held)} (95%: {percent_text(low)} to {percent_text(high)})"
    return Verdict(
        outcome,
        headline,
        f"they cover {share} of the rows, and should cover {percent_text(promised)}.",
    )


def _on_drift(found: Drift, rows: int) -> Finding:
    table, moved = found.columns, [each.title for each in found.moved]
    has_shifted = found.predictions >= drift.ALARM
    if rows < drift.MIN_ROWS and not moved and not has_shifted:
        return Finding("unsure", f"Drift is unknown: {rows:,} rows are too few to tell.")
    verb = "have drifted" if has_shifted else "are much as they were"
    detail = f"The predictions {verb} ({found.predictions:.2f})."
    gappy = table.movement[(table.missing_then == 0) & (table.missing_now >= _NEW_GAPS)]
    if names := [each.title for each in gappy]:
        detail += f" Values are missing for the first time in {quoted_list(names, _MAX_NAMED)}."
    headline = f"Drifted: {quoted_list(moved, _MAX_NAMED)}." if moved else "No column has drifted."
    return Finding("unsure" if moved or has_shifted or names else "neutral", headline, detail)
