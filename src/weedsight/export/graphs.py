"""A network as an ONNX graph that takes pixels as they are read: any number of images, of any one size."""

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
from weedsight.tasks.classification.predictor import UNKNOWN

OUTPUTS = {"segment": ["probabilities"], "classify": ["probabilities", "strangeness"], "detect": ["boxes", "scores"]}


class Exported(OnRawPixels):
    """With all that is done to an image before the network."""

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
        size = torch.stack([torch.scalar_tensor(width), torch.scalar_tensor(height)])
        if self.card.keep_shape:
            steps = (torch.arange(side or 0) + 0.5) / (side or 1) * 2 - 1
            grid = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), 2) * size.max() / size
            image = F.grid_sample(
                image, grid.expand(image.shape[0], -1, -1, -1), padding_mode="reflection", align_corners=False
            )
        answer = self.network.answer(image / self.scales)
        if self.card.task == "classify":
            return answer[:, :-1], answer[:, -1]
        if self.card.task == "detect":
            return answer[..., :4] * (size.repeat(2) / side if side else 1), answer[..., 4:]
        answer = answer.float() / 255
        return (F.interpolate(answer, (height, width), mode="bilinear") if side else answer[..., :height, :width],)


def _mirrored(image: Tensor, axis: int) -> Tensor:
    """Up to a length that the network takes, as `predictor.padded` does."""
    length = image.shape[axis]
    places = torch.arange((length + GRID - 1) // GRID * GRID) % torch.full((), 2 * length)
    return image.index_select(axis, torch.minimum(places, 2 * length - 1 - places))


def depth_of(card: Card) -> np.dtype:
    """The type of the graph's input."""
    return np.dtype(np.uint8 if set(card.familiar.depths) == {"uint8"} else np.float32)


def write_float(model: SavedModel, quality: Quality, path: Path) -> None:
    card = model.card
    example = torch.from_numpy(np.zeros((2, 3 * GRID + 5, 4 * GRID + 9, len(card.bands)), depth_of(card)))
    free = dict.fromkeys(range(3), torch.export.Dim.DYNAMIC)
    for chatty in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        names: dict[str, Any] = {"input_names": ["pixels"], "output_names": OUTPUTS[card.task]}
        program = torch.onnx.export(
            Exported(model, quality).eval(), (example,), dynamic_shapes=[free], verbose=False, **names
        )
    graph = program.model_proto  # type: ignore[union-attr]
    for part in (
        graph.graph,
        *graph.graph.node,
        *graph.graph.value_info,
        *graph.graph.input,
        *graph.graph.output,
        *graph.graph.initializer,
    ):
        del part.metadata_props[:]  # They hold this machine's paths.
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in metadata(model, quality).items()})
    onnx.save(graph, path)


def metadata(model: SavedModel, quality: Quality) -> dict[str, object]:
    card, background = model.card, model.card.task == "segment"
    names = [plant.name for plant in card.classes]
    return {
        "task": card.task,
        "classes": ["background"] * background + names,
        "weeds": [names[index - 1] for index in weed_indices(card.classes)],
        "bands": card.band_names,
        "pixel_size": card.pixel_size,
        UNKNOWN + "_above" if card.task == "classify" else "threshold": card.networks[quality].threshold,
        "synthetic": card.synthetic,
    }
