"""How far an explanation can be trusted, judged on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evogrove.components.base import bootstrap
from evogrove.components.surrogates.assessment.fidelity import measure, of_majority
from evogrove.components.surrogates.assessment.standing import Standing
from evogrove.components.surrogates.assessment.tables import class_table, rule_table
from evogrove.components.surrogates.assessment.verdict import Verdict
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.rules import rules
from evogrove.components.targets.target import Classes, Target


@dataclass(frozen=True)
class Stability:
    """How the trees that whole runs with other seeds choose compare with this one.

    Attributes
    ----------
    fidelities : each of those trees' fidelity to the black box
    agreement : their mean fidelity to this tree's predictions
    shared_columns : the mean Jaccard index of the columns that they and this tree use
    leaves : each of those trees' number of rules
    same_verdict : the share of them that get this tree's verdict
    """

    fidelities: list[float]
    agreement: float
    shared_columns: float
    leaves: tuple[int, ...]
    same_verdict: float


@dataclass(frozen=True)
class Assessment:
    """A tree's fidelity to the black box on held-out rows.

    For numbers, every fidelity is R squared, and nothing is said about classes.

    Attributes
    ----------
    fidelity, interval : weighted F1, and its 95% bootstrap interval
    balanced_fidelity : macro F1
    class_fidelity, weakest_class : the lowest recall or precision of any class, and that class
    rows : the number of held-out rows
    majority_fidelity, majority_balanced_fidelity : those of always predicting the commonest class,
        or the mean
    cart_fidelity, cart_balanced_fidelity : those of a CART of the same size, each the better of
        plain and balanced class weights
    per_class, per_leaf : tables with one row for each class, and for each rule
    stability : the comparison with the trees of other seeds, if there are any
    verdict, headline : the findings in a few sentences, and the one about the weakest class
    sentences : the verdict's sentences, one by one
    missing_classes : the black box's classes that no rule predicts
    unchecked_classes : its classes that it predicts for no held-out row
    beats_majority : whether the tree beats the majority baseline in weighted and in macro F1
    standing : the verdict in a word: "faithful", "unfaithful", "close" if the intervals straddle
        the bars, or "unchecked" if the model predicts some class for no held-out row
    faithful : whether that word is "faithful"
    reliable_share : the share of the rows under rules that are neither weak nor thin
    spread : for numbers, the standard deviation of the black box's predictions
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
    balanced_fidelity: float
    class_fidelity: float
    majority_balanced_fidelity: float
    cart_balanced_fidelity: float
    weakest_class: str | None
    missing_classes: tuple[str, ...]
    headline: str
    beats_majority: bool
    faithful: bool
    unchecked_classes: tuple[str, ...]
    standing: Standing
    reliable_share: float
    sentences: tuple[str, ...]
    spread: float


def fidelity_of(model: Surrogate, frame: pd.DataFrame, predictions: np.ndarray) -> float:
    """Return the tree's weighted F1, or R squared, against another model's `predictions`."""
    target = model.target
    return target.agreement(target.encode(predictions), target.encode(model.predict(frame)))


def agreement_by_rule(model: Surrogate, frame: pd.DataFrame, same: np.ndarray) -> pd.DataFrame:
    """Tabulate by rule how often two black boxes agree. `same` says so for each row."""
    table = pd.DataFrame(
        [(rule.number, rule.condition) for rule in rules(model)], columns=["rule", "condition"]
    )
    leaf = model.leaf_of(frame)
    table["rows"] = np.bincount(leaf, minlength=len(table))
    agreeing = np.bincount(leaf, same, len(table))
    return table.assign(agreement=agreeing / table.rows.where(table.rows > 0))


def assess(
    model: Surrogate,
    frame: pd.DataFrame,
    predictions: np.ndarray,
    others: Sequence[Surrogate],
    carts: Sequence[Surrogate],
    memorised: tuple[str, ...] = (),
) -> Assessment:
    """Assess a tree against the black box's `predictions` for the held-out rows in `frame`.

    `others` are the trees of other seeds, and `carts` are the baselines.
    """
    target = model.target
    y_model = target.encode(predictions)
    baselines = [measure(target, y_model, target.encode(cart.predict(frame))) for cart in carts]
    verdict = verdict_on(model, frame, predictions, memorised)
    fidelity, majority = verdict.fidelity, verdict.majority
    return Assessment(
        fidelity=fidelity.overall,
        interval=verdict.interval,
        rows=len(frame),
        majority_fidelity=majority.overall,
        cart_fidelity=max(baseline.overall for baseline in baselines),
        per_class=verdict.per_class,
        per_leaf=verdict.per_leaf,
        stability=_stability(verdict, others, frame, predictions) if others else None,
        verdict=str(verdict),
        balanced_fidelity=fidelity.balanced,
        class_fidelity=fidelity.weakest,
        majority_balanced_fidelity=majority.balanced,
        cart_balanced_fidelity=max(baseline.balanced for baseline in baselines),
        weakest_class=None if verdict.weakest is None else verdict.weakest["class"],
        missing_classes=tuple(verdict.missing_classes),
        headline=verdict.headline,
        beats_majority=verdict.beats_majority,
        faithful=verdict.standing == "faithful",
        unchecked_classes=tuple(verdict.unchecked_classes),
        standing=verdict.standing,
        reliable_share=verdict.reliable_share,
        sentences=verdict.sentences,
        spread=verdict.spread,
    )


def verdict_on(
    model: Surrogate, frame: pd.DataFrame, predictions: np.ndarray, memorised: tuple[str, ...] = ()
) -> Verdict:
    target, leaf = model.target, model.leaf_of(frame)
    y_model = target.encode(predictions)
    y_tree = target.encode(model.leaf_predictions)[leaf]
    per_leaf = rule_table(model, leaf, y_model)
    return Verdict(
        model,
        measure(target, y_model, y_tree),
        _interval(y_model, y_tree, target),
        of_majority(target, y_model),
        model_is_constant=bool(target.width == 1 and len(per_leaf) == 1 and np.ptp(y_model) == 0),
        per_class=class_table(model, y_model, y_tree),
        per_leaf=per_leaf,
        memorised=memorised,
        spread=float(y_model.std()),
    )


def shared_columns(first: Surrogate, second: Surrogate) -> float:
    """Return the Jaccard index of the columns that two trees use."""
    ours, theirs = (
        {tree.schema.features[feature].column.name for feature in tree.used_features}
        for tree in (first, second)
    )
    return len(ours & theirs) / len(ours | theirs) if ours | theirs else 1.0


def _interval(y_model: np.ndarray, y_tree: np.ndarray, target: Target) -> tuple[float, float]:
    if isinstance(target, Classes):
        codes = np.array([y_model, y_tree]) % (target.width + 1)  # an unknown label comes last
        common = np.argsort(-np.bincount(codes[0], minlength=2), kind="stable")[:2].tolist()
        return bootstrap.interval_of_labels(
            lambda cells, totals: target.agreement(cells[0], cells[1], totals), codes, None, common
        )
    low, high = bootstrap.interval(
        lambda rows: target.agreement(y_model[rows], y_tree[rows]), len(y_model)
    )
    # If the tree makes no error, the bootstrap has no spread. The rule of three still bounds it.
    return min(low, max(0.0, 1 - 3 / len(y_model))), high


def _stability(
    verdict: Verdict, others: Sequence[Surrogate], frame: pd.DataFrame, predictions: np.ndarray
) -> Stability:
    tree_predictions = verdict.model.predict(frame)
    verdicts = [verdict_on(other, frame, predictions) for other in others]
    return Stability(
        fidelities=[each.fidelity.overall for each in verdicts],
        agreement=float(np.mean([fidelity_of(other, frame, tree_predictions) for other in others])),
        shared_columns=float(np.mean([shared_columns(verdict.model, other) for other in others])),
        leaves=tuple(len(each.per_leaf) for each in verdicts),
        same_verdict=float(np.mean([each.standing == verdict.standing for each in verdicts])),
    )
