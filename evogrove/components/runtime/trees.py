"""A sum of decision trees, which ONNX Runtime evaluates.

That is faster than the boosters' own libraries, and needs neither them nor the system's OpenMP.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from evogrove.components.persistence.plain_state import PlainState
from evogrove.components.runtime.predictors import Predictor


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

    def outputs(self, X: np.ndarray) -> np.ndarray:
        [sums] = self._session.run(["sums"], {"X": X})
        outputs = sums.astype(float) * self.scale + self.base
        return getattr(np, self.transform)(outputs) if self.transform else outputs
