"""Fits the chosen tree's members on all training rows, within what is left of the budget."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from evogrove.components.ensembles.cache import MemberCache
from evogrove.components.ensembles.fitting import FinalFit, FitGroup, TrainingData, group_by_fit
from evogrove.components.ensembles.model import Ensemble, FittedMember
from evogrove.components.ensembles.traits import traits_of
from evogrove.components.ensembles.tree import Member, Tree, influence, members, without
from evogrove.components.execution.executor import WORKER_DIED

_GROWTH = 1.15
"""Fitting time grows a little faster than the rows."""
_MOST_RESERVED = 0.4


@dataclass(frozen=True)
class Refit:
    tree: Tree
    fitted: dict[Member, FittedMember]
    rows: int


def seconds_to_reserve(tree: Tree, cache: MemberCache) -> float:
    groups, budget = group_by_fit(members(tree)), cache.workshop.budget
    needed = _seconds(groups, cache, len(cache.workshop.data.y))
    return min(
        needed, max(_MOST_RESERVED * budget.seconds, _seconds(groups, cache, _fold_rows(cache)))
    )


def refit(tree: Tree, cache: MemberCache) -> Refit | None:
    """If time is short, use fewer rows (never fewer than the search did), then fewer members."""
    shop = cache.workshop
    budget, say = shop.budget, influence(tree)
    grace = max(1.6, 0.08 * budget.seconds)
    groups = group_by_fit(members(tree))
    groups.sort(key=lambda group: _seconds([group], cache, 1) / sum(say[m] for m in group.members))
    rows = len(shop.data.y)
    while _seconds(groups, cache, rows) > budget.remaining + grace / 2:
        budget.hit_time_limit = True
        if 0.7 * rows > _fold_rows(cache):
            rows = int(0.9 * rows)
        elif len(groups) > 1:
            groups.pop()
        else:
            break
    fitted = _fit_groups(groups, cache, rows, grace)
    kept = without(tree, [member for member in say if member not in fitted])
    if kept is not None:
        return Refit(kept, {member: fitted[member] for member in members(kept)}, rows)
    for member in sorted(cache.entries, key=lambda member: cache.entries[member].fit_seconds)[:3]:
        if member not in say and (
            fitted := _fit_groups(group_by_fit([member]), cache, rows, grace)
        ):
            return Refit(member, fitted, rows)
    return None


def refit_on(
    model: Ensemble, frame: pd.DataFrame, y: np.ndarray, weights: np.ndarray | None, seed: int
) -> Ensemble:
    """The same tree, schema and calibrations, with the members fitted here on other rows."""
    X = model.schema.encode(frame, np.float32)
    data = TrainingData(
        X, y, len(model.classes), model.schema.category_counts, [], seed, fit_weights=weights
    )
    fitted: dict[Member, FittedMember] = {}
    with warnings.catch_warnings(action="ignore"):
        for group in group_by_fit(model.fitted):
            fitted |= FinalFit(group, len(y)).run(data)
    return replace(model, fitted=fitted, training_rows=len(y))


def _fit_groups(
    groups: list[FitGroup], cache: MemberCache, rows: int, grace: float
) -> dict[Member, FittedMember]:
    shop = cache.workshop
    limits = {
        FinalFit(group, rows): max(shop.member_time_limit, 5 * _seconds([group], cache, rows))
        for group in groups
    }
    for task, limit in limits.items():
        shop.executor.submit(task, limit)
    fitted: dict[Member, FittedMember] = {}
    for outcome in shop.executor.outcomes(lambda: shop.budget.remaining < -grace):
        shop.fit_seconds += outcome.seconds
        if outcome.error == WORKER_DIED and outcome.task in limits:
            shop.executor.submit(outcome.task, limits.pop(outcome.task))
        elif outcome.error:
            shop.budget.hit_time_limit |= outcome.timed_out
            shop.failures.update(dict.fromkeys(outcome.task.group.members, outcome.error))
        else:
            fitted |= outcome.value
    shop.budget.hit_time_limit |= shop.budget.remaining < -grace
    return fitted


def _fold_rows(cache: MemberCache) -> int:
    return sum(len(cache.workshop.data.folds[fold][0]) for fold in cache.folds) // len(cache.folds)


def _seconds(groups: list[FitGroup], cache: MemberCache, rows: int) -> float:
    """The expected wall-clock time of fitting the groups on `rows` rows."""
    times = []
    for group in groups:
        cap = traits_of(group.base.classifier).max_rows or rows + _fold_rows(cache)
        growth = (min(rows, cap) / min(_fold_rows(cache), cap)) ** _GROWTH
        times.append(cache.entries[group.members[-1]].fit_seconds * growth + 1e-9)
    return float(max(sum(times) / cache.workshop.executor.workers, *times))
