"""How far an explanation can be trusted, judged on held-out rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evogrove.components.base import bootstrap
from evogrove.components.surrogates.assessment.fidelity import measure, of_majority
from evogrove.components.surrogates.assessment.tables import class_table, rule_table
from evogrove.components.surrogates.assessment.verdict import Verdict
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.rules import rules
from evogrove.components.targets.target import Target


@dataclass(frozen=True)
class Stability:
    """The trees of other seeds: their fidelity, and their likeness to this one in predictions
    (as fidelity is measured) and in the columns they use (Jaccard)."""

    fidelities: list[float]
    agreement: float
    shared_columns: float


@dataclass(frozen=True)
class Assessment:
    """`fidelity` is weighted F1, with a 95% bootstrap `interval`; `balanced_fidelity` is macro F1;
    `class_fidelity` is the lower of recall and precision for the `weakest_class`, which the
    `headline` is about. For numbers all three are R squared, and `per_class` is empty.

    The `majority` figures are those of always giving the commonest answer, or the mean. The `cart`
    figures are each the better of CART with plain and with balanced class weights.
    """

    fidelity: float
    interval: tuple[float, float]
    rows: int
    majority_fidelity: float
    cart_fidelity: float
    per_class: pd.DataFrame
    per_leaf: pd.DataFrame
    stability: Stability | None
    verdict: str
    balanced_fidelity: float = math.nan
    class_fidelity: float = math.nan
    majority_balanced_fidelity: float = math.nan
    cart_balanced_fidelity: float = math.nan
    weakest_class: str | None = None
    missing_classes: tuple[str, ...] = ()
    headline: str = ""
    beats_majority: bool = False
    faithful: bool = False
    unchecked_classes: tuple[str, ...] = ()


def fidelity_of(model: Surrogate, frame: pd.DataFrame, answers: np.ndarray) -> float:
    return model.target.agreement(*map(model.target.encode, (answers, model.predict(frame))))


def agreement_by_rule(model: Surrogate, frame: pd.DataFrame, same: np.ndarray) -> pd.DataFrame:
    """Under each rule, the share of the rows on which two black boxes give the `same` answer."""
    table = pd.DataFrame(
        [(r.number, r.condition) for r in rules(model)], columns=["rule", "condition"]
    )
    leaf = model.leaf_of(frame)
    table["rows"] = np.bincount(leaf, minlength=len(table))
    agreeing = np.bincount(leaf, same, len(table))
    return table.assign(agreement=agreeing / table.rows.where(table.rows > 0))


def assess(
    model: Surrogate,
    frame: pd.DataFrame,
    answers: np.ndarray,
    others: Sequence[Surrogate],
    carts: Sequence[Surrogate],
    among_best: bool,
) -> Assessment:
    """`others` are the trees of other seeds."""
    target, leaf = model.target, model.leaf_of(frame)
    wanted, given = target.encode(answers), target.encode(model.leaf_predictions)[leaf]
    fidelity, majority = measure(target, wanted, given), of_majority(target, wanted)
    interval = _interval(wanted, given, target)
    peers = [measure(target, wanted, target.encode(cart.predict(frame))) for cart in carts]
    per_class, per_leaf = class_table(model, wanted, given), rule_table(model, leaf, wanted)
    one_answer = target.width == 1 and len(per_leaf) == 1 and np.ptp(wanted) == 0
    verdict = Verdict(
        model, fidelity, interval[0], majority, bool(one_answer), per_class, per_leaf, among_best
    )
    return Assessment(
        fidelity=fidelity.overall,
        interval=interval,
        rows=len(frame),
        majority_fidelity=majority.overall,
        cart_fidelity=max(peer.overall for peer in peers),
        per_class=per_class,
        per_leaf=per_leaf,
        stability=_stability(model, others, frame, answers) if others else None,
        verdict=str(verdict),
        balanced_fidelity=fidelity.balanced,
        class_fidelity=fidelity.weakest,
        majority_balanced_fidelity=majority.balanced,
        cart_balanced_fidelity=max(peer.balanced for peer in peers),
        weakest_class=None if verdict.weakest is None else verdict.weakest["class"],
        missing_classes=tuple(verdict.missing_classes),
        headline=verdict.headline,
        beats_majority=verdict.beats_majority,
        faithful=verdict.faithful,
        unchecked_classes=tuple(verdict.unchecked_classes),
    )


def _interval(wanted: np.ndarray, given: np.ndarray, target: Target) -> tuple[float, float]:
    low, high = bootstrap.interval(
        lambda rows: target.agreement(wanted[rows], given[rows]), len(wanted)
    )
    # Without a single miss the bootstrap has no spread; the rule of three has.
    return min(low, max(0.0, 1 - 3 / len(wanted))), high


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
