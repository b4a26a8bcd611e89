"""The trade-off search on one split."""

import sys
import time

from benchmarks.harness.splits import Split
from evogrove import TradeoffSearch


def tradeoff(split: Split, budget: float, preset: str, seed: int) -> dict:
    """The paper's white boxes have no size limit, so ours have none here."""
    search = TradeoffSearch(
        preset=preset, time_budget=budget, seeds=1, max_complexity=sys.maxsize, random_state=seed
    )
    started = time.perf_counter()
    search.fit(split.X_train, split.y_train)
    record = {"seconds": time.perf_counter() - started}
    chosen = max(search.white_, search.other_, key=lambda result: result.best.score)
    for side, result in (("white", search.white_), ("other", search.other_), ("best", chosen)):
        probabilities = result.model.predict_proba(split.X_test)
        record[f"{side}_auc"] = split.scores(probabilities.argmax(axis=1), probabilities)["auc"]
        record |= {f"{side}_algorithm": result.best.algorithm, f"{side}_size": result.best.size}
    return record | {"best_box": chosen.best.box}
