"""Decides whether a new model has earned an alias, by comparing it with the current champion."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from evogrove.components.base.errors import InputError, JobError, quoted_list
from evogrove.components.base.judge import Estimate, judge
from evogrove.components.base.number_text import difference_text, score_text
from evogrove.components.evaluation.degradation import margin_of
from evogrove.components.evaluation.scores import Scorer, Scores
from evogrove.components.targets.metrics import Cost
from evogrove.components.targets.predictions import Predictions
from evogrove.components.targets.skill import Skill
from evogrove.components.targets.target import Classes, Standardised
from evogrove.mlproject.steps.assess import Searched
from evogrove.mlproject.steps.known_facts import output_kind, recorded_label
from evogrove.mlproject.steps.split import Split
from evogrove.registry import lineage, versions
from evogrove.registry.black_boxes.black_box import BlackBox
from evogrove.registry.black_boxes.loading import open_black_box
from evogrove.registry.black_boxes.own_model import OwnModel
from evogrove.tracking.progress import warn
from evogrove.tracking.reports.report import Finding

RULES = ("better", "surely-better", "not-worse")
_MIN_ROWS = 10
_OTHER_SCALE = 1.5


@dataclass(frozen=True)
class Promotion:
    """Whether a model has `earned` the alias, and the `reason`.

    `champion` is the number of the version that it was compared with, if there was one.
    """

    alias: str
    earned: bool
    reason: str
    champion: str | None = None
    metrics: Mapping[str, float] = field(default_factory=dict)

    @property
    def finding(self) -> Finding:
        verb = "has earned" if self.earned else "does not get"
        return Finding("neutral", f"This model {verb} the alias {self.alias!r}:", f"{self.reason}.")


class IncomparableError(ValueError):
    """The champion cannot be scored fairly on the test rows."""


def seen_by_champion(name: str, alias: str, rows: pd.DataFrame) -> np.ndarray | None:
    """Mark the rows that the alias's holder trained on, if it is ours and knows them."""
    with suppress(InputError, JobError):  # `decide` says what is wrong with it
        if champion := lineage.earlier_ensemble(f"models:/{name}@{alias}"):
            return OwnModel(champion.model).trained_on(rows)
    return None


def decide(name: str, alias: str, rule: str, searched: Searched) -> Promotion:
    """Compare a model's scores with those of the version of `name` that has the alias."""
    split, forward = searched.split, searched.backtest
    scores = forward.retrained if forward else searched.scores  # being fresher is its advantage
    champion = versions.alias_holder(name, alias)
    if champion is None:
        return Promotion(alias, True, "it is the first version to have this alias")
    title = f"version {champion.version}"
    try:
        ours, theirs, is_fair = _on_common_rows(
            versions.resolve(versions.version_uri(champion)), split, scores
        )
    except (ValueError, JobError) as error:
        cause = str(error).rstrip(".")
        return Promotion(alias, False, f"{title} cannot be scored on these rows: {cause}")
    metric = scores.scorer.selection_metric
    lead = ours.lead_over(theirs, metric)
    earned, remark = passes(rule, lead, margin_of(metric, theirs.value(metric)))
    metrics = {f"holder_test_{key}": value for key, value in theirs.main_figures.items()}
    metrics |= {"lead_over_holder_low": lead.low, "lead_over_holder_high": lead.high}
    reason = _comparison(ours, theirs, lead, title) + remark
    if forward and forward.periods.any():
        reason = f"retrained before each period, {reason}"
    if len(ours.y) < len(scores.y):
        reason = f"on the {len(ours.y):,} test rows that {title} did not train on, {reason}"
    if not earned and not is_fair:
        reason += (
            f". It is unknown which rows {title} trained on, and these may favour it; pass "
            "`test_data` with rows that are newer than it"
        )
    if earned and (doubt := _doubt_of_labels(searched, has_adapted=lead.low > 0)):
        earned, reason = False, doubt
    return Promotion(alias, earned, reason, str(champion.version), metrics)


def _doubt_of_labels(searched: Searched, has_adapted: bool) -> str | None:
    """Say so if the labels of some test rows have stopped following the model's predictions.

    Spoilt labels fool the champion as much as the new model, so their comparison cannot show it.
    A lasting change passes once the new model has learnt it.
    """
    forward = searched.backtest
    scores = forward.retrained if forward else searched.scores
    periods = forward.periods if forward else np.zeros(len(scores.y), int)
    outputs = scores.predicted[:, None] if scores.probabilities is None else scores.probabilities
    parts = [periods >= 0, *(periods == period for period in np.unique(periods))]
    skills = [Skill.of(scores.y[rows], outputs[rows]) for rows in parts]
    earlier = searched.estimator.fold_skills_
    lost = [skill for skill in skills if skill.is_lost(earlier)]
    if skills[0].is_like_chance(earlier):
        lost.append(skills[0])
    least = min(skill.correlation for skill in earlier)
    if not lost or (has_adapted and skills[-1].correlation > least / 2 and skills[-1] not in lost):
        return None
    return (
        f"the test rows' labels follow its predictions far less than earlier labels did (a rank "
        f"correlation of {min(lost).correlation:.2f}, against {least:.2f}). Check them; if they "
        "are right, move the alias by hand"
    )


def passes(rule: str, lead: Estimate, margin: float) -> tuple[bool, str]:
    """Apply one of the `RULES` to the new model's lead. Also give words to end the reason with."""
    loss = Estimate.exactly(0).minus(lead)
    is_enough = {
        "better": lead.value > 0,
        "surely-better": lead.low > 0,
        "not-worse": lead.high >= 0,
    }
    remark = "" if rule == "better" else f"; the rule is {rule}"
    if is_enough[rule] and judge(loss, margin) != "holds":
        return False, (
            f"{remark}. These rows are too few to rule out a loss of {score_text(2 * margin, 3)}; "
            "give more test rows"
        )
    return is_enough[rule], remark


def _on_common_rows(
    reference: versions.ModelReference, split: Split, scores: Scores
) -> tuple[Scores, Scores, bool]:
    """Score both models on the test rows that the champion has not seen. Tell if that is sure."""
    frame, output = split.features(split.test), output_kind(reference, "auto")
    with open_black_box(reference, output=output, day_first=split.columns.day_first) as champion:
        features = frame[champion.feature_columns(frame, "")]
        other_task = "labels" if split.target.labels is None else "regression"
        if champion.declared_kind == other_task:
            raise IncomparableError("one of the two predicts classes, and the other numbers")
        values_only = not scores.scorer.metric.needs_probabilities
        predictions = champion.predict_all(features, values_only)
        _check_predictions(predictions, scores.scorer)
        _check_label(reference, champion, split, predictions.values)
        seen = champion.trained_on(features)
    unseen = _unseen_rows(seen, len(features), reference.title)
    ours, theirs = scores.take(unseen), scores.scorer.score(predictions).take(unseen)
    metric = scores.scorer.selection_metric
    if not math.isfinite(theirs.signed(metric)):
        raise IncomparableError(f"its {metric.name} is not a number")
    return ours, theirs, seen is not None


def _unseen_rows(seen: np.ndarray | None, rows: int, title: str) -> np.ndarray:
    if seen is None:
        warn(
            f"It is unknown which rows {title} trained on. If it has seen these test rows, they "
            "favour it. Pass `test_data` with rows that are newer than that version."
        )
        return np.arange(rows)
    if seen.any() and (~seen).sum() < _MIN_ROWS:
        raise IncomparableError(
            "it trained on nearly all of them. Wait for new rows, or pass `test_data`"
        )
    return np.flatnonzero(~seen)


def _check_predictions(predictions: Predictions, scorer: Scorer) -> None:
    target, metric = scorer.target, scorer.selection_metric
    if isinstance(target, Classes):
        classes = replace(predictions, kind="labels").classes
        codes = target.encode(np.array(classes, object))
        if (codes < 0).any() and not np.isin(scorer.y, codes).all():
            raise IncomparableError(
                f"its classes ({quoted_list(classes)}) are not these rows' "
                f"({quoted_list(target.labels.tolist())})"
            )
    elif predictions.values.dtype.kind not in "iuf":
        raise IncomparableError("it predicts classes, not numbers")
    if metric.needs_probabilities and predictions.probabilities is None:
        raise IncomparableError(f"it gives no probabilities, which {metric.name} needs")


def _check_label(
    reference: versions.ModelReference, champion: BlackBox, split: Split, predicted: np.ndarray
) -> None:
    """Refuse a champion that predicts another column, or this one in another unit."""
    label, name = recorded_label(reference, champion), split.rows.target
    remedy = "If that change is meant, move the alias by hand"
    if label.name and label.name.casefold() != name.casefold():
        raise IncomparableError(f"it predicts {label.name!r}, and not {name!r}. {remedy}")
    if not isinstance(split.target, Standardised):
        return
    then, now = (each.units[:1] if each else () for each in (label.spelling, split.rows.spelling))
    if then and now and then != now:
        raise IncomparableError(f"it predicts {name!r} in {then[0]}, not in {now[0]}. {remedy}")
    y = split.labels(split.test).to_numpy(float)
    spread = champion.label_spread
    is_useless = np.mean((y - predicted) ** 2) > 2 * y.var()
    if _differ(np.abs(predicted).mean(), np.abs(y).mean()) and (
        is_useless or (spread and _differ(spread, split.target.scale))
    ):
        raise IncomparableError(
            f"its predictions average {score_text(predicted.mean())} and the labels "
            f"{score_text(y.mean())}, as if in another unit. {remedy}"
        )


def _differ(first: float, second: float) -> bool:
    return max(first, second) > _OTHER_SCALE * min(first, second)


def _comparison(ours: Scores, theirs: Scores, lead: Estimate, title: str) -> str:
    metric = ours.scorer.selection_metric
    own, other = score_text(ours.value(metric)), score_text(theirs.value(metric))
    if isinstance(metric, Cost):
        both = f"it costs {own} a row, and {title} costs {other}; the saving"
    elif metric.is_error:
        both = f"its {metric.name} is {own}, and that of {title} is {other}; the error saved"
    else:
        both = f"it scores {own}, and {title} scores {other}; the difference"
    value, low, high = map(difference_text, lead)
    unsure = ", which chance could explain" if lead.low <= 0 <= lead.high else ""
    return f"{both} is {value} (95%: {low} to {high}){unsure}"
