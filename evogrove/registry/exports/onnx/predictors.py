"""Writes a compiled estimator as ONNX nodes."""

import numpy as np
import onnx

from evogrove.components.persistence.onnx_graph import Graph
from evogrove.components.runtime.predictors import (
    INPUT_LIMIT,
    Affine,
    DiagonalGaussians,
    Gaussians,
    Matern,
    Network,
    Predictor,
    SupportVectors,
)
from evogrove.components.runtime.trees import Trees


def predictor_outputs(graph: Graph, predictor: Predictor, X: str) -> tuple[str, int]:
    """Map preprocessed floats to the predictor's outputs as doubles. Also give their number."""
    if isinstance(predictor, Trees):
        sums = graph.embed(onnx.load_from_string(predictor.graph.tobytes()), X, output=0)
        scaled = graph.op("Mul", graph.doubles(sums), float(predictor.scale))
        outputs = graph.op("Add", scaled, predictor.base)
        if predictor.transform == "log":
            outputs = graph.op("Log", graph.op("Max", outputs, 1e-300))
        elif predictor.transform == "exp":
            outputs = graph.op("Exp", outputs)
        return outputs, len(predictor.base)
    X = graph.doubles(X)
    match predictor:
        case Affine():
            return _affine(graph, predictor, X), len(predictor.bias)
        case DiagonalGaussians():
            centred = graph.op("Sub", X, predictor.centre)
            squares = graph.op("MatMul", graph.op("Mul", centred, centred), predictor.squares)
            linear = graph.affine(centred, predictor.weights, predictor.bias)
            return graph.op("Add", squares, linear), len(predictor.bias)
        case Gaussians():
            whitened = graph.affine(X, predictor.whitening, predictor.offsets)
            classes = len(predictor.bias)
            blocks = np.repeat(np.eye(classes), len(predictor.offsets) // classes, axis=0)
            squares = graph.op("Mul", whitened, whitened)
            return graph.affine(squares, -0.5 * blocks, predictor.bias), classes
        case Network():
            return _network(graph, predictor, X), len(predictor.biases[-1])
        case Matern():
            return _matern(graph, predictor, X), len(predictor.bias)
        case SupportVectors():
            return _support_vectors(graph, predictor, X)
    raise NotImplementedError(f"{type(predictor).__name__} has no converter")


def _affine(graph: Graph, model: Affine, X: str) -> str:
    sums = graph.affine(X, model.weights, model.bias)
    if model.transform == "log_sigmoid":  # Softplus is only for floats
        decay = graph.op("Exp", graph.op("Neg", graph.op("Abs", sums)))
        softplus = graph.op("Log", graph.op("Add", decay, 1.0))
        return graph.op("Sub", graph.op("Min", sums, 0.0), softplus)
    return graph.op("Exp", sums) if model.transform else sums


def _network(graph: Graph, network: Network, X: str) -> str:
    values = graph.columns(graph.op("Clip", X, -INPUT_LIMIT, INPUT_LIMIT), network.columns)
    centres, slopes, limits = (
        array.astype(float) for array in (network.centres, network.slopes, network.limits)
    )
    values = graph.op("Mul", graph.op("Sub", values, centres), slopes)
    values = graph.op("Min", graph.op("Max", values, -limits), limits)
    for matrix, bias in zip(network.matrices[:-1], network.biases, strict=False):
        sums = graph.affine(values, matrix, bias)
        # SiLU as a division: older runtimes fuse `x * Sigmoid(x)` into a float-only operator.
        decay = graph.op("Exp", graph.op("Neg", sums))
        values = graph.op("Div", sums, graph.op("Add", decay, 1.0))
    return graph.affine(values, network.matrices[-1], network.biases[-1])


def _squared_distances(graph: Graph, X: str, points: np.ndarray) -> str:
    crossed = graph.affine(X, -2 * points.T, np.sum(points**2, axis=1))
    return graph.op("Add", crossed, graph.op("ReduceSumSquare", X, [1]))


def _matern(graph: Graph, model: Matern, X: str) -> str:
    scaled = graph.op("Mul", graph.op("Clip", X, -INPUT_LIMIT, INPUT_LIMIT), model.scales)
    squares = graph.op("Add", _squared_distances(graph, scaled, model.points), 1e-9)
    distances = graph.op("Sqrt", graph.op("Abs", squares))
    kernel = graph.op("Exp", graph.op("Neg", distances))
    if model.smooth:
        kernel = graph.op("Mul", kernel, graph.op("Add", distances, 1.0))
    return graph.affine(kernel, model.weights, model.bias)


def _support_vectors(graph: Graph, model: SupportVectors, X: str) -> tuple[str, int]:
    if model.degree is None:
        squares = _squared_distances(graph, X, model.points)
        kernel = graph.op("Exp", graph.op("Mul", squares, -float(model.gamma)))
    else:
        products = graph.affine(X, model.gamma * model.points.T, model.coef0)
        kernel = graph.op("Pow", products, float(model.degree))
    margins = graph.affine(kernel, model.weights, model.bias)
    if model.pairs is None:
        return margins, 1
    first_wins = graph.doubles(graph.op("GreaterOrEqual", margins, 0.0))
    wins = graph.affine(first_wins, model.pairs, (model.pairs < 0).sum(axis=0))
    totals = graph.op("MatMul", margins, model.pairs)
    divisor = graph.op("Mul", graph.op("Add", graph.op("Abs", totals), 1.0), 3.0)
    return graph.op("Add", wins, graph.op("Div", totals, divisor)), model.pairs.shape[1]
