"""From float to int8, with ranges from real images."""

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
    """Layers that give the answer stay in float: they are small, and a box or a probability needs their precision."""
    graph, disabled = onnx.load(source).graph, logging.root.manager.disable
    logging.disable(logging.WARNING)  # It advises steps that the export has taken.
    try:
        quantize_static(
            source,
            path,
            Samples(images),
            op_types_to_quantize=["Conv", "Gemm", "MatMul", "Relu", "MaxPool", "Add"],
            nodes_to_exclude=_tail(graph),
            per_channel=True,
            reduce_range=True,  # Processors without VNNI would overflow.
            activation_type=QuantType.QUInt8,
            extra_options={"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.05},
        )
    finally:
        logging.disable(disabled)


def _tail(graph: onnx.GraphProto) -> list[str]:
    """The nodes that no learned layer follows, and each sum that is no plain residual of convolutions."""
    feeding: set[str] = set()
    last = []
    for node in reversed(graph.node):
        followed = not feeding.isdisjoint(node.output)
        if not followed:
            last.append(node.name)
        if followed or node.op_type in ("Conv", "Gemm", "MatMul"):
            feeding.update(node.input)
    made_by = {name: node.op_type for node in graph.node for name in node.output}
    others = [
        n.name
        for n in graph.node
        if n.op_type == "Add" and not {made_by.get(name) for name in n.input} <= {"Conv", "Relu", "MaxPool"}
    ]
    return last + others
