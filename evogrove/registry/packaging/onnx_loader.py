"""The loader of a logged ONNX export: MLflow's own, inside a package that stops telemetry first."""

from mlflow.onnx import _load_pyfunc

__all__ = ["_load_pyfunc"]
