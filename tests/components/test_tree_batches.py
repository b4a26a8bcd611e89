import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier

from evogrove.components.ensembles.learners.catalogue import learner_of_fitted
from evogrove.components.ensembles.tree import Step
from evogrove.components.runtime.tree_batches import TreeBatch


@pytest.mark.parametrize("kind", ["boosted", "forest"])
def test_a_batch_has_every_digit_of_onnx_runtime(kind):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(12, size=700), rng.normal(size=(700, 3)).round(1)].astype(np.float32)
    y = (X[:, 0] % 3 + (X[:, 1] > 0)).astype(int)
    X[rng.random(X.shape) < 0.1] = np.nan
    if kind == "boosted":
        model = LGBMClassifier(n_estimators=6, min_data_per_group=5, verbose=-1, random_state=0)
        model.fit(X, y, categorical_feature=[0])
    else:
        model = RandomForestClassifier(5, max_depth=6, random_state=0).fit(X, y)
    trees = learner_of_fitted(model).compile(model, Step(type(model).__name__))
    X[:3, 1] = np.inf, -np.inf, 3e38
    [expected] = trees._session.run(["sums"], {"X": X})
    assert np.array_equal(TreeBatch.of(trees.graph.tobytes()).sums(X), expected)
    assert len(np.unique(expected)) > 20
