"""The verdicts of `evaluate` on the model, its explanation and its intervals, and its figures."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evogrove.components.base.errors import quoted_list
from evogrove.components.base.judge import Estimate, Outcome
from evogrove.components.base.number_text import percent_text, score_text
from evogrove.components.evaluation import drift
from evogrove.components.evaluation.degradation import (
    COVERAGE_MARGIN,
    MIN_CLASS_ROWS,
    MIN_ROWS,
    Trend,
    deciding,
    margin_of,
    recall_trends,
)
from evogrove.components.evaluation.estimated_scores import EstimatedScores
from evogrove.components.evaluation.explanation_check import ExplanationCheck
from evogrove.components.evaluation.group_ratios import lowest_in_words
from evogrove.components.evaluation.scores import Scores
from evogrove.components.surrogates.assessment.fidelity import FAITHFUL, RELIABLE
from evogrove.components.surrogates.subject import Subject
from evogrove.components.targets.measure_names import meaning_of, title_of
from evogrove.components.targets.target import Classes
from evogrove.mlproject.steps.earlier_scores import EarlierScores
from evogrove.mlproject.steps.evaluation import Drift, Evaluation
from evogrove.tracking.reports.report import Figure, Finding, Tone

_TONES: dict[Outcome, Tone] = {"holds": "good", "worse": "bad", "unknown": "unsure"}
_ADVICE: dict[Outcome, str] = {
    "holds": "You can keep relying on it.",
    "worse": "Do not rely on its earlier score; check the rows, and train again.",
    "unknown": "These rows do not confirm that it can be relied on.",
}
_BY_CHANCE = {"roc_auc": 0.5, "r2": 0.0}
_NEWLY_MISSING = 0.01
"""A column that had no missing values is named once this share of its values is missing."""
_BARS = (FAITHFUL, RELIABLE)
"""What a faithful tree needs overall, and for its weakest class."""
_MAX_NAMED = 5
MANY_REPEATED = 0.1
"""With this share of rows that the model may have trained on, it cannot be said to hold."""
_HARDLY_FOUND = 0.2
_ONE_SIDED = 0.5
"""A bias is named once it makes up this share of the average miss."""
_FEW_GROUPS = 8
_MANY_TIMES = 4
"""With so many times the earlier rows, more new ones hardly narrow the interval of a fall."""


class Verdict(NamedTuple):
    """An outcome in words. What holds is good news only if it `was_sound` to begin with."""

    outcome: Outcome
    headline: str
    detail: str = ""
    was_sound: bool = True

    @property
    def finding(self) -> Finding:
        tone = "neutral" if self.outcome == "holds" and not self.was_sound else _TONES[self.outcome]
        return Finding(tone, self.headline, self.detail)


def verdicts(found: Evaluation) -> dict[str, Verdict]:
    """Give the verdicts by the names of their tags. The first is the model's."""
    first = _on_the_model(found)
    given = {"verdict": first._replace(detail=f"{_ADVICE[first.outcome]} {first.detail}")}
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
    if len(found.group_ratios):
        others.append(Finding("neutral", lowest_in_words(found.group_ratios, found.titles)))
    if found.estimated and found.estimated.measures:
        others.insert(len(others) if found.card else 0, _on_the_estimate(found.estimated))
    if found.rivalry:
        summary, remarks = found.rivalry.comparison.summary, found.rivalry.remarks
        others.insert(0, Finding("neutral", summary, " ".join(remarks)))
    return [first, *sorted(others, key=lambda finding: finding.tone != "bad")]


def figures(found: Evaluation) -> Iterator[Figure]:
    if found.card:
        scores, then = found.card.scores, found.then
        seconds = (name for name in ("roc_auc", "mae") if name in scores.measures)
        for name in dict.fromkeys([scores.main.name, *seconds]):
            metric, baseline = scores.measures[name], "no earlier score"
            if then and name in then.scores:
                baseline = f"{score_text(then.scores[name], 3)} {then.when}"
            value = score_text(scores.value(metric), 3)
            yield Figure(title_of(name), value, meaning_of(name), baseline, metric.is_error)
    if found.explanation and found.explanation.misses:
        (now, was), name = found.explanation.misses, "explanation_miss"
        baseline = "no earlier figure" if np.isnan(was) else f"{score_text(was, 3)} when made"
        yield Figure(title_of(name), score_text(now, 3), meaning_of(name), baseline, True)
    elif found.explanation:
        trend, name = found.explanation.trends[0], "explanation_fidelity"
        baseline = f"{trend.then.value:.3f} when made"
        yield Figure(title_of(name), f"{trend.now.value:.3f}", meaning_of(name), baseline)
    if found.drift and len(found.table) >= drift.MIN_ROWS:
        name, value = "largest_drift", f"{found.drift.largest:.2f}"
        yield Figure(title_of(name), value, meaning_of(name), f"alarm from {drift.ALARM}", True)


def _on_the_model(found: Evaluation) -> Verdict:
    if not found.card:
        remedy = "Name their column with `target`."
        if found.label:
            state = "empty" if found.has_label_column else "missing"
            remedy = f"The column {found.label!r} is {state}."
        return Verdict("unknown", "Unknown: these rows have no labels.", remedy)
    scores, then = found.card.scores, found.then
    detail = " ".join(_evidence(scores, found))
    if len(scores.y) < MIN_ROWS:
        return Verdict("unknown", "Unknown: there are too few labelled rows to tell.", detail)
    if not then or scores.main.name not in then.scores:
        later = "Later evaluations are judged against this one."
        return Verdict("unknown", "Unknown: there is no earlier score.", f"{detail} {later}")
    trends = list(model_trends(scores, then, Subject(found.label)))
    trend, outcome = deciding(trends)
    subject = trend.name if trend.is_rate else f"its {title_of(trend.name)}"
    words = f"{subject} is {trend.words}"
    if found.missing_groups:
        remedy = (
            f"Add that column, or pass `group_column='none'` if each row stands alone. {detail}"
        )
        return Verdict(
            "unknown", f"Unknown: {words}, but these rows lack {found.missing_groups!r}.", remedy
        )
    is_one_sided = (
        isinstance(scores.target, Classes)
        and scores.per_class.rows.nlargest(2).min() < MIN_CLASS_ROWS
    )
    # The labels of one class may come first, as defaults do before repayments.
    if outcome == "worse" and not (is_one_sided and len(scores.y) < found.rows):
        lows = dict(zip(scores.table.measure, scores.table.low, strict=True))
        is_useless = any(lows[name] <= _BY_CHANCE[name] for name in _BY_CHANCE if name in lows)
        if then.held_out or is_useless:
            return Verdict("worse", f"Worse than {then.when}: {words}.", detail)
        flattered = "The model may have trained on the reference rows, which flatters it there."
        return Verdict("unknown", f"Unknown: {words} {then.when}.", f"{flattered} {detail}")
    if found.repeated >= MANY_REPEATED:
        headline = f"Unknown: {words}, but the model may have trained on these rows."
        remedy = f"At least {percent_text(found.repeated)} repeat training rows. Give new ones."
        return Verdict("unknown", headline, f"{remedy} {detail}")
    if isinstance(scores.target, Classes):
        classes = scores.per_class
        if is_one_sided:
            return Verdict("unknown", f"Unknown: {words}, with too few rows of one class.", detail)
        lost = classes[(classes.rows >= MIN_CLASS_ROWS) & (classes.recall < _HARDLY_FOUND)]["class"]
        if len(lost := lost[~lost.isin(then.summary.classes)]):
            named = Subject(found.label).named(lost.iloc[0])
            headline = f"Unknown: it hardly finds {named}, and no earlier recall is on record."
            return Verdict("unknown", headline, detail)
    if outcome == "unknown":
        rows = "rows"
        if len(scores.y) > _MANY_TIMES * (then.summary.rows or len(scores.y)):
            rows, detail = (
                "earlier rows",
                f"{detail} The earlier score is of {then.summary.rows:,.0f}.",
            )
        if (groups := scores.scorer.groups) is not None and len(np.unique(groups)) < _FEW_GROUPS:
            rows = f"groups ({len(np.unique(groups))})"
        limit = f"{'rise' if trend.is_error else 'fall'} of {score_text(2 * trend.margin, 3)}"
        return Verdict(
            "unknown",
            f"Unknown: {words}, with too few {rows} to rule out a {limit}.",
            detail,
        )
    return Verdict("holds", f"Holds: {words} {then.when}.", detail)


def _evidence(scores: Scores, found: Evaluation) -> Iterator[str]:
    """Yield the main score in words, and whatever a reader needs beside it."""
    name, value, low, high = scores.table.iloc[0]
    yield (
        f"Its {title_of(name)} is {score_text(value, 3)} (95%: {score_text(low, 3)} to "
        f"{score_text(high, 3)}) on {len(scores.y):,} labelled rows."
    )
    if isinstance(scores.target, Classes):
        classes, named = scores.per_class, Subject(found.label).named
        yield scores.found_sentence(named)
        commonest = int(classes.rows.argmax())
        constant = replace(scores, predicted=np.full_like(scores.y, commonest))
        metric = scores.main
        if not metric.needs_probabilities and constant.signed(metric) >= scores.signed(metric):
            yield f"Always predicting {named(classes['class'][commonest])} scores as well."
    else:
        yield _on_misses(scores, found.label or "the label")
    if found.drift and found.drift.label >= drift.ALARM:
        yield f"The label has moved, which moves scores too. {found.drift.outcomes[0].words}"


def _on_misses(scores: Scores, label: str) -> str:
    """Give a regression's error in the label's units, beside that of one number for all rows."""
    mean, metric = np.average(scores.y, weights=scores.weights), scores.measures["mae"]
    constant = replace(scores, predicted=np.full_like(scores.y, mean))
    ours, its = (score_text(each.value(metric), 3) for each in (scores, constant))
    sentence = (
        f"It misses {label} by {ours} on average, against {its} for always predicting the mean of "
        "these rows."
    )
    bias = np.average(scores.predicted, weights=scores.weights) - mean
    if abs(bias) > _ONE_SIDED * scores.value(metric):
        way = "high" if bias > 0 else "low"
        sentence += f" Its predictions are too {way}, by {score_text(abs(bias), 3)} on average."
    return sentence


def model_trends(scores: Scores, then: EarlierScores, subject: Subject) -> Iterator[Trend]:
    """Yield the main score's trend, and those that may show a loss which it hides."""
    for name in dict.fromkeys([scores.main.name, "roc_auc"]):
        if name in then.scores and (metric := scores.measures.get(name)):
            now = Estimate(*scores.table.set_index("measure").loc[name])
            earlier = then.estimate(name, now, len(scores.y))
            yield Trend(name, now, earlier, margin_of(metric, earlier.value), metric.is_error)
    if isinstance(scores.target, Classes):
        rates = scores.per_class.set_index("class").to_dict("index")
        for trend in recall_trends(rates, then.summary.classes):
            yield trend._replace(name=f"the share found of {subject.named(trend.name)}")


def _on_the_explanation(check: ExplanationCheck, rows: int) -> Verdict:
    trend, outcome = deciding(check.trends)
    measure = "its fidelity" if trend is check.trends[0] else "its fidelity for the weakest class"
    detail = f"{measure} is {trend.words}."
    if check.misses:
        now, then = (score_text(each, 3) for each in check.misses)
        earlier = "" if np.isnan(check.misses[1]) else f", against {then} when it was made"
        detail = f"it typically differs from the model by {now}{earlier}, and {detail}"
    if rows < MIN_ROWS or outcome == "unknown":
        is_earlier = trend.then.high - trend.then.low > trend.now.high - trend.now.low
        which = "rows that it was first tested on" if is_earlier else "rows"
        outcome, detail = "unknown", f"{detail} The {which} are too few to tell."
    elif outcome == "worse" and check.misses_alike:
        outcome = "holds"
        detail += " It misses the model by no more than it did, but the answers vary less."
    was_sound = all(t.then.value >= bar for t, bar in zip(check.trends, _BARS, strict=False))
    if not check.beats_majority:
        outcome = "worse" if outcome == "worse" else "unknown"
        detail += " It does no better than one answer for all."
    elif not was_sound:
        detail += " It was not shown to be faithful when it was made."
    if check.was_drawn:
        detail += " The earlier figure is from made-up rows; the watcher will check it on these."
    if outcome == "worse":
        detail += " Do not rely on its rules; explain the model again on these rows."
    elif outcome == "holds" and was_sound:
        detail += " You can rely on it as before."
    else:
        detail += " Use it as a sketch, and do not rely on a rule that is marked weak."
    headline = {
        "holds": "The explanation holds:",
        "worse": "The explanation is worse than when it was made:",
        "unknown": "Unknown whether the explanation holds:",
    }[outcome]
    return Verdict(outcome, headline, detail, was_sound)


def _on_coverage(scores: Scores, promised: float) -> Verdict:
    rows, (held, low, high) = len(scores.y), scores.coverage
    trend = Trend("coverage", scores.coverage, Estimate.exactly(promised), COVERAGE_MARGIN)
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
        f"they cover the true value for {share} of the rows, and should for "
        f"{percent_text(promised)}.{' Do not rely on them.' if outcome == 'worse' else ''}",
    )


def _on_the_estimate(estimated: EstimatedScores) -> Finding:
    name, ends = next(iter(estimated.measures.items()))
    value, low, high = (score_text(each, 3) for each in ends)
    known = estimated.known.get(name)
    return Finding(
        "neutral",
        f"Its {title_of(name)} on the {estimated.rows:,} rows without a label is estimated at "
        f"{value} ({low} to {high}).",
        ("" if known is None else f"It was {score_text(known, 3)} {estimated.when}. ")
        + "The estimate assumes that the link between the columns and the label is unchanged. "
        "Only labels can show that, so this is no verdict.",
    )


def _on_drift(found: Drift, rows: int) -> Finding:
    table, moved = found.columns, [each.title for each in found.moved]
    has_shifted = found.predictions >= drift.ALARM
    if rows < drift.MIN_ROWS and not moved and not has_shifted:
        return Finding("unsure", f"Drift is unknown: {rows:,} rows are too few to tell.")
    verb = "have drifted" if has_shifted else "are much as they were"
    detail = f"The predictions {verb} (their drift is {found.predictions:.2f})."
    if has_shifted:
        detail += f" {found.outcomes[-1].words}"
    emptied = table.movement[(table.missing_then == 0) & (table.missing_now >= _NEWLY_MISSING)]
    if names := [each.title for each in emptied]:
        detail += f" Values are missing for the first time in {quoted_list(names, _MAX_NAMED)}."
    headline = f"Drifted: {quoted_list(moved, _MAX_NAMED)}." if moved else "No column has drifted."
    return Finding("unsure" if moved or has_shifted or names else "neutral", headline, detail)
