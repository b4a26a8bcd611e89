"""Exports a model as one ONNX graph over the raw columns.

The functions here add nodes to a `Graph`. They take and return the names of its tensors, as `str`.
"""
