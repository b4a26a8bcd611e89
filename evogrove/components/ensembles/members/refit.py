"""Fits the chosen tree's members on all training rows, within what is left of the budget."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from evogrove.components.budget import Budget
from evogrove.components.ensembles.learners.catalogue import learner_of
from evogrove.components.ensembles.members.cache import MemberCache
from evogrove.components.ensembles.members.fitted import FittedMember
from evogrove.components.ensembles.members.fitting import (
    FinalFit,
    FitGroup,
    TrainingData,
    group_by_fit,
)
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.ensembles.monotone import feature_signs
from evogrove.components.ensembles.tree import Member, Tree, influence, members, without
from evogrove.components.errors import InputError, SearchFailedError
from evogrove.components.execution.executor import TIMED_OUT
from evogrove.components.tables.weights import class_weighted

_GROWTH = 1.15
"""Fitting time grows a little faster than the rows."""
_MAX_RESERVED = 0.4


def seconds_to_reserve(tree: Tree, cache: MemberCache, budget: Budget) -> float:
    groups = group_by_fit(members(tree))
    needed = _seconds(groups, cache, len(cache.data.y))
    return min(
        needed, max(_MAX_RESERVED * budget.seconds, _seconds(groups, cache, cache.fitted_rows))
    )


Refitted = tuple[Tree, dict[Member, FittedMember], int]
"""The tree as far as it could be fitted, its members, and their number of rows."""


def refit(tree: Tree | None, cache: MemberCache, budget: Budget) -> Refitted:
    """Refit a search's best tree, or say why there is none."""
    if tree is not None and (result := _refit(tree, cache, budget)):
        return result
    if budget.interrupted:
        raise KeyboardInterrupt
    if set(cache.failures.values()) <= {TIMED_OUT}:
        raise InputError(
            f"No member could be fitted in the time allowed ({budget.seconds:g} s in all, "
            f"{budget.per_fit:g} s a fit). Raise the time budget or the member time "
            "limit."
        )
    raise SearchFailedError(f"Every candidate failed. {cache.failures} Check the search space.")


def _refit(tree: Tree, cache: MemberCache, budget: Budget) -> Refitted | None:
    """If time is short, use fewer rows (never fewer than the search did), then fewer members."""
    shares = influence(tree)
    grace = max(1.6, 0.08 * budget.seconds)
    groups = group_by_fit(members(tree))
    groups.sort(
        key=lambda group: _seconds([group], cache, 1) / sum(shares[m] for m in group.members)
    )
    rows = len(cache.data.y)
    while _seconds(groups, cache, rows) > budget.remaining + grace / 2:
        budget.hit_time_limit = True
        if 0.7 * rows > cache.fitted_rows:
            rows = int(0.9 * rows)
        elif len(groups) > 1:
            groups.pop()
        else:
            break
    fitted = _fit_groups(groups, cache, budget, rows, grace)
    kept = without(tree, [member for member in shares if member not in fitted])
    if kept is not None:
        return kept, {member: fitted[member] for member in members(kept)}, rows
    for member in sorted(cache, key=lambda member: cache[member].fit_seconds)[:3]:
        if member not in shares and (
            fitted := _fit_groups(group_by_fit([member]), cache, budget, rows, grace)
        ):
            return member, fitted, rows
    return None


def refit_on(
    model: Ensemble, frame: pd.DataFrame, y: np.ndarray, weights: np.ndarray | None, seed: int
) -> Ensemble:
    """The same stages, with the members fitted here on other rows."""
    X = model.schema.encode(frame, np.float32)
    data = TrainingData(
        X,
        y,
        model.target,
        model.schema.category_counts,
        [],
        seed,
        fit_weights=class_weighted(model.class_weights, y, weights),
        signs=feature_signs(model.monotone, model.schema, model.decision.positive),
    )
    fitted: dict[Member, FittedMember] = {}
    with warnings.catch_warnings(action="ignore"):
        for group in group_by_fit(model.fitted):
            fitted |= FinalFit(group, len(y)).run(data)
    return replace(model, fitted=fitted, training_rows=len(y))


def _fit_groups(
    groups: list[FitGroup], cache: MemberCache, budget: Budget, rows: int, grace: float
) -> dict[Member, FittedMember]:
    limits = {
        FinalFit(group, rows): max(budget.per_fit, 5 * _seconds([group], cache, rows))
        for group in groups
    }
    fitted: dict[Member, FittedMember] = {}
    for outcome in cache.fitter.on_all_rows(limits, lambda: budget.remaining < -grace):
        if outcome.error:
            cache.failures.note(outcome, budget)
        else:
            fitted |= outcome.value
    budget.hit_time_limit |= budget.remaining < -grace
    return fitted


def _seconds(groups: list[FitGroup], cache: MemberCache, rows: int) -> float:
    """The expected wall-clock time of fitting the groups on `rows` rows."""
    times = []
    for group in groups:
        cap = learner_of(group.base.classifier).max_rows or rows + cache.fitted_rows
        growth = (min(rows, cap) / min(cache.fitted_rows, cap)) ** _GROWTH
        times.append(cache[group.members[-1]].fit_seconds * growth + 1e-9)
    return float(max(sum(times) / cache.fitter.workers, *times))
