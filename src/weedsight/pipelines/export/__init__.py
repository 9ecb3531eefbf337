"""A model as ONNX files, checked against the original."""
