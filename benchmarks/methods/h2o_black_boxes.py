"""Chapter 5's black boxes. Each is trained once and kept, so all methods explain the same one."""

from functools import partial

import joblib
import numpy as np
from filelock import FileLock

from benchmarks.harness.runner import CACHE
from benchmarks.harness.splits import Split

BLACK_BOXES = {"rf": "random forest", "gb": "gradient boosting", "dl": "deep network"}
_TREES = 500


class BlackBox:
    """`answers` are its class codes for the training rows, and `wanted` those for the test rows."""

    def __init__(self, split: Split, kind: str) -> None:
        folder = CACHE / "h2o" / f"{kind}-{joblib.hash((split.X_train.to_csv(), split.y_train))}"
        folder.mkdir(parents=True, exist_ok=True)
        self._file, self._model = folder / "model", None
        with FileLock(folder / "lock"):
            if not (folder / "answers.npz").exists():
                self._train(split, kind)
                answers, wanted = map(self.predict, (split.X_train, split.X_test))
                np.savez(folder / "answers.npz", answers=answers, wanted=wanted)
            with np.load(folder / "answers.npz") as stored:
                self.answers, self.wanted = stored["answers"], stored["wanted"]

    def predict(self, rows) -> np.ndarray:
        from benchmarks.methods.h2o_frames import fresh_cluster, predict_codes

        if self._model is None:
            self._model = fresh_cluster().load_model(str(self._file))
        return predict_codes(self._model, rows)

    def _train(self, split: Split, kind: str) -> None:
        from benchmarks.methods.h2o_frames import fresh_cluster, to_frame

        h2o = fresh_cluster()
        self._model = {
            "rf": partial(h2o.estimators.H2ORandomForestEstimator, ntrees=_TREES),
            "gb": partial(h2o.estimators.H2OGradientBoostingEstimator, ntrees=_TREES),
            "dl": partial(h2o.estimators.H2ODeepLearningEstimator, reproducible=True),
        }[kind](seed=0)
        self._model.train(y="label", training_frame=to_frame(split.X_train, split.y_train))
        h2o.save_model(self._model, str(self._file.parent), force=True, filename=self._file.name)


def train(split: Split, kind: str) -> dict:
    return {"f1": 100 * split.scores(BlackBox(split, kind).wanted)["f1"]}
