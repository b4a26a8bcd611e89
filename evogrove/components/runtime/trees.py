"""A sum of decision trees, which ONNX Runtime evaluates.

That is faster than the boosters' own libraries, and needs neither them nor the system's OpenMP.
Once a process has scored enough rows to pay for it, batches go to `tree_batches`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from evogrove.components.persistence.plain_state import PlainState
from evogrove.components.runtime.predictors import Predictor

_BATCH_ROWS = 32
_WORK_OF_LOADING = 2e10
"""ONNX Runtime takes about as long for so many rows times bytes of graph as Numba takes to load."""
_work = 0


@dataclass(frozen=True, eq=False)
class Trees(PlainState, Predictor):
    """The outputs are `transform(scale * sums + base)`.

    `graph` holds the bytes of an ONNX model that maps the input X to the trees' sums.
    """

    graph: np.ndarray
    base: np.ndarray
    scale: float = 1.0
    transform: Literal["exp", "log"] | None = None

    @cached_property
    def _session(self) -> Any:
        import onnxruntime  # a model without trees does not need it

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3  # errors only
        options.intra_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return onnxruntime.InferenceSession(self.graph.tobytes(), options, ["CPUExecutionProvider"])

    @cached_property
    def _batch(self) -> Any:
        try:
            from evogrove.components.runtime.tree_batches import TreeBatch
        except ImportError:  # the copy of the runtime that a model carries has no Numba
            return None
        return TreeBatch.of(self.graph.tobytes())

    def outputs(self, X: np.ndarray) -> np.ndarray:
        global _work
        _work += len(X) * self.graph.size
        if len(X) >= _BATCH_ROWS and _work > _WORK_OF_LOADING and self._batch:
            sums = self._batch.sums(X)
        else:
            [sums] = self._session.run(["sums"], {"X": X})
        outputs = sums.astype(float) * self.scale + self.base
        return getattr(np, self.transform)(outputs) if self.transform else outputs
