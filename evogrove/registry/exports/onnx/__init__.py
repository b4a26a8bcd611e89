"""Our models as one ONNX graph over the raw columns."""
