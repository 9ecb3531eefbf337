"""Models as ONNX files that need only onnxruntime."""
