"""Members whose library differs by version or by system, or whose trees ONNX cannot hold."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from evogrove import AutoVoter, InputError
from evogrove.components.ensembles.learners import tree_nodes
from evogrove.components.ensembles.learners.linear import Logistic
from evogrove.components.ensembles.storage import from_files, to_files
from evogrove.components.ensembles.tree import Step
from evogrove.components.persistence.onnx_graph import DOUBLE, FLOAT, Graph
from evogrove.components.runtime.predictors import Library
from evogrove.registry.exports.onnx.models import open_session, to_onnx
from evogrove.registry.exports.onnx.predictors import predictor_outputs

X, Y = load_iris(return_X_y=True)


def test_liblinear_with_three_classes_normalises_sigmoids():
    from onnx import helper

    # scikit-learn 1.7 fits this model directly, and later versions only through the wrapper.
    model = LogisticRegression(solver="liblinear", random_state=0)
    wrapped = OneVsRestClassifier(model).fit(X, Y)
    model.classes_ = wrapped.classes_
    model.coef_ = np.vstack([part.coef_ for part in wrapped.estimators_])
    model.intercept_ = np.hstack([part.intercept_ for part in wrapped.estimators_])
    compiled = Logistic().compile(model, Step(Logistic.classes[0]))

    graph = Graph()
    graph.inputs.append(helper.make_tensor_value_info("X", FLOAT, [None, None]))
    converted = graph.model([("logits", predictor_outputs(graph, compiled, "X")[0], DOUBLE, 2)])
    [exported] = open_session(converted).run(None, {"X": X.astype(np.float32)})
    for logits in (compiled.outputs(X), exported):
        np.testing.assert_allclose(softmax(logits, axis=1), wrapped.predict_proba(X), atol=1e-5)


def forest():
    space = [RandomForestClassifier(n_estimators=10)]
    search = AutoVoter(space=space, candidates=1, cv=2, scheduler="synchronous", random_state=0)
    return search.fit(X, Y)


def test_trees_that_onnx_cannot_hold_stay_with_their_library(monkeypatch):
    small = forest()
    [[fit]] = small.model_.fitted.values()
    monkeypatch.setattr(tree_nodes, "MAX_GRAPH_BYTES", fit.predictor.graph.size - 1)
    large = forest()
    [[fit]] = large.model_.fitted.values()
    assert isinstance(fit.predictor, Library)
    stored = AutoVoter.holding(from_files(to_files(large.model_)))
    np.testing.assert_allclose(stored.predict_proba(X), small.predict_proba(X), atol=1e-5)
    for search in (small, large):
        with pytest.raises(InputError, match="too large for an ONNX file"):
            to_onnx(search.model_)


WITHOUT_OPENMP = """
import evogrove, pytest
from sklearn.datasets import load_iris

X, y = load_iris(return_X_y=True)
quick = dict(candidates=2, cv=2, scheduler="synchronous", random_state=0)
for kind in (evogrove.AutoVoter, evogrove.AutoVoterRegressor):
    assert not {"xgboost", "lightgbm"} & set(kind(**quick).fit(X, y).libraries_)
for path in ("xgboost.XGBClassifier", "lightgbm.LGBMClassifier"):
    with pytest.raises(evogrove.InputError, match="Install OpenMP"):
        evogrove.AutoVoter(space=[path], **quick).fit(X, y)
"""


def test_without_openmp_the_boosters_are_left_out_or_refused_with_the_remedy(tmp_path):
    cause = "Library not loaded: @rpath/libomp.dylib"
    (tmp_path / "xgboost.py").write_text(f"raise ValueError({cause!r})")
    (tmp_path / "lightgbm.py").write_text(f"raise OSError({cause!r})")
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_OPENMP], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
