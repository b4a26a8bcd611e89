"""How far an explanation can be trusted, judged on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evogrove.components import resampling
from evogrove.components.metrics import class_f1
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.wording import rules, value_text
from evogrove.components.tables.labels import codes_among
from evogrove.components.target import Classes, Numbers, Target

FAITHFUL = 0.9
_WEAK_LEAF = 0.8
_MIN_LEAF_ROWS = 5


@dataclass(frozen=True)
class Stability:
    """The trees of other seeds: their fidelity, and their likeness to this one in predictions
    (as fidelity is measured) and in the columns they use (Jaccard)."""

    fidelities: list[float]
    agreement: float
    shared_columns: float


@dataclass(frozen=True)
class Assessment:
    """`interval` is a 95% bootstrap interval. `majority_fidelity` is that of always giving the
    commonest answer (a regressor's mean). `per_class` is empty for a regressor."""

    fidelity: float
    interval: tuple[float, float]
    rows: int
    majority_fidelity: float
    cart_fidelity: float
    per_class: pd.DataFrame
    per_leaf: pd.DataFrame
    stability: Stability | None
    verdict: str


def fidelity_of(model: Surrogate, frame: pd.DataFrame, answers: np.ndarray) -> float:
    return model.target.agreement(*_encoded(model, answers, model.predict(frame)))


def leaf_table(model: Surrogate, frame: pd.DataFrame, answers: np.ndarray) -> pd.DataFrame:
    """Per rule, its rows and the share of them that agree; for a regressor, their RMSE and the
    share of the whole variance that this leaves explained."""
    leaf, found = model.leaf_of(frame), rules(model)
    wanted, given = _encoded(model, answers, model.leaf_predictions[leaf])
    rows = np.bincount(leaf, minlength=len(found))
    misses, numbers = model.target.errors(wanted, given), isinstance(model.target, Numbers)
    error = np.where(rows, np.bincount(leaf, misses, len(found)) / np.maximum(rows, 1), np.nan)
    table = pd.DataFrame(
        {
            "rule": [rule.number for rule in found],
            "condition": [rule.condition for rule in found],
            "prediction": [value_text(rule.prediction) for rule in found],
            "rows": rows,
            "fidelity": 1 - error / (max(wanted.var(), 1e-24) if numbers else 1),
        }
    )
    table["weak"] = (table.rows >= _MIN_LEAF_ROWS) & (table.fidelity < _WEAK_LEAF)
    return table.assign(rmse=np.sqrt(error)) if numbers else table


def agreement_by_rule(
    model: Surrogate, frame: pd.DataFrame, first: np.ndarray, second: np.ndarray
) -> tuple[float, pd.DataFrame]:
    """How often two black boxes agree, overall and under each rule. Numbers agree if they are
    within a tenth of the first's standard deviation."""
    if isinstance(model.target, Numbers):
        same = np.abs(first.astype(float) - second.astype(float)) <= 0.1 * first.astype(float).std()
    else:
        classes = pd.unique(first)
        same = codes_among(first, classes) == codes_among(second, classes)
    table = leaf_table(model, frame, first)[["rule", "condition", "rows"]]
    agreeing = np.bincount(model.leaf_of(frame), same, len(table))
    return float(same.mean()), table.assign(agreement=agreeing / table.rows.where(table.rows > 0))


def assess(
    model: Surrogate,
    frame: pd.DataFrame,
    answers: np.ndarray,
    others: Sequence[Surrogate],
    cart: Surrogate,
) -> Assessment:
    target = model.target
    wanted, given = _encoded(model, answers, model.predict(frame))
    score = target.agreement(wanted, given)
    commonest = target.best_guess(target.baseline(wanted)[None])
    majority = target.agreement(wanted, np.repeat(commonest, len(wanted)))
    interval = _interval(wanted, given, target)
    per_leaf = leaf_table(model, frame, answers)
    return Assessment(
        fidelity=score,
        interval=interval,
        rows=len(frame),
        majority_fidelity=majority,
        cart_fidelity=fidelity_of(cart, frame, answers),
        per_class=_class_table(target, wanted, given),
        per_leaf=per_leaf,
        stability=_stability(model, others, frame, answers) if others else None,
        verdict=_verdict(score, interval, majority, per_leaf),
    )


def _encoded(model: Surrogate, *answers: np.ndarray) -> list[np.ndarray]:
    return [model.target.encode(values) for values in answers]


def _interval(wanted: np.ndarray, given: np.ndarray, target: Target) -> tuple[float, float]:
    low, high = resampling.interval(
        lambda rows: target.agreement(wanted[rows], given[rows]), len(wanted)
    )
    # Without a single miss the bootstrap has no spread; the rule of three has.
    return min(low, max(0.0, 1 - 3 / len(wanted))), high


def _class_table(target: Target, wanted: np.ndarray, given: np.ndarray) -> pd.DataFrame:
    if not isinstance(target, Classes):
        return pd.DataFrame(columns=["class", "rows", "recall", "f1"])
    table = target.confusion(wanted, given)
    rows = table.sum(axis=1)
    names = [*map(value_text, target.labels.tolist()), "(other)"]
    figures = {
        "class": names,
        "rows": rows,
        "recall": table.diagonal() / np.maximum(rows, 1),
        "f1": class_f1(table),
    }
    return pd.DataFrame(figures)[rows > 0]


def _stability(
    model: Surrogate, others: Sequence[Surrogate], frame: pd.DataFrame, answers: np.ndarray
) -> Stability:
    own, used = model.predict(frame), set(model.used_features)
    theirs = [set(other.used_features) for other in others]
    overlaps = [len(used & each) / len(used | each) if used | each else 1.0 for each in theirs]
    return Stability(
        fidelities=[fidelity_of(other, frame, answers) for other in others],
        agreement=float(np.mean([fidelity_of(other, frame, own) for other in others])),
        shared_columns=float(np.mean(overlaps)),
    )


def _verdict(
    score: float, interval: tuple[float, float], majority: float, per_leaf: pd.DataFrame
) -> str:
    if len(per_leaf) == 1 and score >= FAITHFUL:
        return "The model gives nearly every row the same answer, so no split was worth making."
    if score < FAITHFUL or score <= majority:
        verdict = "No small tree found is faithful to this model: this one is a rough sketch."
    elif interval[0] < FAITHFUL:
        verdict = f"This tree looks faithful, though its true fidelity may be under {FAITHFUL:g}."
    else:
        verdict = "This tree is faithful to the model."
    weak = per_leaf[per_leaf.weak]
    if len(weak):
        share = weak.rows.sum() / per_leaf.rows.sum()
        numbers = ", ".join(map(str, weak.rule))
        verdict += (
            f" Do not rely on rule{'s' * (len(weak) > 1)} {numbers} ({share:.0%} of the rows)."
        )
    return verdict
