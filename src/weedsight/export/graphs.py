"""A network is written as an ONNX graph that takes pixels as they are read: any number of images of one size."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from torch import Tensor

from weedsight.core.card import GRID, Card, Quality, SavedModel
from weedsight.core.classes import weed_indices
from weedsight.engine.torch_runtime import OnRawPixels
from weedsight.models import networks
from weedsight.tasks.loading import task_of


class Exported(OnRawPixels):
    """This wraps a network in all of its preprocessing, and gives the task's ONNX outputs."""

    def __init__(self, model: SavedModel, quality: Quality) -> None:
        super().__init__(networks.load(model, quality).to(memory_format=torch.contiguous_format), model.card)
        self.card = model.card

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        image, side = pixels.permute(0, 3, 1, 2).float(), self.card.resize
        height, width = image.shape[2:]
        if side:
            image = F.interpolate(image, (side, side), mode="bilinear", antialias=True)
        else:
            image = _mirrored(_mirrored(image, 2), 3)
        if self.card.keep_shape:
            size = torch.stack([torch.scalar_tensor(width), torch.scalar_tensor(height)])
            steps = (torch.arange(side or 0) + 0.5) / (side or 1) * 2 - 1
            grid = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), 2) * size.max() / size
            grid = grid.expand(image.shape[0], -1, -1, -1)
            image = F.grid_sample(image, grid, padding_mode="reflection", align_corners=False)
        return task_of(self.card.task).to_onnx(self.network.answer(image / self.scales), width, height, self.card)


def _mirrored(image: Tensor, axis: int) -> Tensor:
    """Pad one axis by mirroring, up to a length that the network takes, as `tiling.padded` does."""
    length = image.shape[axis]
    places = torch.arange((length + GRID - 1) // GRID * GRID) % torch.full((), 2 * length)
    return image.index_select(axis, torch.minimum(places, 2 * length - 1 - places))


def depth_of(card: Card) -> np.dtype:
    """Return the data type of the graph's input."""
    return np.dtype(np.uint8 if set(card.familiar.depths) == {"uint8"} else np.float32)


def write_float(model: SavedModel, quality: Quality, path: Path) -> None:
    card = model.card
    example = torch.from_numpy(np.zeros((2, 3 * GRID + 5, 4 * GRID + 9, len(card.bands)), depth_of(card)))
    free = dict.fromkeys(range(3), torch.export.Dim.DYNAMIC)
    for chatty in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        names: dict[str, Any] = {"input_names": ["pixels"], "output_names": task_of(card.task).onnx_outputs}
        module = Exported(model, quality).eval()
        program = torch.onnx.export(module, (example,), dynamic_shapes=[free], verbose=False, **names)
    graph = program.model_proto  # type: ignore[union-attr]
    body = graph.graph
    for part in (body, *body.node, *body.value_info, *body.input, *body.output, *body.initializer):
        del part.metadata_props[:]  # They hold this machine's paths.
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in metadata(model, quality).items()})
    onnx.save(graph, path)


def metadata(model: SavedModel, quality: Quality) -> dict[str, object]:
    card = model.card
    names = [plant.name for plant in card.classes]
    return {
        "task": card.task,
        **task_of(card.task).onnx_metadata(names, card.networks[quality].threshold),
        "weeds": [names[index - 1] for index in weed_indices(card.classes)],
        "bands": card.band_names,
        "pixel_size": card.pixel_size,
        "synthetic": card.synthetic,
    }
