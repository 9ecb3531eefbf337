"""This package writes models as ONNX files, which need only onnxruntime to run."""

from weedsight.errors import needing_extra

with needing_extra("onnx", "Exporting"):
    import onnx
    import onnxruntime
    import onnxscript
