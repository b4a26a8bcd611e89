"""Fits the chosen tree's members on all training rows, within what is left of the budget."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from evogrove.components.base.budget import Budget
from evogrove.components.base.errors import InputError, SearchFailedError
from evogrove.components.ensembles.learners.catalogue import learner_of, shared_fit
from evogrove.components.ensembles.members.cache import MemberCache
from evogrove.components.ensembles.members.fitted import FittedMember, compile_members
from evogrove.components.ensembles.members.learnt import LearntFeatures
from evogrove.components.ensembles.members.tasks import FinalFit, FitGroup, group_by_fit
from evogrove.components.ensembles.members.training_data import TrainingData
from evogrove.components.ensembles.model import Ensemble
from evogrove.components.ensembles.monotone import feature_signs
from evogrove.components.ensembles.tree import Member, Tree, influence, members, renamed, without
from evogrove.components.execution.executor import TIMED_OUT
from evogrove.components.tables.growing import with_new_categories
from evogrove.components.tables.seen_rows import SeenRows
from evogrove.components.tables.structure.structure import Structure
from evogrove.components.targets.weights import class_weighted

_TIME_EXPONENT = 1.15
"""The time to fit grows with about this power of the rows."""
_SIZE_EXPONENT = 0.35
"""A booster's best size grows with about this power of the rows."""
_SAMPLE_FRACTION = 0.5
"""A search was "on a sample" if its folds trained on less than this fraction of the rows."""
_MAX_RESERVED, _MAX_RESERVED_ON_A_SAMPLE = 0.4, 0.7
"""The largest fraction of the budget that is kept back for the refit."""
_FIRST_LEADER_TIME = 0.7
"""The fraction of the remaining time that the first of two leaders gets."""
_MAX_OVERRUN = 8.0
"""A leader that needs up to this many times its allowance still starts, and stops early."""
_MAX_LEARNING_RATE = 0.3


class Refitted(NamedTuple):
    """As much of a tree as could be fitted, its members, and the number of rows that they saw."""

    tree: Tree
    fitted: dict[Member, FittedMember]
    rows: int


def seconds_to_reserve(tree: Tree, cache: MemberCache, budget: Budget) -> float:
    """Return how much of the budget a search should keep back for refitting `tree`."""
    groups = _groups_to_refit(tree, cache)
    fraction = _MAX_RESERVED_ON_A_SAMPLE if _on_a_sample(cache) else _MAX_RESERVED
    on_all_rows = _seconds(groups, cache, len(cache.data.y)) * _size_factor(cache)
    on_fold_rows = _seconds(groups, cache, cache.fitted_rows)
    return min(on_all_rows, max(fraction * budget.seconds, on_fold_rows))


def refit(tree: Tree | None, cache: MemberCache, budget: Budget) -> Refitted:
    """Refit a search's best tree, or raise an error that says why there is none."""
    if tree is not None and (result := _refit(tree, cache, budget)):
        return result
    if budget.interrupted:
        raise KeyboardInterrupt
    if cache.failures.only_timeouts:
        raise InputError(
            f"No member could be fitted in the time allowed ({budget.elapsed:.0f} s in all, "
            f"{budget.per_fit:.3g} s a fit). Raise the time budget or the member time "
            "limit."
        )
    raise SearchFailedError(f"Every candidate failed. {cache.failures} Check the search space.")


def _refit(tree: Tree, cache: MemberCache, budget: Budget) -> Refitted | None:
    """Refit the tree's members, or failing that one other member of the search.

    The leaders come first, with all rows. If time is short, the others get fewer rows (never fewer
    than in the search), and then those that cost most for their influence are dropped.
    """
    influences = influence(tree)
    grace = max(1.6, 0.08 * budget.seconds)  # the seconds by which the budget may be overrun
    groups = _groups_to_refit(tree, cache)
    groups.sort(
        key=lambda group: _seconds([group], cache, 1) / sum(influences[m] for m in group.members)
    )
    fitted = {m: _averaged(cache[m].models) for m in influences if cache[m].models}
    leaders, is_led = _leaders(tree, cache, budget), False
    for member in leaders:
        seconds = budget.remaining * (1 if member == leaders[-1] else _FIRST_LEADER_TIME)
        for resized, model in _refit_leader(member, cache, budget, seconds, grace).items():
            cache.alias(resized, member)
            fitted[resized], is_led = model, True
            tree = renamed(tree, {member: resized})
            groups = [group for group in groups if group.base != shared_fit(member)[0]]
    rows = len(cache.data.y)
    while groups and _seconds(groups, cache, rows) > budget.remaining + grace / 2:
        budget.hit_time_limit = True
        if 0.7 * rows > cache.fitted_rows and not is_led:
            rows = int(0.9 * rows)
        elif len(groups) > 1 or fitted:
            groups.pop()
        else:
            break
    fitted |= (refitted := _fit_groups(groups, cache, budget, rows, grace))
    if fitted and not (is_led or refitted) and _on_a_sample(cache):  # only fold models are left
        rows = len(np.unique(np.concatenate([train for train, _ in cache.data.folds])))
    in_tree = members(tree)
    kept = without(tree, [member for member in in_tree if member not in fitted])
    if kept is not None:
        return Refitted(kept, {member: fitted[member] for member in members(kept)}, rows)
    return _refit_one_member(cache, budget, rows, grace)


def _refit_one_member(
    cache: MemberCache, budget: Budget, rows: int, grace: float
) -> Refitted | None:
    """Refit the best member that there is time for, in overtime if need be."""
    timed_out = TIMED_OUT in cache.failures.values()
    if (budget.out_of_time() or timed_out) and budget.overrun():
        cache.failures.forget_timeouts()

    quick_enough = budget.remaining / 10

    def priority(member: Member) -> tuple[float, float]:
        return max(_seconds(group_by_fit([member]), cache, rows), quick_enough), cache[member].loss

    usable = [member for member in cache if member not in cache.failures]
    for member in sorted(usable, key=priority)[:3]:
        if fitted := _fit_groups(group_by_fit([member]), cache, budget, rows, grace):
            return Refitted(member, fitted, rows)
    return None


def _leaders(tree: Tree, cache: MemberCache, budget: Budget) -> list[Member]:
    """Return the tree's best booster, then its best network, after a timed search on a sample."""
    if not _on_a_sample(cache) or budget.interrupted or math.isinf(budget.seconds):
        return []
    best: dict[bool, Member] = {}
    for member in sorted(members(tree), key=lambda member: cache[member].loss):
        learner = learner_of(member.classifier)
        if learner.stops_early and learner.shared_size(member.classifier):
            best.setdefault(learner.uses_minibatches, member)
    return [best[is_network] for is_network in sorted(best)]


def _refit_leader(
    member: Member, cache: MemberCache, budget: Budget, seconds: float, grace: float
) -> dict[Member, FittedMember]:
    """Fit a member on all rows for about `seconds`, and return it at the size that it reaches.

    A booster that has time for fewer trees than it needs gets a higher learning rate. The result
    is empty if the time is far too short or the fit fails.
    """
    rows = len(cache.data.y)
    base, size = shared_fit(member)
    overrun = _seconds(group_by_fit([member]), cache, rows) / max(seconds, 1e-9)
    if overrun > _MAX_OVERRUN:
        return {}
    rate = base.classifier.get("learning_rate")
    if overrun > 1 and rate and not learner_of(base.classifier).uses_minibatches:
        faster = max(rate, min(round(rate * overrun, 2), _MAX_LEARNING_RATE))
        base = base._replace(classifier=base.classifier.having(learning_rate=faster))
    sizes = np.geomspace(size / _MAX_OVERRUN, size * _size_factor(cache), 40).round().clip(min=1)
    group = FitGroup(base, tuple(np.unique(sizes.astype(int)).tolist()))
    limits = {FinalFit(group, rows, 0.9 * seconds): seconds + grace}
    for outcome in cache.scheduler.run_final_fits(limits, lambda: False):
        if not outcome.error and len(outcome.value) == 1:
            budget.hit_time_limit |= group.members[-1] not in outcome.value
            return dict(outcome.value)
    return {}


def _groups_to_refit(tree: Tree, cache: MemberCache) -> list[FitGroup]:
    """Group the tree's members, except the averaged ones, whose fold models serve as they are."""
    return group_by_fit(member for member in members(tree) if not cache[member].models)


def _averaged(models: Sequence[FittedMember]) -> FittedMember:
    return replace(models[0], twins=tuple(models[1:]))


def _on_a_sample(cache: MemberCache) -> bool:
    return max(len(train) for train, _ in cache.data.folds) < _SAMPLE_FRACTION * len(cache.data.y)


def _size_factor(cache: MemberCache) -> float:
    """Return by how much a booster should grow when it goes from the folds to all rows."""
    if not _on_a_sample(cache):
        return 1.0
    return (len(cache.data.y) / cache.fitted_rows) ** _SIZE_EXPONENT


def refit_on(
    model: Ensemble,
    frame: pd.DataFrame,
    y: np.ndarray,
    weights: np.ndarray | None,
    seed: int,
    structure: Structure | None = None,
) -> Ensemble:
    """Return the model with its members refitted on other rows, in this process."""
    tables = next((fit.learnt for fits in model.fitted.values() for fit in fits), None)
    model = replace(model, schema=with_new_categories(model.schema, frame, many=bool(tables)))
    X, counts = model.schema.encode(frame, np.float32), tuple(model.schema.category_counts.tolist())
    data = TrainingData(
        X,
        y,
        model.target,
        model.schema.category_counts,
        [],
        seed,
        fit_weights=class_weighted(model.class_weights, y, weights),
        loss_weights=weights,
        structure=structure or Structure(),
        learnt=LearntFeatures(counts, tables.texts, seed) if tables else None,
        schema=model.schema,
        signs=feature_signs(model.monotone, model.schema, model.decision.positive),
    )
    fitted: dict[Member, FittedMember] = {}
    with warnings.catch_warnings(action="ignore"):
        for group in group_by_fit(model.fitted):
            fitted |= FinalFit(group, len(y)).run(data)
    return replace(
        model,
        fitted=compile_members(fitted),
        training_rows=len(y),
        seen=model.seen and SeenRows.of(model.schema.without_embeddings(X)),
    )


def _fit_groups(
    groups: list[FitGroup], cache: MemberCache, budget: Budget, rows: int, grace: float
) -> dict[Member, FittedMember]:
    limits = {
        FinalFit(group, rows): max(budget.per_fit, 5 * _seconds([group], cache, rows))
        for group in groups
    }
    fitted: dict[Member, FittedMember] = {}
    for outcome in cache.scheduler.run_final_fits(limits, lambda: budget.remaining < -grace):
        if outcome.error:
            cache.failures.record(outcome, budget)
        else:
            fitted |= outcome.value
    budget.hit_time_limit |= budget.remaining < -grace
    return fitted


def _seconds(groups: list[FitGroup], cache: MemberCache, rows: int) -> float:
    """Estimate the wall-clock time of fitting the groups on `rows` rows."""
    times = [0.0]
    for group in groups:
        learner = learner_of(group.base.classifier)
        cap = cache.fitted_rows if learner.uses_minibatches else (learner.max_rows or math.inf)
        growth = (min(rows, cap) / min(cache.fitted_rows, cap)) ** _TIME_EXPONENT
        times.append(cache[group.members[-1]].fit_seconds * growth + 1e-9)
    return float(max(sum(times) / cache.scheduler.workers, *times))
