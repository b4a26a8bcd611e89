"""Each member as ONNX nodes that give the scores of `FittedMember.scores`.

skl2onnx and onnxmltools convert most. The others are written out here, because those
converters give them no margins, no native categories or another tie rule.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

from evogrove.components.ensembles.members.preparation import Preparation
from evogrove.components.ensembles.model import FittedMember
from evogrove.registry.exports.onnx.boosting import histogram_boosting
from evogrove.registry.exports.onnx.graph import DOUBLE, FLOAT, OPSETS, Graph

Converter = Callable[[Graph, Any, str], Any]


def member_scores(graph: Graph, fitted: FittedMember, X: str) -> Any:
    """From the encoded float rows to doubles of shape (rows, classes)."""
    preparation, classifier = fitted.preparation, fitted.classifier
    X = X if fitted.takes_codes else _expanded(graph, preparation, X)
    if preparation.kept.size:
        X = graph.columns(X, preparation.kept)
    if preparation.components.size:
        centred = graph.op("Sub", graph.cast(X, DOUBLE), preparation.mean)
        X = graph.cast(graph.op("MatMul", centred, preparation.components.T), FLOAT)
    scores = graph.cast(
        _CONVERTERS.get(type(classifier).__name__, _by_skl2onnx)(graph, classifier, X), DOUBLE
    )
    return (
        scores
        if len(fitted.seen) == fitted.n_classes
        else graph.op("MatMul", scores, np.eye(fitted.n_classes)[fitted.seen])
    )


def _expanded(graph: Graph, preparation: Preparation, X: str) -> Any:
    missing = graph.op("IsNaN", X)
    filled, blocks = graph.op("Where", missing, preparation.fills, X), []
    if preparation.numbers.size:
        scaled = graph.op(
            "Div",
            graph.op("Sub", graph.columns(filled, preparation.numbers), preparation.centre),
            preparation.scale,
        )
        blocks.append(graph.op("Asinh", scaled) if preparation.squash else scaled)
    if preparation.indicator_features.size:
        codes = graph.columns(filled, preparation.indicator_features)
        blocks.append(graph.cast(graph.op("Equal", codes, preparation.indicator_codes), FLOAT))
    if preparation.flagged.size:
        blocks.append(graph.cast(graph.columns(missing, preparation.flagged), FLOAT))
    return graph.op("Concat", *blocks, axis=1)


def _by_skl2onnx(graph: Graph, model: Any, X: str) -> Any:
    from skl2onnx import to_onnx

    sample = np.zeros((1, model.n_features_in_), np.float32)
    return graph.embed(
        to_onnx(model, sample, options={id(model): {"zipmap": False}}, target_opset=OPSETS),
        X,
        output=1,
    )


def _xgboost(graph: Graph, model: Any, X: str) -> Any:
    from onnxmltools import convert_xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType

    if model.booster not in (None, "gbtree"):
        raise NotImplementedError(f"XGBoost's {model.booster} booster has no converter")
    return graph.embed(
        convert_xgboost(
            model, initial_types=[("X", FloatTensorType([None, model.n_features_in_]))]
        ),
        X,
        output=1,
    )


def _affine(graph: Graph, X: str, matrix: Any, offset: Any) -> Any:
    return graph.op(
        "Add", graph.op("MatMul", X, np.asarray(matrix, float)), np.asarray(offset, float)
    )


def _linear(graph: Graph, model: Any, X: str) -> Any:
    return graph.softmax(
        _affine(graph, graph.cast(X, DOUBLE), model.coef_.T, model.intercept_),
        len(model.coef_),
    )


def _quadratic(graph: Graph, model: Any, X: str) -> Any:
    X, logs = graph.cast(X, DOUBLE), []
    for mean, rotation, scaling, prior in zip(
        model.means_, model.rotations_, model.scalings_, model.priors_, strict=True
    ):
        whitening = (rotation / np.sqrt(scaling)).astype(float)
        distance = graph.op("ReduceSumSquare", _affine(graph, X, whitening, -mean @ whitening), [1])
        logs.append(_affine(graph, distance, [[-0.5]], np.log(prior) - 0.5 * np.log(scaling).sum()))
    return graph.op("Softmax", graph.op("Concat", *logs, axis=1), axis=1)


def _svm(graph: Graph, model: Any, X: str) -> Any:
    X = graph.cast(X, DOUBLE)
    vectors = model.support_vectors_
    gamma = float(model._gamma)
    classes = len(model.classes_)
    if model.kernel == "rbf":
        exponent = _affine(graph, X, 2 * gamma * vectors.T, -gamma * (vectors**2).sum(axis=1))
        kernel = graph.op(
            "Exp",
            graph.op("Sub", exponent, graph.op("Mul", graph.op("ReduceSumSquare", X, [1]), gamma)),
        )
    elif model.kernel == "poly":
        kernel = graph.op(
            "Pow", _affine(graph, X, gamma * vectors.T, model.coef0), float(model.degree)
        )
    elif model.kernel == "linear":
        kernel = graph.op("MatMul", X, vectors.T)
    else:
        raise NotImplementedError(f"the {model.kernel} kernel has no converter")
    pairs = list(itertools.combinations(range(classes), 2))
    owner = np.repeat(np.arange(classes), model.n_support_)
    duals = [
        model.dual_coef_[j - 1] * (owner == i) + model.dual_coef_[i] * (owner == j)
        for i, j in pairs
    ]
    margins = _affine(graph, kernel, np.transpose(duals), model.intercept_)
    if classes == 2:
        return graph.softmax(margins, 1)
    # scikit-learn's one-against-rest score: pairs won, plus the margins squeezed to under a third.
    first, second = (np.eye(classes)[list(side)] for side in zip(*pairs, strict=True))
    wins = _affine(
        graph,
        graph.cast(graph.op("GreaterOrEqual", margins, 0.0), DOUBLE),
        first - second,
        second.sum(axis=0),
    )
    total = graph.op("MatMul", margins, first - second)
    squeezed = graph.op(
        "Div", total, graph.op("Mul", graph.op("Add", graph.op("Abs", total), 1.0), 3.0)
    )
    return graph.softmax(graph.op("Add", wins, squeezed), classes)


def _neighbours(graph: Graph, model: Any, X: str) -> Any:
    """Row by row, so that memory does not grow with the batch."""
    reduction = {"euclidean": "ReduceL2", "manhattan": "ReduceL1"}[model.effective_metric_]
    body = Graph(graph.fresh_name() + "/")
    row = body.fresh_name()
    distances = body.op(
        reduction,
        body.op("Sub", graph.constant(model._fit_X.astype(np.float32)), row),
        [1],
        keepdims=0,
    )
    nearest, positions = body.op("TopK", distances, [model.n_neighbors], largest=0, outputs=2)
    weights = (
        body.op("Reciprocal", body.op("Max", nearest, np.float32(1e-12)))
        if model.weights == "distance"
        else np.ones(model.n_neighbors, np.float32)
    )
    labels = body.op(
        "Gather", graph.constant(np.eye(len(model.classes_), dtype=np.float32)[model._y]), positions
    )
    votes = body.op("MatMul", weights, labels)
    shares = body.op("Div", votes, body.op("ReduceSum", votes))
    described = [[helper.make_tensor_value_info(name, FLOAT, [None])] for name in (row, shares)]
    return graph.op(
        "Scan",
        X,
        body=helper.make_graph(body.nodes, "neighbours", *described, body.constants),
        num_scan_inputs=1,
    )


_CONVERTERS: dict[str, Converter] = {
    "LogisticRegression": _linear,
    "LinearSVC": _linear,
    "LinearDiscriminantAnalysis": _linear,
    "QuadraticDiscriminantAnalysis": _quadratic,
    "SVC": _svm,
    "KNeighborsClassifier": _neighbours,
    "HistGradientBoostingClassifier": histogram_boosting,
    "XGBClassifier": _xgboost,
}
