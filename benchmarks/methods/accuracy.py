"""Our searches, aiming at TabArena's error for the task."""

import numpy as np
from scipy import stats
from sklearn.model_selection import RepeatedStratifiedKFold

from benchmarks.harness.splits import Split
from benchmarks.methods.accuracy_peers import answers, by_task, measured
from evogrove import AutoVoter, AutoVoterRegressor, EnsembleEvolver, EnsembleEvolverRegressor

_KINDS = {
    "autovoter": (AutoVoter, AutoVoterRegressor),
    "evolve": (EnsembleEvolver, EnsembleEvolverRegressor),
}


def search(split: Split, name: str, budget: float, repeats: int = 1) -> dict:
    class Open(_KINDS[name][split.numeric]):
        def _record(self, strategy):
            super()._record(strategy)
            self.evaluator_ = strategy.evaluator

    metric = by_task(split, "rmse", "roc_auc", "neg_log_loss")
    cv = RepeatedStratifiedKFold(n_repeats=repeats, random_state=0) if repeats > 1 else None
    model = Open(time_budget=budget, metric=metric, cv=cv, random_state=0)
    record = measured(
        split,
        lambda: model.fit(split.X_train, split.y_train),
        lambda: answers(split, model, split.X_test),
    )
    record |= {
        "fit_seconds": model.fit_seconds_,
        "candidates": model.n_evaluations_,
        "members": len(model.model_.fitted),
        "features": len(getattr(model, "features_", ())),
    }
    return record | _intervals(model, split) if split.numeric else record


def _intervals(model, split: Split) -> dict:
    """Beside those of one width for all, from the same out-of-fold residuals and cut at 0 alike."""
    evaluator, ensemble = model.evaluator_, model.model_
    predictions = ensemble.calibrated(evaluator.combiner.probabilities(ensemble.tree))[:, 0]
    residuals = ensemble.target.scale * np.abs(predictions - evaluator.rows.y)
    reach = np.quantile(residuals, model.coverage * (1 + 1 / len(residuals)), method="inverted_cdf")
    constant = model.predict(split.X_test)[:, None] + [-reach, reach]
    constant = constant.clip(min=0 if ensemble.target.never_negative else None)
    figures = {"skew": float(stats.skew(split.y_train))}
    for prefix, ends in (("", model.predict_interval(split.X_test)), ("constant_", constant)):
        inside = (ends[:, 0] <= split.y_test) & (split.y_test <= ends[:, 1])
        figures[f"{prefix}coverage"] = float(inside.mean())
        figures[f"{prefix}width"] = float(np.ptp(ends, axis=1).mean())
    return figures
