"""A whole ensemble or surrogate as one ONNX graph over the raw columns."""

import itertools
from functools import reduce

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from onnx import TensorProto, helper

from evogrove.components.base.errors import InputError
from evogrove.components.ensembles import tree as votes
from evogrove.components.ensembles.learners import tree_nodes
from evogrove.components.ensembles.learners.trees import Forest
from evogrove.components.ensembles.model import ClassEnsemble, Ensemble, NumberEnsemble
from evogrove.components.ensembles.voting import TIE_MARGIN
from evogrove.components.persistence.onnx_graph import DOUBLE, Graph
from evogrove.components.runtime.outputs import Calibration, Line
from evogrove.components.runtime.predictors import Library
from evogrove.components.runtime.trees import Trees
from evogrove.components.surrogates.labelled_rows import guesses
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.tree import Among, Below, Leaf, Test, Tree, binary, leaves
from evogrove.components.tables.parsing.cells import category_text
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.target import Classes
from evogrove.registry.exports.onnx.columns import encode_columns
from evogrove.registry.exports.onnx.expressions import expression_values
from evogrove.registry.exports.onnx.members import member_scores
from evogrove.registry.packaging.model_files import Model

_MEMBER_TOLERANCE = 1e-4
_CONVERSION_ERRORS = (RuntimeError, ValueError, KeyError, NameError, AttributeError)
"""What the converters raise for an estimator that they do not support."""


def to_onnx(model: Model) -> onnx.ModelProto:
    """Convert a model to a graph whose inputs and outputs all have the shape (rows,).

    The outputs are `label`, which for a regressor is its number, and then `probability_<class>`
    for each class.
    """
    graph = Graph()
    if isinstance(model, Surrogate):
        X = encode_columns(graph, model.schema, model.used_features)
        scores, predictions = _surrogate_outputs(graph, model, X)
    else:
        _check_size(model)
        X = encode_columns(graph, model.schema)
        if model.schema.origins.any():
            X = graph.op("Sub", X, model.schema.origins)
        vote = _VoteConverter(graph, model, X).scores(model.tree)
        scores = _calibrated(graph, vote, model.calibration)
        predictions = _predictions(graph, scores, model)
    if not isinstance(model.target, Classes):
        return graph.model([("label", predictions, DOUBLE, 1)])
    assert scores is not None
    label, label_type = _labels(graph, predictions, model.target)
    probabilities = [
        (f"probability_{name}", graph.columns(scores, code), DOUBLE, 1)
        for code, name in enumerate(model.target.names)
    ]
    return graph.model([("label", label, label_type, 1), *probabilities])


def _check_size(model: Ensemble) -> None:
    """Refuse trees that one ONNX file cannot hold. A forest that did not compile is too large."""
    size = 0.0
    for member, fits in model.fitted.items():
        size += sum(fit.predictor.graph.size for fit in fits if isinstance(fit.predictor, Trees))
        if member.classifier.name in Forest.classes and isinstance(fits[0].predictor, Library):
            size = np.inf
    if size > tree_nodes.MAX_GRAPH_BYTES:
        raise InputError(
            "This model's trees are too large for an ONNX file, which holds at most 2 GB. Search "
            "again with fewer or smaller trees, or with `max_size`."
        )


def _labels(graph: Graph, codes: str, target: Classes) -> tuple[str, int]:
    """Map class codes to labels, and return those with their ONNX element type."""
    if target.labels.dtype.kind in "biuf":
        element_type = helper.np_dtype_to_tensor_dtype(target.labels.dtype)
        return graph.op("Gather", target.labels, codes), element_type
    keys = list(range(len(target.names)))
    labels = graph.op("LabelEncoder", codes, keys_int64s=keys, values_strings=target.names)
    return labels, TensorProto.STRING


def onnx_inputs(schema: Schema, rows: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return the graph's inputs: doubles with NaN for missing values, or else text with ""."""
    inputs = {}
    for column in schema.used:
        cells = rows[column.name]
        texts = ("" if pd.isna(cell) else category_text(cell) for cell in cells)
        is_number = column.kind == "number"
        inputs[column.name] = column.encode(cells)[0] if is_number else np.fromiter(texts, object)
    return inputs


def open_session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # errors only
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def least_faithful_member(model: Ensemble, rows: pd.DataFrame) -> tuple[votes.Member, float]:
    """Return the member whose ONNX scores are wrong on the most rows, and the share of those."""
    graph = Graph()
    scores = _VoteConverter(graph, model, encode_columns(graph, model.schema)).member_scores
    outputs = [(f"member {n}", tensor, DOUBLE, 2) for n, tensor in enumerate(scores.values())]
    converted = open_session(graph.model(outputs)).run(None, onnx_inputs(model.schema, rows))
    expected = model.member_scores(model.schema.encode(rows, np.float32))
    disagreements = {}
    for member, onnx_scores, own in zip(scores, converted, expected, strict=True):
        gaps = np.abs(onnx_scores - own.T).max(axis=1)
        disagreements[member] = float((gaps > _MEMBER_TOLERANCE).mean())
    return max(disagreements.items(), key=lambda item: item[1])


def _calibrated(graph: Graph, scores: str, calibration: Calibration | Line | None) -> str:
    if calibration is None or calibration == Line():
        return scores
    if isinstance(calibration, Line):
        corrected = graph.affine(scores, [[calibration.slope]], calibration.offset)
        floor = calibration.floor
        return corrected if floor is None else graph.op("Max", corrected, floor)
    logs = graph.op("Log", graph.op("Add", scores, calibration.floor))
    logits = graph.op("Mul", logs, calibration.slope)
    return graph.op("Softmax", graph.op("Add", logits, np.array(calibration.offsets)), axis=1)


def _predictions(graph: Graph, scores: str, model: Ensemble) -> str:
    """Turn calibrated scores into class codes, or into numbers in the target's own unit."""
    if isinstance(model, NumberEnsemble):
        numbers = graph.affine(scores, [[model.target.scale]], model.target.centre)
        return graph.columns(numbers, 0)
    assert isinstance(model, ClassEnsemble)
    decision = model.decision
    if decision.threshold is None:
        weighted = graph.op("Mul", scores, np.array(decision.weights or 1.0))
        return graph.op("ArgMax", weighted, axis=1, keepdims=0)
    positive_probability = graph.columns(scores, decision.positive)
    reached = graph.op("GreaterOrEqual", positive_probability, decision.threshold)
    return graph.op("Where", reached, decision.positive, 1 - decision.positive)


class _VoteConverter:
    """Adds each member of an ensemble to a graph once, and then the votes over them."""

    def __init__(self, graph: Graph, model: Ensemble, X: str) -> None:
        self._graph = graph
        self._model = model
        self.member_scores: dict[votes.Member, str] = {}
        X = graph.floats(X)
        for member, fitted in model.fitted.items():
            try:
                self.member_scores[member] = member_scores(graph, fitted, X)
            except _CONVERSION_ERRORS as error:
                cause = str(error).partition("\n")[0][:200].rstrip(".")
                raise InputError(
                    f"The member {member} cannot be converted to ONNX: {cause}. Search "
                    "again with `onnx`."
                ) from error

    def scores(self, tree: votes.Tree) -> str:
        """Return a subtree's probabilities or numbers, of shape (rows, target width)."""
        if isinstance(tree, votes.Member):
            return self.member_scores[tree]
        if isinstance(self._model, NumberEnsemble):
            return self._mean_or_median(tree)
        terms = self._soft_terms(tree) if tree.kind == "soft" else self._hard_terms(tree)
        total = self._graph.op("Sum", *terms)
        return self._graph.op("Div", total, self._graph.op("ReduceSum", total, [1]))

    def _soft_terms(self, vote: votes.Vote) -> list[str]:
        class_factors = self._model.baseline**-vote.balance
        return [
            self._graph.op("Mul", self._calibrated_scores(child), weight * class_factors)
            for child, weight in zip(vote.children, vote.child_weights, strict=True)
        ]

    def _hard_terms(self, vote: votes.Vote) -> list[str]:
        """Return each class's count of votes, and a small margin for the class that wins."""
        graph = self._graph
        ballots = [self._one_hot_argmax(self.scores(child)) for child in vote.children]
        counts = graph.op("Sum", *ballots)
        # To break ties, the leftmost voter's class gets the largest bonus, always under one vote.
        bonuses = [graph.op("Mul", ballot, 1 / (2 + n)) for n, ballot in enumerate(ballots)]
        winner = self._one_hot_argmax(graph.op("Add", counts, graph.op("Max", *bonuses)))
        return [counts, graph.op("Mul", winner, TIE_MARGIN * len(ballots))]

    def _one_hot_argmax(self, scores: str) -> str:
        codes = self._graph.op("ArgMax", scores, axis=1)
        return self._graph.one_hot(codes, self._model.target.width)

    def _mean_or_median(self, vote: votes.Vote) -> str:
        graph = self._graph
        predictions = graph.op("Concat", *map(self._calibrated_scores, vote.children), axis=1)
        weights = np.array(vote.child_weights, float)
        if vote.kind == "hard":  # the median is the mean of the middle one or two, once sorted
            count = len(vote.children)
            predictions = graph.op("TopK", predictions, [count], axis=1, outputs=2)[0]
            weights = np.isin(np.arange(count), [(count - 1) // 2, count // 2]).astype(float)
        return graph.op("MatMul", predictions, weights[:, None] / weights.sum())

    def _calibrated_scores(self, tree: votes.Tree) -> str:
        calibration = self._model.calibrations[tree] if isinstance(tree, votes.Member) else None
        return _calibrated(self._graph, self.scores(tree), calibration)


def _surrogate_outputs(graph: Graph, model: Surrogate, X: str) -> tuple[str | None, str]:
    """Return each row's probabilities (None for a regressor), and its class code or number."""
    tree = binary(model.tree)
    # One zero for each row, to give a leaf's position the shape (rows,).
    zeros = graph.op("Mul", graph.integers(graph.op("IsNaN", graph.columns(X, 0))), 0)
    leaf_counter = itertools.count()

    def leaf_position(node: Tree) -> str:
        if isinstance(node, Leaf):
            return graph.op("Add", zeros, next(leaf_counter))
        condition = _takes_first_branch(graph, node.test, X)
        return graph.op("Where", condition, *map(leaf_position, node.children))

    positions = leaf_position(tree)
    predictions = guesses(leaves(tree), model.target)
    if model.classes is None:
        return None, graph.op("Gather", predictions.astype(float), positions)
    values = np.array([leaf.value for leaf in leaves(tree)], dtype=float)
    probabilities = graph.op("Gather", values / values.sum(axis=1, keepdims=True), positions)
    return probabilities, graph.op("Gather", predictions.astype(np.int64), positions)


def _takes_first_branch(graph: Graph, test: Test, X: str) -> str:
    if isinstance(test, Below):
        value = expression_values(graph, test.expression, X)
        conditions = [graph.op("Less", value, float(test.threshold))]
    else:
        assert isinstance(test, Among)
        value = graph.columns(X, test.feature)
        conditions = [graph.op("Equal", value, float(code)) for code in test.codes]
    if test.missing == 0:
        conditions.append(graph.op("IsNaN", value))
    return reduce(lambda a, b: graph.op("Or", a, b), conditions)
