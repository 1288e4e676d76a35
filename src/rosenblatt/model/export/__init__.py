"""Export of a model to SQL and ONNX."""
