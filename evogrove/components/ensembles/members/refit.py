"""Fits the chosen tree's members on all training rows, within what is left of the budget."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evogrove.components.base.budget import Budget
from evogrove.components.base.errors import InputError, SearchFailedError
from evogrove.components.ensembles.learners.catalogue import learner_of, shared_fit
from evogrove.components.ensembles.members.cache import MemberCache
from evogrove.components.ensembles.members.fitted import FittedMember, sharing_features
from evogrove.components.ensembles.members.tasks import FinalFit, FitGroup, group_by_fit
from evogrove.components.ensembles.members.training_data import TrainingData
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.ensembles.monotone import feature_signs
from evogrove.components.ensembles.tree import Member, Tree, influence, members, renamed, without
from evogrove.components.execution.executor import TIMED_OUT
from evogrove.components.targets.weights import class_weighted

_GROWTH = 1.15
"""Fitting time grows a little faster than the rows."""
_SIZE_GROWTH = 0.35
"""A booster's best size grows with about this power of the rows."""
_MAX_RESERVED, _MAX_RESERVED_ON_A_SAMPLE = 0.4, 0.7
_FIRST_LEAD, _FASTEST_RATE = 0.7, 0.3
_HOPEFUL = 8.0
"""A booster that would take so many times what is left still starts, and stops early."""
_SAMPLE = 0.5
"""The search saw only a sample if its fits had under this share of the rows."""


def seconds_to_reserve(tree: Tree, cache: MemberCache, budget: Budget) -> float:
    groups, rows = _unfinished(tree, cache), len(cache.data.y)
    most = _MAX_RESERVED_ON_A_SAMPLE if _on_a_sample(cache) else _MAX_RESERVED
    needed = _seconds(groups, cache, rows) * _size_factor(cache)
    return min(needed, max(most * budget.seconds, _seconds(groups, cache, cache.fitted_rows)))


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
    """If time is short, use fewer rows (never fewer than the search did), then fewer members.

    After a search on a sample, the strongest booster and network come first, with all rows.
    """
    shares, grace = influence(tree), max(1.6, 0.08 * budget.seconds)
    groups = _unfinished(tree, cache)
    groups.sort(
        key=lambda group: _seconds([group], cache, 1) / sum(shares[m] for m in group.members)
    )
    fitted = {member: _averaged(cache[member].models) for member in shares if cache[member].models}
    rows = len(cache.data.y)
    leads = _leads(shares, cache, budget)
    for position, member in enumerate(leads):
        seconds = budget.remaining * (_FIRST_LEAD if position < len(leads) - 1 else 1)
        for grown, own in _grown(member, cache, budget, seconds).items():
            cache.let_stand_for(member, grown)
            fitted[grown], shares[grown] = own, shares.pop(member)
            tree = renamed(tree, {member: grown})
            groups = [group for group in groups if group.base != shared_fit(member)[0]]
    while groups and _seconds(groups, cache, rows) > budget.remaining + grace / 2:
        budget.hit_time_limit = True
        if 0.7 * rows > cache.fitted_rows and not (leads and fitted):
            rows = int(0.9 * rows)
        elif len(groups) > 1 or fitted:
            groups.pop()
        else:
            break
    fitted |= _fit_groups(groups, cache, budget, rows, grace)
    kept = without(tree, [member for member in shares if member not in fitted])
    if kept is not None:
        return kept, {member: fitted[member] for member in members(kept)}, rows
    for member in sorted(cache, key=lambda member: cache[member].fit_seconds)[:3]:
        if member not in shares and (
            fitted := _fit_groups(group_by_fit([member]), cache, budget, rows, grace)
        ):
            return member, fitted, rows
    return None


def _leads(shares: dict[Member, float], cache: MemberCache, budget: Budget) -> list[Member]:
    if not _on_a_sample(cache) or budget.interrupted or math.isinf(budget.seconds):
        return []
    strongest: dict[bool, Member] = {}
    for member in sorted(shares, key=lambda member: cache[member].loss):
        if (learner := learner_of(member.classifier)).stops_early and shared_fit(member)[1]:
            strongest.setdefault(learner.takes_batches, member)
    return [strongest[kind] for kind in sorted(strongest)]


def _grown(
    member: Member, cache: MemberCache, budget: Budget, seconds: float
) -> dict[Member, FittedMember]:
    """The member at the size that it reaches on all rows in that time, if it can start.

    A booster that has time for fewer trees than it needs takes larger steps.
    """
    rows, (base, size) = len(cache.data.y), shared_fit(member)
    lacking = _seconds(group_by_fit([member]), cache, rows) / max(seconds, 1e-9)
    if lacking > _HOPEFUL:
        return {}
    rate = base.classifier.get("learning_rate")
    if lacking > 1 and rate and not learner_of(base.classifier).takes_batches:
        faster = max(rate, min(round(rate * lacking, 2), _FASTEST_RATE))
        base = base._replace(classifier=base.classifier.having(learning_rate=faster))
    sizes = np.geomspace(size / _HOPEFUL, size * _size_factor(cache), 40).round().clip(min=1)
    group = FitGroup(base, tuple(np.unique(sizes.astype(int)).tolist()))
    limits = {FinalFit(group, rows, 0.85 * seconds): 1.05 * seconds}
    for outcome in cache.scheduler.for_the_model(limits, lambda: False):
        if not outcome.error and len(outcome.value) == 1:
            budget.hit_time_limit |= group.members[-1] not in outcome.value
            return dict(outcome.value)
    return {}


def _unfinished(tree: Tree, cache: MemberCache) -> list[FitGroup]:
    """An averaged member's fold models serve as they are."""
    return group_by_fit(member for member in members(tree) if not cache[member].models)


def _averaged(models: Sequence[FittedMember]) -> FittedMember:
    return replace(models[0], twins=tuple(models[1:]))


def _on_a_sample(cache: MemberCache) -> bool:
    return max(len(train) for train, _ in cache.data.folds) < _SAMPLE * len(cache.data.y)


def _size_factor(cache: MemberCache) -> float:
    return (len(cache.data.y) / cache.fitted_rows) ** _SIZE_GROWTH if _on_a_sample(cache) else 1.0


def refit_on(
    model: Ensemble,
    frame: pd.DataFrame,
    y: np.ndarray,
    weights: np.ndarray | None,
    seed: int,
    groups: Any = None,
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
        loss_weights=weights,
        groups=None if groups is None else pd.factorize(np.asarray(groups))[0],
        learnt=next((own.learnt for own in model.fitted.values() if own), None),
        signs=feature_signs(model.monotone, model.schema, model.decision.positive),
    )
    fitted: dict[Member, FittedMember] = {}
    with warnings.catch_warnings(action="ignore"):
        for group in group_by_fit(model.fitted):
            fitted |= FinalFit(group, len(y)).run(data)
    return replace(model, fitted=sharing_features(fitted), training_rows=len(y))


def _fit_groups(
    groups: list[FitGroup], cache: MemberCache, budget: Budget, rows: int, grace: float
) -> dict[Member, FittedMember]:
    limits = {
        FinalFit(group, rows): max(budget.per_fit, 5 * _seconds([group], cache, rows))
        for group in groups
    }
    fitted: dict[Member, FittedMember] = {}
    for outcome in cache.scheduler.for_the_model(limits, lambda: budget.remaining < -grace):
        if outcome.error:
            cache.failures.note(outcome, budget)
        else:
            fitted |= outcome.value
    budget.hit_time_limit |= budget.remaining < -grace
    return fitted


def _seconds(groups: list[FitGroup], cache: MemberCache, rows: int) -> float:
    """The expected wall-clock time of fitting the groups on `rows` rows."""
    times = [0.0]
    for group in groups:
        learner = learner_of(group.base.classifier)
        cap = cache.fitted_rows if learner.takes_batches else learner.max_rows or math.inf
        growth = (min(rows, cap) / min(cache.fitted_rows, cap)) ** _GROWTH
        times.append(cache[group.members[-1]].fit_seconds * growth + 1e-9)
    return float(max(sum(times) / cache.scheduler.workers, *times))
