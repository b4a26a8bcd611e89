"""One member's predictions on the validation and the test rows, stored for learning portfolios."""

import time
from pathlib import Path

import numpy as np
import yaml

from benchmarks.harness.splits import Split
from evogrove import AutoVoter, AutoVoterRegressor
from evogrove.components.ensembles.members.cache import MemberCache
from evogrove.components.ensembles.members.scheduler import FitScheduler
from evogrove.components.ensembles.members.tasks import FinalFit, FoldFit, group_by_fit
from evogrove.components.ensembles.search.portfolio import best_size, fit_allowance
from evogrove.components.ensembles.spaces.loading import BUILT_IN

_set_up: dict = {}


class _NoWorkers:
    workers = 1


def _search(split: Split, file: str):
    """The same for all members of a set, so that they share their preprocessing as in a search."""
    if (folder := Path(file).parent) not in _set_up:
        search = (AutoVoterRegressor if split.numeric else AutoVoter)(random_state=0)
        data = search._training_data(split.X_train, split.y_train, None, None)
        test = search.schema_.encode(split.X_test, np.float32)
        _set_up.clear()
        _set_up[folder] = search, data, test
        for name, rows in (*enumerate(t for t, _ in data.folds), ("final", np.arange(len(data.y)))):
            data._features(rows, name)
    return _set_up[folder]


def stored(split: Split, entry: dict, budget: float, file: str) -> dict:
    search, data, test = _search(split, file)
    form = yaml.safe_load((BUILT_IN / search._space_file).read_text()) | {"portfolio": [entry]}
    space = search.set_params(space=form)._space(search._preset(), data)
    if not space.portfolio:
        return {"applies": False}
    [group] = group_by_fit(space.smaller_sizes(space.portfolio[0]))
    cache, seconds = (
        MemberCache(FitScheduler(data, _NoWorkers)),
        fit_allowance(budget, len(data.folds)),
    )
    started = time.perf_counter()
    cache._add(group, [FoldFit(group, n, seconds).run(data) for n in range(len(data.folds))])
    member, searched = best_size(cache, group.members), time.perf_counter()
    [final] = FinalFit(group_by_fit([member])[0], len(data.y)).run(data).values()
    refitted, own = time.perf_counter(), cache[member]
    ways = {"refitted": final.predict(test, {})}
    record = {"seconds": searched - started, "refit_seconds": refitted - searched}
    record |= {"scoring_seconds": time.perf_counter() - refitted, "member": str(member)}
    if own.models:
        ways["averaged"] = np.mean([model.predict(test, {}) for model in own.models], axis=0)
    ways = {way: own.calibration.apply(scores) for way, scores in ways.items()}
    predictions = {w: data.target.decode(s[:, 0]) if split.numeric else s for w, s in ways.items()}
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    truth = data.target.encode(split.y_test)
    np.savez(file, validation=own.calibrated, y=cache.rows.y, y_test=truth, **ways)
    return record | {f"{way}_loss": split.loss(answers) for way, answers in predictions.items()}
