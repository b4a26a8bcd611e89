"""Writing to disk: versioned JSON, atomic copies, scratch folders and ONNX graphs."""
