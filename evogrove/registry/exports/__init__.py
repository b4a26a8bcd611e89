"""Exports our models as ONNX, SQL or Python. To add a format, list it in `catalogue.FORMATS`."""
