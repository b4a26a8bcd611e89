"""A whole ensemble or surrogate as one ONNX graph over the raw columns."""

from functools import reduce
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from onnx import TensorProto, helper

from evogrove.components.base.errors import InputError
from evogrove.components.ensembles import tree as votes
from evogrove.components.ensembles.calibration import Calibration, Line
from evogrove.components.ensembles.model import ClassEnsemble, Ensemble, NumberEnsemble
from evogrove.components.ensembles.voting import TIE_MARGIN
from evogrove.components.persistence.onnx_graph import DOUBLE, Graph
from evogrove.components.surrogates.expressions import (
    Arithmetic,
    Expression,
    Indicator,
    Same,
    Value,
    WeightedSum,
)
from evogrove.components.surrogates.labelled_rows import guesses
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.tree import Among, Below, Leaf, Test, Tree, binary, leaves
from evogrove.components.tables.parsing.cells import category_text
from evogrove.components.tables.schema import Schema
from evogrove.components.targets.target import Classes
from evogrove.registry.exports.onnx.columns import encode_columns
from evogrove.registry.exports.onnx.members import member_scores
from evogrove.registry.packaging.storage import Model

_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div"}


def to_onnx(model: Model) -> onnx.ModelProto:
    """Outputs: `label`, then `probability_<class>` for each class; all of shape (rows,).

    A regressor's `label` is its number.
    """
    graph = Graph()
    read = model.used_features if isinstance(model, Surrogate) else None
    X = encode_columns(graph, model.schema, read)
    if isinstance(model, Surrogate):
        values, codes = _leaves(graph, model, X)
    else:
        X = graph.op("Sub", X, model.schema.origins) if model.schema.origins.any() else X
        shares = _Votes(graph, model, X).probabilities(model.tree)
        values = _calibrated(graph, shares, model.calibration)
        codes = _decided(graph, values, model)
    if not isinstance(model.target, Classes):
        return graph.model([("label", codes, DOUBLE, 1)])
    labels, names = model.target.labels, model.target.names
    if labels.dtype.kind in "biuf":
        label = graph.op("Gather", labels, codes)
        element = helper.np_dtype_to_tensor_dtype(labels.dtype)
    else:
        label = graph.op(
            "LabelEncoder", codes, keys_int64s=list(range(len(names))), values_strings=names
        )
        element = TensorProto.STRING
    outputs = [
        (f"probability_{name}", graph.columns(values, code), DOUBLE, 1)
        for code, name in enumerate(names)
    ]
    return graph.model([("label", label, element, 1), *outputs])


def onnx_inputs(schema: Schema, rows: pd.DataFrame) -> dict[str, np.ndarray]:
    """Numbers as doubles with NaN for missing; everything else as text with "" for missing."""
    return {
        column.name: column.encode(rows[column.name])[0]
        if column.kind == "number"
        else np.array(
            ["" if pd.isna(value) else category_text(value) for value in rows[column.name]],
            dtype=object,
        )
        for column in schema.used
    }


def open_session(model: onnx.ModelProto) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def least_faithful_member(model: Ensemble, rows: pd.DataFrame) -> tuple[votes.Member, float]:
    """The member whose ONNX scores differ from its own on the most rows, and their share."""
    graph = Graph()
    scores = _Votes(graph, model, encode_columns(graph, model.schema)).scores
    session = open_session(
        graph.model([(f"member {n}", value, DOUBLE, 2) for n, value in enumerate(scores.values())])
    )
    combiner = model.combiner(model.schema.encode(rows, np.float32))
    strays = {
        member: float(
            (np.abs(converted - combiner.probabilities(member)).max(axis=1) > 1e-4).mean()
        )
        for member, converted in zip(
            scores, session.run(None, onnx_inputs(model.schema, rows)), strict=True
        )
    }
    return max(strays.items(), key=lambda item: item[1])


def _calibrated(graph: Graph, shares: str, calibration: Calibration | Line | None) -> Any:
    if calibration is None or calibration == Line():
        return shares
    if isinstance(calibration, Line):
        moved = graph.affine(shares, [[calibration.slope]], calibration.offset)
        return moved if calibration.floor is None else graph.op("Max", moved, calibration.floor)
    logits = graph.op(
        "Mul", graph.op("Log", graph.op("Add", shares, calibration.floor)), calibration.slope
    )
    return graph.op("Softmax", graph.op("Add", logits, np.array(calibration.offsets)), axis=1)


def _decided(graph: Graph, probabilities: str, model: Ensemble) -> Any:
    if isinstance(model, NumberEnsemble):
        numbers = graph.affine(probabilities, [[model.target.scale]], model.target.centre)
        return graph.columns(numbers, 0)
    assert isinstance(model, ClassEnsemble)
    decision = model.decision
    if decision.threshold is None:
        weighed = graph.op("Mul", probabilities, np.array(decision.weights or 1.0))
        return graph.op("ArgMax", weighed, axis=1, keepdims=0)
    own = graph.columns(probabilities, decision.positive)
    reached = graph.op("GreaterOrEqual", own, decision.threshold)
    return graph.op("Where", reached, decision.positive, 1 - decision.positive)


class _Votes:
    def __init__(self, graph: Graph, model: Ensemble, X: str) -> None:
        self._graph = graph
        self._model = model
        self.scores = dict[votes.Member, str]()
        X = graph.floats(X)
        for member, fitted in model.fitted.items():
            try:
                self.scores[member] = member_scores(graph, fitted, X)
            except (
                NotImplementedError,
                RuntimeError,
                ValueError,
                KeyError,
                NameError,
                AttributeError,
            ) as error:
                cause = str(error).partition("\n")[0][:200].rstrip(".")
                raise InputError(
                    f"The member {member} cannot be converted to ONNX: {cause}. Search "
                    "again with --onnx."
                ) from error

    def probabilities(self, tree: votes.Tree) -> Any:
        graph = self._graph
        if isinstance(tree, votes.Member):
            return self.scores[tree]
        if isinstance(self._model, NumberEnsemble):
            return self._number(tree)
        if tree.kind == "soft":
            tilt = self._model.baseline**-tree.balance
            parts = [
                graph.op("Mul", self._opinion(child), weight * tilt)
                for child, weight in zip(tree.children, tree.child_weights, strict=True)
            ]
        else:
            ballots = [
                graph.one_hot(
                    graph.op("ArgMax", self.probabilities(child), axis=1), self._model.target.width
                )
                for child in tree.children
            ]
            counts = graph.op("Sum", *ballots)
            # The leftmost voter's class gets the largest bonus, always under one vote.
            bonus = graph.op(
                "Max",
                *(graph.op("Mul", combiner, 1 / (2 + n)) for n, combiner in enumerate(ballots)),
            )
            winner = graph.one_hot(
                graph.op("ArgMax", graph.op("Add", counts, bonus), axis=1), self._model.target.width
            )
            parts = [counts, graph.op("Mul", winner, TIE_MARGIN * len(ballots))]
        total = graph.op("Sum", *parts)
        return graph.op("Div", total, graph.op("ReduceSum", total, [1]))

    def _number(self, vote: votes.Vote) -> Any:
        graph, count = self._graph, len(vote.children)
        said = graph.op("Concat", *map(self._opinion, vote.children), axis=1)
        weights = np.array(vote.child_weights, float)
        if vote.kind == "hard":
            said = graph.op("TopK", said, [count], axis=1, outputs=2)[0]
            weights = 1.0 * np.isin(np.arange(count), [(count - 1) // 2, count // 2])
        return graph.op("MatMul", said, weights[:, None] / weights.sum())

    def _opinion(self, tree: votes.Tree) -> Any:
        own = self._model.calibrations[tree] if isinstance(tree, votes.Member) else None
        return _calibrated(self._graph, self.probabilities(tree), own)


def _leaves(graph: Graph, model: Surrogate, X: str) -> tuple[Any, Any]:
    """For each row its leaf's class shares (None for numbers), and the `y` that it says."""
    tree = binary(model.tree)
    values = np.array([leaf.value for leaf in leaves(tree)], dtype=float)
    zeros = graph.op("Mul", graph.integers(graph.op("IsNaN", graph.columns(X, 0))), 0)
    numbers = iter(range(len(values)))

    def position(node: Tree) -> Any:
        if isinstance(node, Leaf):
            return graph.op("Add", zeros, next(numbers))
        return graph.op(
            "Where", _takes_first_branch(graph, node.test, X), *map(position, node.children)
        )

    leaf, said = position(tree), guesses(leaves(tree), model.target)
    if model.classes is None:
        return None, graph.op("Gather", said.astype(float), leaf)
    shares = values / values.sum(axis=1, keepdims=True)
    return graph.op("Gather", shares, leaf), graph.op("Gather", said.astype(np.int64), leaf)


def _takes_first_branch(graph: Graph, test: Test, X: str) -> Any:
    if isinstance(test, Below):
        value = _expression(graph, test.expression, X)
        conditions = [graph.op("Less", value, float(test.threshold))]
    else:
        assert isinstance(test, Among)
        value = graph.columns(X, test.feature)
        conditions = [graph.op("Equal", value, float(code)) for code in test.codes]
    conditions += [graph.op("IsNaN", value)] if test.missing == 0 else []
    return reduce(lambda a, b: graph.op("Or", a, b), conditions)


def _expression(graph: Graph, expression: Expression, X: str) -> Any:
    match expression:
        case Value(feature):
            return graph.columns(X, feature)
        case Indicator(feature, code):
            return graph.doubles(graph.op("Equal", graph.columns(X, feature), float(code)))
        case Same(left, right, pairs):
            both = (Arithmetic("*", Indicator(left, a), Indicator(right, b)) for a, b in pairs)
            return graph.op("Sum", *(_expression(graph, pair, X) for pair in both))
        case WeightedSum(weights, terms):
            products = (
                graph.op("Mul", _expression(graph, t, X), float(w))
                for w, t in zip(weights, terms, strict=True)
            )
            return reduce(lambda a, b: graph.op("Add", a, b), products)
        case Arithmetic(operator, left_side, right_side):
            a = _expression(graph, left_side, X)
            b = _expression(graph, right_side, X)
            result = graph.op(_OPERATORS[operator], a, b)
            return (
                graph.op("Where", graph.op("Equal", b, 0.0), 1.0, result)
                if operator == "/"
                else result
            )
