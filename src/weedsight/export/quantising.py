"""This module quantises a float graph to int8, calibrated on real images."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static


class Samples(CalibrationDataReader):
    def __init__(self, images: Sequence[np.ndarray]) -> None:
        self.images = iter(images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(({"pixels": image[None]} for image in self.images), None)


def write_int8(source: Path, images: Sequence[np.ndarray], path: Path) -> None:
    """Quantise a graph. Output layers stay in float: they are small, and boxes and probabilities need precision."""
    graph, disabled = onnx.load(source).graph, logging.root.manager.disable
    logging.disable(logging.WARNING)  # It advises steps that the export has taken.
    try:
        quantize_static(
            source,
            path,
            Samples(images),
            op_types_to_quantize=["Conv", "Gemm", "MatMul", "Relu", "MaxPool", "Add"],
            nodes_to_exclude=_float_nodes(graph),
            per_channel=True,
            reduce_range=True,  # Processors without VNNI would overflow.
            activation_type=QuantType.QUInt8,
            extra_options={"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.05},
        )
    finally:
        logging.disable(disabled)


def _float_nodes(graph: onnx.GraphProto) -> list[str]:
    """List the nodes that no learned layer follows, and each sum that is no plain residual of convolutions."""
    feeding: set[str] = set()
    last = []
    for node in reversed(graph.node):
        followed = not feeding.isdisjoint(node.output)
        if not followed:
            last.append(node.name)
        if followed or node.op_type in ("Conv", "Gemm", "MatMul"):
            feeding.update(node.input)
    made_by = {name: node.op_type for node in graph.node for name in node.output}
    sums = [node for node in graph.node if node.op_type == "Add"]
    return last + [node.name for node in sums if not set(map(made_by.get, node.input)) <= {"Conv", "Relu", "MaxPool"}]
