"""One member as ONNX nodes: its preprocessing, then its estimator as its learner converts it."""

from collections.abc import Sequence

import numpy as np

from evogrove.components.ensembles.learners.catalogue import learner_of_fitted
from evogrove.components.persistence.onnx_graph import Graph
from evogrove.components.runtime.learnt import SPLITTABLE, LearntTables
from evogrove.components.runtime.outputs import Link, SeenClasses
from evogrove.components.runtime.predictors import Library
from evogrove.components.runtime.preprocessing import Preprocessing
from evogrove.components.runtime.program import CompiledFit
from evogrove.registry.exports.onnx.expressions import evolved_columns
from evogrove.registry.exports.onnx.predictors import predictor_outputs


def member_scores(graph: Graph, fits: Sequence[CompiledFit], X: str) -> str:
    """Map the encoded float rows to a member's scores: doubles of shape (rows, target width)."""
    parts = [_part_scores(graph, part, X) for part in fits]
    return graph.op("Div", graph.op("Sum", *parts), float(len(parts)))


def _learnt_features(graph: Graph, learnt: LearntTables, X: str) -> list[str]:
    """Return the blocks that `LearntTables.transform` joins, for categories with many values."""
    counts = np.array(learnt.category_counts)
    too_rare = graph.op(
        "GreaterOrEqual", X, np.where(counts > SPLITTABLE, SPLITTABLE, np.inf).astype(np.float32)
    )
    blocks = [graph.op("Where", too_rare, np.float32(-1), X)]
    for feature, table in zip(learnt.many_valued, learnt.encodings, strict=True):
        codes = graph.columns(X, feature)
        filled = graph.op("Where", graph.op("IsNaN", codes), np.float32(counts[feature]), codes)
        blocks.append(graph.op("Gather", table, graph.op("Add", graph.integers(filled), 1)))
    return blocks


def _part_scores(graph: Graph, fitted: CompiledFit, X: str) -> str:
    """Return the scores of one of the fits that a member averages."""
    preprocessing = fitted.preprocessing
    blocks = _learnt_features(graph, fitted.learnt, X) if fitted.learnt else [X]
    if fitted.formulas:
        blocks.insert(1, evolved_columns(graph, fitted.formulas, X))
    X = graph.op("Concat", *blocks, axis=1)
    if not fitted.takes_codes:
        X = _impute_scale_and_one_hot(graph, preprocessing, X)
    if preprocessing.kept.size:
        X = graph.columns(X, preprocessing.kept)
    if preprocessing.components.size:
        centred = graph.op("Sub", graph.doubles(X), preprocessing.mean)
        X = graph.floats(graph.op("MatMul", centred, preprocessing.components.T))
    if isinstance(fitted.predictor, Library):
        estimator = fitted.predictor.estimator
        scores = graph.doubles(learner_of_fitted(estimator).to_onnx(graph, estimator, X))
    else:
        scores, width = predictor_outputs(graph, fitted.predictor, X)
        if isinstance(fitted.coding, SeenClasses):
            scores = graph.softmax(scores, log_odds=width < len(fitted.coding.seen))
    if isinstance(fitted.coding, Link):
        return _inverse_link(graph, fitted.coding, graph.op("Reshape", scores, [-1, 1]))
    seen, n_classes = fitted.coding
    return scores if len(seen) == n_classes else graph.op("MatMul", scores, np.eye(n_classes)[seen])


def _inverse_link(graph: Graph, link: Link, outputs: str) -> str:
    scaled = graph.op("Exp", graph.op("Mul", outputs, link.rate)) if link.rate else outputs
    return graph.op("Clip", graph.affine(scaled, [[link.factor]], link.shift), link.low, link.high)


def _impute_scale_and_one_hot(graph: Graph, preprocessing: Preprocessing, X: str) -> str:
    missing = graph.op("IsNaN", X)
    filled = graph.op("Where", missing, preprocessing.fills, X)
    blocks = []
    if preprocessing.numbers.size:
        scaled = graph.op(
            "Div",
            graph.op("Sub", graph.columns(filled, preprocessing.numbers), preprocessing.centre),
            preprocessing.scale,
        )
        blocks.append(_arcsinh(graph, scaled) if preprocessing.squash else scaled)
    if preprocessing.indicator_features.size:
        codes = graph.columns(filled, preprocessing.indicator_features)
        blocks.append(graph.floats(graph.op("Equal", codes, preprocessing.indicator_codes)))
    if preprocessing.flagged.size:
        blocks.append(graph.floats(graph.columns(missing, preprocessing.flagged)))
    return graph.op("Concat", *blocks, axis=1)


def _arcsinh(graph: Graph, X: str) -> str:
    """Compute arcsinh in double precision, which ONNX Runtime's own operator does not support."""
    X = graph.doubles(X)
    root = graph.op("Sqrt", graph.op("Add", graph.op("Mul", X, X), 1.0))
    magnitude = graph.op("Log", graph.op("Add", graph.op("Abs", X), root))
    return graph.floats(graph.op("Mul", graph.op("Sign", X), magnitude))
