"""Our ensemble searches."""

import time
from collections import Counter
from dataclasses import replace

import numpy as np

from benchmarks.harness.splits import Split
from evogrove import AutoVoter, EnsembleEvolver
from evogrove.components.ensembles.members.fitted import compile_members
from evogrove.components.ensembles.members.tasks import FinalFit, group_by_fit
from evogrove.components.ensembles.tree import Vote

_METRICS = {"f1": "f1_weighted", "auc": "roc_auc"}
_GREEDY_STEPS = 25


class _OpenEvolver(EnsembleEvolver):
    """Keeps its cache, so that greedy selection can run over the very same members."""

    def _record(self, strategy):
        super()._record(strategy)
        self.evaluator_ = strategy.evaluator


def measure(search, split: Split) -> dict:
    started = time.perf_counter()
    search.fit(split.X_train, split.y_train)
    seconds = time.perf_counter() - started
    probabilities = search.predict_proba(split.X_test)
    return split.scores(search.predict(split.X_test), probabilities) | {
        "seconds": seconds,
        "fit_seconds": search.fit_seconds_,
        "cv": search.cv_score_,
        "candidates": search.n_evaluations_,
        "members": len(search.model_.fitted),
    }


def autovoter(split: Split, budget: float, metric: str = "f1", **settings) -> dict:
    search = AutoVoter(time_budget=budget, metric=_METRICS[metric], random_state=0, **settings)
    return measure(search, split)


def evolve(
    split: Split, budget: float | None, metric: str = "f1", greedy=False, **settings
) -> dict:
    settings = {"time_budget": budget, "metric": _METRICS[metric], "random_state": 0} | settings
    search = _OpenEvolver(**settings)
    record = measure(search, split)
    return record | {"greedy_f1": _greedy_f1(search, split)} if greedy else record


def _greedy_f1(search: _OpenEvolver, split: Split) -> float:
    """Caruana's selection with replacement on the metric, keeping the best step."""
    evaluator, model = search.evaluator_, search.model_
    entries, data = evaluator.cache, evaluator.cache.data
    picks, scores, total = [], [], 0
    for _ in range(_GREEDY_STEPS):
        tried = {
            m: evaluator.score_probabilities((total + entry.calibrated) / (len(picks) + 1))
            for m, entry in entries.items()
        }
        picks.append(max(tried, key=tried.get))
        scores.append(tried[picks[-1]])
        total = total + entries[picks[-1]].calibrated
    counts = Counter(picks[: int(np.argmax(scores)) + 1])
    fitted = {member: model.fitted[member] for member in counts if member in model.fitted}
    for group in group_by_fit(member for member in counts if member not in fitted):
        fitted |= compile_members(FinalFit(group, len(data.y)).run(data))
    tree = Vote("soft", tuple(counts), tuple(counts.values()))
    calibrations = {member: entries[member].calibration for member in counts}
    greedy = replace(
        model,
        tree=tree,
        fitted={member: fitted[member] for member in counts},
        calibrations=calibrations,
        calibration=None,
        decision=evaluator.decision,
    )
    return split.scores(greedy.predict(split.X_test))["f1"]
